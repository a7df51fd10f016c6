from xml.etree import ElementTree

import pytest

from substrate_pipeline.reports import junit
from tests.reports.overviews import SCRIPT, named, varied, with_a_million_findings, with_many_plans


def parsed(overview):
    return ElementTree.fromstring(junit.junit_report(overview).encode())


def test_errors_fail_waived_ones_are_skipped_and_warnings_pass(sample):
    suites = parsed(sample)
    assert len(suites.findall(".//failure")) == sample.unwaived.error
    assert len(suites.findall(".//system-out")) == sample.unwaived.warning
    (skipped,) = suites.findall(".//skipped")
    assert skipped.get("message").startswith("waived: Accepted as chance")


def test_the_counts_are_those_of_the_cases(sample):
    suites = parsed(sample)
    for suite in (suites, *suites):
        for count, tag in {
            "tests": "testcase",
            "failures": "failure",
            "skipped": "skipped",
        }.items():
            assert int(suite.get(count)) == len(suite.findall(f".//{tag}"))


def test_a_case_points_at_its_line(sample):
    case = parsed(sample).find(".//testcase[@name='wrong_model: req-39c0df362bea#1']")
    assert (case.get("file"), case.get("line")) == ("data/logs/solve_history_buggy.jsonl", "5")


def test_a_clean_plan_is_a_passing_case(sample):
    (case,) = parsed(sample).find("testsuite[@name='plan.library_solar']")
    assert list(case) == []


def test_stale_is_a_failure(ragged, unaudited):
    assert "no call since" in parsed(ragged).find(".//failure[@type='stale']").text
    assert parsed(unaudited).get("failures") == "3"
    assert parsed(varied(unaudited, plans=[])).get("failures") == "1"


def test_a_stale_waiver_is_shown_and_passes(ragged):
    suite = parsed(ragged).find("testsuite[@name='waivers']")
    assert "long_gone" in suite[0].get("name")
    assert suite.get("failures") == "0"


def test_unlisted_errors_are_one_more_failure(sample):
    last = parsed(with_a_million_findings(sample)).findall(".//failure")[-1]
    assert last.get("message").startswith("999,000 more")


def test_findings_are_cut_until_the_file_is_small_enough(sample, monkeypatch):
    monkeypatch.setattr(junit, "MOST_BYTES", 100_000)
    report = junit.junit_report(with_a_million_findings(sample))
    assert 30_000 < len(report.encode()) <= 100_000
    assert "more are not listed here" in report


def test_every_plan_fails_even_when_findings_are_cut(sample, monkeypatch):
    monkeypatch.setattr(junit, "MOST_FINDINGS", 10)
    suites = parsed(varied(with_many_plans(sample, 20), sources=[]))
    for suite in suites:
        assert [case.get("name").split(":")[0] for case in suite].count("signal_lost") == 1
        assert suite.find("testcase[@name='further findings (error)']/failure") is not None
    assert len(suites) == 20


def test_markup_stays_text(hostile):
    assert SCRIPT in "".join(parsed(hostile).itertext())


@pytest.mark.parametrize("odd", ["\x00", "\x1b", "\ud800", "\uffff", "]]>", '"', "&"])
def test_any_character_makes_valid_xml_and_no_two_cases_share_a_name(sample, odd):
    source = named(sample, "dispatcher")
    finding = varied(source.findings[0], subject=odd, message=odd, file=odd)
    source = varied(source, name=odd, findings=[finding, finding])
    (suite,) = parsed(varied(sample, sources=[source], plans=[]))
    assert len({case.get("name") for case in suite}) == 2

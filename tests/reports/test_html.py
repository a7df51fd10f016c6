import html
import re

import pytest

from substrate_pipeline.catalog import all_rules
from substrate_pipeline.reports.html import MOST, html_report
from tests.reports.overviews import findings_of, named, with_a_million_findings, with_many_plans


def shown(overview):
    body = html_report(overview).partition("</style>")[2]
    body = re.sub("</?code>", "`", body)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())


def test_it_leads_with_the_totals_and_the_news(sample):
    lead = shown(sample).partition("worst first")[0]
    assert f"{sample['unwaived']['error']} errors" in lead
    for change in sample["news"]:
        assert change["causes"][0]["detail"] in lead


def test_every_finding_is_shown_with_its_rules_advice(sample):
    text = shown(sample | {"news": []})
    for finding in findings_of(sample):
        assert finding["message"] in text
        assert all_rules()[finding["rule"]].advice in text


@pytest.mark.parametrize(
    "expected",
    [
        "Nothing is new, resolved or changed.",
        "Waived: Accepted as chance",
        "Attempt 2 SmolLM2-360M-Instruct · 96 tokens · length",
        "Risk band doom → viable, unearned",
        "`charging_margin_minutes` 16.4% – was removed",
        "`charging_window_minutes` new kept lost nothing new in the current version",
        "Open findings in `data/plans/v3/harbour_ferry`",
    ],
)
def test_a_quiet_night_still_shows_the_evidence(sample, expected):
    assert expected in shown(sample | {"news": []})


def test_paths_are_relative_to_the_project(sample):
    assert sample["folder"] + "/" not in html_report(sample)


@pytest.mark.parametrize(
    "expected",
    [
        "Stale: no call since 2026-03-04",
        "2026-03-04 `small` truncated calls 2.5% 60% 100",
        "2026-03-03: no calls",
        "2026-03-04: 60 length, 40 stop",
        "signal_lost `long_gone` matches no finding Its reason: Agreed in May.",
        "No two readable versions to compare yet.",
    ],
)
def test_drift_silence_and_plans_with_no_pair(ragged, expected):
    assert expected in shown(ragged)


def test_what_was_never_audited_is_not_called_clean(unaudited):
    text = shown(unaudited)
    assert "not audited Stale: its run has not finished" in text
    assert "clean" not in text
    assert unaudited["status"] == "stale"


def test_a_failed_run_and_a_silent_source_come_before_the_news(ragged):
    broken = named(ragged, "broken") | {"failed": True}
    lead = shown(ragged | {"plans": [broken]}).partition("in the 24 hours")[0]
    assert "app : no call since 2026-03-04" in lead
    assert f"broken : {broken['findings'][0]['message']}" in lead


@pytest.mark.parametrize(
    ("ui_url", "links"),
    [("http://127.0.0.1:3000/", ["http://127.0.0.1:3000/runs/r1"]), (None, []), ("data:,", [])],
)
def test_a_change_links_to_its_run_while_the_ui_is_up(sample, ui_url, links):
    page = html_report(sample | {"ui_url": ui_url, "news": [sample["news"][0] | {"run_id": "r1"}]})
    assert re.findall('href="([^"]*/runs/[^"]*)"', page) == links


def test_text_that_cannot_be_encoded_is_made_visible(sample):
    source = sample["sources"][0] | {"name": "a\ud800\u202eb"}
    assert rb"a\ud800\u202eb" in html_report(sample | {"sources": [source]}).encode()


def test_each_of_a_thousand_plans_has_a_row_and_a_few_open_in_full(sample):
    page = html_report(with_many_plans(sample, 1000))
    assert page.count('id="plan-') == 1000
    assert page.count('<details id="plan-') == MOST["plans"]
    assert f"and {1000 - MOST['changes']} more; see <code>substrate why" in page
    assert len(page) < 2_000_000


def test_a_million_findings_are_counted_and_hide_no_rare_one(sample):
    text = shown(with_a_million_findings(sample))
    assert "wrong_model × 1,000,000" in text
    assert "and 999,000 more; see `substrate verify" in text
    assert "the log shows no retry" in text

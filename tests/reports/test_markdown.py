import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from substrate_pipeline.reports.markdown import (
    change_markdown,
    code,
    markdown_report,
    plan_markdown,
    prose,
)
from substrate_pipeline.results.findings import FindingTotals
from tests.reports.overviews import (
    findings_of,
    named,
    varied,
    with_a_million_findings,
    with_many_plans,
)

GITHUB_LIMIT = 65_536
PARSER = MarkdownIt().enable(["table", "strikethrough"])
PIECES = [*"`|\\*_~<>[]()!#-+=&@$:. \na1", "<b>", "&lt;", "www.", "http://", "``", "1. ", "    "]
markup = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)


def test_it_carries_every_finding(sample):
    report = markdown_report(varied(sample, changes=[]))
    for finding in findings_of(sample):
        assert prose(finding.message) in report
        assert finding.subject in report
    assert "**Waived:** Accepted as chance" in report
    assert "Files are in `data/logs`." in report
    assert "Cut to fit" not in report


def test_staleness_and_stale_waivers_are_told(ragged, unaudited):
    report = markdown_report(ragged)
    assert "stale: no call since 2026-03-04" in report
    assert "signal_lost `long_gone` matches no finding" in report
    assert markdown_report(unaudited).startswith("## 🟣 Substrate: Stale")


def test_a_thousand_plans_fit_in_a_comment(sample):
    report = markdown_report(with_many_plans(sample, 1000))
    assert GITHUB_LIMIT * 0.9 < len(report) < GITHUB_LIMIT
    left_out = 1004 - report.count("\n### Plan ") - report.count("\n### Source ")
    assert f"The findings of {left_out} more sources and plans are left out." in report


def test_a_noisy_rule_is_cut_before_a_rare_one(sample):
    report = markdown_report(with_a_million_findings(sample))
    assert len(report) < GITHUB_LIMIT
    assert f"and {10**6 - report.count('`call-'):,} more" in report
    assert report.partition("### Source")[2].count("the log shows no retry") == 3
    assert "Cut to fit" in report


def test_markup_from_logs_and_plans_stays_text(hostile):
    plan = named(hostile, "harbour_ferry")
    pages = [
        markdown_report(hostile),
        plan_markdown(plan.latest, plan),
        *(change_markdown(change, None) for change in hostile.changes),
    ]
    rendered = MarkdownIt().enable("table").render("\n".join(pages))
    assert "&lt;script&gt;" in rendered
    assert [tag for tag in ("<script", "<img", "<a ", "<h1", "\x1b") if tag in rendered] == []


def test_a_plans_page(sample):
    plan = named(sample, "harbour_ferry")
    page = plan_markdown(plan.latest, plan)
    assert "**Risk band:** doom → viable, unearned" in page
    assert "**error** `signal_lost` (3)" in page
    assert "| `charging_margin_minutes` | 16.4% | – | was removed |" in page
    assert "| `charging_window_minutes` | lost |" in page


def test_a_plans_page_counts_the_findings_that_are_not_listed(sample):
    plan = named(sample, "harbour_ferry")
    page = plan_markdown(None, varied(plan, finding_counts={"signal_lost": 1500}))
    assert "**error** `signal_lost` (1,500)" in page
    assert "… and 1,497 more" in page


def test_the_page_of_a_plan_with_one_version():
    page = plan_markdown(None, FindingTotals.none())
    assert page == "No two readable versions to compare yet.\n\n### Open findings\n\nNone.\n"


@pytest.mark.parametrize("ui_url", [None, "http://127.0.0.1:3000"])
def test_a_change_gives_both_sides_its_cause_and_its_run(sample, ui_url):
    first = named(sample, "harbour_ferry").changes[0]
    change = varied(
        first,
        run_id="r1",
        before=named(sample, "library_solar").headline,
        counts=varied(first.counts, new=len(first.new) + 7),
    )
    page = change_markdown(change, ui_url)
    assert f"[this run]({ui_url or ''}/runs/r1)" in page
    assert "**Before:** clean (0 errors" in page
    assert "**After:** error (5 errors" in page
    assert "**Cause:** version v3: `parameters.json` lost `charging_window_minutes`, which" in page
    assert "`charging_window_minutes`: in version v3: lost" in page
    assert "… and 7 more" in page


def inline_of(markdown):
    return [token.children for token in PARSER.parse(markdown) if token.type == "inline"]


def visible(text):
    return "".join(text.replace("`", "").split())


@settings(max_examples=300)
@given(markup, st.sampled_from([prose, code]))
def test_any_text_stays_text_in_one_cell(text, escape):
    _, _, cell, neighbour = inline_of(f"| a | b |\n| --- | --- |\n| {escape(text)} | next |")
    assert {token.type for token in cell} <= {"text", "code_inline"}
    assert visible("".join(t.content for t in cell)) == visible(text.replace("\n", "\\n"))
    assert neighbour[0].content == "next"


@pytest.mark.parametrize(
    "text", ["# a", "- a", "+ a", "1. a", "2) a", "> a", "    a", "---", "```"]
)
def test_text_cannot_start_a_block(text):
    assert [t.type for t in PARSER.parse(prose(text))][:2] == ["paragraph_open", "inline"]


@pytest.mark.parametrize(
    "word", ["@team", "a@b.example", "https://b.example", "www.b.example", "#12", "GH-12", ":x:"]
)
def test_what_github_would_bring_alive_is_code(word):
    assert prose(f"see {word} now") == f"see `{word}` now"


def test_our_own_messages_are_left_as_they_are():
    message = "version v3: `parameters.json` lost `x`, which fed gate `y`; see give_up (1.5%)"
    assert prose(message) == message

import pytest
from markdown_it import MarkdownIt

from substrate_pipeline.plans.compare import audit_plan
from substrate_pipeline.reports.markdown import change_markdown, markdown_report, plan_markdown
from substrate_pipeline.reports.markdown_text import prose
from tests.reports.overviews import (
    findings_of,
    named,
    with_a_million_findings,
    with_many_plans,
)

GITHUB_LIMIT = 65_536


def test_it_carries_every_finding(sample):
    report = markdown_report(sample | {"news": []})
    for finding in findings_of(sample):
        assert prose(finding["message"]) in report
        assert finding["subject"] in report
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
    left_out = 1002 - report.count("\n### Plan ") - report.count("\n### Source ")
    assert f"The findings of {left_out} more sources and plans are left out." in report


def test_a_noisy_rule_is_cut_before_a_rare_one(sample):
    report = markdown_report(with_a_million_findings(sample))
    assert len(report) < GITHUB_LIMIT
    assert f"and {10**6 - report.count('`call-'):,} more" in report
    assert report.count("the log shows no retry") == 3
    assert "Cut to fit" in report


def test_markup_from_logs_and_plans_stays_text(hostile):
    plan = named(hostile, "harbour_ferry")
    pages = [
        markdown_report(hostile),
        plan_markdown({"pairs": [plan["latest"]]}, plan["findings"]),
        *(change_markdown(change, None) for change in hostile["news"]),
    ]
    rendered = MarkdownIt().enable("table").render("\n".join(pages))
    assert "&lt;script&gt;" in rendered
    assert [tag for tag in ("<script", "<img", "<a ", "<h1", "\x1b") if tag in rendered] == []


def test_a_plans_page(sample_project, sample):
    with sample_project.partition("plan", "harbour_ferry").locked() as partition:
        page = plan_markdown(audit_plan(partition), named(sample, "harbour_ferry")["findings"])
    assert "**Risk band:** doom → viable, unearned" in page
    assert "**error** `signal_lost` (3)" in page
    assert "| `charging_margin_minutes` | 16.4% | – | was removed |" in page
    assert "| `charging_window_minutes` | lost |" in page


def test_the_page_of_a_plan_with_one_version():
    page = plan_markdown({"pairs": []}, [])
    assert page == "No two readable versions to compare yet.\n\n### Open findings\n\nNone.\n"


@pytest.mark.parametrize("ui_url", [None, "http://127.0.0.1:3000"])
def test_a_change_gives_both_sides_its_cause_and_its_run(sample, ui_url):
    first = named(sample, "harbour_ferry")["news"][0]
    change = first | {
        "run_id": "r1",
        "before": named(sample, "library_solar")["headline"],
        "counts": first["counts"] | {"new": len(first["new"]) + 7},
    }
    page = change_markdown(change, ui_url)
    assert f"[this run]({ui_url or ''}/runs/r1)" in page
    assert "**Before:** clean (0 errors" in page
    assert "**After:** error (5 errors" in page
    assert "**Cause:** version v3: `parameters.json` lost `actual_charging_minutes`, which" in page
    assert "`charging_window_minutes`: in version v3: lost" in page
    assert "… and 7 more" in page

import re
import shutil
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from tests.reports.overviews import SCRIPT, varied, with_many_plans
from tests.support.browser import browser_tab
from tests.support.logs import table
from tests.support.steps import run_steps

pytestmark = pytest.mark.services
WIDEST = "all => Math.max(...all.map(it => it.getBoundingClientRect().left + it.scrollWidth))"


@pytest.fixture
def tab():
    with browser_tab() as tab:
        yield tab


@pytest.fixture
def show(tab, tmp_path):
    def show(overview):
        path = tmp_path / "report.html"
        path.write_text(html_report(overview), encoding="utf-8")
        tab.page.goto(path.as_uri())
        return tab.page

    return show


def unfold_all(page):
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")


def test_the_corpus_renders_with_no_error_and_no_request(corpus, tmp_path, tab, show):
    live = corpus / "logs/live"
    logs = {name: str(live / f"{name}.jsonl") for name in ("solve_history_buggy", "otel")}
    project = Project.open(
        tmp_path / "store", logs=logs, chain=live / "chain.toml", plans=corpus / "plans"
    )
    overview = run_steps(project)
    page = show(overview)
    unfold_all(page)
    assert page.locator("table.map:visible").count() == len(overview.plans) > 0
    assert page.locator(".charts:visible").count() == len(logs)
    assert tab.errors == []
    assert tab.requests == [page.url]


def test_markup_from_logs_and_plans_is_shown_as_text(hostile, tab, show):
    page = show(hostile)
    unfold_all(page)
    for part in ("#changes", ".attempts", ".map", ".reason"):
        assert SCRIPT in "".join(page.locator(part).all_inner_texts())
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 0
    assert page.title().startswith("Substrate")
    assert tab.errors == []


def test_a_page_left_open_turns_stale_and_loses_its_green(sample, tab, show):
    tab.page.clock.install(time=sample.stale_at - timedelta(hours=1))
    page = show(sample)
    colour = "badge => getComputedStyle(badge).color"
    green = page.locator(".clean").first.evaluate(colour)
    assert not page.get_by_role("alert").is_visible()
    page.clock.fast_forward("02:00:00")
    assert "This report is stale" in page.get_by_role("alert").inner_text()
    assert page.locator(".clean").first.evaluate(colour) != green


def test_a_page_opened_late_is_stale_at_once(ragged, show):
    assert ragged.at < ragged.stale_at
    assert show(ragged).get_by_role("alert").is_visible()


def test_a_link_unfolds_the_plan_that_it_names(sample, show):
    many = with_many_plans(sample, 5)
    page = show(varied(many, plans=[varied(plan, incidents=[]) for plan in many.plans]))
    assert page.locator("table.map:visible").count() == 0
    page.locator("#changes").get_by_role("link", name="plan_3").click()
    assert page.locator("#plan-3 table.map").is_visible()


def test_a_phone_need_not_scroll_sideways(hostile, show):
    page = show(hostile)
    page.set_viewport_size({"width": 375, "height": 700})
    unfold_all(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator("table").evaluate_all(WIDEST) <= 375
    assert page.locator("[title], svg title").count() == 0


def test_it_is_searched_and_filtered(sample, tab, show):
    page = show(sample)
    findings, everything = page.locator(".group li.item:visible"), page.locator(".item:visible")
    before = everything.count()
    page.get_by_label("Search").fill("WRONG_budget")
    assert findings.count() == sample.finding_counts["wrong_budget"]
    assert not page.locator("#plans").is_visible()
    page.get_by_label("Search").fill("library_solar")
    assert page.locator("#plans summary.row:visible").count() == 1
    page.get_by_label("Search").fill("")
    page.get_by_label("Show only").select_option("waived")
    assert findings.count() == sample.waived == 1
    page.get_by_label("Search").fill("no such thing")
    assert (everything.count(), page.locator("output").inner_text()) == (0, "0 found on this page")
    page.get_by_label("Search").fill("")
    page.get_by_label("Show only").select_option("")
    assert (everything.count(), tab.errors) == (before, [])


def test_each_badge_agrees_with_the_findings_after_a_real_version_arrives(corpus, tmp_path, show):
    def night(day, *versions):
        for plan in (f"plans/{version}/20260425_mars_gtld" for version in versions):
            shutil.copytree(corpus / plan, tmp_path / plan)
        project = Project.open(tmp_path / "store", plans=tmp_path / "plans")
        return run_steps(project, datetime.now(UTC) + timedelta(days=day))

    def identity(finding):
        return finding.rule, finding.subject, finding.severity, finding.after

    known = {identity(finding) for finding in night(0, 46, 49).plans[0].findings}
    latest = night(1, 58)
    stored = table(tmp_path / "store", "plan_findings").filter(version="58")
    causes = {
        (rule, subject): cause for rule, subject, cause in stored["rule", "subject", "cause"].rows()
    }
    incidents = defaultdict(list)
    for it in latest.plans[0].findings:
        incidents[causes[it.rule, it.subject] or it.rule].append(identity(it) not in known)

    page = show(latest)
    assert page.locator("details:not([open]) li[data-state='error new']").count() == 0
    items = page.locator("#incidents li").all()
    assert len(items) == len(incidents)
    for item in items:
        summary, facts = (item.locator(part).first.text_content() for part in ("b", "small"))
        are_new = incidents.get(summary) or incidents[re.search(r" of (\w+)", facts)[1]]
        badge = ["new"] if all(are_new) else [f"{sum(are_new)} new"] * any(are_new)
        assert item.locator(".fresh").all_text_contents() == badge
    page.get_by_label("Show only").select_option("new")
    assert page.locator("#incidents li:visible", has_text="government_objection_gate").count() == 1


def test_a_search_keeps_its_charts_and_its_links_and_survives_back(sample, show):
    page = show(sample)
    page.get_by_label("Search").fill("support_bot")
    assert page.locator(".charts:visible").count() == 1
    narrowed = page.locator(".item:visible").count()
    page.goto("about:blank")
    page.go_back()
    expect(page.locator(".item:visible")).to_have_count(narrowed)
    page.locator(".glance").get_by_text("harbour_ferry").click()
    expect(page.locator("#plans summary.row", has_text="harbour_ferry")).to_be_in_viewport()
    assert page.get_by_label("Search").input_value() == ""


@pytest.mark.parametrize("words", ["", "error"])
def test_the_narrowest_phone_has_room_to_search(sample, show, words):
    page = show(sample)
    page.set_viewport_size({"width": 320, "height": 600})
    page.get_by_label("Search").fill(words)
    unfold_all(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.get_by_label("Search").bounding_box()["width"] > 180

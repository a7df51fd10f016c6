import html
import re
from datetime import date

import pytest

from substrate_pipeline.catalog import all_rules
from substrate_pipeline.reports.html import MOST, html_report
from tests.reports.overviews import (
    findings_of,
    named,
    varied,
    with_a_million_findings,
    with_many_plans,
)


def shown(overview):
    body = html_report(overview).partition("</style>")[2]
    body = re.sub("<code>(<i>`</i>)?|(<i>`</i>)?</code>", "`", body)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())


def test_it_leads_with_the_totals_the_incidents_and_the_changes(sample):
    lead = shown(sample).partition("Sources worst first")[0]
    assert f"{sample.unwaived.error} errors" in lead
    assert lead.index("The fallback is `premium`") < lead.index("What changed since")
    for change in sample.changes:
        assert change.causes[0].detail in lead


def test_every_finding_is_shown_with_its_rules_advice(sample):
    text = shown(varied(sample, changes=[]))
    for finding in findings_of(sample):
        assert finding.message in text
        assert all_rules()[finding.rule].advice in text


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
    assert expected in shown(varied(sample, changes=[]))


def test_paths_are_relative_to_the_project(sample):
    assert sample.folder + "/" not in html_report(sample)


@pytest.mark.parametrize(
    "expected",
    [
        "Stale: no call since 2026-03-04",
        "truncated calls `small` 2026-03-04 still so on 2026-03-04 2.5% 60% 100",
        "2026-03-04 100 0 60 – – 2026-03-02 100 0 3",
        "signal_lost `long_gone` matches no finding Its reason: Agreed in May.",
        "No two readable versions to compare yet.",
    ],
)
def test_drift_silence_and_plans_with_no_pair(ragged, expected):
    assert expected in shown(ragged)


def test_what_was_never_audited_is_not_called_clean(unaudited):
    text = shown(unaudited)
    assert "not audited Stale: not audited yet" in text
    assert "clean" not in text.replace("waived stale clean", "")
    assert unaudited.status == "stale"


def test_a_failed_run_and_a_silent_source_come_before_the_changes(ragged):
    broken = varied(named(ragged, "broken"), failed=True)
    lead = shown(varied(ragged, plans=[broken])).partition("since the night before")[0]
    assert "app : no call since 2026-03-04" in lead
    assert f"broken : {broken.findings[0].message}" in lead


@pytest.mark.parametrize(
    ("ui_url", "links"),
    [("http://127.0.0.1:3000/", ["http://127.0.0.1:3000/runs/r1"]), (None, []), ("data:,", [])],
)
def test_a_change_links_to_its_run_while_the_ui_is_up(sample, ui_url, links):
    change = varied(sample.changes[0], run_id="r1")
    page = html_report(varied(sample, ui_url=ui_url, changes=[change]))
    assert re.findall('href="([^"]*/runs/[^"]*)"', page) == links


def test_text_that_cannot_be_encoded_is_made_visible(sample):
    source = varied(sample.sources[0], name="a\ud800\u202eb")
    assert rb"a\ud800\u202eb" in html_report(varied(sample, sources=[source])).encode()


def test_each_of_a_thousand_plans_has_a_row_and_a_few_open_in_full(sample):
    page = html_report(with_many_plans(sample, 1000))
    assert page.count('id="plan-') == 1000
    assert page.count('<details id="plan-') == MOST.plans_in_full
    assert f"and {1000 - MOST.changes} more; see the lists below" in page
    assert len(page) < 2_000_000


def test_a_million_findings_are_counted_and_hide_no_rare_one(sample):
    text = shown(with_a_million_findings(sample))
    assert "wrong_model × 1,000,000" in text
    assert "and 999,000 more; see `substrate findings --source dispatcher_buggy --rule" in text
    assert "the log shows no retry" in text


def test_a_later_run_shows_what_it_resolved_waived_and_changed(second_run):
    text = shown(second_run)
    assert "error → warning harbour_ferry plan" in text
    assert "superseded signal_lost lost `charging_window_minutes`" in text
    assert "waived wrong_model" in text
    assert "calls changed" in text


def test_a_length_that_drifted_is_in_tokens(ragged):
    source = named(ragged, "app")
    drift = varied(source.drifted[0], measure="typical output length", before=12.2, after=1234.6)
    text = shown(varied(ragged, sources=[varied(source, drifted=[drift])]))
    assert "2026-03-04 12 tokens 1,235 tokens" in text


def test_the_page_knows_when_it_turns_stale(ragged):
    assert '<body data-stale-at="2026-03-11T02:00:00+00:00">' in html_report(ragged)
    assert "The last full run that it knows of was at 2026-03-10 00:00 UTC." in shown(ragged)


def test_backticks_in_a_users_text_are_kept(sample):
    plan = named(sample, "harbour_ferry")
    finding = varied(plan.findings[0], message="run `a` or ``b`")
    page = html_report(varied(sample, plans=[varied(plan, findings=[finding])]))
    assert "run `a` or ``b`" in re.sub("<[^>]+>", "", page)


def test_the_first_screen_has_the_weeks_spend_and_waste(sample):
    week = [day for it in sample.sources for day in it.days if day.day >= date(2026, 12, 19)]
    spent = sum(day.cost_usd or 0 for day in week)
    wasted = named(sample, "support_bot").totals.cost.wasted_usd
    lead = shown(sample).partition("Do first")[0]
    assert f"spent, week to 25 Dec; 207 calls unpriced ${spent:.2f}" in lead
    assert f"of that wasted ${wasted:.2f}" in lead


def test_only_an_incident_that_opened_tonight_is_new(sample, second_run):
    def new(overview):
        return re.findall(r'fresh">new</span>\s*<a[^>]*>(\w+)', html_report(overview))

    assert len(new(sample)) == sum(not incident.waived for incident in sample.incidents)
    assert {"dispatcher"} <= set(new(second_run)) <= {"dispatcher", "dispatcher_buggy"}


def test_waived_findings_are_not_counted_as_open(second_run):
    assert "`wrong_model` 15 1 " in shown(second_run).partition("Rules that fired")[2]


@pytest.mark.parametrize(
    "expected",
    [
        "v2 → v3 doom → viable, unearned 7 kept, 3 lost; 1 changed",
        "`max_vessel_budget_eur` new changed kept v3: went from 8,000,000 EUR to 9,500,000 EUR",
        "new renamed v2: → `max_vessel_budget_eur`",
    ],
)
def test_each_version_says_what_it_did_even_before_the_latest_pair(second_run, expected):
    assert expected in shown(second_run)

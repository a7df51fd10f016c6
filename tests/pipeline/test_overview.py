import shutil

import pytest

from substrate_pipeline.findings.baseline import append_waivers
from substrate_pipeline.pipeline.lanes import mark_unfinished
from substrate_pipeline.pipeline.open_findings import open_findings_of
from substrate_pipeline.pipeline.overview import overview, store_baseline
from substrate_pipeline.pipeline.report import alert_once, publish_report
from substrate_pipeline.project import Project
from tests.support.logs import DATA, NOON, after, append, call, log_project, truncated
from tests.support.steps import due, run_steps


@pytest.fixture
def log(tmp_path):
    append(path := tmp_path / "logs" / "app.jsonl", call("a"))
    return path


def test_a_source_that_stops_logging_turns_stale(tmp_path, log):
    assert run_steps(log_project(tmp_path), after(hours=25)).status == "clean"
    assert due(log_project(tmp_path), after(hours=27)) == ["app"]
    latest = run_steps(log_project(tmp_path), after(hours=27))
    assert latest.status == "stale"
    assert latest.changes[0].as_json()["causes"] == [
        {"ingredient": "time", "detail": "no call since 2026-03-10 12:00 UTC"}
    ]
    assert due(log_project(tmp_path), after(hours=50)) == []


def test_a_night_that_did_not_run_is_stale_and_a_quiet_one_is_not(tmp_path, log):
    project = log_project(tmp_path, "stale_after_hours = 0")
    run_steps(project, NOON)
    assert overview(project.store, after(hours=25)).status == "clean"
    assert overview(project.store, after(hours=27)).status == "stale"
    assert due(project, after(hours=27)) == []
    assert run_steps(project, after(hours=27)).status == "clean"


def test_a_run_that_did_not_finish_is_never_green(tmp_path, log):
    run_steps(project := log_project(tmp_path), NOON)
    for problem, status in ((None, "stale"), ("disk on fire", "error")):
        mark_unfinished(project.partition("source", "app"), problem)
        assert overview(project.store, NOON).status == status
        assert run_steps(project, NOON).status == "clean"


@pytest.mark.parametrize(("days_later", "status"), [(6, "error"), (7, "clean")])
def test_a_finding_closes_when_newer_calls_leave_it_behind(tmp_path, log, days_later, status):
    append(log, call("b", finish_reason="eos"), call("c", after(days=days_later)))
    [source] = run_steps(log_project(tmp_path), after(days=days_later)).sources
    assert source.status == status
    assert source.totals.finding_counts == {"undocumented_finish_reason": 1}


def test_a_call_from_a_wrong_clock_closes_nothing(tmp_path, log):
    append(log, call("b", finish_reason="eos"), call("c", after(days=900)))
    assert run_steps(log_project(tmp_path), NOON).status == "error"


def test_only_a_plans_latest_pair_is_open_and_a_bad_plan_stops_no_other(tmp_path):
    plans = shutil.copytree(DATA / "plans", tmp_path / "plans")
    shutil.copytree(plans / "v3/harbour_ferry", plans / "v10/harbour_ferry")
    (plans / "v3/library_solar/parameters.json").write_text("{\n  oops")
    latest = run_steps(Project.open(tmp_path / "store", plans=plans))
    ferry, solar, meals = latest.plans
    assert (ferry.unwaived.error, len(ferry.audits), len(meals.audits)) == (0, 3, 2)
    assert (solar.findings[0].rule, solar.findings[0].line) == ("unreadable_input", 2)


def test_a_missing_plans_folder_is_an_error(tmp_path):
    latest = run_steps(Project.open(tmp_path / "store", plans=tmp_path / "nowhere"))
    assert (latest.status, latest.finding_counts) == ("error", {"unreadable_input": 1})


def test_a_waiver_that_matches_nothing_is_reported(tmp_path, log):
    append(log, call("b", finish_reason="eos"))
    waiver = (
        '[[waiver]]\nrule = "undocumented_finish_reason"\nsubject = "{}#1"\nreason = "Known."\n'
    )
    (tmp_path / "waivers.toml").write_text(waiver.format("a") + waiver.format("b"))
    latest = run_steps(log_project(tmp_path), NOON)
    assert [stale.subject for stale in latest.stale_waivers] == ["a#1"]
    assert (latest.status, latest.sources[0].findings[0].waived) == ("clean", True)


def test_alerts_are_for_new_errors_and_changed_verdicts_once(tmp_path, log):
    def alerts(minutes, send=lambda changes: None):
        project = log_project(tmp_path)
        return alert_once(project.store, run_steps(project, after(minutes=minutes)), send)

    def refuse(changes):
        raise ConnectionError

    assert alerts(0) == 0
    append(log, call("b"), truncated("r"))
    assert alerts(1) == 0
    append(log, call("r", after(minutes=1), attempt=2, max_tokens=400))
    assert alerts(2) == 0
    append(log, call("c", finish_reason="eos"))
    with pytest.raises(ConnectionError):
        alerts(3, refuse)
    assert [alerts(4), alerts(5)] == [1, 0]
    append(log, call("d", after(days=10)))
    assert alerts(10 * 24 * 60) == 1


def test_a_call_with_no_time_closes_nothing_and_keeps_its_source_fresh(tmp_path, log):
    append(log, call("b", finish_reason="eos"), call("c", None))
    [source] = run_steps(log_project(tmp_path), after(days=10)).sources
    assert (source.status, source.stale) == ("error", None)


def test_open_days_with_nothing_to_check_are_an_error(tmp_path, log):
    append(log, call("b", after(days=20), finish_reason=None, error="down"))
    latest = run_steps(log_project(tmp_path), after(days=20))
    assert latest.finding_counts == {"nothing_checked": 1}


def test_a_run_as_of_the_future_does_not_outlive_the_next_run(tmp_path, log):
    def night(as_of):
        """Why it is stale, and which findings are new, on which report and listing must agree."""
        [source] = run_steps(project := log_project(tmp_path), as_of).sources
        listed = open_findings_of(project, "source", "app", None)
        shown, told = ({it.rule: it.new for it in each.findings} for each in (source, listed))
        assert shown == told
        return source.stale, shown

    append(log, truncated("r"), call("b", finish_reason="eos"))
    _, future = night(after(days=9))
    assert future == {"missed_retry": True, "undocumented_finish_reason": True}
    assert night(after(minutes=1)) == (None, {"undocumented_finish_reason": False})


def test_a_broken_chain_is_not_due_for_ever_on_a_pending_retry(tmp_path, log):
    append(log, truncated("r"))
    run_steps(log_project(tmp_path), NOON)
    (tmp_path / "chain.toml").write_text("oops")
    run_steps(log_project(tmp_path), after(hours=1))
    assert due(log_project(tmp_path), after(hours=2)) == []


def test_settings_that_cannot_be_read_are_an_error_in_the_report(tmp_path, log):
    run_steps(project := log_project(tmp_path), NOON)
    for file in (tmp_path / "waivers.toml", tmp_path / "substrate.toml"):
        file.write_text("oops")
        latest = publish_report(Project.open(project.store.root, resume=True), NOON)
        assert latest.status == "error"
        assert latest.plans[0].findings[0].file == str(file)


def test_a_plan_that_vanishes_is_stale_for_a_day_and_pruning_is_no_alert(tmp_path):
    plans = shutil.copytree(DATA / "plans", tmp_path / "plans")

    def night(days):
        project = Project.open(tmp_path / "store", plans=plans)
        latest = run_steps(project, after(days=days))
        statuses = {plan.name: plan.status for plan in latest.plans}
        return statuses.get("school_meals"), alert_once(project.store, latest, lambda changes: None)

    assert night(0) == ("error", 2)
    for folder in [*plans.glob("*/school_meals"), plans / "v1"]:
        shutil.rmtree(folder)
    assert [night(1), night(2)] == [("stale", 0), (None, 0)]


def test_a_baseline_never_accepts_that_nothing_was_checked(tmp_path):
    run_steps(project := log_project(tmp_path), NOON)
    assert store_baseline(project.store, project.waivers, NOON.date()) == []


def test_a_baseline_does_not_cover_a_later_use_of_a_request_id(tmp_path, log):
    append(log, call("1", finish_reason="eos"))
    run_steps(project := log_project(tmp_path), NOON)
    entries = store_baseline(project.store, project.waivers, NOON.date())
    append_waivers(tmp_path / "waivers.toml", entries)
    append(log, call("1", after(days=1), finish_reason="eos"))
    latest = run_steps(log_project(tmp_path), after(days=1))
    assert (latest.unwaived.error, sum(latest.waived_counts.values())) == (1, 1)

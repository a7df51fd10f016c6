"""The schedules and the sensor, one tick at a time."""

import json
import shutil
import time
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import time_machine

from substrate_assets.launch.process_locks import CLI_TAG, ProcessLocks
from substrate_pipeline import dagster_definitions
from substrate_pipeline.pipeline.lanes import GRAPHS, unfinished
from tests.support.logs import DATA, append, call, table
from tests.support.steps import run_step
from tests.support.webhook import receiver

pytestmark = pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
NIGHT = datetime(2026, 12, 25, 2, tzinfo=UTC)


class Daemon:
    """Evaluates the schedules and the sensor one tick at a time, as Dagster's daemon would."""

    def __init__(self, folder, instance):
        self.instance, self.cursor = instance, None
        self.definitions = dagster_definitions(folder / "substrate.toml", store=folder / "store")
        self.workspace = self.definitions.resources["substrate"]
        self.resources = {"substrate": self.workspace}

    def scan(self, lane, night=NIGHT):
        schedule = self.definitions.resolve_schedule_def(f"nightly_{lane}s")
        with dg.build_schedule_context(self.instance, night, self.resources) as context:
            return [result for result in schedule(context) if isinstance(result, dg.RunRequest)]

    def create(self, request, lane="source", **fields):
        tags = {**request.tags, "dagster/partition": request.partition_key}
        return self.instance.add_run(dg.DagsterRun(f"audit_{lane}", tags=tags, **fields))

    def reports(self):
        sensor = self.definitions.resolve_sensor_def("report_when_done")
        options = {"cursor": self.cursor, "resources": self.resources}
        with dg.build_sensor_context(self.instance, **options) as context:
            result, self.cursor = sensor(context), context.cursor
        return isinstance(result, dg.RunRequest)

    def night(self, at):
        """Do a night's work, its audits without Dagster. Returns what ran, and failed checks."""
        with time_machine.travel(at):
            due = [(lane, it) for lane in ("source", "plan") for it in self.scan(lane, at)]
            for lane, request in due:
                for step in GRAPHS[lane].steps:
                    run_step(self.workspace.project(), lane, request.partition_key, step, at)
                self.create(request, lane, status=dg.DagsterRunStatus.SUCCESS)
            assert self.reports()
            return [request.run_key for _, request in due], self.report()

    def report(self):
        """Run the job `report`, and return the checks that failed."""
        job = self.definitions.resolve_job_def("report")
        checks = job.execute_in_process(instance=self.instance)
        return {
            f"{check.asset_key.path[-1]}.{check.check_name}"
            for check in checks.get_asset_check_evaluations()
            if not check.passed
        }


@pytest.fixture
def daemon(tmp_path, instance, monkeypatch):
    """One source, which is due, and no plan."""
    append(tmp_path / "app.jsonl", call("a"))
    (tmp_path / "substrate.toml").write_text('[sources.app]\nlogs = "app.jsonl"\n')
    # A schedule would open its instance again, which one in memory does not allow.
    monkeypatch.setattr(dg.ScheduleEvaluationContext, "instance", instance)
    return Daemon(tmp_path, instance)


@pytest.mark.parametrize("ending", ["report_run_failed", "report_run_canceled"])
def test_each_night_is_reported_once_after_its_runs_even_if_they_fail(daemon, ending):
    for night in (NIGHT, NIGHT + timedelta(days=1)):
        [request] = daemon.scan("source", night)
        assert not daemon.reports()
        daemon.scan("plan", night)
        assert not daemon.reports()
        run = daemon.create(request)
        assert not daemon.reports()
        getattr(daemon.instance, ending)(run)
        assert [daemon.reports(), daemon.reports()] == [True, False]


def test_a_quiet_night_is_reported_once_both_lanes_are_scanned(daemon, tmp_path):
    (tmp_path / "substrate.toml").write_text("")
    for night in (NIGHT, NIGHT + timedelta(days=1)):
        assert daemon.scan("plan", night) == []
        assert not daemon.reports()
        assert daemon.scan("source", night) == []
        assert [daemon.reports(), daemon.reports()] == [True, False]


def test_the_report_goes_ahead_without_a_scan_that_never_comes(daemon, monkeypatch):
    daemon.scan("plan")
    assert not daemon.reports()
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert daemon.reports()


def test_the_report_waits_for_a_command_but_not_for_the_runs_of_a_killed_one(daemon):
    store = daemon.workspace.project().store
    store.create()
    daemon.instance.add_run(dg.DagsterRun("audit_source", tags={CLI_TAG: str(store.root)}))
    with ProcessLocks(store).run:
        assert not daemon.reports()
    assert daemon.reports()


def test_a_verdict_that_was_recorded_by_hand_is_reported(daemon):
    daemon.workspace.project().store.create()
    assert [daemon.reports(), daemon.reports()] == [True, False]
    daemon.instance.report_runless_asset_event(dg.AssetMaterialization("plan_history"))
    assert [daemon.reports(), daemon.reports()] == [True, False]


def test_a_run_is_failed_and_reported_once_its_worker_lets_go(daemon):
    daemon.scan("plan")
    run, project = daemon.create(*daemon.scan("source")), daemon.workspace.project()
    with ProcessLocks(project.store).claim(run.run_id, "a"):
        assert not daemon.reports()
        assert not daemon.instance.get_run_by_id(run.run_id).is_finished
    assert daemon.reports()
    assert daemon.instance.get_run_by_id(run.run_id).is_failure
    assert unfinished(project.partition("source", "app")).problem.startswith("worker a stopped")


def test_a_source_whose_run_is_still_to_come_gets_no_second_one(daemon):
    [request] = daemon.scan("source")
    run = daemon.create(request)
    assert daemon.scan("source", NIGHT + timedelta(minutes=1)) == []
    daemon.instance.report_run_failed(run)
    assert len(daemon.scan("source", NIGHT + timedelta(minutes=2))) == 1


@pytest.mark.parametrize("lane", ["source", "plan"])
def test_a_mistyped_key_fails_the_tick_and_is_in_the_report(daemon, tmp_path, lane):
    append(tmp_path / "substrate.toml", "chian = 1\n")
    with pytest.raises(dg.Failure, match="chian"):
        daemon.scan(lane)
    assert "chian" in (tmp_path / "store/report.html").read_text()


def test_a_week_of_nights(daemon, tmp_path, monkeypatch):
    store, log = tmp_path / "store", tmp_path / "app.jsonl"
    open_error, stale = "audit_report.no_open_error", "audit_report.nothing_is_stale"
    stale_plan = {stale, "plan_status.no_open_error"}

    def day(number, hours=0):
        return NIGHT + timedelta(days=number, hours=hours)

    def add_version(version):
        plan = f"plans/{version}/harbour_ferry"
        shutil.copytree(DATA / plan, tmp_path / plan)

    def statuses():
        return dict(table(store, "audit_report")["name", "status"].rows())

    monkeypatch.setenv("no_proxy", "*")
    with receiver() as hook:
        (tmp_path / "substrate.toml").write_text(
            f'plans = "plans"\n[webhook]\nurl = "{hook.url}"\nretries = 0\n'
            '[sources.app]\nlogs = "app.jsonl"\nstale_after_hours = 120\n'
        )
        log.write_text(call("a", day(0, -1)))
        add_version("v1")
        add_version("v2")
        assert daemon.night(day(0)) == (["app", "harbour_ferry"], set())
        assert daemon.night(day(1)) == ([], set())
        assert hook.received == []

        # The receiver is down on the night of a bad version, and is told on the next.
        add_version("v3")
        hook.answers += [(500, {}), (200, {})]
        red = {open_error, "plan_status.no_open_error"}
        undelivered = "audit_report.alerts_are_delivered"
        assert daemon.night(day(2)) == (["harbour_ferry"], red | {undelivered})
        assert daemon.night(day(3)) == ([], red)
        refused, taken = (json.loads(body)["text"] for _, body in hook.received)
        assert "charging_margin_minutes" in taken
        assert refused == taken

        # A deleted plan stops counting, and is shown for 24 hours.
        shutil.rmtree(tmp_path / "plans")
        (tmp_path / "plans/v1").mkdir(parents=True)
        shutil.copytree(DATA / "plans/v1/library_solar", tmp_path / "plans/v1/library_solar")
        assert daemon.night(day(4)) == (["library_solar"], stale_plan)
        assert daemon.instance.get_dynamic_partitions("plans") == ["library_solar"]
        append(log, call("b", day(4, 22)))
        assert daemon.night(day(4, 23)) == (["app"], stale_plan)
        assert statuses()["harbour_ferry"] == "stale"
        assert daemon.night(day(5, 1)) == ([], set())
        assert "harbour_ferry" not in statuses()

        # With no tick for 26 hours, nothing is green any more.
        for hours, failed in ((25, set()), (27, stale_plan | {"source_status.no_open_error"})):
            with time_machine.travel(day(5, 1 + hours)):
                assert daemon.report() == failed
        assert set(statuses().values()) == {"stale"}
        assert daemon.night(day(7)) == ([], set())
        assert len(hook.received) == 2


@pytest.mark.parametrize(
    ("file", "text"),
    [("substrate.toml", 'a = "\n'), ("waivers.toml", 'a = "\n')],
)
def test_broken_settings_turn_both_lanes_red_and_alert_once_each_time(daemon, tmp_path, file, text):
    with receiver() as hook:
        hook.answers += [(200, {})] * 2
        settings = f'waivers = "waivers.toml"\n[webhook]\nurl = "{hook.url}"\n'
        source = '[sources.app]\nlogs = "app.jsonl"\nfinished = true\n'
        (tmp_path / "substrate.toml").write_text(settings + source)
        (tmp_path / "waivers.toml").touch()
        assert daemon.night(NIGHT) == (["app"], set())
        with time_machine.travel(NIGHT + timedelta(hours=1)):
            sound = (tmp_path / file).read_text()
            append(tmp_path / file, text)
            # Each run loads the definitions afresh.
            daemon.definitions = Daemon(tmp_path, daemon.instance).definitions
            assert [daemon.reports(), daemon.reports()] == [True, False]
            for _ in range(2):
                red = daemon.report()
                assert {"source_status.no_open_error", "plan_status.no_open_error"} <= red
            (tmp_path / file).write_text(sound)
            assert (daemon.reports(), daemon.report()) == (True, set())
            append(tmp_path / file, text)
            daemon.report()
    assert [file in alert.decode() for _, alert in hook.received] == [True, True]

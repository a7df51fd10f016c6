"""When the sensor asks for the report, given what the schedules and the runs have done."""

import time
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from substrate_assets.launch.presence import CLI_TAG, Presence
from substrate_pipeline import dagster_definitions
from tests.support.logs import append, call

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

    def create(self, request):
        tags = {**request.tags, "dagster/partition": request.partition_key}
        return self.instance.add_run(dg.DagsterRun("audit_source", tags=tags))

    def reports(self):
        sensor = self.definitions.resolve_sensor_def("report_when_done")
        options = {"cursor": self.cursor, "resources": self.resources}
        with dg.build_sensor_context(self.instance, **options) as context:
            result, self.cursor = sensor(context), context.cursor
        return isinstance(result, dg.RunRequest)


@pytest.fixture
def daemon(tmp_path):
    """One source, which is due, and no plan."""
    append(tmp_path / "app.jsonl", call("a"))
    (tmp_path / "substrate.toml").write_text('[sources.app]\nlogs = "app.jsonl"\n')
    (home := tmp_path / "dagster").mkdir()
    with dg.DagsterInstance.local_temp(str(home), {"telemetry": {"enabled": False}}) as instance:
        yield Daemon(tmp_path, instance)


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
    with Presence(store).command_lock("run"):
        assert not daemon.reports()
    assert daemon.reports()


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

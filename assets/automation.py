"""What Dagster's daemon starts by itself: the nightly schedules and the report's sensor."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple, cast

import dagster as dg

from substrate_assets.launch.process_locks import CLI_TAG, ProcessLocks, is_held
from substrate_assets.launch.run_records import (
    JOBS,
    OPEN,
    REPORT_JOB,
    fail_lost_runs,
    find_runs,
    partition_of,
)
from substrate_assets.workspace import Workspace, register
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.config import Schedule
from substrate_pipeline.pipeline.history import HISTORY
from substrate_pipeline.pipeline.lanes import mark_unfinished
from substrate_pipeline.pipeline.report import publish_report
from substrate_pipeline.pipeline.scan import record_scan, scan, settings_problem
from substrate_pipeline.results.history import Lane

NIGHT_TAG = "substrate/night"
# What Dagster calls a run that is launched from the graph or from an asset's page.
_JOB_OF_THE_GRAPH = "__ASSET_JOB"
_REPORT_ASSET = dg.AssetKey("audit_report")
# If one lane's scan or runs never appear, the report goes ahead without them and shows that.
_PATIENCE_SECONDS = 600


class _Tick(NamedTuple):
    """One evaluation of a lane's schedule, from which the sensor knows what to wait for."""

    night: str
    """The time that it was scheduled for, which both lanes share."""
    runs: int
    """How many runs it requested."""
    timestamp: float


def nightly(lane: Lane, settings: Schedule) -> dg.ScheduleDefinition:
    """Return the schedule that scans one lane's inputs and requests a run for each that is due."""
    status = dg.DefaultScheduleStatus

    @dg.schedule(
        name=f"nightly_{lane}s",
        job_name=JOBS[lane],
        cron_schedule=settings.cron or f"{settings.at.minute} {settings.at.hour} * * *",
        execution_timezone=settings.timezone,
        default_status=status.RUNNING if settings.enabled else status.STOPPED,
        description=f"Finds new {lane}s, and runs those that changed or that time made due.",
    )
    def tick(
        context: dg.ScheduleEvaluationContext, substrate: Workspace
    ) -> Iterator[dg.RunRequest | dg.SkipReason]:
        project, instance, now = substrate.project(), context.instance, datetime.now(UTC)
        night = context.scheduled_execution_time.isoformat()
        try:
            if problem := settings_problem(project):
                raise problem
            found = scan(project, lane, now)
        except InputError as error:
            # The sensor reports broken settings too, but the user may have stopped it.
            publish_report(project, now)
            raise dg.Failure(str(error)) from None
        register(instance, lane, found.names)
        waiting = set(map(partition_of, _open_runs(instance)))
        due = [name for name in found.due if (lane, name) not in waiting]
        project.store.create()
        for name in due:
            mark_unfinished(project.partition(lane, name))
        _record_tick(instance, lane, night, len(due))
        ticks = _latest_ticks(instance)
        if [each.night for each in ticks] == [night] * len(JOBS):
            # Both lanes are now scanned. A finding is new if it opens after the time saved here,
            # so that is the time of the earlier lane's tick, whose runs may already have ended.
            record_scan(project, min(now, datetime.fromtimestamp(ticks[-1].timestamp, UTC)))
        for name in due:
            yield dg.RunRequest(name, partition_key=name, tags={NIGHT_TAG: night})
        if not due:
            outcome = f"{len(found.due):,} already have a run" if found.due else "none has changed"
            yield dg.SkipReason(f"Looked at {len(found.names):,} {lane}s; {outcome}.")

    return tick


@dg.sensor(
    job_name=REPORT_JOB,
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Runs the report after a night's runs, or a re-run, have ended, even in failure.",
)
def report_when_done(
    context: dg.SensorEvaluationContext, substrate: Workspace
) -> dg.RunRequest | dg.SkipReason:
    """Request the report after a new scan or result, or when the settings break or are repaired.

    It waits for the audits that are still to come, which an automation condition cannot do. On a
    quiet night no asset changes, so a condition could only follow the clock. It also misses a
    cancelled run, and can miss a partition's second failure in a row.
    """
    project, instance = substrate.project(), context.instance
    if not project.store.exists:
        return dg.SkipReason("Nothing has been audited yet.")
    # The report would otherwise wait for a dead worker's run until that times out.
    fail_lost_runs(project, instance)
    # These are read before the open runs, so that a run which ends in between is not missed.
    ticks, problem = _latest_ticks(instance), settings_problem(project)
    latest = hash_of([each.timestamp for each in ticks], _latest_results(instance), str(problem))
    if latest == context.cursor:
        return dg.SkipReason("The report is up to date.")
    command_is_running = is_held(ProcessLocks(project.store).run)
    if _night_is_starting(instance, ticks) or command_is_running or _open_runs(instance):
        return dg.SkipReason("Waiting for the sources and plans to finish.")
    context.update_cursor(latest)
    return dg.RunRequest()


def _record_tick(instance: dg.DagsterInstance, lane: Lane, night: str, runs: int) -> None:
    """Keep a tick as an observation: the public API cannot read Dagster's own record of it."""
    found: dict[str, str | int] = {"scanned": f"{lane}s", "night": night, "runs": runs}
    instance.report_runless_asset_event(dg.AssetObservation(_REPORT_ASSET, metadata=found))


def _latest_ticks(instance: dg.DagsterInstance) -> list[_Tick]:
    """Return each lane's latest tick, unless that is long past, with the newest first."""
    ticks: dict[object, _Tick] = {}
    for record in instance.fetch_observations(_REPORT_ASSET, limit=10).records:
        observation = cast(dg.AssetObservation, record.asset_observation)
        found = {key: entry.value for key, entry in observation.metadata.items()}
        if "scanned" in found:
            tick = _Tick(cast(str, found["night"]), cast(int, found["runs"]), record.timestamp)
            ticks.setdefault(found["scanned"], tick)
    return list(ticks.values())


def _night_is_starting(instance: dg.DagsterInstance, ticks: list[_Tick]) -> bool:
    """Return whether a lane has yet to be scanned tonight, or a requested run to be created."""
    if not ticks or time.time() > ticks[0].timestamp + _PATIENCE_SECONDS:
        return False
    tonight = [each for each in ticks if each.night == ticks[0].night]
    created = find_runs(instance, tags={NIGHT_TAG: ticks[0].night})
    return len(tonight) < len(JOBS) or len(created) < sum(each.runs for each in tonight)


def _open_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """Return the audits still to end. A command's are left out: they may have died with it."""
    runs = find_runs(instance, statuses=OPEN)
    return [run for run in runs if run.job_name in JOBS.values() and CLI_TAG not in run.tags]


def _latest_results(instance: dg.DagsterInstance) -> list[object]:
    """Return values that change whenever a verdict is recorded or an audit ends without one."""
    ended = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
    failed = [
        record.dagster_run.run_id
        for job in (*JOBS.values(), _JOB_OF_THE_GRAPH)
        for record in instance.get_run_records(
            dg.RunsFilter(job_name=job, statuses=ended), limit=1, order_by="update_timestamp"
        )
    ]
    keys = (dg.AssetKey(table.table_name()) for table in HISTORY.values())
    events = (instance.get_latest_materialization_event(key) for key in keys)
    return [*failed, *(event and event.timestamp for event in events)]

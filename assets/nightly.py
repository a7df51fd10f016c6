"""Each lane's schedule, and the sensor that runs the report once their runs have ended."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import dagster as dg
from filelock import Timeout

from substrate_assets.workspace import Workspace, register
from substrate_pipeline.config import Schedule
from substrate_pipeline.errors import InputError
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.pipeline.history import HISTORY
from substrate_pipeline.pipeline.lanes import mark_unfinished
from substrate_pipeline.pipeline.scan import Scan, record_scan, scan
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store.store import Store

JOBS: dict[Lane, str] = {"source": "audit_source", "plan": "audit_plan"}
REPORT_JOB = "report"
CLI_TAG = "substrate/cli"
UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("STARTING", "STARTED", "CANCELING")]
_WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED]
_NIGHT_TAG = "substrate/night"
# If one lane's tick or runs never appear, the report goes ahead without them and shows that.
_PATIENCE = timedelta(minutes=10)


def nightly(lane: Lane, settings: Schedule) -> dg.ScheduleDefinition:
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
        project, now = substrate.project(), datetime.now(UTC)
        night = context.scheduled_execution_time.isoformat()
        try:
            found = scan(project, lane, now)
        except InputError as error:
            # The tick goes on, so that the report follows and shows the problem.
            context.log.error(str(error))
            found = Scan([])
        register(context.instance, lane, found.names)
        project.store.create()
        for name in found.due:
            mark_unfinished(project.partition(lane, name))
        project.store.state.save(
            f"{lane}-tick", {"night": night, "at": now, "runs": len(found.due)}
        )
        if [tick["night"] for tick in _ticks(project.store)] == [night] * len(JOBS):
            record_scan(project, now)
        for name in found.due:
            yield dg.RunRequest(name, partition_key=name, tags={_NIGHT_TAG: night})
        if not found.due:
            yield dg.SkipReason(f"Looked at {len(found.names):,} {lane}s; none has changed.")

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
    store, instance = substrate.project().store, context.instance
    if not store.exists:
        return dg.SkipReason("Nothing has been audited yet.")
    # Read first: a run that ends after this changes it again.
    latest = hash_of(_ticks(store), _latest_results(instance))
    if latest == context.cursor:
        return dg.SkipReason("The report is up to date.")
    if _night_is_starting(store, instance) or _runs_remain(store, instance):
        return dg.SkipReason("Waiting for the sources and plans to finish.")
    context.update_cursor(latest)
    return dg.RunRequest()


def _ticks(store: Store) -> list[dict[str, str]]:
    return [tick for lane in JOBS if (tick := store.state.load(f"{lane}-tick"))]


def _night_is_starting(store: Store, instance: dg.DagsterInstance) -> bool:
    ticks = _ticks(store)
    last = max(ticks, key=lambda tick: tick["at"], default=None)
    if last is None or datetime.now(UTC) > datetime.fromisoformat(last["at"]) + _PATIENCE:
        return False
    tonight = [tick for tick in ticks if tick["night"] == last["night"]]
    launched = instance.get_runs_count(dg.RunsFilter(tags={_NIGHT_TAG: last["night"]}))
    return len(tonight) < len(JOBS) or launched < sum(int(tick["runs"]) for tick in tonight)


def _runs_remain(store: Store, instance: dg.DagsterInstance) -> bool:
    try:
        store.state.lock("run").acquire(blocking=False).lock.release()
    except Timeout:
        return True
    # With its lock free, a run of the command that is still listed was killed.
    return any(
        run.job_name in JOBS.values() and CLI_TAG not in run.tags
        for run in instance.get_runs(dg.RunsFilter(statuses=[*UNDER_WAY, *_WAITING]))
    )


def _latest_results(instance: dg.DagsterInstance) -> list[object]:
    ended = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
    failed = [
        instance.get_run_ids(dg.RunsFilter(job_name=job, statuses=ended), limit=1)
        for job in JOBS.values()
    ]
    keys = (dg.AssetKey(table.table_name()) for table in HISTORY.values())
    events = (instance.get_latest_materialization_event(key) for key in keys)
    return [*failed, *(event and event.timestamp for event in events)]

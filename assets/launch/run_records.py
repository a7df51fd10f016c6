"""Dagster's records of our runs: finding them, reading why one failed, and closing dead ones."""

from typing import Any, NamedTuple

import dagster as dg

from substrate_assets.launch.process_locks import CLI_TAG, ProcessLocks
from substrate_pipeline.pipeline.lanes import mark_unfinished
from substrate_pipeline.project import Project
from substrate_pipeline.results.history import Lane

JOBS: dict[Lane, str] = {"source": "audit_source", "plan": "audit_plan"}
REPORT_JOB = "report"
PARTITION_TAG = "dagster/partition"
CELERY_TASK_TAG = "dagster-celery/task_id"

UNDER_WAY = [dg.DagsterRunStatus[name] for name in ("STARTING", "STARTED", "CANCELING")]
OPEN = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.QUEUED, *UNDER_WAY]
ENDED = [dg.DagsterRunStatus[name] for name in ("SUCCESS", "FAILURE", "CANCELED")]


class Due(NamedTuple):
    """A source or plan that needs a run."""

    lane: Lane
    name: str


class Ended(NamedTuple):
    """A source or plan whose run has ended. `problem` is None if the run succeeded."""

    partition: Due
    problem: str | None


def find_runs(instance: dg.DagsterInstance, **filters: Any) -> list[dg.DagsterRun]:
    """Return the runs that match these fields of a `RunsFilter`, oldest first."""
    records = instance.get_run_records(dg.RunsFilter(**filters), ascending=True)
    return [record.dagster_run for record in records]


def partition_of(run: dg.DagsterRun) -> Due | None:
    """Return the source or plan that a run audits, or None if its job is not an audit."""
    lanes = {job: lane for lane, job in JOBS.items()}
    lane, name = lanes.get(run.job_name), run.tags.get(PARTITION_TAG)
    return Due(lane, name) if lane and name else None


def problem_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str | None:
    """Return why a run that has ended did not succeed, or None if it did."""
    if not run.is_failure:
        return None if run.is_success else "it was cancelled"
    # The public API cannot ask for one run's events, only for all failures, the newest first.
    cursor = None
    while True:
        page = instance.fetch_run_status_changes(dg.DagsterEventType.RUN_FAILURE, 50, cursor)
        for record in page.records:
            if record.run_id == run.run_id:
                return _describe_failure(record.event_log_entry.get_dagster_event())
        if not page.has_more:
            return "the run failed"
        cursor = page.cursor


def _describe_failure(event: dg.DagsterEvent) -> str:
    # A run's failure holds that of its first step, unless it was failed from outside.
    step = getattr(event.event_specific_data, "first_step_failure_event", None)
    if step is None:
        return event.message or "the run failed"
    if failure := step.step_failure_data.user_failure_data:
        return str(failure.description)
    error = step.step_failure_data.error
    while error and error.cause:
        error = error.cause
    return str(error and error.message).strip()[:400]


def stop_on_worker(instance: dg.DagsterInstance, run_id: str) -> None:
    """Tell the workers to stop a run, if it was ever sent to them."""
    run = instance.get_run_by_id(run_id)
    if run and CELERY_TASK_TAG in run.tags:
        instance.run_launcher.terminate(run_id)


def cancel_command_runs(project: Project, instance: dg.DagsterInstance) -> None:
    """Cancel the open runs of this `substrate run`, and of an earlier one that was killed."""
    ours = find_runs(instance, statuses=OPEN, tags={CLI_TAG: str(project.store.root)})
    # The waiting ones go first, or one of them would take the place of a cancelled run.
    for run in sorted(ours, key=lambda run: OPEN.index(run.status)):
        instance.report_run_canceled(run, "Its command ended before the run did.")
        if project.config.cluster:
            stop_on_worker(instance, run.run_id)


def fail_orphaned_runs(instance: dg.DagsterInstance) -> None:
    """Fail the runs that died with an earlier `substrate ui`, and so free their queue places."""
    for run in find_runs(instance, statuses=UNDER_WAY):
        # A command closes its own runs, and a run on a worker outlives whatever launched it.
        if CLI_TAG not in run.tags and CELERY_TASK_TAG not in run.tags:
            instance.report_run_failed(run, "Its process ended before the run did.")


def fail_lost_runs(project: Project, instance: dg.DagsterInstance) -> None:
    """Fail the runs whose worker died. Dagster's monitoring asks Celery, which cannot tell."""
    locks = ProcessLocks(project.store)
    for run_id in locks.released_claims():
        # A run that ended well did so before its worker let go, so it must be read after the lock.
        run = instance.get_run_by_id(run_id)
        if run and not run.is_finished:
            problem = f"worker {locks.claimant(run_id)} stopped in the middle of it; run again"
            if partition := partition_of(run):
                mark_unfinished(project.partition(*partition), problem)
            instance.report_run_failed(run, problem)
        locks.forget_claim(run_id)

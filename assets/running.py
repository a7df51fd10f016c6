"""`substrate run`: one run for each source and plan that is due, then the report."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import dagster as dg
from filelock import Timeout
from sqlalchemy.exc import SQLAlchemyError

from substrate_assets.instance import dagster_home, fail_orphans, open_instance
from substrate_assets.nightly import CLI_TAG, JOBS, REPORT_JOB
from substrate_assets.project import build_definitions
from substrate_assets.workspace import AS_OF_TAG, Workspace, register
from substrate_pipeline.errors import StoreError
from substrate_pipeline.partitions.survey import Survey, mark_unfinished, record_look, survey
from substrate_pipeline.project import Project
from substrate_pipeline.store.store import Lane

Progress = Callable[[str], None]
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Ran:
    materialized: dict[str, list[str]] = field(default_factory=lambda: {"sources": [], "plans": []})
    failures: list[str] = field(default_factory=list)


def run_changed(
    project: Project, only_plan: str | None, pretended: datetime | None, progress: Progress
) -> Ran:
    project.store.create()
    lock = project.store.state.lock("run")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress(f"Waiting for another run on {project.store.root} to finish…")
        lock.acquire()
    try:
        project.remember()
        with open_instance(project) as instance, warnings.catch_warnings():
            warnings.simplefilter("ignore", dg.PreviewWarning)
            return _run_due(project, instance, only_plan, pretended, progress)
    except SQLAlchemyError as error:
        cause = str(error).splitlines()[0]
        raise StoreError(f"{dagster_home(project)}: Dagster's storage failed: {cause}") from None
    finally:
        lock.release()


def _run_due(
    project: Project,
    instance: dg.DagsterInstance,
    only_plan: str | None,
    pretended: datetime | None,
    progress: Progress,
) -> Ran:
    store, now = str(project.store.root), pretended or datetime.now(UTC)
    fail_orphans(instance, lambda run: run.tags.get(CLI_TAG) == store)
    definitions = build_definitions(Workspace(store=store))
    tags = {CLI_TAG: store} | ({AS_OF_TAG: pretended.isoformat()} if pretended else {})
    surveys: dict[Lane, Survey] = {"plan": Survey([only_plan], [only_plan])} if only_plan else {}
    surveys = surveys or {lane: survey(project, lane, now) for lane in JOBS}
    due = [(lane, name) for lane, found in surveys.items() for name in found.due]
    for lane, found in surveys.items():
        register(instance, lane, found.names)
    for lane, name in due:
        mark_unfinished(project.partition(lane, name))
    record_look(project, None if only_plan else now)

    def execute(job: str, key: str | None = None) -> dg.ExecuteInProcessResult:
        return definitions.resolve_job_def(job).execute_in_process(
            _QUIET, instance, partition_key=key, tags=tags, raise_on_error=False
        )

    ran = Ran()
    for number, (lane, name) in enumerate(due, 1):
        progress(f"[{number}/{len(due)}] {lane} {name}")
        if problem := _problem(execute(JOBS[lane], name)):
            with suppress(OSError):
                mark_unfinished(project.partition(lane, name), problem)
            ran.failures.append(f"{lane} {name}: {problem}")
        else:
            ran.materialized[f"{lane}s"].append(name)
    reported = execute(REPORT_JOB)
    if problem := _problem(reported):
        raise StoreError(f"the report failed: {problem}")
    for check in reported.get_asset_check_evaluations():
        if check.check_name == "alerts_are_delivered" and check.description:
            progress(check.description)
    return ran


def _problem(result: dg.ExecuteInProcessResult) -> str | None:
    for event in result.get_step_failure_events():
        error = event.step_failure_data.error
        while error and error.cause:
            error = error.cause
        if error and "Interrupt" in str(error.cls_name):
            raise KeyboardInterrupt
        failure = event.step_failure_data.user_failure_data
        return failure.description if failure else str(error and error.message).strip()[:400]
    if result.dagster_run.status == dg.DagsterRunStatus.CANCELED:
        raise KeyboardInterrupt
    return None if result.success else "the run failed"

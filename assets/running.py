"""`substrate run`: one run for each source and plan that is due, then the report."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

import dagster as dg
from filelock import Timeout
from sqlalchemy.exc import SQLAlchemyError

from substrate_assets.instance import dagster_home, open_instance
from substrate_assets.local_runs import Due, LocalRuns
from substrate_assets.nightly import JOBS, REPORT_JOB
from substrate_assets.servers import first_cause
from substrate_assets.signals import exit_on_signal
from substrate_assets.worker_runs import WorkerRuns
from substrate_assets.workspace import AS_OF_TAG, register
from substrate_pipeline.errors import StoreError
from substrate_pipeline.pipeline.lanes import mark_unfinished
from substrate_pipeline.pipeline.scan import Scan, record_scan, scan
from substrate_pipeline.project import Project
from substrate_pipeline.results.history import Lane

Progress = Callable[[str], None]


@dataclass
class Ran:
    materialized: dict[str, list[str]] = field(default_factory=lambda: {"sources": [], "plans": []})
    failures: list[str] = field(default_factory=list)


def run_changed(
    project: Project, only_plan: str | None, pretended: datetime | None, progress: Progress
) -> Ran:
    tags = {AS_OF_TAG: pretended.isoformat()} if pretended else {}
    with _turn(project, progress), _quiet_instance(project) as instance:
        if cluster := project.config.cluster:
            runs: LocalRuns = WorkerRuns(project, instance, tags, cluster)
        else:
            runs = LocalRuns(project, instance, tags)
        runs.cancel_open_runs()
        with exit_on_signal(runs.cancel_open_runs):
            due = _find_due(project, instance, only_plan, pretended or datetime.now(UTC))
            ran = _audit(runs, due, progress)
            _report(runs, progress)
            return ran


@contextmanager
def _turn(project: Project, progress: Progress) -> Iterator[None]:
    project.store.create()
    lock = project.store.state.lock("run")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress(f"Waiting for another run on {project.store.root} to finish…")
        lock.acquire()
    try:
        project.remember()
        yield
    finally:
        lock.release()


@contextmanager
def _quiet_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    # Without a handler, each retry of a lost connection is printed.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        with warnings.catch_warnings(), open_instance(project) as instance:
            warnings.simplefilter("ignore", dg.PreviewWarning)
            # Celery's launcher declares its task anew for each run.
            warnings.filterwarnings("ignore", "Task name 'execute_job' is already registered")
            yield instance
    except SQLAlchemyError as error:
        place = "Postgres" if project.config.cluster else dagster_home(project)
        raise StoreError(f"{place}: Dagster's storage failed: {first_cause(error)}") from None
    finally:
        logging.root.removeHandler(silence)


def _find_due(
    project: Project, instance: dg.DagsterInstance, only_plan: str | None, now: datetime
) -> list[Due]:
    surveys: dict[Lane, Scan] = {"plan": Scan([only_plan], [only_plan])} if only_plan else {}
    surveys = surveys or {lane: scan(project, lane, now) for lane in JOBS}
    for lane, found in surveys.items():
        register(instance, lane, found.names)
    due = [Due(lane, name) for lane, found in surveys.items() for name in found.due]
    for partition in due:
        mark_unfinished(project.partition(*partition))
    record_scan(project, None if only_plan else now)
    return due


def _audit(runs: LocalRuns, due: list[Due], progress: Progress) -> Ran:
    numbers, ran = count(1), Ran()

    def announce(partition: Due) -> None:
        progress(f"[{next(numbers)}/{len(due)}] {partition.lane} {partition.name}")

    problems = {}
    for partition, problem in runs.audit(due, announce):
        problems[partition] = problem
        if problem:
            with suppress(OSError):
                mark_unfinished(runs.project.partition(*partition), problem)
    # In the order of `due`, whichever ended first.
    for partition in due:
        if problem := problems[partition]:
            ran.failures.append(f"{partition.lane} {partition.name}: {problem}")
        else:
            ran.materialized[f"{partition.lane}s"].append(partition.name)
    return ran


def _report(runs: LocalRuns, progress: Progress) -> None:
    reported = runs.execute(REPORT_JOB)
    if problem := runs.problem(reported.dagster_run):
        raise StoreError(f"the report failed: {problem}")
    for check in reported.get_asset_check_evaluations():
        if check.check_name == "alerts_are_delivered" and check.description:
            progress(check.description)

"""`substrate run`: one Dagster run for each source and plan that is due, then the report."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

import dagster as dg
from filelock import Timeout
from sqlalchemy.exc import SQLAlchemyError

from substrate_assets.build_definitions import build_definitions
from substrate_assets.launch.cluster_queue import ClusterQueue
from substrate_assets.launch.instance import (
    dagster_home,
    first_cause,
    open_instance,
)
from substrate_assets.launch.process_locks import CLI_TAG, ProcessLocks
from substrate_assets.launch.run_records import (
    JOBS,
    REPORT_JOB,
    Due,
    Ended,
    cancel_command_runs,
    problem_of,
)
from substrate_assets.workspace import AS_OF_TAG, Workspace, register
from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.pipeline.lanes import mark_unfinished
from substrate_pipeline.pipeline.scan import record_scan, scan
from substrate_pipeline.project import Project

Progress = Callable[[str], None]
_TIDY_SECONDS = 3
# The command tells of a failure itself, in one line.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Ran:
    """The sources and plans whose runs succeeded, and one message for each run that did not."""

    materialized: dict[str, list[str]] = field(default_factory=lambda: {"sources": [], "plans": []})
    failures: list[str] = field(default_factory=list)


def run_changed(
    project: Project, only_plan: str | None, pretended: datetime | None, progress: Progress
) -> Ran:
    """Audit whatever is due, or `only_plan` whether it is due or not, and write the report.

    `pretended` is the time that the runs take for now. `progress` gets a line as each one starts.
    """
    tags = {CLI_TAG: str(project.store.root)}
    tags |= {AS_OF_TAG: pretended.isoformat()} if pretended else {}
    with _turn(project, progress), _quiet_instance(project) as instance:
        here, cluster = _ThisProcess(project, instance, tags), project.config.cluster
        runner = ClusterQueue(project, instance, tags, cluster) if cluster else here
        runner.cancel()
        with _exit_on_signal(runner.cancel):
            due = _find_due(project, instance, only_plan, pretended or datetime.now(UTC))
            ran = _audit(project, runner, due, progress)
            # The report is made here, so that it is written even if every worker has died.
            _report(here, progress)
            return ran


class _ThisProcess:
    """Executes runs in the command's own process, one after another."""

    def __init__(
        self, project: Project, instance: dg.DagsterInstance, tags: dict[str, str]
    ) -> None:
        self.project, self.instance, self.tags = project, instance, tags
        self.definitions = build_definitions(Workspace(store=str(project.store.root)))

    def audit(self, due: Sequence[Due], on_start: Callable[[Due], None]) -> Iterator[Ended]:
        for partition in due:
            on_start(partition)
            result = self.execute(JOBS[partition.lane], partition.name)
            yield Ended(partition, problem_of(self.instance, result.dagster_run))

    def execute(self, job: str, key: str | None = None) -> dg.ExecuteInProcessResult:
        # On the main thread, Dagster would take over Ctrl-C and SIGTERM.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(
                self.definitions.resolve_job_def(job).execute_in_process,
                run_config=_QUIET,
                instance=self.instance,
                partition_key=key,
                tags=self.tags,
                raise_on_error=False,
            ).result()

    def cancel(self) -> None:
        cancel_command_runs(self.project, self.instance)


@contextmanager
def _turn(project: Project, progress: Progress) -> Iterator[None]:
    """Wait until no other `substrate run` is at work on the store, and keep others waiting."""
    project.store.create()
    lock = ProcessLocks(project.store).run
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
    """Open the instance with its warnings off, and report a failure of its storage in one line."""
    # Without a handler, each retry of a lost connection is printed.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        with warnings.catch_warnings(), open_instance(project) as instance:
            warnings.simplefilter("ignore", dg.PreviewWarning)
            yield instance
    except SQLAlchemyError as error:
        place = "Postgres" if project.config.cluster else dagster_home(project)
        raise StoreError(f"{place}: Dagster's storage failed: {first_cause(error)}") from None
    finally:
        logging.root.removeHandler(silence)


@contextmanager
def _exit_on_signal(tidy: Callable[[], None]) -> Iterator[None]:
    """On Ctrl-C or SIGTERM, give `tidy` a few seconds and then exit.

    The store survives a kill at any moment, so nothing is unwound, and `tidy` may fail.
    """

    def try_to_tidy() -> None:
        with suppress(Exception):
            tidy()

    def leave(number: int, _: object) -> None:
        # It gets a thread, because it may wait for a lock that the interrupted code holds.
        tidying = threading.Thread(target=try_to_tidy)
        tidying.start()
        tidying.join(_TIDY_SECONDS)
        os._exit(128 + number)

    before = {number: signal.signal(number, leave) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _find_due(
    project: Project, instance: dg.DagsterInstance, only_plan: str | None, now: datetime
) -> list[Due]:
    """Return what needs a run, after registering it with Dagster and marking it unfinished."""
    if only_plan:
        register(instance, "plan", [only_plan])
        due = [Due("plan", only_plan)]
    else:
        scans = {lane: scan(project, lane, now) for lane in JOBS}
        for lane, found in scans.items():
            register(instance, lane, found.names)
        due = [Due(lane, name) for lane, found in scans.items() for name in found.due]
    for partition in due:
        mark_unfinished(project.partition(*partition))
    record_scan(project, None if only_plan else now)
    return due


def _audit(
    project: Project, runner: _ThisProcess | ClusterQueue, due: list[Due], progress: Progress
) -> Ran:
    numbers, ran = count(1), Ran()

    def announce(partition: Due) -> None:
        progress(f"[{next(numbers)}/{len(due)}] {partition.lane} {partition.name}")

    problems = {}
    for partition, problem in runner.audit(due, announce):
        problems[partition] = problem
        if problem:
            with suppress(OSError):
                mark_unfinished(project.partition(*partition), problem)
    # The results keep the order of `due`, whichever run ended first.
    for partition in due:
        if problem := problems[partition]:
            ran.failures.append(f"{partition.lane} {partition.name}: {problem}")
        else:
            ran.materialized[f"{partition.lane}s"].append(partition.name)
    return ran


def _report(here: _ThisProcess, progress: Progress) -> None:
    reported = here.execute(REPORT_JOB)
    if problem := problem_of(here.instance, reported.dagster_run):
        raise StoreError(f"the report failed: {problem}")
    for check in reported.get_asset_check_evaluations():
        if check.check_name == "alerts_are_delivered" and check.description:
            progress(check.description)

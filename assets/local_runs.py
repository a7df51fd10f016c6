"""The runs of one `substrate run`, executed in its own process."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import dagster as dg

from substrate_assets.nightly import CLI_TAG, JOBS, UNDER_WAY
from substrate_assets.project import build_definitions
from substrate_assets.workspace import Workspace
from substrate_pipeline.project import Project
from substrate_pipeline.results.history import Lane

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Due(NamedTuple):
    lane: Lane
    name: str


Outcomes = Iterator[tuple[Due, str | None]]
"""Each partition as its run ends, with the problem if it failed."""


class LocalRuns:
    def __init__(
        self, project: Project, instance: dg.DagsterInstance, tags: dict[str, str]
    ) -> None:
        self.project, self.instance = project, instance
        self.store = str(project.store.root)
        self.tags = tags | {CLI_TAG: self.store}
        self.definitions = build_definitions(Workspace(store=self.store))

    def audit(self, due: Sequence[Due], on_start: Callable[[Due], None]) -> Outcomes:
        for partition in due:
            on_start(partition)
            result = self.execute(JOBS[partition.lane], partition.name)
            yield partition, self.problem(result.dagster_run)

    def execute(self, job: str, key: str | None = None) -> dg.ExecuteInProcessResult:
        # On the main thread, Dagster would take over Ctrl-C and SIGTERM.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(
                self.definitions.resolve_job_def(job).execute_in_process,
                *(QUIET, self.instance),
                partition_key=key,
                tags=self.tags,
                raise_on_error=False,
            ).result()

    def problem(self, run: dg.DagsterRun) -> str | None:
        """Why a run that has ended did not succeed."""
        if run.is_success:
            return None
        failures = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}
        entries = self.instance.all_logs(run.run_id, of_type=failures)
        return _describe(entries[0].get_dagster_event()) if entries else "it was cancelled"

    def cancel_open_runs(self) -> None:
        """Those of this command, or of an earlier one that was killed."""
        statuses = [dg.DagsterRunStatus.NOT_STARTED, *UNDER_WAY]
        ours = dg.RunsFilter(statuses=statuses, tags={CLI_TAG: self.store})
        for run in self.instance.get_runs(ours):
            self.instance.report_run_canceled(run, "Its command ended before the run did.")
            self.stop(run)

    def stop(self, run: dg.DagsterRun) -> None:
        """Nothing to do: a local run ends with its command."""


def _describe(event: dg.DagsterEvent) -> str:
    if not event.is_step_failure:
        return event.message or "the run failed"
    if failure := event.step_failure_data.user_failure_data:
        return str(failure.description)
    error = event.step_failure_data.error
    while error and error.cause:
        error = error.cause
    return str(error and error.message).strip()[:400]

"""The runs of one `substrate run`, handed to a cluster's workers and watched until they end."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import dagster as dg

from substrate_assets.cluster import celery_launcher
from substrate_assets.instance import CELERY_TASK_TAG
from substrate_assets.local_runs import QUIET, Due, LocalRuns, Outcomes
from substrate_assets.lost_runs import PARTITION_TAG, fail_lost_runs
from substrate_assets.nightly import JOBS
from substrate_assets.presence import Presence
from substrate_assets.project import build_job
from substrate_assets.servers import first_cause
from substrate_pipeline.config import Cluster
from substrate_pipeline.errors import StoreError
from substrate_pipeline.project import Project

_POLL_SECONDS = 0.25
# Long enough for a worker that is starting, or that has just taken a run off the queue.
_GRACE_SECONDS = 15
_NO_WORKER = "no worker is running on this store; start one with `substrate worker`"


@dataclass
class _Launched:
    partition: Due
    at: float
    accounted_for_at: float


class WorkerRuns(LocalRuns):
    """The report stays local, so that it is written even if every worker has died."""

    def __init__(
        self, project: Project, instance: dg.DagsterInstance, tags: dict[str, str], cluster: Cluster
    ) -> None:
        super().__init__(project, instance, tags)
        self.cluster, self.presence = cluster, Presence(project.store)
        self.launcher = celery_launcher(project, instance)
        if not self._has_workers():
            raise StoreError(f"{self.store}: {_NO_WORKER}")

    def audit(self, due: Sequence[Due], on_start: Callable[[Due], None]) -> Outcomes:
        from dagster_postgres.utils import DagsterPostgresException
        from kombu.exceptions import OperationalError
        from redis import RedisError

        try:
            yield from self._spread(deque(due), on_start)
        except (DagsterPostgresException, OperationalError, RedisError) as error:
            server = "Postgres" if isinstance(error, DagsterPostgresException) else "Redis"
            raise StoreError(f"lost {server}: {first_cause(error)}") from None

    def stop(self, run: dg.DagsterRun) -> None:
        if CELERY_TASK_TAG in run.tags:
            self.launcher.terminate(run.run_id)

    def _spread(self, waiting: deque[Due], on_start: Callable[[Due], None]) -> Outcomes:
        launched: dict[str, _Launched] = {}
        while waiting or launched:
            while waiting and len(launched) < self.cluster.parallel:
                on_start(partition := waiting.popleft())
                now = time.monotonic()
                launched[self._launch(partition)] = _Launched(partition, now, now)
            time.sleep(_POLL_SECONDS)
            has_workers = self._has_workers()
            fail_lost_runs(self.project, self.instance)
            for run in self.instance.get_runs(dg.RunsFilter(run_ids=list(launched))):
                if run.is_finished:
                    yield launched.pop(run.run_id).partition, self.problem(run)
                elif why := self._overdue(run, launched[run.run_id]) if has_workers else _NO_WORKER:
                    self.instance.report_run_failed(run, why)
                    self.stop(run)
                    yield launched.pop(run.run_id).partition, why
            while waiting and not has_workers:
                yield waiting.popleft(), _NO_WORKER

    def _launch(self, partition: Due) -> str:
        job = JOBS[partition.lane]
        on_worker = dg.build_reconstructable_job(
            build_job.__module__,
            build_job.__name__,
            reconstructable_kwargs={"store": self.store, "name": job},
            reconstructor_working_directory=self.store,
        )
        run = self.instance.create_run_for_job(
            self.definitions.resolve_job_def(job),
            run_config=QUIET,
            tags=self.tags | {PARTITION_TAG: partition.name},
            job_code_origin=on_worker.get_python_origin(),
        )
        # Celery's launcher finds the code by its origin, and has no use for a workspace.
        self.instance.launch_run(run.run_id, workspace=None)  # type: ignore[arg-type]
        return run.run_id

    def _overdue(self, run: dg.DagsterRun, launched: _Launched) -> str | None:
        now = time.monotonic()
        if now - launched.at > self.cluster.timeout_minutes * 60:
            return f"it took longer than cluster.timeout_minutes ({self.cluster.timeout_minutes:g})"
        if self.presence.claimant(run.run_id) or self._queue_length():
            launched.accounted_for_at = now
        elif now - launched.accounted_for_at > 2 * _GRACE_SECONDS:
            return "it left the queue, but no worker took it; run again"
        return None

    def _queue_length(self) -> int:
        with self.launcher.celery.pool.acquire(block=True) as connection:
            queue = connection.default_channel.queue_declare(self.launcher.default_queue)
            return int(queue.message_count)

    def _has_workers(self) -> bool:
        deadline = time.monotonic() + _GRACE_SECONDS
        while not self.presence.live_workers():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

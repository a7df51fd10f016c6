"""Hands the runs of one `substrate run` to Dagster's run queue, and waits until they have ended.

`dagster-graphql` puts the runs in the queue, and `dagster-daemon` sends `cluster.parallel` of them
at a time to the workers. What is left for us is to notice the runs that will never end.
"""

import json
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Sequence

import dagster as dg

from substrate_assets.launch.instance import celery_launcher, first_cause, owns_instance
from substrate_assets.launch.presence import Presence
from substrate_assets.launch.programs import DEFINITIONS, LOCATION, Program, write_workspace
from substrate_assets.launch.run_records import (
    JOBS,
    PARTITION_TAG,
    QUIET,
    UNDER_WAY,
    Due,
    Ended,
    cancel_command_runs,
    fail_lost_runs,
    find_runs,
    partition_of,
    stop_on_worker,
    stored_problem,
)
from substrate_pipeline.config import Cluster
from substrate_pipeline.errors import StoreError
from substrate_pipeline.project import Project
from substrate_pipeline.store.atomic import replace_file

_BATCH_TAG = "substrate/batch"
_LEFT_THE_QUEUE = [
    *UNDER_WAY,
    *(dg.DagsterRunStatus[name] for name in ("SUCCESS", "FAILURE", "CANCELED")),
]
_POLL_SECONDS = 0.25
# Long enough for a worker that is starting, or that has just taken a run from Redis.
_GRACE_SECONDS = 15
# Long enough for `substrate ui` to start its daemon on a busy machine.
_STALL_SECONDS = 180
_NO_WORKER = "no worker is running on this store; start one with `substrate worker`"


class ClusterQueue:
    """Executes runs on a cluster's workers, by way of Dagster's queue."""

    def __init__(
        self, project: Project, instance: dg.DagsterInstance, tags: dict[str, str], cluster: Cluster
    ) -> None:
        """Raise a StoreError if no worker is alive."""
        self._project, self._instance, self._tags, self._cluster = project, instance, tags, cluster
        self._presence = Presence(project.store)
        self._launcher = celery_launcher(project, instance)
        self._daemon = _Daemon(project)
        self._batch: _Batch | None = None
        self._unaccounted_since: dict[str, float] = {}
        if not self._has_workers():
            raise StoreError(f"{project.store.root}: {_NO_WORKER}")

    def audit(self, due: Sequence[Due], on_start: Callable[[Due], None]) -> Iterator[Ended]:
        """Yield each source or plan as its run ends. Call `on_start` as it leaves the queue."""
        from dagster_postgres.utils import DagsterPostgresException
        from kombu.exceptions import OperationalError
        from redis import RedisError

        if not due:
            return
        self._batch = batch = _Batch(self._project, self._instance, due, self._tags)
        try:
            yield from self._wait(batch, on_start)
        except (DagsterPostgresException, OperationalError, RedisError) as error:
            server = "Postgres" if isinstance(error, DagsterPostgresException) else "Redis"
            raise StoreError(f"lost {server}: {first_cause(error)}") from None
        finally:
            batch.submission.kill()
            self._daemon.stop()

    def cancel(self) -> None:
        """Queue no more runs, and cancel the open ones of this command or of a killed one."""
        if self._batch:
            self._batch.submission.kill()
        # A daemon that has just picked a run would start it even after it was cancelled.
        self._daemon.kill()
        cancel_command_runs(self._project, self._instance)

    def _wait(self, batch: "_Batch", on_start: Callable[[Due], None]) -> Iterator[Ended]:
        started_at: dict[Due, float] = {}
        moved_at = time.monotonic()
        while batch.pending:
            self._daemon.ensure(still_seconds=time.monotonic() - moved_at)
            time.sleep(_POLL_SECONDS)
            if not self._has_workers():
                yield from self._abandon(batch)
                return
            fail_lost_runs(self._project, self._instance)
            yield from batch.note_new_runs()
            runs = batch.runs_out_of_the_queue()
            under_way = find_runs(self._instance, dg.RunsFilter(statuses=UNDER_WAY))
            # Before any result is given: a run that failed for want of Redis is not one.
            self._fail_dropped_runs(under_way)
            now = time.monotonic()
            if runs or under_way or not batch.has_runs:
                moved_at = now
            for partition, run in runs.items():
                if partition not in started_at:
                    started_at[partition] = now
                    on_start(partition)
                if run.is_finished:
                    yield batch.end(partition, stored_problem(self._instance, run))
                elif now - started_at[partition] > (limit := self._cluster.timeout_minutes) * 60:
                    problem = f"it took longer than cluster.timeout_minutes ({limit:g})"
                    self._fail(run, problem)
                    yield batch.end(partition, problem)

    def _abandon(self, batch: "_Batch") -> Iterator[Ended]:
        """Fail whatever remains, because no worker is left to do it."""
        batch.submission.kill()
        self._daemon.stop()
        fail_lost_runs(self._project, self._instance)
        runs = {partition_of(run): run for run in batch.all_runs()}
        for partition in list(batch.pending):
            run = runs.get(partition)
            if run and run.is_finished:
                yield batch.end(partition, stored_problem(self._instance, run))
                continue
            if run:
                self._fail(run, _NO_WORKER)
            yield batch.end(partition, _NO_WORKER)

    def _fail_dropped_runs(self, under_way: list[dg.DagsterRun]) -> None:
        """Fail the runs that are neither in Redis nor with a worker.

        Those of an earlier night are failed too, as each holds one of the queue's places.
        """
        now, is_empty = time.monotonic(), not self._waiting_in_redis()
        sent = [run for run in under_way if run.status == dg.DagsterRunStatus.STARTING]
        dropped = [run for run in sent if is_empty and not self._presence.claimant(run.run_id)]
        since = {run.run_id: self._unaccounted_since.get(run.run_id, now) for run in dropped}
        self._unaccounted_since = since
        for run in dropped:
            is_ours = partition_of(run) or owns_instance(self._project)
            if is_ours and now - since[run.run_id] > 2 * _GRACE_SECONDS:
                self._fail(run, "it left the queue, but no worker took it; run again")

    def _fail(self, run: dg.DagsterRun, problem: str) -> None:
        self._instance.report_run_failed(run, problem)
        stop_on_worker(self._instance, run.run_id)

    def _waiting_in_redis(self) -> int:
        with self._launcher.celery.pool.acquire(block=True) as connection:
            queue = connection.default_channel.queue_declare(self._launcher.default_queue)
            return int(queue.message_count)

    def _has_workers(self) -> bool:
        """Return whether a worker is alive, after waiting a little for one if none is."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while not self._presence.live_workers():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True


class _Batch:
    """The runs of one command. They appear one by one while `dagster-graphql` submits them."""

    def __init__(
        self,
        project: Project,
        instance: dg.DagsterInstance,
        due: Sequence[Due],
        tags: dict[str, str],
    ) -> None:
        self.pending: dict[Due, str | None] = dict.fromkeys(due)
        """Each source or plan that has not ended, with its run's id once there is one."""
        self._instance, self._tag = instance, {_BATCH_TAG: str(uuid.uuid4())}
        self._newest_run: str | None = None
        # Only the command whose turn it is writes here.
        folder = project.store.state.folder / "queue"
        request, self._answer = folder / "request.graphql", folder / "answer.json"
        replace_file(request, _launch_mutation(due, tags | self._tag).encode())
        self._answer.unlink(missing_ok=True)
        workspace = write_workspace(folder / "code.yaml", "python_module", module_name=DEFINITIONS)
        self.submission = Program(
            *(project, "dagster-graphql", "--workspace", workspace, "--file", request),
            *("--variables", json.dumps({"config": QUIET}), "--output", self._answer),
            log=subprocess.DEVNULL,
        )

    @property
    def has_runs(self) -> bool:
        """Whether any run has been created and has not ended."""
        return any(self.pending.values())

    def note_new_runs(self) -> Iterator[Ended]:
        """Note the runs that have appeared, and yield each source or plan that was refused one."""
        status = self.submission.exit_status
        for run in find_runs(self._instance, dg.RunsFilter(tags=self._tag), self._newest_run):
            self._newest_run = run.run_id
            if (partition := partition_of(run)) and partition in self.pending:
                self.pending[partition] = run.run_id
        if status:
            self.submission.require_running()
        if status == 0:
            for partition in [due for due, run_id in self.pending.items() if not run_id]:
                yield self.end(partition, f"Dagster did not queue it: {self._refusal()}")

    def runs_out_of_the_queue(self) -> dict[Due, dg.DagsterRun]:
        """Return the pending runs that have been sent to the workers or have finished."""
        partitions = {run_id: partition for partition, run_id in self.pending.items() if run_id}
        if not partitions:
            return {}
        wanted = dg.RunsFilter(run_ids=list(partitions), statuses=_LEFT_THE_QUEUE)
        return {partitions[run.run_id]: run for run in find_runs(self._instance, wanted)}

    def all_runs(self) -> list[dg.DagsterRun]:
        """Return every run that has been created so far."""
        return find_runs(self._instance, dg.RunsFilter(tags=self._tag))

    def end(self, partition: Due, problem: str | None) -> Ended:
        """Stop waiting for a source or plan, and return how it ended."""
        del self.pending[partition]
        return Ended(partition, problem)

    def _refusal(self) -> str:
        """Return the first reason that Dagster gave for refusing a run."""
        answer = json.loads(self._answer.read_bytes())
        results = [*answer.get("errors", []), *(answer.get("data") or {}).values()]
        reasons = (result["message"] for result in results if "message" in result)
        return str(next(reasons, "it gave no reason")).strip().partition("\n")[0]


class _Daemon:
    """Makes sure that one daemon drains the queue: that of `substrate ui`, or else our own."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._own: Program | None = None

    def ensure(self, still_seconds: float) -> None:
        """Start or stop our own. `still_seconds` is how long runs have waited with none running."""
        if still_seconds > _STALL_SECONDS:
            advice = "if `substrate ui` is running, restart it"
            raise StoreError(f"Dagster's daemon launches none of the queued runs; {advice}")
        if Presence(self._project.store).is_running("ui"):
            self.stop()
        elif self._own:
            self._own.require_running()
        # The user's own instance may have a daemon of theirs, which shows by moving the queue.
        elif owns_instance(self._project) or still_seconds > _GRACE_SECONDS:
            self._own = self._start()

    def stop(self) -> None:
        """Stop our own daemon, if it is running."""
        if self._own:
            Program.stop(self._own)
            self._own = None

    def kill(self) -> None:
        """End our own daemon at once, if it is running."""
        if self._own:
            self._own.kill()

    def _start(self) -> Program:
        # Launching on Celery needs no code, and a daemon that cannot reach the code ticks no
        # schedule or sensor. With an empty workspace it would take the schedules for removed,
        # and forget which of them the user has switched off.
        folder = self._project.store.state.folder / "queue"
        workspace = write_workspace(folder / "no-code.yaml", "grpc_server", socket="no-code")
        arguments = "run", "--workspace", workspace
        return Program(self._project, "dagster-daemon", *arguments, log=subprocess.DEVNULL)


def _launch_mutation(due: Sequence[Due], tags: dict[str, str]) -> str:
    """Return a GraphQL document that queues one run for each source and plan, in order."""
    launches = []
    for number, (lane, name) in enumerate(due):
        # A string in JSON is also one in GraphQL.
        pairs = (map(json.dumps, pair) for pair in (tags | {PARTITION_TAG: name}).items())
        listed = ", ".join(f"{{key: {key}, value: {value}}}" for key, value in pairs)
        launches.append(f"""
  run{number}: launchRun(executionParams: {{
    selector: {{
      repositoryLocationName: "{LOCATION}"
      repositoryName: "__repository__"
      jobName: "{JOBS[lane]}"
    }}
    runConfigData: $config
    executionMetadata: {{tags: [{listed}]}}
  }}) {{ ... on Error {{ message }} }}""")
    return f"mutation($config: RunConfigData) {{{''.join(launches)}\n}}\n"

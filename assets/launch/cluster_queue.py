"""Hands the runs of one `substrate run` to Dagster's run queue, and waits until they have ended.

`dagster-graphql` puts the runs in the queue, and `dagster-daemon` sends `cluster.parallel` of them
at a time to the workers. What is left for us is to notice the runs that will never end.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from substrate_assets.launch.instance import celery_launcher, first_cause, owns_instance
from substrate_assets.launch.process_locks import ProcessLocks, is_held
from substrate_assets.launch.programs import DEFINITIONS, LOCATION, Program, write_workspace
from substrate_assets.launch.run_records import (
    ENDED,
    JOBS,
    PARTITION_TAG,
    UNDER_WAY,
    Due,
    Ended,
    cancel_command_runs,
    fail_lost_runs,
    find_runs,
    partition_of,
    problem_of,
    stop_on_worker,
)
from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.config import Cluster
from substrate_pipeline.project import Project
from substrate_pipeline.store.atomic import replace_file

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
        self._locks = ProcessLocks(project.store)
        self._launcher = celery_launcher(project, instance)
        # Only the command whose turn it is writes here.
        self._folder = project.store.state.folder / "queue"
        self._submission: Program | None = None
        self._daemon: Program | None = None
        self._missing_since: dict[str, float] = {}
        if not self._has_workers():
            raise StoreError(f"{project.store.root}: {_NO_WORKER}")

    def audit(self, due: Sequence[Due], on_start: Callable[[Due], None]) -> Iterator[Ended]:
        """Yield each source or plan as its run ends. Call `on_start` as it leaves the queue."""
        from dagster_postgres.utils import DagsterPostgresException
        from kombu.exceptions import OperationalError
        from redis import RedisError

        if not due:
            return
        try:
            self._ensure_daemon(idle_seconds=0)
            pending = {}
            for partition, answer in zip(due, self._submit(due), strict=True):
                if "run" in answer:
                    pending[answer["run"]["id"]] = partition
                else:
                    reason = answer.get("message", "it gave no reason").strip().partition("\n")[0]
                    yield Ended(partition, f"Dagster did not queue it: {reason}")
            yield from self._wait(pending, on_start)
        except (DagsterPostgresException, OperationalError, RedisError) as error:
            server = "Postgres" if isinstance(error, DagsterPostgresException) else "Redis"
            raise StoreError(f"lost {server}: {first_cause(error)}") from None
        finally:
            self._stop_daemon()

    def cancel(self) -> None:
        """Queue no more runs, and cancel the open ones of this command or of a killed one."""
        # A daemon that has just picked a run would start it even after it was cancelled.
        for program in filter(None, (self._submission, self._daemon)):
            program.kill()
        cancel_command_runs(self._project, self._instance)

    def _submit(self, due: Sequence[Due]) -> list[dict[str, Any]]:
        """Queue a run for each source and plan, and return Dagster's answer for each."""
        request, response = self._folder / "request.graphql", self._folder / "response.json"
        replace_file(request, _launch_mutation(due, self._tags).encode())
        code = write_workspace(self._folder / "code.yaml", "python_module", module_name=DEFINITIONS)
        arguments = "--workspace", code, "--file", request, "--output", response
        with Program(self._project, "dagster-graphql", *arguments) as self._submission:
            self._submission.wait()
        answers = json.loads(response.read_bytes())
        if "errors" in answers:
            return [answers["errors"][0]] * len(due)
        return [answers["data"][f"run{number}"] for number in range(len(due))]

    def _wait(self, pending: dict[str, Due], on_start: Callable[[Due], None]) -> Iterator[Ended]:
        """Yield each of `pending`, which is keyed by the id of its run, as that run ends."""
        started_at: dict[str, float] = {}
        moved_at, limit = time.monotonic(), self._cluster.timeout_minutes
        while pending and self._has_workers():
            time.sleep(_POLL_SECONDS)
            fail_lost_runs(self._project, self._instance)
            begun = find_runs(self._instance, run_ids=[*pending], statuses=UNDER_WAY + ENDED)
            under_way, now = find_runs(self._instance, statuses=UNDER_WAY), time.monotonic()
            # This comes before any result, since it raises if runs have failed for want of Redis.
            self._fail_dropped_runs(under_way, now)
            moved_at = now if begun or under_way else moved_at
            self._ensure_daemon(idle_seconds=now - moved_at)
            for run in begun:
                if run.run_id not in started_at:
                    started_at[run.run_id] = now
                    on_start(pending[run.run_id])
                if run.is_finished or now - started_at[run.run_id] > limit * 60:
                    too_slow = f"it took longer than cluster.timeout_minutes ({limit:g})"
                    yield Ended(pending.pop(run.run_id), self._end(run, too_slow))
        if pending:
            self._stop_daemon()
            fail_lost_runs(self._project, self._instance)
            for run in find_runs(self._instance, run_ids=[*pending]):
                yield Ended(pending[run.run_id], self._end(run, _NO_WORKER))

    def _end(self, run: dg.DagsterRun, problem: str) -> str | None:
        """Fail a run with this problem unless it has ended, and return the problem that it had."""
        if run.is_finished:
            return problem_of(self._instance, run)
        self._instance.report_run_failed(run, problem)
        stop_on_worker(self._instance, run.run_id)
        return problem

    def _fail_dropped_runs(self, under_way: list[dg.DagsterRun], now: float) -> None:
        """Fail the runs that have been neither in Redis nor with a worker for a while.

        Those of an earlier night are failed too, as each holds one of the queue's places.
        """
        with self._launcher.celery.pool.acquire(block=True) as connection:
            queue = connection.default_channel.queue_declare(self._launcher.default_queue)
        sent = [run for run in under_way if run.status == dg.DagsterRunStatus.STARTING]
        unclaimed = [run for run in sent if not self._locks.claimant(run.run_id)]
        missing = [] if queue.message_count else unclaimed
        since = {run.run_id: self._missing_since.get(run.run_id, now) for run in missing}
        self._missing_since = since
        for run in missing:
            is_ours = partition_of(run) or owns_instance(self._project)
            if is_ours and now - since[run.run_id] > 2 * _GRACE_SECONDS:
                self._end(run, "it left the queue, but no worker took it; run again")

    def _has_workers(self) -> bool:
        """Return whether a worker is alive, after waiting a little for one if none is."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while not self._locks.live_workers():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _ensure_daemon(self, idle_seconds: float) -> None:
        """See that one daemon serves the queue: that of `substrate ui`, or else our own.

        `idle_seconds` is how long runs have waited while none was under way.
        """
        if idle_seconds > _STALL_SECONDS:
            advice = "if `substrate ui` is running, restart it"
            raise StoreError(f"Dagster's daemon launches none of the queued runs; {advice}")
        if is_held(self._locks.ui):
            self._stop_daemon()
        elif self._daemon:
            self._daemon.require_running()
        # The user's own instance may have a daemon of theirs, which shows by moving the queue.
        elif owns_instance(self._project) or idle_seconds > _GRACE_SECONDS:
            # Launching on Celery needs no code, and a daemon that cannot reach the code ticks no
            # schedule or sensor. With an empty workspace it would take the schedules for removed,
            # and forget which of them the user has switched off.
            no_code = write_workspace(self._folder / "no-code.yaml", "grpc_server", socket="none")
            self._daemon = Program(self._project, "dagster-daemon", "run", "--workspace", no_code)

    def _stop_daemon(self) -> None:
        if self._daemon:
            self._daemon.stop()
            self._daemon = None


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
    executionMetadata: {{tags: [{listed}]}}
  }}) {{ ... on LaunchRunSuccess {{ run {{ id }} }} ... on Error {{ message }} }}""")
    return f"mutation {{{''.join(launches)}\n}}\n"

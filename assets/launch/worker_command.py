"""`substrate worker`: becomes a Celery worker that executes whole runs.

Celery forks its pool from the worker's process, and Polars does not survive a fork. So importing
this module must not import Polars: each child loads the assets itself, on its first run.
"""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast

import dagster as dg

from substrate_assets.launch.process_locks import CLI_TAG, ProcessLocks, is_held
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.store.store import Store

if TYPE_CHECKING:
    from substrate_pipeline.project import Project


def become_worker(project: "Project", name: str, concurrency: int) -> NoReturn:
    """Check the settings and the servers, then replace this process with the worker."""
    from substrate_assets.launch.instance import celery_launcher, child_environment, open_instance

    if not project.config.cluster:
        raise InputError("a worker needs a [cluster] table in substrate.toml; see --config")
    if not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII):
        raise InputError("--name: use up to 100 letters, digits, dots, dashes and underscores")
    if name in ProcessLocks(project.store).live_workers():
        raise InputError(f"a worker called `{name}` is already running; choose another --name")
    with open_instance(project) as instance:
        celery_launcher(project, instance)
    project.store.create()
    # The worker needs a fresh interpreter, as this one has loaded Polars.
    command = [sys.executable, "-P", "-m", __name__, str(project.store.root), name]
    os.execve(sys.executable, [*command, str(concurrency)], child_environment(project))


def _work(store: Store, name: str, concurrency: str) -> None:
    from celery import Task  # type: ignore[import-untyped]
    from dagster_celery.launcher import CeleryRunLauncher
    from dagster_celery.tasks import create_execute_job_task

    class ClaimedRun(Task):  # type: ignore[misc]
        """dagster-celery's task for a whole run, executed under this worker's claim."""

        def __call__(self, execute_job_args_packed: dict[str, Any]) -> None:
            run_id, locks = execute_job_args_packed["pipeline_run_id"], ProcessLocks(store)
            with locks.claim(run_id, name), dg.DagsterInstance.get() as instance:
                run = instance.get_run_by_id(run_id)
                # It may have been given up while it was in the queue.
                if run is None or run.is_finished:
                    return
                # A run that is executed again from the UI inherits the tag, but needs no command.
                if CLI_TAG in run.tags and not (run.parent_run_id or is_held(locks.run)):
                    instance.report_run_canceled(run, "Its command ended before the run began.")
                    return
                instance.report_engine_event(f"Taken by worker {name}.", run)
                _announce(name, run)
                self.run(execute_job_args_packed)

    with dg.DagsterInstance.get() as instance:
        launcher = cast(CeleryRunLauncher, instance.run_launcher)
    app = launcher.celery
    create_execute_job_task(app, base=ClaimedRun)  # type: ignore[arg-type]
    # A run fetched ahead would wait while other workers idle, and die with this one.
    app.conf.update(worker_disable_prefetch=True, worker_redirect_stdouts=False)
    with ProcessLocks(store).worker(name):
        print(f"Worker {name} serves {store.root}; Ctrl-C stops it.", file=sys.stderr)
        app.worker_main(
            [
                *("--quiet", "worker", "--without-gossip", "--without-mingle"),
                *("--hostname", f"{launcher.default_queue}@{name}"),
                *("--queues", launcher.default_queue, "--concurrency", concurrency),
            ]
        )


def _announce(name: str, run: dg.DagsterRun) -> None:
    partition = run.tags.get("dagster/partition")
    print(f"{name}: {run.job_name}", *([repr(partition)] if partition else []), file=sys.stderr)


if __name__ == "__main__":
    _work(Store(Path(sys.argv[1])), *sys.argv[2:])

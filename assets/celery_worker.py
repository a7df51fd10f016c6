"""The process that `substrate worker` becomes. It runs dagster-celery's task for a whole run.

Celery forks its pool from this process and Polars does not survive a fork, so nothing here may
import Polars: each child loads the assets itself, on its first run.
"""

import sys
from pathlib import Path
from typing import Any, cast

import dagster as dg
from celery import Task  # type: ignore[import-untyped]
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tasks import create_execute_job_task

from substrate_assets.presence import Presence
from substrate_pipeline.store.store import Store


def work(store: Store, name: str, concurrency: str) -> None:
    presence = Presence(store)

    class ClaimedRun(Task):  # type: ignore[misc]
        def __call__(self, execute_job_args_packed: dict[str, Any]) -> None:
            run_id = execute_job_args_packed["pipeline_run_id"]
            with presence.claim(run_id, name), dg.DagsterInstance.get() as instance:
                run = instance.get_run_by_id(run_id)
                # It may have been given up while it was in the queue.
                if run and not run.is_finished:
                    instance.report_engine_event(f"Taken by worker {name}.", run)
                    _tell(name, run)
                    self.run(execute_job_args_packed)

    with dg.DagsterInstance.get() as instance:
        launcher = cast(CeleryRunLauncher, instance.run_launcher)
    app = launcher.celery
    create_execute_job_task(app, base=ClaimedRun)  # type: ignore[arg-type]
    # A run fetched ahead would wait while other workers idle, and die with this one.
    app.conf.update(worker_disable_prefetch=True, worker_redirect_stdouts=False)
    with presence.worker_lock(name):
        print(f"Worker {name} serves {store.root}; Ctrl-C stops it.", file=sys.stderr)
        app.worker_main(
            [
                *("--quiet", "worker", "--without-gossip", "--without-mingle"),
                *("--hostname", f"{launcher.default_queue}@{name}"),
                *("--queues", launcher.default_queue, "--concurrency", concurrency),
            ]
        )


def _tell(name: str, run: dg.DagsterRun) -> None:
    partition = run.tags.get("dagster/partition")
    print(f"{name}: {run.job_name}", *([repr(partition)] if partition else []), file=sys.stderr)


if __name__ == "__main__":
    work(Store(Path(sys.argv[1])), *sys.argv[2:])

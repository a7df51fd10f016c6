"""The Dagster instance that belongs to a store."""

import math
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg
import yaml  # type: ignore[import-untyped]

from substrate_assets.nightly import UNDER_WAY
from substrate_assets.servers import POSTGRES_ENV, REDIS_ENV, reach_servers
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.project import Project
from substrate_pipeline.store.atomic import replace_file

_HEADER = "# Written by Substrate on every start. To use settings of your own, set DAGSTER_HOME.\n"
_EMBEDDED = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
    "concurrency": {"runs": {"max_concurrent_runs": 2}},
    "run_monitoring": {"enabled": True, "max_runtime_seconds": 21600},
    "retention": {"sensor": {"purge_after_days": {"skipped": 1}}},
}
CELERY_TASK_TAG = "dagster-celery/task_id"


def dagster_home(project: Project) -> Path:
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().resolve()
    return project.store.root / "dagster"


def open_instance(project: Project) -> dg.DagsterInstance:
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    home, cluster = dagster_home(project), project.config.cluster
    if cluster:
        reach_servers(cluster)
    settings = (_HEADER + yaml.safe_dump(_EMBEDDED | _cluster_settings(project))).encode()
    with project.store.state.lock("instance"):
        if not (cluster or (home / "history").exists() or os.environ.get("DAGSTER_HOME")):
            _create_databases(home, settings)
        if home == project.store.root / "dagster" or not (home / "dagster.yaml").exists():
            replace_file(home / "dagster.yaml", settings)
        return dg.DagsterInstance.from_config(str(home))


def fail_orphans(instance: dg.DagsterInstance, is_orphan: Callable[[dg.DagsterRun], bool]) -> None:
    """Close the runs whose process was killed, which would otherwise hold a place for ever."""
    for run in filter(is_orphan, instance.get_runs(dg.RunsFilter(statuses=UNDER_WAY))):
        # A run on a worker outlives the process that launched it.
        if CELERY_TASK_TAG not in run.tags:
            instance.report_run_failed(run, "Its process ended before the run did.")


def _create_databases(home: Path, settings: bytes) -> None:
    """Dagster cannot open SQLite files that were half created, so they arrive whole."""
    draft = home.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    replace_file(draft / "dagster.yaml", settings)
    with dg.DagsterInstance.from_config(str(draft)) as instance:
        instance.get_runs_count()
        instance.all_asset_keys()
        instance.all_instigator_state()
    # What a cluster, which keeps its history in Postgres, has left there.
    shutil.rmtree(home, ignore_errors=True)
    draft.rename(home)


def _cluster_settings(project: Project) -> dict[str, Any]:
    if not (cluster := project.config.cluster):
        return {}
    timeout_seconds = math.ceil(cluster.timeout_minutes * 60)
    return {
        "storage": {"postgres": {"postgres_url": {"env": POSTGRES_ENV}}},
        # A task is a whole run: most steps take less time than sending one to a worker would.
        "run_launcher": {
            "module": "dagster_celery.launcher",
            "class": "CeleryRunLauncher",
            "config": {
                "broker": {"env": REDIS_ENV},
                "backend": {"env": REDIS_ENV},
                # A worker serves one store, and several stores may share a broker.
                "default_queue": f"substrate-{hash_of(str(project.store.root))[:12]}",
            },
        },
        "concurrency": {"runs": {"max_concurrent_runs": cluster.parallel}},
        "run_monitoring": {
            "enabled": True,
            "start_timeout_seconds": timeout_seconds,
            "max_runtime_seconds": timeout_seconds,
        },
    }

"""The Dagster instance that belongs to a store."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import dagster as dg

from substrate_assets.nightly import UNDER_WAY
from substrate_pipeline.project import Project
from substrate_pipeline.store.atomic import replace_file

_SETTINGS = b"""\
# Written by Substrate on every start. To use settings of your own, set DAGSTER_HOME.
telemetry:
  enabled: false
nux:
  enabled: false
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
concurrency:
  runs:
    max_concurrent_runs: 2
run_monitoring:
  enabled: true
  max_runtime_seconds: 21600
retention:
  sensor:
    purge_after_days:
      skipped: 1
"""


def dagster_home(project: Project) -> Path:
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser().resolve()
    return project.store.root / "dagster"


def open_instance(project: Project) -> dg.DagsterInstance:
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    home = dagster_home(project)
    with project.store.state.lock("instance"):
        if not home.exists() and "DAGSTER_HOME" not in os.environ:
            # Dagster cannot open databases that were half created, so they arrive whole.
            draft = home.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            replace_file(draft / "dagster.yaml", _SETTINGS)
            with dg.DagsterInstance.from_config(str(draft)) as instance:
                (
                    instance.get_runs_count(),
                    instance.all_asset_keys(),
                    instance.all_instigator_state(),
                )
            draft.rename(home)
        if home == project.store.root / "dagster" or not (home / "dagster.yaml").exists():
            replace_file(home / "dagster.yaml", _SETTINGS)
        return dg.DagsterInstance.from_config(str(home))


def fail_orphans(instance: dg.DagsterInstance, is_orphan: Callable[[dg.DagsterRun], bool]) -> None:
    """Close the runs whose process was killed, which would otherwise hold a place for ever."""
    for run in filter(is_orphan, instance.get_runs(dg.RunsFilter(statuses=UNDER_WAY))):
        instance.report_run_failed(run, "Its process ended before the run did.")

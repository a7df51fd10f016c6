"""Joining a cluster. Celery is imported only once the config has asked for one."""

import os
import re
import sys
from typing import TYPE_CHECKING, NoReturn

import dagster as dg

from substrate_assets.instance import dagster_home, open_instance
from substrate_assets.presence import Presence
from substrate_pipeline.errors import InputError
from substrate_pipeline.project import Project

if TYPE_CHECKING:
    from dagster_celery.launcher import CeleryRunLauncher


def celery_launcher(project: Project, instance: dg.DagsterInstance) -> "CeleryRunLauncher":
    from dagster_celery.launcher import CeleryRunLauncher

    if not isinstance(instance.run_launcher, CeleryRunLauncher):
        problem = "[cluster] needs the CeleryRunLauncher; name it here, or unset DAGSTER_HOME"
        raise InputError(problem, dagster_home(project) / "dagster.yaml")
    return instance.run_launcher


def become_worker(project: Project, name: str, concurrency: int) -> NoReturn:
    if not project.config.cluster:
        raise InputError("a worker needs a [cluster] table in substrate.toml; see --config")
    if not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII):
        raise InputError("--name: use up to 100 letters, digits, dots, dashes and underscores")
    if name in Presence(project.store).live_workers():
        raise InputError(f"a worker called `{name}` is already running; choose another --name")
    with open_instance(project) as instance:
        celery_launcher(project, instance)
    project.store.create()
    store = str(project.store.root)
    environment = {k: v for k, v in os.environ.items() if k != "SUBSTRATE_CONFIG"} | {
        "DAGSTER_HOME": str(dagster_home(project)),
        "SUBSTRATE_STORE": store,
        "PYTHONWARNINGS": "ignore",
    }
    # A fresh interpreter, as this one has loaded Polars.
    command = [sys.executable, "-P", "-m", "substrate_assets.celery_worker"]
    os.execve(sys.executable, [*command, store, name, str(concurrency)], environment)

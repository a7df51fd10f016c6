"""The code location that `workspace.yaml` and `substrate ui` load.

`SUBSTRATE_STORE` and `SUBSTRATE_CONFIG` name the store and the config; both are optional.
"""

import os

import dagster as dg

from substrate_assets.project import build_definitions
from substrate_assets.workspace import Workspace

_quiet = dg.colored_console_logger.configured({"log_level": "WARNING"})
_workspace = Workspace(
    store=os.getenv("SUBSTRATE_STORE"), config_file=os.getenv("SUBSTRATE_CONFIG")
)
# A project that merges our definitions keeps its own executor and its own loggers.
defs = dg.Definitions.merge(
    build_definitions(_workspace),
    dg.Definitions(executor=dg.in_process_executor, loggers={"console": _quiet}),
)

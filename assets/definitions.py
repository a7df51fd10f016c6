"""The code location that `workspace.yaml` and `substrate ui` load.

`SUBSTRATE_STORE` and `SUBSTRATE_CONFIG` name the store and the config; both are optional.
"""

import os

import dagster as dg

from substrate_assets.build_definitions import build_definitions
from substrate_assets.workspace import Workspace

_workspace = Workspace(
    store=os.getenv("SUBSTRATE_STORE"), config_file=os.getenv("SUBSTRATE_CONFIG")
)
# The executor is for assets materialized outside a job. A project that merges ours keeps its own.
defs = dg.Definitions.merge(
    build_definitions(_workspace), dg.Definitions(executor=dg.in_process_executor)
)

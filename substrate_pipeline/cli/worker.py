"""The command that lends this machine to a cluster."""

import socket
from typing import Annotated

import typer

from substrate_pipeline.cli import options as o


def worker(
    config: o.ConfigFile = None,
    store: o.StoreDir = None,
    name: Annotated[
        str | None, typer.Option(metavar="N", help="Unique in the cluster. Default: the host's.")
    ] = None,
    concurrency: Annotated[
        int, typer.Option(metavar="N", min=1, help="Sources and plans it takes at once.")
    ] = 1,
) -> None:
    """Do a cluster's work on this machine."""
    from substrate_assets.cluster import become_worker
    from substrate_pipeline.project import Project

    project = Project.open(store, config, resume=True)
    become_worker(project, name or socket.gethostname(), concurrency)

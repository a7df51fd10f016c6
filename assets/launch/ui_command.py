"""`substrate ui`: runs Dagster's web server and daemon, and the code server that they share.

`dagster dev` starts the same three, but it is superseded, and is not meant to run as a service.
"""

import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from filelock import Timeout

from substrate_assets.build_definitions import build_definitions
from substrate_assets.launch.instance import open_instance, owns_instance
from substrate_assets.launch.process_locks import ProcessLocks
from substrate_assets.launch.programs import DEFINITIONS, LOCATION, Program, write_workspace
from substrate_assets.launch.run_records import JOBS, fail_orphaned_runs
from substrate_assets.workspace import Workspace, register
from substrate_pipeline.base.errors import InputError, StoreError, describe_os_error
from substrate_pipeline.pipeline.scan import scan
from substrate_pipeline.project import Project

_POLL_SECONDS = 0.25


def serve(project: Project, host: str, port: int, progress: Callable[[str], None]) -> None:
    """Serve the UI and run the schedules until a signal arrives or one of the programs dies."""
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        problem = describe_os_error(error).partition(" (")[0]
        raise InputError(f"cannot listen on {host}:{port}: {problem}; try --port") from None
    project.remember()
    url = f"http://{host}:{port}"
    try:
        # `substrate run` takes this lock for an instant, to see whether a UI holds it.
        lock = ProcessLocks(project.store).ui.acquire(timeout=1)
    except Timeout:
        running = project.store.state.load("ui")
        raise StoreError(f"{project.store.root}: its UI is already running, at {running}") from None
    with lock:
        _prepare(project)
        project.store.state.save("ui", url)
        _supervise(project, host, port, lambda: progress(f"Serving {url}; Ctrl-C stops it."))


def _prepare(project: Project) -> None:
    """Refuse a bad config, close what an earlier UI left open, and list the partitions."""
    build_definitions(Workspace(store=str(project.store.root)))
    with open_instance(project) as instance:
        if owns_instance(project):
            fail_orphaned_runs(instance)
        for lane in JOBS:
            register(instance, lane, scan(project, lane, datetime.now(UTC)).names)


def _supervise(project: Project, host: str, port: int, on_ready: Callable[[], None]) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    programs: list[Program] = []

    def start(name: str, *arguments: str | Path) -> None:
        programs.append(stack.enter_context(Program(project, name, *arguments, log=sys.stderr)))

    def watch_until(condition: Callable[[], bool]) -> bool:
        """Return True once the condition holds, or False if a signal comes first."""
        while not stop.wait(_POLL_SECONDS):
            for program in programs:
                program.require_running()
            if condition():
                return True
        return False

    # The programs stop in reverse order, so that none reports the loss of the code server.
    with ExitStack() as stack:
        # A socket's path must be short, which the store's need not be.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="substrate-")))
        address = folder / "code"
        # Given the module instead, the daemon would load it in a new process every minute.
        start(
            *("dagster", "code-server", "start", "--socket", address, "--log-level", "warning"),
            *("--module-name", DEFINITIONS, "--location-name", LOCATION),
            "--use-python-environment-entry-point",
        )
        if not watch_until(address.exists):
            return
        workspace = write_workspace(folder / "workspace.yaml", "grpc_server", socket=str(address))
        start("dagster-daemon", "run", "--workspace", workspace, "--log-level", "warning")
        start(
            *("dagster-webserver", "--workspace", workspace, "--host", host, "--port", str(port)),
            *("--dagster-log-level", "warning"),
        )
        if watch_until(lambda: _answers(host, port)):
            on_ready()
            watch_until(lambda: False)


def _answers(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0

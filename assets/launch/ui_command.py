"""`substrate ui`: runs Dagster's web server and daemon, and the code server that they share."""

import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import Timeout

from substrate_assets.build_definitions import build_definitions
from substrate_assets.launch.instance import open_instance, owns_instance
from substrate_assets.launch.presence import Presence
from substrate_assets.launch.programs import DEFINITIONS, LOCATION, Program, write_workspace
from substrate_assets.launch.run_records import JOBS, fail_orphaned_runs
from substrate_assets.workspace import Workspace, register
from substrate_pipeline.errors import InputError, StoreError, describe_os_error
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
        lock = Presence(project.store).command_lock("ui").acquire(timeout=1)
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

    def start(name: str, *arguments: str | Path) -> Program:
        programs.append(Program(project, name, *arguments, log=log))
        return programs[-1]

    def watch_until(condition: Callable[[], bool]) -> bool:
        """Return True once the condition holds, or False if a signal comes first."""
        while not stop.wait(_POLL_SECONDS):
            for program in programs:
                program.require_running()
            if condition():
                return True
        return False

    with ExitStack() as stack:
        log = stack.enter_context(_quiet_log())
        # A socket's path must be short, which the store's need not be.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="substrate-")))
        address = folder / "code"
        # Given the module instead, the daemon would load it in a new process every minute.
        code_server = start(
            *("dagster", "code-server", "start", "--socket", address, "--log-level", "warning"),
            *("--module-name", DEFINITIONS, "--location-name", LOCATION),
            "--use-python-environment-entry-point",
        )
        stack.callback(Program.stop, code_server)
        if not watch_until(address.exists):
            return
        workspace = write_workspace(folder / "workspace.yaml", "grpc_server", socket=str(address))
        daemon = start("dagster-daemon", "run", "--workspace", workspace, "--log-level", "warning")
        web_server = start(
            *("dagster-webserver", "--workspace", workspace, "--host", host, "--port", str(port)),
            *("--dagster-log-level", "warning"),
        )
        # These two stop first, or they would report the loss of the code server.
        stack.callback(Program.stop, daemon, web_server)
        if watch_until(lambda: _answers(host, port)):
            on_ready()
            watch_until(lambda: False)


@contextmanager
def _quiet_log() -> Iterator[int]:
    """Yield a pipe that is copied to stderr, less the runs' events, which the UI shows anyway."""
    reading, writing = os.pipe()

    def relay() -> None:
        with os.fdopen(reading, "rb") as lines:
            for line in lines:
                if b" - dagster - DEBUG - " not in line:
                    os.write(sys.stderr.fileno(), line)

    copying = threading.Thread(target=relay, daemon=True)
    copying.start()
    try:
        yield writing
    finally:
        os.close(writing)
        # The last lines say why a program died.
        copying.join(1)


def _answers(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0

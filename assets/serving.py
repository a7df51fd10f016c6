"""`substrate ui`: Dagster's web server and daemon, stopped together with all that they started."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO

from filelock import Timeout

from substrate_assets.instance import dagster_home, fail_orphans, open_instance
from substrate_assets.nightly import CLI_TAG, JOBS
from substrate_assets.project import build_definitions
from substrate_assets.running import Progress
from substrate_assets.workspace import Workspace, register
from substrate_pipeline.errors import InputError, StoreError, describe_os_error
from substrate_pipeline.pipeline.scan import scan
from substrate_pipeline.project import Project

_GRACE_SECONDS = 8
_WORKSPACE = """\
load_from:
  - python_module: {module_name: substrate_assets.definitions, location_name: substrate}
"""


def serve(project: Project, host: str, port: int, progress: Progress) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        problem = describe_os_error(error).partition(" (")[0]
        raise InputError(f"cannot listen on {host}:{port}: {problem}; try --port") from None
    project.remember()
    url = f"http://{host}:{port}"
    try:
        with project.store.state.lock("ui").acquire(blocking=False):
            _prepare(project)
            project.store.state.save("ui", url)
            _supervise(project, host, port, lambda: progress(f"Serving {url}; Ctrl-C stops it."))
    except Timeout:
        running = project.store.state.load("ui")
        raise StoreError(f"{project.store.root}: its UI is already running, at {running}") from None


def _prepare(project: Project) -> None:
    build_definitions(Workspace(store=str(project.store.root)))
    with open_instance(project) as instance:
        if dagster_home(project).is_relative_to(project.store.root):
            fail_orphans(instance, lambda run: CLI_TAG not in run.tags)
        for lane in JOBS:
            register(instance, lane, scan(project, lane, datetime.now(UTC)).names)


def _supervise(project: Project, host: str, port: int, on_ready: Callable[[], None]) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    home = dagster_home(project)
    environment = {k: v for k, v in os.environ.items() if k != "SUBSTRATE_CONFIG"} | {
        "DAGSTER_HOME": str(home),
        "SUBSTRATE_STORE": str(project.store.root),
        "PYTHONWARNINGS": "ignore",
    }
    workspace = project.store.state.folder / "workspace.yaml"
    workspace.write_text(_WORKSPACE, encoding="utf-8")
    command = [
        *(sys.executable, "-m", "dagster", "dev", "--workspace", str(workspace)),
        *("--host", host, "--port", str(port), "--log-level", "warning"),
    ]
    # A session of its own, so that one signal reaches every process that it starts.
    server = subprocess.Popen(
        command, cwd=home, env=environment, stderr=subprocess.PIPE, start_new_session=True
    )
    threading.Thread(target=_relay, args=[server.stderr], daemon=True).start()
    try:
        is_ready = False
        while not stop.wait(0.25):
            if server.poll() is not None:
                raise StoreError(f"Dagster stopped by itself, with status {server.returncode}")
            if not is_ready and (is_ready := _answers(host, port)):
                on_ready()
    finally:
        server.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            server.wait(_GRACE_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _relay(log: IO[bytes]) -> None:
    """Every run prints each of its events, which the UI shows anyway."""
    for line in log:
        if b" - dagster - DEBUG - " not in line:
            os.write(sys.stderr.fileno(), line)


def _answers(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0

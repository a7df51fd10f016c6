"""Real processes for tests: the command and servers, each stopped when its block ends."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

PASSWORD = "s3cret-word"
PATIENCE_SECONDS = 240


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def started(command, **options):
    """A process that is killed afterwards, with all that it started."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                process.kill()


def command(*arguments, env=None, program=("-m", "substrate_pipeline"), **options):
    """`substrate`, as a process of its own."""
    environment = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
    return started(
        [sys.executable, "-P", *program, *arguments],
        env=environment | (env or {}),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
    )


def ended(process):
    output = process.communicate(timeout=PATIENCE_SECONDS)
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def processes_on(store):
    """The live processes that a command started for this store, workers included."""
    return [
        process
        for process in psutil.process_iter(["environ", "status", "cmdline"])
        if (process.info["environ"] or {}).get("SUBSTRATE_STORE") == str(store)
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def programs_on(store, name):
    """Those of them that run one of Dagster's programs."""
    return [p for p in processes_on(store) if repr(name) in " ".join(p.info["cmdline"] or ())]


@contextmanager
def ui(log, *arguments, **options):
    """Yields the process of `substrate ui` and its address, once it says that it is ready."""
    port = free_port()
    with (
        log.open("w") as output,
        command(
            "ui", "--port", port, *arguments, stdout=output, stderr=output, **options
        ) as server,
    ):
        wait_for(lambda: "Serving" in log.read_text() or server.poll() is not None, "the UI")
        assert server.poll() is None, log.read_text()
        yield server, f"http://127.0.0.1:{port}"


def postgres_folder():
    """Debian keeps the server's programs off the PATH."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return next((Path(initdb).resolve().parent for initdb in found if initdb), None)


@contextmanager
def postgres():
    """Yields its URL, less the name of a database."""
    programs, port = postgres_folder(), free_port()
    # Postgres refuses to run as root, and its own user cannot enter pytest's folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        account = ["--username=substrate", "--pwfile=password", "--auth=password"]
        initdb = [programs / "initdb", "--no-sync", "--encoding=UTF8", "--no-locale", *account]
        subprocess.run([*initdb, "data"], check=True, **options)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        serve = [programs / "postgres", "-D", "data", "-F", "-k", "", *address]
        with started(serve, **options) as server:
            probe = [programs / "pg_isready", "--quiet", *address]
            wait_for(lambda: subprocess.run(probe).returncode == 0, "Postgres")
            try:
                yield f"postgresql://substrate:{PASSWORD}@127.0.0.1:{port}"
            finally:
                # Unlike a kill, this frees its shared memory.
                server.send_signal(signal.SIGQUIT)
                server.wait(PATIENCE_SECONDS)


@contextmanager
def redis():
    """Yields its URL."""
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--requirepass", PASSWORD]
    with (
        tempfile.TemporaryDirectory() as folder,
        started(["redis-server", *options], cwd=folder, stdout=subprocess.DEVNULL),
    ):
        wait_for(lambda: _listens(port), "Redis")
        yield f"redis://:{PASSWORD}@127.0.0.1:{port}/0"


@contextmanager
def seaweedfs():
    """Yields the URL of its S3 gateway, which takes the key `substrate` with `PASSWORD`."""
    names = [f"{s}.port{p}" for s in ("master", "volume", "filer", "s3") for p in ("", ".grpc")]
    with ExitStack() as held:
        # All held at once, so that they differ.
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        ports = {name: each.getsockname()[1] for name, each in zip(names, sockets, strict=True)}
    keys = {"accessKey": "substrate", "secretKey": PASSWORD}
    user = {"name": "substrate", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        options = [
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."),
            *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=1000"),
            *("-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *(f"-{name}.localSocket={folder}/{name}.sock" for name in ("filer", "s3")),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        log = Path(folder, "log")
        with (
            log.open("w") as output,
            started(
                ["weed", "server", *options], cwd=folder, stdout=output, stderr=output
            ) as server,
        ):
            wait_for(lambda: _listens(ports["s3.port"]) or server.poll() is not None, "SeaweedFS")
            assert server.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{ports['s3.port']}"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

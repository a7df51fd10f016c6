"""Starts Dagster's command-line programs so that none of them can outlive the command."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import IO

import yaml

from substrate_assets.launch.instance import child_environment, dagster_home
from substrate_pipeline.errors import StoreError
from substrate_pipeline.project import Project
from substrate_pipeline.store.atomic import replace_file

DEFINITIONS = "substrate_assets.definitions"
LOCATION = "substrate"
_GRACE_SECONDS = 8
# The pipe on its input closes when we end, even by SIGKILL. It then kills its process group.
_WATCHDOG = "trap '' HUP INT TERM; read line; kill -s KILL 0"


class Program:
    """One of Dagster's programs, running on a project's instance in a process group of its own."""

    def __init__(
        self, project: Project, name: str, *arguments: str | Path, log: IO[bytes] | int
    ) -> None:
        """Start the console script `name`, with all that it prints going to `log`."""
        self.name = name
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, process_group=0
        )
        self._process = subprocess.Popen(
            [*_console_script(name), *arguments],
            cwd=dagster_home(project),
            env=child_environment(project),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=self._watchdog.pid,
        )

    @property
    def exit_status(self) -> int | None:
        """The program's exit status, or None while it runs."""
        return self._process.poll()

    def require_running(self) -> None:
        """Raise a StoreError if the program has ended."""
        if (status := self.exit_status) is not None:
            raise StoreError(f"Dagster stopped by itself: {self.name} ended with status {status}")

    def kill(self) -> None:
        """Kill the program and every process that it started. A second call does nothing."""
        if self._watchdog.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._watchdog.communicate()
            self._process.wait()

    @staticmethod
    def stop(*programs: "Program") -> None:
        """Interrupt the programs, give them a few seconds to end, and kill whatever is left."""
        deadline = time.monotonic() + _GRACE_SECONDS
        for program in programs:
            program._process.send_signal(signal.SIGINT)
        for program in programs:
            with suppress(subprocess.TimeoutExpired):
                program._process.wait(max(0, deadline - time.monotonic()))
            program.kill()


def write_workspace(file: Path, kind: str, **settings: str) -> Path:
    """Write a `workspace.yaml` whose one code location is ours, and return its path."""
    location = {kind: {**settings, "location_name": LOCATION}}
    replace_file(file, yaml.safe_dump({"load_from": [location]}).encode())
    return file


def _console_script(name: str) -> list[str]:
    """Return a command that runs an installed script, which need not be on the PATH."""
    script = entry_points(group="console_scripts")[name]
    start = f"from {script.module} import {script.attr} as main; sys.exit(main())"
    return [sys.executable, "-P", "-c", f"import sys; sys.argv[0] = {name!r}; {start}"]

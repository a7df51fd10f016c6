"""Starts Dagster's command-line programs so that none of them can outlive the command."""

import signal
import sys
import time
from contextlib import AbstractContextManager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from subprocess import DEVNULL, Popen, TimeoutExpired
from typing import TextIO

import yaml

from substrate_assets.launch.instance import child_environment, dagster_home
from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.base.process_groups import ProcessGroup
from substrate_pipeline.project import Project
from substrate_pipeline.store.atomic import replace_file

DEFINITIONS = "substrate_assets.definitions"
LOCATION = "substrate"
_GRACE_SECONDS = 8


class Program(AbstractContextManager["Program"]):
    """One of Dagster's programs, running on a project's instance in a process group of its own."""

    def __init__(
        self, project: Project, name: str, *arguments: str | Path, log: TextIO | int = DEVNULL
    ) -> None:
        """Start the console script `name`, with all that it prints going to `log`."""
        self._name = name
        self._group = ProcessGroup()
        self._process = Popen(
            [*_console_script(name), *arguments],
            cwd=dagster_home(project),
            env=child_environment(project),
            stdin=DEVNULL,
            stdout=log,
            stderr=log,
            process_group=self._group.id,
        )

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self) -> None:
        """Wait until the program has ended, and raise a StoreError if it failed."""
        # Unlike Popen.wait, this holds no lock that `kill` would need after a signal.
        while self._process.poll() is None:
            time.sleep(0.1)
        if self._process.returncode:
            self.require_running()

    def require_running(self) -> None:
        """Raise a StoreError if the program has ended."""
        if (status := self._process.poll()) is not None:
            raise StoreError(f"Dagster stopped by itself: {self._name} ended with status {status}")

    def stop(self) -> None:
        """Interrupt the program, give it a few seconds to end, and kill whatever is left."""
        self._process.send_signal(signal.SIGINT)
        with suppress(TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        self.kill()

    def kill(self) -> None:
        """Kill the program and every process that it started. A second call does nothing."""
        self._group.kill()
        self._process.wait()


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

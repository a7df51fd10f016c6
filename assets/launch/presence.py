"""Which commands and workers are alive, and which runs the workers are on, told by file locks.

The system frees a dead process's locks, so there is no heartbeat for a busy worker to miss.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from filelock import FileLock, Timeout

from substrate_pipeline.store.store import State, Store

CLI_TAG = "substrate/cli"
"""Marks a run that belongs to a `substrate run`, and ends with it. The value is the store."""


class Presence:
    """The locks by which the processes on one store show that they are alive."""

    def __init__(self, store: Store) -> None:
        self._commands = store.state
        self._workers = State(store.state.folder / "workers")
        self._claims = State(store.state.folder / "claims")

    def command_lock(self, command: Literal["run", "ui"]) -> FileLock:
        """Return the lock that `substrate run` or `substrate ui` holds while it works."""
        return self._commands.lock(command)

    def is_running(self, command: Literal["run", "ui"]) -> bool:
        """Return whether `substrate run` or `substrate ui` is at work on the store."""
        return _is_held(self.command_lock(command))

    def worker_lock(self, name: str) -> FileLock:
        """Return the lock that a worker holds for as long as it lives."""
        return self._workers.lock(name)

    def live_workers(self) -> list[str]:
        """Return the names of the workers that are alive."""
        names = sorted(path.stem for path in self._workers.folder.glob("*.lock"))
        return [name for name in names if _is_held(self.worker_lock(name))]

    @contextmanager
    def claim(self, run_id: str, worker: str) -> Iterator[None]:
        """Show that a worker is on a run, until the block ends or the worker dies."""
        with self._claims.lock(run_id):
            self._claims.save(run_id, worker)
            yield

    def claimant(self, run_id: str) -> str | None:
        """Return the name of the worker that took the run, or None if none has."""
        worker: str | None = self._claims.load(run_id)
        return worker

    def abandoned(self) -> list[str]:
        """Return the ids of the runs that a worker took and is no longer on."""
        claimed = [path.stem for path in self._claims.folder.glob("*.json")]
        return [run_id for run_id in claimed if not _is_held(self._claims.lock(run_id))]

    def forget(self, run_id: str) -> None:
        """Remove the claim on a run that has ended."""
        self._claims.forget(run_id)
        (self._claims.folder / f"{run_id}.lock").unlink(missing_ok=True)


def _is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True

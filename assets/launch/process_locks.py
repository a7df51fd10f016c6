"""File locks that show which commands and workers are alive, and which run each worker has.

The system frees a dead process's locks, so there is no heartbeat for a busy worker to miss.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from substrate_pipeline.store.store import State, Store

CLI_TAG = "substrate/cli"
"""Marks a run that belongs to a `substrate run`, and ends with it. The value is the store."""


class ProcessLocks:
    """The locks of one store. `substrate run` holds `run`, and `substrate ui` holds `ui`."""

    def __init__(self, store: Store) -> None:
        self.run, self.ui = store.state.lock("run"), store.state.lock("ui")
        self._workers = State(store.state.folder / "workers")
        self._claims = State(store.state.folder / "claims")

    def worker(self, name: str) -> FileLock:
        """Return the lock that a worker holds for as long as it lives."""
        return self._workers.lock(name)

    def live_workers(self) -> list[str]:
        """Return the names of the workers that are alive."""
        names = (path.stem for path in self._workers.folder.glob("*.lock"))
        return [name for name in names if is_held(self.worker(name))]

    @contextmanager
    def claim(self, run_id: str, worker: str) -> Iterator[None]:
        """Show that a worker has a run, until the block ends or the worker dies."""
        with self._claims.lock(run_id):
            self._claims.save(run_id, worker)
            yield

    def claimant(self, run_id: str) -> str | None:
        """Return the name of the worker that took the run, or None if none has."""
        return self._claims.read(run_id, str)

    def released_claims(self) -> list[str]:
        """Return the ids of the runs that a worker took and no longer has."""
        claimed = [path.stem for path in self._claims.folder.glob("*.json")]
        return [run_id for run_id in claimed if not is_held(self._claims.lock(run_id))]

    def forget_claim(self, run_id: str) -> None:
        """Remove the claim on a run that has ended."""
        self._claims.forget(run_id)
        (self._claims.folder / f"{run_id}.lock").unlink(missing_ok=True)


def is_held(lock: FileLock) -> bool:
    """Return whether another process holds the lock."""
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True

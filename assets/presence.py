"""Which workers are alive, and which runs they are on, told by locks in the store.

The system frees a dead process's locks, so there is no heartbeat for a busy worker to miss.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from substrate_pipeline.store.store import State, Store


class Presence:
    def __init__(self, store: Store) -> None:
        self._workers = State(store.state.folder / "workers")
        self._claims = State(store.state.folder / "claims")

    def worker_lock(self, name: str) -> FileLock:
        """Held for as long as that worker lives."""
        return self._workers.lock(name)

    def live_workers(self) -> list[str]:
        names = sorted(path.stem for path in self._workers.folder.glob("*.lock"))
        return [name for name in names if _is_held(self.worker_lock(name))]

    @contextmanager
    def claim(self, run_id: str, worker: str) -> Iterator[None]:
        with self._claims.lock(run_id):
            self._claims.save(run_id, worker)
            yield

    def claimant(self, run_id: str) -> str | None:
        """The worker that took the run, if one has."""
        worker: str | None = self._claims.load(run_id)
        return worker

    def abandoned(self) -> list[str]:
        """The runs that a worker took and is no longer on."""
        claimed = [path.stem for path in self._claims.folder.glob("*.json")]
        return [run_id for run_id in claimed if not _is_held(self._claims.lock(run_id))]

    def forget(self, run_id: str) -> None:
        self._claims.forget(run_id)
        (self._claims.folder / f"{run_id}.lock").unlink(missing_ok=True)


def _is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True

"""What the last verdict saw of each call, signal and finding."""

from typing import Any

import polars as pl

from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.sealed import read_sealed

Verdict = dict[str, Any]


class Snapshots:
    """The verdict names its snapshots, so saving it switches to the new ones in one step."""

    def __init__(self, partition: Partition) -> None:
        self.last: Verdict | None = partition.state.load("verdict")
        self.stamps: dict[str, str] = dict(self.last["snapshots"]) if self.last else {}
        self._partition = partition
        self._folder = partition.state.folder / "snapshots"

    def read(self, name: str) -> pl.DataFrame | None:
        path = self._folder / f"{name}.{self.stamps.get(name)}"
        return read_sealed(path) if path.exists() else None

    def swap(self, name: str, now: pl.DataFrame, stamp: str | None = None) -> pl.DataFrame:
        """Keep `now` under `name`, and return what was there. A stamp must be a new one."""
        stamp = stamp or ("a" if self.stamps.get(name) == "b" else "b")
        before = self.read(name)
        self._partition.write(self._folder / f"{name}.{stamp}", now, {})
        self.stamps[name] = stamp
        return now.clear() if before is None else before

    def drop_older(self) -> None:
        named = {f"{name}.{stamp}" for name, stamp in self.stamps.items()}
        for path in self._folder.iterdir():
            if path.name not in named:
                path.unlink()

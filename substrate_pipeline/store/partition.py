"""One source's or one plan's share of the store."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from substrate_pipeline.hashes import hash_of
from substrate_pipeline.store.atomic import replace_file
from substrate_pipeline.store.sealed import Notes, read_notes, read_sealed, seal
from substrate_pipeline.store.store import Lane, State, Store
from substrate_pipeline.tables import Table

WHOLE = "all"


class Partition:
    """A table's rows for this partition are in parts: one a day, or one for all."""

    def __init__(self, store: Store, lane: Lane, name: str) -> None:
        self.store, self.lane, self.name = store, lane, name
        self.scope = {str(lane): name}
        self._folder_name = _folder_name(name)
        self.state = State(store.state.folder / f"{lane}s" / self._folder_name)
        self.scratch = self.state.folder / "scratch"

    @contextmanager
    def locked(self) -> Iterator["Partition"]:
        """Covers a step's reading, merging and writing."""
        self.store.create()
        with self.state.lock("partition"):
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield self
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def path(self, table: type[Table], part: str = WHOLE) -> Path:
        return self.store.root / table.table_name() / self._folder_name / f"{part}.parquet"

    def publish(
        self, table: type[Table], frame: pl.DataFrame, part: str = WHOLE, **notes: Any
    ) -> None:
        """Validate, then replace the part in one step."""
        frame = table.checked(frame)
        if self.lane not in frame.columns:
            frame = frame.select(pl.lit(self.name).alias(self.lane), pl.all())
        self.write(self.path(table, part), frame, notes)

    def write(self, path: Path, frame: pl.DataFrame, notes: Notes) -> None:
        data = seal(frame, notes)
        if not (path.exists() and path.stat().st_size == len(data) and path.read_bytes() == data):
            replace_file(path, data, self.scratch)

    def parts(self, table: type[Table]) -> list[str]:
        return sorted(path.stem for path in self.path(table).parent.glob("*.parquet"))

    def notes(self, table: type[Table]) -> dict[str, Notes]:
        return {part: read_notes(self.path(table, part)) for part in self.parts(table)}

    def version(self, table: type[Table]) -> str:
        """A digest of the table's content."""
        return hash_of({part: notes["digest"] for part, notes in self.notes(table).items()})

    def read(
        self, table: type[Table], part: str = WHOLE, columns: Sequence[str] | None = None
    ) -> pl.DataFrame:
        """No rows if the part does not exist."""
        names, path = columns or table.dtypes().names(), self.path(table, part)
        stored = read_sealed(path) if path.exists() else table.of()
        return pl.concat([table.of(), stored], how="diagonal").select(names)

    def read_all(self, table: type[Table]) -> pl.DataFrame:
        return pl.concat([table.of(), *(self.read(table, part) for part in self.parts(table))])

    def keep_only(self, table: type[Table], parts: Iterable[str], prefix: str = "") -> None:
        for part in set(self.parts(table)) - set(parts):
            if part.startswith(prefix):
                self.path(table, part).unlink()

    def signature(self, tables: Iterable[type[Table]]) -> str:
        """Changes if any file of these tables is touched, without reading one."""
        files = []
        for table in tables:
            folder = os.path.join(self.store.root, table.table_name(), self._folder_name)  # noqa: PTH118
            if os.path.isdir(folder):  # noqa: PTH112 - This runs for every plan on every night.
                with os.scandir(folder) as entries:
                    files += [(e.name, e.stat().st_size, e.stat().st_mtime_ns) for e in entries]
        return hash_of(sorted(files))

    def verify(self, tables: Iterable[type[Table]]) -> None:
        """Raise StoreError for the first damaged file."""
        for table in tables:
            for part in self.parts(table):
                read_sealed(self.path(table, part), [self.lane])


def _folder_name(name: str) -> str:
    # Readers pass over folders that start with a dot or an underscore.
    plain = quote(name, safe="")
    if plain[0] in "._":
        plain = f"%{ord(plain[0]):02X}{plain[1:]}"
    return plain if len(plain) <= 120 else f"{plain[:80]}-{hash_of(name)}"

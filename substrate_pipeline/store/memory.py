"""Tables and records held in memory for one command, which spill to a folder as they grow."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import cast

import polars as pl

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.base.tables import null_literals
from substrate_pipeline.store.parquet import Part
from substrate_pipeline.store.products import WHOLE, AnyTable, R, Saved

ROWS_IN_MEMORY = 1_200_000
"""The most rows of one table that are held before all of them move to disk."""
_ROWS_WORTH_A_FILE = ROWS_IN_MEMORY // 4
_numbers = count()


class _Spilled:
    """Rows in a file, without the columns that are all null. Most logs lack most fields."""

    def __init__(self, rows: pl.DataFrame, folder: Path) -> None:
        self.path, self._height = folder / f"{next(_numbers)}.parquet", rows.height
        self._nulls = null_literals(rows)
        try:
            rows.drop(self._nulls).write_parquet(self.path, compression="lz4", statistics=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            # Left as it is, this would pass for a fault of the log that is being read.
            raise StoreError(f"{self.path}: {error}") from None

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """Return these columns. The null ones are literals, which take no memory."""
        written = [name for name in columns if name not in self._nulls]
        rows = pl.DataFrame(height=self._height)
        if written:
            rows = pl.read_parquet(self.path.read_bytes(), columns=written)
        return rows.with_columns(**self._nulls).select(columns)


class Buckets:
    """Rows with the same columns, under names. Memory holds a bounded number of them."""

    def __init__(self, schema: pl.Schema, folder: Path) -> None:
        self._schema, self._folder = schema, folder
        self._held: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._files: dict[str, list[_Spilled]] = defaultdict(list)
        self._room = ROWS_IN_MEMORY
        self.rows: dict[str, int] = {}
        """How many rows each name has."""

    def add(self, name: str, frame: pl.DataFrame) -> None:
        """Put rows after those that the name already has."""
        self._held[name].append(frame)
        self.rows[name] = self.rows.get(name, 0) + frame.height
        self._room -= frame.height
        if self._room < 0:
            self._spill()

    def read(self, names: Iterable[str], columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Return the rows of these names, in their order."""
        wanted, frames = list(columns or self._schema), []
        for name in names:
            frames += [file.read(wanted) for file in self._files.get(name, ())]
            held = self._held.get(name, [])
            frames += [frame[wanted] for frame in held] if columns else held
        return pl.concat(frames) if frames else self._schema.to_frame()[wanted]

    def remove(self, name: str) -> None:
        """Forget a name and its rows."""
        self.rows.pop(name, None)
        self._room += sum(frame.height for frame in self._held.pop(name, ()))
        for file in self._files.pop(name, ()):
            file.path.unlink()

    def _spill(self) -> None:
        while self._held:
            name, frames = self._held.popitem()
            self._files[name].append(_Spilled(pl.concat(frames), self._folder))
        # What did not fit once will not fit later, so the room is better left to the next step.
        self._room = min(_ROWS_WORTH_A_FILE, ROWS_IN_MEMORY)


class MemoryPartition:
    """What `verify` uses in place of a partition of the store."""

    def __init__(self, name: str, scratch: Path) -> None:
        self.name, self.scratch = name, scratch
        self._tables: dict[AnyTable, Buckets] = {}
        self._parts: dict[AnyTable, dict[str, Part]] = defaultdict(dict)
        self._records: dict[type[Saved], Saved] = {}

    def path(self, table: AnyTable, part: str = WHOLE) -> Path:
        """Return a name for a part, for a message about it."""
        return Path(table.table_name(), part)

    def parts(self, table: AnyTable) -> dict[str, Part]:
        """Return a table's parts in order. Their hashes only tell one write from another."""
        return dict(sorted(self._parts[table].items()))

    def read(
        self,
        table: AnyTable,
        parts: Iterable[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """Return the rows of these parts, or of all."""
        return self._buckets(table).read(self.parts(table) if parts is None else parts, columns)

    def write(self, table: AnyTable, part: str, frame: pl.DataFrame) -> None:
        """Replace one part."""
        self.remove(table, part)
        self._buckets(table).add(part, frame)
        self._parts[table][part] = Part(str(next(_numbers)), frame.height)

    def remove(self, table: AnyTable, part: str) -> None:
        """Delete one part, if it exists."""
        self._buckets(table).remove(part)
        self._parts[table].pop(part, None)

    def load(self, record: type[R]) -> R | None:
        """Return a saved record, or None if it was never saved."""
        return cast(R | None, self._records.get(record))

    def save(self, record: Saved) -> None:
        """Replace a saved record."""
        self._records[type(record)] = record

    def _buckets(self, table: AnyTable) -> Buckets:
        if table not in self._tables:
            self._tables[table] = Buckets(table.dtypes(), self.scratch)
        return self._tables[table]

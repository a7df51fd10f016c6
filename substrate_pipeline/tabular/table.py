"""A table as it was read: its columns by name, and the line of each row."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import polars as pl

OPENED = "{…}"
"""Stands for a text that held a JSON object, whose members are now fields of their own."""
_MOST_THREADS = 4
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Column(NamedTuple):
    """The cells of one field, as numbers, truth values or text."""

    values: pl.Series
    quoted: pl.Series | None = None
    """Which cells the file marks as text. It is None for a CSV, which does not say."""

    @classmethod
    def repeated(cls, text: str | None, height: int) -> "Column":
        """Return a column that has one text, or nothing, in every row."""
        return cls.typed(repeated(text, height, pl.String))

    @classmethod
    def typed(cls, values: pl.Series) -> "Column":
        """Return the column of a format that tells text from numbers."""
        return cls(values, repeated(values.dtype == pl.String, len(values)))

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        """Return typed columns, one below the other."""
        dtypes = {part.values.dtype for part in parts if part.values.count()}
        dtype = dtypes.pop() if len(dtypes) == 1 else pl.String
        return cls(
            pl.concat([part.values.cast(dtype) for part in parts], rechunk=True),
            pl.concat([part.quoted for part in parts if part.quoted is not None], rechunk=True),
        )

    def at(self, rows: pl.Series) -> "Column":
        """Return these rows' cells. A null row gives an empty cell."""
        return Column(self.values.gather(rows), None if self.quoted is None else self.quoted[rows])

    def text(self, row: int) -> str | None:
        """Return one cell as text."""
        text: str | None = self.values.slice(row, 1).cast(pl.String).item()
        return text


@dataclass
class Table:
    """The rows of one file."""

    file: str
    columns: dict[str, Column]
    lines: pl.Series
    rejects: list[tuple[int, str]] = field(default_factory=list)
    """Each line that is no row, with the reason."""
    opened: dict[str, Column] = field(default_factory=dict)
    """The fields that held only objects, and so are left out in favour of their members."""

    @property
    def height(self) -> int:
        """How many rows it has."""
        return len(self.lines)

    def has(self, name: str) -> bool:
        """Return whether it has a field."""
        return name in self.columns or name in self.opened

    def column(self, name: str) -> Column:
        """Return a field's cells, which are empty if it has no such field."""
        found = self.columns.get(name) or self.opened.get(name)
        return found or Column.repeated(None, self.height)


def repeated(value: object, height: int, dtype: Any = None) -> pl.Series:
    """Return one value so many times, without the cost of a query."""
    return pl.Series([value], dtype=dtype).new_from_index(0, height)


def row_numbers(height: int) -> pl.Series:
    """Return the numbers of all rows, from 0."""
    return pl.int_range(height, dtype=pl.UInt32, eager=True)


def in_threads(work: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """Return each item's result. Polars gives one column one core, and frees the interpreter."""
    with ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_THREADS)) as pool:
        return list(pool.map(work, items))


def spread(values: pl.Series, most: int) -> pl.Series:
    """Return at most so many values. The choice is always the same, and follows no period."""
    return values if len(values) <= most else values[_some_rows(len(values), most)]


@lru_cache(maxsize=64)
def _some_rows(height: int, count: int) -> pl.Series:
    return row_numbers(height).sample(count, seed=0)

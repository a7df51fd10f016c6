"""Rows of one format as columns: lists while the rows are few, and a frame once they are many."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import is_not
from typing import Any

import polars as pl

from substrate_pipeline.calls.reading.json_values import as_text

Columns = dict[str, list[Any]]
"""A list for each field: text, or numbers of the type that its `Kind` takes."""
PLACE = {"line": pl.Int64, "item": pl.Int64, "line_key": pl.UInt64}
"""Where a call's first row is. All its fragments are given the same."""
NUMBERS = PLACE | {"log": pl.UInt32, "rank": pl.UInt32}
"""The columns that are no fields."""
_DTYPES = {int: pl.Int64, float: pl.Float64}
_ROWS_WORTH_A_FRAME = 400
_is_given = partial(is_not, None)


@dataclass(slots=True)
class BulkCalls:
    """One log's calls of one format: a run of the rows of some columns, which logs may share."""

    format: str
    columns: Columns | pl.DataFrame
    rows: range
    first_line: int
    last_line: int
    moved_by: int = 0
    """What is still to be added to the column `line`, which would be slow for each run alone."""

    @classmethod
    def of(cls, format_: str, columns: Columns) -> "BulkCalls":
        """Return all the rows, as a frame if they are enough to repay its fixed cost."""
        lines = columns["line"]
        packed = as_frame(columns) if len(lines) >= _ROWS_WORTH_A_FRAME else columns
        return cls(format_, packed, range(len(lines)), lines[0], lines[-1])

    def move_down(self, lines: int) -> None:
        """Add to each call's line number."""
        self.first_line += lines
        self.last_line += lines
        self.moved_by += lines

    def places(self) -> Iterator[tuple[int, int]]:
        """Yield each call's line and its key."""
        own = slice(self.rows.start, self.rows.stop)
        lines = (line + self.moved_by for line in self.columns["line"][own])
        return zip(lines, self.columns["line_key"][own], strict=True)


def as_frame(columns: Columns) -> pl.DataFrame:
    """Return a frame in which each field is text, unless all its values are numbers of one type.

    A field with no value is left out.
    """
    firsts = {name: next(filter(_is_given, values), None) for name, values in columns.items()}
    given = (name for name, first in firsts.items() if first is not None)
    return pl.DataFrame([_as_series(name, columns[name], firsts[name]) for name in given])


def _as_series(name: str, values: Any, first: object) -> pl.Series:
    if name in NUMBERS:
        return pl.Series(name, values, NUMBERS[name])
    try:
        return pl.Series(name, values, _DTYPES.get(type(first), pl.String))
    except (TypeError, OverflowError):
        return pl.Series(name, [v if v is None else as_text(v) for v in values], pl.String)

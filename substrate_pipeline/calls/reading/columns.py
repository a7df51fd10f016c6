"""Rows of one format as columns: lists while the rows are few, and a frame once they are many."""

from functools import partial
from operator import is_not
from typing import Any

import polars as pl

from substrate_pipeline.calls.reading.json_values import as_text

Columns = dict[str, list[Any]]
"""A list for each field: text, or whole numbers for a count."""
PLACE = {"line": pl.Int64, "item": pl.Int64, "line_key": pl.UInt64}
"""Where a call's first row is. All its fragments are given the same."""
NUMBERS = PLACE | {"log": pl.UInt32, "rank": pl.UInt32}
"""The columns that are no fields."""
_VALUES_WORTH_A_FRAME = 4000
_is_given = partial(is_not, None)


def packed(columns: Columns) -> Columns | pl.DataFrame:
    """Return the columns as a frame if they are long enough to repay its fixed cost."""
    is_long = len(columns["line"]) * len(columns) >= _VALUES_WORTH_A_FRAME
    return as_frame(columns) if is_long else columns


def as_frame(columns: Columns) -> pl.DataFrame:
    """Return a frame in which each field is text, unless all its values are whole numbers.

    A field with no value is left out.
    """
    firsts = {name: next(filter(_is_given, values), None) for name, values in columns.items()}
    given = (name for name, first in firsts.items() if first is not None)
    return pl.DataFrame([_as_series(name, columns[name], firsts[name]) for name in given])


def _as_series(name: str, values: Any, first: object) -> pl.Series:
    if name in NUMBERS:
        return pl.Series(name, values, NUMBERS[name])
    try:
        return pl.Series(name, values, pl.Int64 if type(first) is int else pl.String)
    except (TypeError, OverflowError):
        return pl.Series(name, [v if v is None else as_text(v) for v in values], pl.String)

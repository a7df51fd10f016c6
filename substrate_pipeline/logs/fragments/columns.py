"""The fields of some rows as columns of text, and those columns on their way to Polars."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import repeat
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import polars as pl

from substrate_pipeline.calls.fields import logged_field
from substrate_pipeline.calls.values import INSTANT, Kind, as_number, with_a_decimal_point
from substrate_pipeline.logs.json_values import TRACEBACK, as_text
from substrate_pipeline.logs.paths import SCALARS, TEXT_OR_NULL, Path, Row, spelt

Column = Sequence[str | float | None]
"""One field of each row. A number stands for its own text."""
Columns = dict[str, Column]
PLACE = {"line": pl.Int64, "item": pl.Int64, "line_key": pl.UInt64}
"""Where a call's first row is. All its fragments are given the same."""
NUMBERS = PLACE | {"log": pl.UInt32, "rank": pl.Int64}
"""The columns that are no fields."""
_END = "\0"
_GIVEN = SCALARS - {NoneType}


class Values(NamedTuple):
    """What some rows have at one path, and what is known of that without looking."""

    each: Sequence[Any]
    types: Set[type]
    few: Set[Any] | None
    """All the texts and whole numbers that may be among them, if that is known."""

    @classmethod
    def of(cls, value: Any) -> "Values":
        """Return those of a single row."""
        return cls((value,), {type(value)}, None)


def field_column(
    name: str,
    paths: Sequence[Path],
    values_at: Callable[[Path], Values],
    *,
    decimal_comma: bool = False,
    units: Mapping[Path, float] = {},
) -> Column:
    """Return a field of some rows: in each, the first value at these paths that is no blank."""
    field = logged_field(name)
    given = (_given(values_at(path), field.kind, decimal_comma) for path in paths)
    columns = map(_in_units, given, map(units.get, paths))
    if field.is_itemised or field.is_listed:
        rows = list(zip(*columns, strict=True))
        gather = _as_items if field.is_itemised else _as_lines
        texts = {values: gather(paths, values) for values in set(rows)}
        return list(map(texts.__getitem__, rows))
    first = next(columns)
    for _ in paths[1:]:
        if all(first) or None not in first:
            break
        first = coalesced(first, next(columns))
    return first


def coalesced(first: Column, second: Column) -> Column:
    """Return each row's value in one column, or else in the other."""
    return [other if one is None else one for one, other in zip(first, second, strict=True)]


def as_rows(columns: Columns) -> Iterator[Row]:
    """Yield the text of the fields that each row has, without end if there are no columns."""
    for values in zip(*columns.values(), repeat(None), strict=False):
        yield {name: str(it) for name, it in zip(columns, values, strict=False) if it is not None}


def _given(at: Values, kind: Kind, decimal_comma: bool) -> Column:
    """Return the texts of the values at one path, with None for a blank or an object."""
    values, blanks = at.each, kind.blanks
    if at.types <= _left_as_they_are(kind):
        return values
    if decimal_comma and (kind.dtype.is_numeric() or kind.dtype == INSTANT):
        values = [with_a_decimal_point(it) if type(it) is str else it for it in values]
    if not (at.types <= TEXT_OR_NULL and _are_plain(at.few or values, kind.longest)):
        values = [as_text(it, kind.longest) if type(it) in _GIVEN else None for it in values]
    elif at.few and blanks.isdisjoint(at.few):
        return values
    return values if blanks.isdisjoint(values) else [None if v in blanks else v for v in values]


def _in_units(column: Column, unit: float | None) -> Column:
    if unit is None:
        return column
    numbers = (as_number(str(value)) for value in column)
    # Twelve digits drop only the error of multiplying binary fractions.
    return [it if n is None else f"{n * unit:.12g}" for it, n in zip(column, numbers, strict=True)]


@cache
def _left_as_they_are(kind: Kind) -> Set[type]:
    """Return the types of value that are never blank, and that read the same however spelt."""
    if "0" in kind.blanks:
        return {NoneType}
    return {NoneType, int, float} if kind.dtype in (pl.Float64, INSTANT) else {NoneType, int}


def _are_plain(texts: Iterable[str | None], longest: int) -> bool:
    """Return whether `as_text` has nothing to cut, which is quicker to ask of all at once."""
    given = list(filter(None, texts))
    return max(map(len, given), default=0) <= longest and TRACEBACK not in "".join(given)


def _as_lines(_: Sequence[Path], values: Column) -> str | None:
    return "\n".join(str(value) for value in values if value is not None) or None


def _as_items(paths: Sequence[Path], values: Column) -> str | None:
    """Return the items of a list as JSON, each under its normalized keys."""
    items: dict[Path, dict[str, str]] = {}
    for path, value in zip(paths, values, strict=True):
        if value is not None:
            item, key = _item_and_key(path)
            items.setdefault(item, {})[as_text(key)] = as_text(value)
    return msgspec.json.encode([*items.values()], order="sorted").decode() if items else None


@lru_cache(maxsize=2**12)
def _item_and_key(path: Path) -> tuple[Path, str]:
    """Split a path into that of an item in a list, and the normalized rest."""
    end = next((n + 1 for n, key in enumerate(path) if str(key).isdecimal()), len(path) - 1)
    return path[:end], spelt(path[end:])


@dataclass(frozen=True, slots=True)
class PackedRows:
    """Rows of one format. Each column is one string, which is quick to send and to join."""

    format: str
    count: int
    columns: dict[str, bytes]

    @classmethod
    def of(cls, format_: str, columns: Columns) -> "PackedRows":
        """Pack these columns, among which are those of `PLACE`."""
        packed = {name: _packed(column) for name, column in columns.items()}
        count = len(columns["line"])
        return cls(format_, count, {n: text for n, text in packed.items() if len(text) > count})

    def with_log(self, number: int) -> "PackedRows":
        """Return the rows with their log's number in the column `log`."""
        columns = self.columns | {"log": _packed([number]) * self.count}
        return PackedRows(self.format, self.count, columns)

    def places(self) -> Iterator[tuple[int, ...]]:
        """Yield each row's `PLACE`."""
        numbers = (map(int, self.columns[name].decode().split(_END)[:-1]) for name in PLACE)
        return zip(*numbers, strict=True)


def _packed(column: Column) -> bytes:
    try:
        text = _END.join(column)  # type: ignore[arg-type]
    except TypeError:
        if type(next(filter(None, column), 0)) is not str and (numbers := _packed_numbers(column)):
            return numbers
        text = _END.join(column := ["" if value is None else str(value) for value in column])
    if text.count(_END) >= len(column):
        text = _END.join(str(each).replace(_END, "\ufffd") for each in column)
    return (text + _END).encode(errors="replace")


def _packed_numbers(column: Column) -> bytes | None:
    with suppress(UnicodeError):
        if b'"' not in (text := msgspec.json.encode(column)):
            return (text[1:-1].replace(b"null", b"") + b",").replace(b",", _END.encode())
    return None


def as_frame(parts: Sequence[PackedRows]) -> pl.DataFrame:
    """Return rows of one format as one frame, in which each field is text."""
    names, end = sorted({name for part in parts for name in part.columns}), _END.encode()
    joined = {n: [b"".join(it.columns.get(n) or end * it.count for it in parts)] for n in names}
    texts = pl.all().cast(pl.String).str.split(_END).explode(empty_as_null=False)
    rows = pl.DataFrame(joined).select(texts).head(-1)
    return rows.select(
        pl.when(pl.col(name) != "").then(name).cast(NUMBERS.get(name, pl.String)) for name in names
    )

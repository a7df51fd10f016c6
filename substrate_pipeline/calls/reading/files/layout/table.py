"""The values that were picked from some rows, as columns, and the fields that they give."""

from collections.abc import Iterable, Iterator, Sequence, Set
from copy import copy
from itertools import pairwise
from types import NoneType
from typing import Any, TypeVar

import msgspec

from substrate_pipeline.calls.fields import logged_field
from substrate_pipeline.calls.reading.files.layout.picking import Picker
from substrate_pipeline.calls.reading.files.layout.shape import SCALARS
from substrate_pipeline.calls.reading.json_values import as_text, holds_json
from substrate_pipeline.calls.reading.recognition import Path, Recogniser, text_of
from substrate_pipeline.calls.values import LONGEST_BLANK

_VALUES = SCALARS - {NoneType}
_TRUTHS = {truth: as_text(truth) for truth in (True, False)}
T = TypeVar("T")


class RowTable:
    """The lines that fit a shape, with a column for each path that is picked from them."""

    def __init__(self, picker: Picker, lines: list[bytes]) -> None:
        self._picker, self._node = picker, picker.node
        self._marks, self._columns, self.left = picker.pick(lines)
        self.lines = without(lines, self.left) if self.left else lines
        self._only: Sequence[int] | None = None

    def include(self, paths: Set[Path]) -> None:
        """Make sure of a column for each path. Later tables have them from the start."""
        if not paths <= self._columns.keys():
            self._picker.add(paths)
            self._columns = self._picker.pick(self.lines).values

    def part(self, indexes: Sequence[int]) -> "RowTable":
        """Return a table of some of the rows."""
        part = copy(self)
        part._only = indexes if len(indexes) < len(self.lines) else None
        return part

    def structures(self, recogniser: Recogniser) -> tuple[object, list[list[Any]]]:
        """Return what the search heeds in the rows: what all share, and columns of the rest."""
        marks = list(self._marks)
        for path in self._picker.tested:
            texts = self._scalars(path, str)
            fits = {text: recogniser.fits(as_text(text)) for text in set(texts)}
            distinct = list(set(fits.values()))
            marks.append(distinct if len(distinct) == 1 else list(map(fits.get, texts)))
        shared = [mark[0] if mark.count(mark[0]) == len(mark) else ... for mark in marks]
        own = [mark for mark, value in zip(marks, shared, strict=True) if value is ...]
        return tuple(shared), own or [[None] * len(self.lines)]

    def has_text(self, path: Path) -> bool:
        """Return whether any row so far has had a string at a path."""
        return str in self._node(path).kinds

    def holding_json(self, path: Path) -> list[int]:
        """Return the rows that have JSON in a string at a path."""
        texts = self._scalars(path, str)
        if "{" not in "".join(filter(None, texts)):
            return []
        return [index for index, text in enumerate(texts) if holds_json(path[-1], text)]

    def field(self, name: str, paths: Sequence[Path]) -> list[Any]:
        """Return a field's values: numbers if all are of the kind that it takes, or else text.

        Where there is only one path, Polars is left to take out the blanks.
        """
        logged = logged_field(name)
        kinds = set[type]().union(*(self._node(path).kinds for path in paths)) & _VALUES
        if (number := logged.kind.number) and kinds <= {number}:
            return coalesced((self._scalars(path, number) for path in paths), ())
        if len(paths) > 1 or logged.is_itemised or name == "answer":
            return self.texts(name, paths)
        return self._scalars(paths[0], str)

    def texts(self, name: str, paths: Sequence[Path]) -> list[str | None]:
        """Return the text of a field in each row, or None where it has no value."""
        paths = [path for path in paths if self._node(path).kinds & _VALUES] or paths[:1]
        logged, columns = logged_field(name), (self._scalars(path, str) for path in paths)
        if logged.is_itemised or logged.is_listed:
            given = list(zip(*columns, strict=True))
            texts = {each: text_of(name, paths, each) for each in set(given)}
            return list(map(texts.__getitem__, given))
        return coalesced(columns, logged.kind.blanks)

    def _scalars(self, path: Path, kind: type) -> list[Any]:
        """Return a column whose values are None or of one kind, into which others are turned."""
        values, kinds = self._columns[path], self._node(path).kinds & _VALUES
        if self._only is not None:
            values = picked(values, self._only)
        if kinds <= {kind}:
            return values
        if kinds <= {int, float} and None not in values:
            return _spelt(values)
        if kinds == {bool}:
            return list(map(_TRUTHS.get, values))
        return [v if v is None or type(v) is kind else as_text(v) for v in values]


def _spelt(numbers: list[float]) -> list[str]:
    """Return each number's `repr`. msgspec is quicker, and differs only on tiny and huge ones."""
    text = msgspec.json.encode(numbers).decode()
    return list(map(repr, numbers)) if "e" in text or "0.0000" in text else text[1:-1].split(",")


def coalesced(columns: Iterator[list[Any]], blanks: Sequence[str]) -> list[Any]:
    """Return each row's first value that is no blank. A later column is made only if needed."""
    cleaned = (_without_blanks(column, blanks) if blanks else column for column in columns)
    values = next(cleaned)
    while None in values and (other := next(cleaned, None)) is not None:
        if other.count(None) < len(other):
            values = [v if v is not None else o for v, o in zip(values, other, strict=True)]
    return values


def _without_blanks(texts: list[Any], blanks: Sequence[str]) -> list[Any]:
    if not any(texts):
        return [None] * len(texts)
    # Long texts are no blanks, and comparing is quicker than hashing them.
    return [v if v and (len(v) > LONGEST_BLANK or v not in blanks) else None for v in texts]


def picked(values: Sequence[T], indexes: Sequence[int]) -> list[T]:
    """Return the values at these indexes."""
    return list(map(values.__getitem__, indexes))


def without(values: Sequence[T], indexes: Iterable[int]) -> list[T]:
    """Return the values that are at none of these indexes, which are in order."""
    kept: list[T] = []
    for start, stop in pairwise((-1, *indexes, len(values))):
        kept += values[start + 1 : stop]
    return kept

"""The shape of a line, which lets Polars read its fields without parsing it.

A shape is a regular expression that admits only valid JSON with one sample's keys, in its order,
and with its values wherever the format depends on them. In such a line each field lies between
the same two quote marks, so splitting is enough.
"""

from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.calls.reading.batch import PLACE, blanks
from substrate_pipeline.calls.reading.binding import Binding
from substrate_pipeline.calls.reading.json_values import LONGEST_VALUE
from substrate_pipeline.calls.reading.levels import Path

# Beyond this, the regex engine's automaton outgrows its cache and is slower than Python.
_MOST_VALUES = 160

_PLAIN_CHARACTER = r'[^"\\\x00-\x1f]'
_CHARACTERS = rf'(?:{_PLAIN_CHARACTER}|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*'
_ANY_STRING = f'"{_CHARACTERS}"'
_STRING_WITHOUT_JSON = rf'"(?:(?:[^"\\\x00-\x1f{{]|\\["nt]){_CHARACTERS})?"'
_ANY_SCALAR = r"(?:null|true|false|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)"
# A field's text must be what Python would print for its parsed value.
_FIELD_STRING = f'"{_PLAIN_CHARACTER}*"'
_FIELD_SCALAR = r"(?:null|true|false|(?:0|[1-9][0-9]{0,13})(?:\.0)?)"
_TIME_SCALAR = r"(?:null|0|[1-9][0-9]{0,18}|[1-9](?:[0-9]{8,9}|[0-9]{11,12})\.[0-9]{1,9})"


@dataclass(frozen=True)
class Shape:
    pattern: str
    binding: Binding
    pieces: dict[Path, int]

    def fields(self, lines: pl.DataFrame) -> pl.DataFrame:
        # An escaped quote is no boundary. Fields have none, so hiding them changes no value.
        text = pl.col("text").str.replace_all(r'\\[\\"]', "__")
        pieces = text.str.split_exact('"', max(self.pieces.values(), default=0))
        fields = {name: self._field(name, paths) for name, paths in self.binding.paths.items()}
        if "answer" in fields or self.binding.expects_answer:
            otherwise = pl.lit("false" if self.binding.expects_answer else None, pl.String)
            answered = fields.get("answer", pl.lit(None)).is_not_null()
            fields["answer"] = pl.when(answered).then(pl.lit("true")).otherwise(otherwise)
        return lines.lazy().select(*PLACE, pieces).unnest("text").select(*PLACE, **fields).collect()

    def _field(self, name: str, paths: tuple[Path, ...]) -> pl.Expr:
        texts = []
        for piece in (self.pieces[path] for path in paths if path in self.pieces):
            text = pl.col(f"field_{piece}")
            if piece % 2:
                text = text.str.head(LONGEST_VALUE)
                texts.append(pl.when(~text.is_in(blanks(name))).then(text))
            else:
                text = text.str.strip_chars(": ,{}[]")
                texts.append(pl.when(~text.is_in(["null", *blanks(name)])).then(text))
        return pl.coalesce(texts) if texts else pl.lit(None, pl.String)


class UnfitError(Exception):
    """The sample has no shape that the fast path could read exactly."""


class Sketch:
    """Writes a sample's pattern, and notes which piece between quote marks holds each field."""

    def __init__(self, binding: Binding, tested: tuple[Path, ...]) -> None:
        self.pieces: dict[Path, int] = {}
        self._tested = tested
        self._other_string = _STRING_WITHOUT_JSON if binding.may_hide_json else _ANY_STRING
        self._fields: dict[Path, set[str]] = {}
        for field, paths in binding.paths.items():
            for path in paths:
                self._fields.setdefault(path, set()).add(field)
        self._quotes = 0
        self._values = 0
        self._scalar_pieces: list[int] = []

    def of(self, row: dict[str, Any]) -> str:
        pattern = self._value(row, ())
        if any(self._scalar_pieces.count(piece) > 1 for piece in self.pieces.values()):
            raise UnfitError
        return f"^{pattern}$"

    def _value(self, value: Any, path: Path) -> str:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise UnfitError
        if type(value) is dict:
            members = [f"{self._exact(k)}: ?{self._value(v, (*path, k))}" for k, v in value.items()]
            return rf"\{{{', ?'.join(members)}\}}"
        if type(value) is list:
            items = [self._value(item, (*path, index)) for index, item in enumerate(value)]
            return rf"\[{', ?'.join(items)}\]"
        return self._leaf(value, path)

    def _leaf(self, value: Any, path: Path) -> str:
        fields = self._fields.get(path, set())
        is_string = type(value) is str
        if fields:
            self.pieces[path] = self._quotes + is_string
        if not is_string:
            self._scalar_pieces.append(self._quotes)
        if path in self._tested:
            return self._exact(value)
        if is_string:
            self._quotes += 2
            return _FIELD_STRING if fields - {"answer"} else self._other_string
        return _TIME_SCALAR if fields == {"time"} else _FIELD_SCALAR if fields else _ANY_SCALAR

    def _exact(self, value: Any) -> str:
        text = orjson.dumps(value).decode()
        if "\\" in text or type(value) is float or len(text) > LONGEST_VALUE:
            raise UnfitError
        self._quotes += text.count('"')
        return pl.escape_regex(text)

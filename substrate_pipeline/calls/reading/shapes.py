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
from substrate_pipeline.calls.reading.json_values import LONGEST_VALUE
from substrate_pipeline.calls.reading.recognition import Binding, Path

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
    has_free_text: bool
    """Whether a string that may hold escapes comes before the last field."""

    def fields(self, lines: pl.DataFrame) -> pl.DataFrame:
        text = lines["text"]
        if self.has_free_text:
            # An escaped quote is no boundary. Fields have none, so hiding them changes no value.
            text = text.str.replace_all(r'\\[\\"]', "__")
        pieces = _values(text, sorted(self.pieces.values()))
        fields = {name: self._field(name, paths) for name, paths in self.binding.paths.items()}
        if "answer" in fields or self.binding.expects_answer:
            otherwise = pl.lit("false" if self.binding.expects_answer else None, pl.String)
            answered = fields.get("answer", pl.lit(None)).is_not_null()
            fields["answer"] = pl.when(answered).then(pl.lit("true")).otherwise(otherwise)
        return lines.hstack(pieces).select(*PLACE, **fields)

    def _field(self, name: str, paths: tuple[Path, ...]) -> pl.Expr:
        texts = []
        for number in (self.pieces[path] for path in paths if path in self.pieces):
            text = pl.col(f"field_{number}")
            if number % 2:
                is_blank = text.is_in(blanks(name))
            else:
                words = {"null", *{"0", "false"}.intersection(blanks(name))}
                is_blank = pl.any_horizontal(text == word for word in words)
            texts.append(pl.when(~is_blank).then(text))
        return pl.coalesce(texts) if texts else pl.lit(None, pl.String)


def _values(lines: pl.Series, pieces: list[int]) -> list[pl.Series]:
    """Odd pieces are strings. An even one is a number or a word, amid punctuation."""
    if not pieces:
        return []
    # The CSV reader splits faster than `str.split`, because it builds only the columns asked for.
    split = pl.scan_csv(
        lines.str.join("\n").cast(pl.Binary).item(),
        separator='"',
        quote_char=None,
        has_header=False,
        schema={f"field_{number}": pl.String for number in range(pieces[-1] + 1)},
        truncate_ragged_lines=True,
        extra_columns="ignore",
    )
    texts = {number: pl.col(f"field_{number}") for number in pieces}
    values = split.select(
        text.str.head(LONGEST_VALUE) if number % 2 else text.str.strip_chars(": ,{}[]")
        for number, text in texts.items()
    )
    return values.collect().rechunk().get_columns()


class UnfitError(Exception):
    """The sample has no shape that the fast path could read exactly."""


class Sketch:
    """Writes a sample's pattern, and notes which piece between quote marks holds each field."""

    def __init__(self, binding: Binding, tested: tuple[Path, ...]) -> None:
        self.pieces: dict[Path, int] = {}
        self._binding, self._tested = binding, tested
        self._other_string = _STRING_WITHOUT_JSON if binding.may_hide_json else _ANY_STRING
        self._fields: dict[Path, set[str]] = {}
        for field, paths in binding.paths.items():
            for path in paths:
                self._fields.setdefault(path, set()).add(field)
        self._quotes = 0
        self._values = 0
        self._scalar_pieces: list[int] = []
        self._free_pieces: list[int] = []

    def of(self, row: dict[str, Any]) -> Shape:
        pattern = self._value(row, ())
        if any(self._scalar_pieces.count(piece) > 1 for piece in self.pieces.values()):
            raise UnfitError
        last = max(self.pieces.values(), default=0)
        has_free_text = any(piece <= last for piece in self._free_pieces)
        return Shape(f"^{pattern}$", self._binding, self.pieces, has_free_text)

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
            if fields - {"answer"}:
                return _FIELD_STRING
            self._free_pieces.append(self._quotes - 1)
            return self._other_string
        return _TIME_SCALAR if fields == {"time"} else _FIELD_SCALAR if fields else _ANY_SCALAR

    def _exact(self, value: Any) -> str:
        text = orjson.dumps(value).decode()
        if "\\" in text or type(value) is float or len(text) > LONGEST_VALUE:
            raise UnfitError
        self._quotes += text.count('"')
        return pl.escape_regex(text)

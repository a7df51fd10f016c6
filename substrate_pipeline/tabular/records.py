"""Turns JSON objects into columns. A nested object, or one in a text, gives a field per member."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.content.answers import said_in
from substrate_pipeline.logs.files import reprs
from substrate_pipeline.logs.json_values import parse
from substrate_pipeline.tabular.table import OPENED, Column, Table, spread

MOST_FIELDS = 1000
DTYPES = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
Record = dict[str, Any]
Part = tuple[dict[str, Column], pl.Series]
"""The columns of some rows, and their lines."""

_DEEPEST = 8
_FENCE = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)
_MAY_BE_AN_OBJECT = r"^\s*(?:```\w*\s*)?\{"
_ANSWER = "answer"
_BATCH_KEYS = ("custom_id", "recordId", "key")
_ENVELOPES = ("response", "result", "modelOutput")
_SIGNS_OF_A_RESPONSE = {"choices", "candidates", "usage", "stop_reason", "stopReason"}


def columns_of(records: Sequence[Record], prefix: str = "", depth: int = 0) -> dict[str, Column]:
    """Return a column for each path in some objects. A list stays one cell."""
    columns: dict[str, Column] = {}
    for key in _within_limit(dict.fromkeys(chain.from_iterable(records))):
        name = prefix + key.encode(errors="replace").decode()
        values: list[Any] = list(map(dict.get, records, repeat(key)))
        kinds = set(map(type, values)) - {type(None)}
        if dict in kinds and depth < _DEEPEST:
            inner = [value if type(value) is dict else {} for value in values]
            columns |= columns_of(inner, f"{name}.", depth + 1)
            values = [OPENED if type(value) is dict else value for value in values]
            kinds = kinds - {dict} | {str}
        columns[name] = _column(values, kinds)
    return columns


def table_of(file: str, parts: Sequence[Part], rejects: list[tuple[int, str]]) -> Table:
    """Return the table that has these rows, one part below the other."""
    names = _within_limit(dict.fromkeys(name for columns, _ in parts for name in columns))
    columns = {
        name: Column.joined([it.get(name) or Column.repeated(None, len(at)) for it, at in parts])
        for name in names
    }
    lines = pl.concat([pl.Series(dtype=pl.Int64), *(lines.cast(pl.Int64) for _, lines in parts)])
    return Table(file, columns, lines, sorted(rejects))


def with_objects_opened(table: Table, answer: str | None = None) -> Table:
    """Give each member of an answer that is JSON in a text a field of its own."""
    for name, column in list(table.columns.items()):
        if column.values.dtype != pl.String:
            continue
        if _holds_objects(column.values):
            texts = column.values.to_list()
            objects = list(map(_object_in, texts))
            members = columns_of([it or {} for it in objects], "" if name == answer else f"{name}.")
            for member, cells in members.items():
                table.columns[f"{name}.{member}" if member in table.columns else member] = cells
            rest = [text if it is None else OPENED for text, it in zip(texts, objects, strict=True)]
            table.columns[name] = Column.typed(pl.Series(rest, dtype=pl.String))
    for name, (values, _) in list(table.columns.items()):
        is_opened = values.dtype == pl.String and values.first(ignore_nulls=True) == OPENED
        if is_opened and (values == OPENED).all():
            table.opened[name] = table.columns.pop(name)
    _within_limit(table.columns)
    return table


class Batches:
    """Takes the answers out of a provider's batch output. Other rows stay as they are."""

    def __init__(self) -> None:
        self.answer: str | None = None
        """The field that has the answers, once the file is known to be such an output."""

    def unwrapped(self, records: list[Record]) -> list[Record]:
        """Return the next rows. A request that failed has no answer."""
        if not self.answer and any(map(_response_in, records)):
            self.answer = _ANSWER
        return list(map(_key_and_answer, records)) if self.answer else records


def _response_in(record: Record) -> Record | None:
    if record.keys().isdisjoint(_ENVELOPES) or record.keys().isdisjoint(_BATCH_KEYS):
        return None
    for envelope in filter(lambda it: type(it) is dict, map(record.get, _ENVELOPES)):
        for found in (envelope.get("body"), envelope.get("message"), envelope):  # type: ignore[union-attr]
            if type(found) is dict and not _SIGNS_OF_A_RESPONSE.isdisjoint(found):
                return found
    return None


def _key_and_answer(record: Record) -> Record:
    said = (response := _response_in(record)) and said_in(response)
    answer = None
    if said:
        answer = said.calls[0].arguments if said.calls else said.text
    text = json.dumps(answer) if type(answer) is dict else answer
    return {key: record[key] for key in _BATCH_KEYS if key in record} | {_ANSWER: text}


def _column(values: list[Any], kinds: set[type]) -> Column:
    if kinds == {int, float} and all(abs(it) < 2**53 for it in values if type(it) is int):
        values, kinds = [it if it is None else float(it) for it in values], {float}
    if len(kinds) == 1 and (dtype := DTYPES.get(next(iter(kinds)))):
        # A very long integer, or half an emoji, can only be kept as text.
        with suppress(OverflowError, TypeError, UnicodeError):
            return Column.typed(pl.Series(values, dtype=dtype))
    texts = pl.Series(map(_as_text, values), dtype=pl.String)
    return Column(texts, pl.Series([type(value) is str for value in values], dtype=pl.Boolean))


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    text = value if type(value) is str else json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="replace").decode()


def _holds_objects(texts: pl.Series) -> bool:
    """A few texts that start with a brace, among many that do not, are no answers in JSON."""
    some = spread(texts, 2000).drop_nulls()
    likely = some.filter(some.str.contains(_MAY_BE_AN_OBJECT) & (some != OPENED))
    return len(likely) * 20 > len(some) and any(map(_object_in, likely))


def _object_in(text: str | None) -> Record | None:
    text = (text or "").strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1]
    with suppress(ValueError):
        value = parse(reprs.as_json(text) if text.startswith(reprs.OPENINGS) else text)
        return value if type(value) is dict else None
    return None


def _within_limit(names: Iterable[str]) -> list[str]:
    if len(listed := list(names)) > MOST_FIELDS:
        raise InputError(f"has more than the limit of {MOST_FIELDS:,} fields")
    return listed

"""The careful path: any row, one at a time, in Python. It defines what the fast path must give."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.calls.reading.batch import PLACE, Batch, Reject, blanks, key_of
from substrate_pipeline.calls.reading.recognition import Binding, Leaves, Recogniser
from substrate_pipeline.calls.reading.spans import is_trace, span_rows

MAX_NESTING = 1024
TOO_DEEP = f"nested more than {MAX_NESTING:,} levels deep"
LONGEST_VALUE = 500
# Python refuses to convert an integer of thousands of digits, and no field could use one.
LENIENT_JSON = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 20 else float(text))
_KEYS_REMEMBERED = 40
_PADDING = " \t\r\0\ufeff"
_CHUNK_LISTS = ("response", "responses", "chunks", "events", "stream")
_EVENT_STREAM_LINES = ("event:", "[DONE]")


def parse_line(text: str) -> Any:
    """The line's JSON value, or a ValueError that says why it has none."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg:
            raise ValueError(TOO_DEEP) from None
    # Python's own writer gives NaN and half an emoji, which orjson refuses.
    try:
        return LENIENT_JSON.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(describe_json_error(error)) from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def describe_json_error(error: json.JSONDecodeError) -> str:
    return f"invalid JSON: {error.msg.removesuffix(' at').lower()} at column {error.colno}"


def chunk_list(row: dict[str, Any]) -> str | None:
    """The key under which a row holds a whole stream as a list, if it does."""
    for key in _CHUNK_LISTS:
        chunks = row.get(key)
        if type(chunks) is list and chunks and type(chunks[0]) is dict:
            return key
    return None


class CarefulReader:
    """Takes lines or parsed values, and adds what they hold to a batch on `finish`."""

    def __init__(self, recogniser: Recogniser, batch: Batch | None = None) -> None:
        self._recogniser = recogniser
        self._batch = batch or Batch()
        self._rows: dict[str, list[dict[str, Any]]] = {}

    def read_line(self, line: int, text: str, *, may_be_unfinished: bool = False) -> None:
        text = text.strip(_PADDING)
        payload = text.removeprefix("data:").lstrip()
        if not payload or payload.startswith(_EVENT_STREAM_LINES):
            self.count("not_a_call")
            return
        try:
            value = parse_line(payload)
        except ValueError as error:
            if may_be_unfinished:
                self.count("unfinished")
            else:
                self.reject(line, str(error), text)
        else:
            self.read_value(line, value, text)

    def read_value(self, line: int, value: Any, text: str, item: int = 0) -> None:
        rows = value if type(value) is list else [value]
        if any(type(row) is not dict for row in rows):
            self.reject(line, "not a JSON object", text)
            return
        line_key = key_of(text.encode(errors="replace"))
        calls = 0
        for offset, row in enumerate(rows):
            place = {"line": line, "item": item + offset, "line_key": (line_key + offset) % 2**64}
            calls += sum(self._take(part, place | marks) for part, marks in self._parts(row))
        self.count("call" if calls else "not_a_call")
        if not calls and rows and len(self._batch.other_keys) < _KEYS_REMEMBERED:
            self._batch.other_keys.update(map(_text, islice(rows[0], _KEYS_REMEMBERED)))

    def reject(self, line: int, reason: str, text: str) -> None:
        key = key_of(f"{line} {text}".encode(errors="replace"))
        self._batch.rejects.append(Reject(line, reason, key))
        self.count("rejected")

    def count(self, kind: str) -> None:
        self._batch.lines[kind] += 1

    def finish(self) -> Batch:
        for format_name, rows in self._rows.items():
            present = set[str]().union(*rows)
            schema = {name: PLACE.get(name, pl.String) for name in sorted(present)}
            self._batch.add(format_name, pl.from_dicts(rows, schema=schema))
        return self._batch

    def _parts(self, row: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
        if is_trace(row):
            for span, parent, attributes in span_rows(row):
                self._batch.span_parents[_text(span)] = _text(parent)
                yield attributes, {"span": _text(span)}
        elif key := chunk_list(row):
            for chunk in row[key]:
                yield row | {key: chunk}, {"whole_stream": "true"}
        else:
            yield row, {}

    def _take(self, row: dict[str, Any], place: dict[str, Any]) -> bool:
        leaves = self._recogniser.leaves(row)
        binding = self._recogniser.bind(leaves)
        if binding.format is not None:
            self._rows.setdefault(binding.format, []).append(place | _fields(binding, leaves))
        return binding.format is not None


def _fields(binding: Binding, leaves: Leaves) -> dict[str, str]:
    fields = {}
    for field, paths in binding.paths.items():
        for path in paths:
            if (value := leaves[path]) is not None and (text := _text(value)) not in blanks(field):
                fields[field] = text
                break
    if "answer" in fields or binding.expects_answer:
        fields["answer"] = "true" if "answer" in fields else "false"
    return fields


def _text(value: Any) -> str:
    if type(value) is str:
        text = value[:LONGEST_VALUE]
        return text if text.isascii() else text.encode(errors="replace").decode()
    return str(value).lower() if type(value) is bool else str(value)[:LONGEST_VALUE]

"""The careful path: any row, one at a time, in Python. It defines what the fast path must give."""

from itertools import islice
from typing import Any

import polars as pl

from substrate_pipeline.calls.reading.batch import PLACE, Batch, Reject, blanks, key_of
from substrate_pipeline.calls.reading.json_values import (
    EXPORT_LISTS,
    STREAM_LISTS,
    TooDeepError,
    as_text,
    holds_json,
    list_key,
    parse_line,
    with_json_opened,
)
from substrate_pipeline.calls.reading.recognition import Binding, Leaves, Recogniser
from substrate_pipeline.calls.reading.spans import is_trace, span_rows

_KEYS_REMEMBERED = 40
_PADDING = " \t\r\0\ufeff"
_EVENT_STREAM_LINES = ("event:", "id:", ": ", "[DONE]")
_Row = dict[str, Any]


class CarefulReader:
    """Takes lines or parsed values, and adds what they hold to a batch on `finish`."""

    def __init__(self, recogniser: Recogniser, batch: Batch | None = None) -> None:
        self._recogniser = recogniser
        self._batch = batch or Batch()
        self._rows: dict[str, list[_Row]] = {}

    def read_line(self, line: int, text: str, *, may_be_unfinished: bool = False) -> None:
        """Read one line of JSON Lines. The last may be unfinished, which is no reject."""
        text = text.strip(_PADDING)
        payload = text.removeprefix("data:").lstrip()
        if not payload or payload.startswith(_EVENT_STREAM_LINES):
            self.count("not_a_call")
            return
        try:
            value = parse_line(payload)
        except ValueError as error:
            if may_be_unfinished and not isinstance(error, TooDeepError):
                self.count("unfinished")
            else:
                self.reject(line, str(error), text)
        else:
            self.read_value(line, value, text)

    def read_value(self, line: int, value: Any, text: str, item: int = 0) -> None:
        """Read a parsed value, whose identity comes from `text`."""
        rows = self._rows_of(value)
        if any(type(row) is not dict for row in rows):
            self.reject(line, "not a JSON object", text)
            return
        line_key = key_of(text.encode(errors="replace"))
        calls = 0
        for offset, row in enumerate(rows):
            place = {"line": line, "item": item + offset, "line_key": (line_key + offset) % 2**64}
            calls += self._read_row(row, place)
        self.count("call" if calls else "not_a_call")
        if not calls and rows and len(self._batch.other_keys) < _KEYS_REMEMBERED:
            paths = islice(self._recogniser.leaves(rows[0]), _KEYS_REMEMBERED)
            self._batch.other_keys.update(as_text(".".join(map(str, path))) for path in paths)

    def reject(self, line: int, reason: str, text: str) -> None:
        """Record a line that cannot be read."""
        key = key_of(f"{line} {text}".encode(errors="replace"))
        self._batch.rejects.append(Reject(line, reason, key))
        self.count("rejected")

    def count(self, kind: str) -> None:
        """Count one line as one of `LINE_KINDS`."""
        self._batch.lines[kind] += 1

    def finish(self) -> Batch:
        """Return the batch, with all that was read."""
        for format_name, rows in self._rows.items():
            present = set[str]().union(*rows)
            schema = {name: PLACE.get(name, pl.String) for name in sorted(present)}
            self._batch.add(format_name, pl.from_dicts(rows, schema=schema))
        return self._batch

    def _rows_of(self, value: Any) -> list[Any]:
        key = list_key(value, EXPORT_LISTS) if type(value) is dict else None
        if key and not self._bound(value)[0].format and not list_key(value, STREAM_LISTS):
            return [row for row in value[key] if type(row) is dict]
        return value if type(value) is list else [value]

    def _read_row(self, row: _Row, place: _Row) -> int:
        """Return how many fragments of calls the row holds."""
        if is_trace(row):
            return self._read_trace(row, place)
        if key := list_key(row, STREAM_LISTS):
            return self._read_stream(row, key, place)
        return self._keep(*self._bound(row), place)

    def _read_trace(self, trace: _Row, place: _Row) -> int:
        kept = 0
        for span, parent, start, attributes in span_rows(trace):
            self._batch.spans.append((as_text(span), as_text(parent), as_text(start)))
            kept += self._keep(*self._bound(attributes), place | {"span": as_text(span)})
        return kept

    def _read_stream(self, row: _Row, key: str, place: _Row) -> int:
        """A list of chunks is one call, but a list of whole responses is several."""
        kept, has_ended, place = 0, False, place | {"whole_stream": "true"}
        for chunk in row[key]:
            binding, fields = self._bound(row | {key: chunk})
            if binding.format and self._recogniser.formats[binding.format].streamed:
                place["id"] = fields.get("id", place.get("id"))
            elif binding.wrapper[:1] == (key,):
                place["line_key"] = (place["line_key"] + has_ended * 2**32) % 2**64
                has_ended = "finish_reason" in fields or "error" in fields
            elif not binding.is_sure:
                continue
            kept += self._keep(binding, fields, place)
        return kept or self._keep(*self._bound(row), place)

    def _bound(self, row: _Row) -> tuple[Binding, _Row]:
        leaves = self._recogniser.leaves(row)
        binding = self._recogniser.bind(leaves)
        if binding.may_hide_json and any(map(holds_json, leaves.values())):
            opened = self._recogniser.leaves(with_json_opened(row))
            within = self._recogniser.bind(opened)
            # An answer may be JSON too, so the string must turn out to hold a response.
            if within.is_sure and not (binding.is_sure and within.may_hide_json):
                binding, leaves = within, opened
        return binding, _fields(binding, leaves)

    def _keep(self, binding: Binding, fields: _Row, place: _Row) -> bool:
        if binding.format is None:
            self._batch.passed_over.append((place["line"], place["item"], place["line_key"]))
            self._batch.has_known_others |= binding.is_sure
        else:
            self._rows.setdefault(binding.format, []).append(place | fields)
        return binding.format is not None


def _fields(binding: Binding, leaves: Leaves) -> _Row:
    fields = {}
    for name, paths in binding.paths.items():
        for path in paths:
            if (value := leaves[path]) is not None and (text := as_text(value)) not in blanks(name):
                fields[name] = text
                break
    if "answer" in fields or binding.expects_answer:
        fields["answer"] = "true" if "answer" in fields else "false"
    return fields

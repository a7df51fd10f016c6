"""Reads a JSON array, or objects printed over several lines. Each counts as one line."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, BinaryIO

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.files.rows import ROWS_AT_ONCE, Place, Rows
from substrate_pipeline.logs.json_values import (
    JSON_STRING,
    LimitError,
    describe,
    parse_from,
    require_sparse,
)

MAX_DOCUMENT_BYTES = 512 * 2**20
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:```\w*)?\s*(?:\[\s*[{\]]|\{[ \t]*\r?\n\s*\")")
_BETWEEN_OBJECTS = re.compile(r"(?:[\s,\[\]]++|```\w*)*+")
_NEXT_OBJECT = re.compile(rf'(?:[^"{{]++|{JSON_STRING.pattern})*+\{{')
_FIRST_WINDOW = 4096


def is_document(head: bytes) -> bool:
    """Return whether a file that starts with `head` is such a document and not JSON Lines."""
    return _OPENING.match(head) is not None


def read_document(stream: BinaryIO) -> Iterator[Rows]:
    """Yield the document's rows. A broken object is rejected, and reading goes on."""
    text = read_whole(stream).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    try:
        require_sparse(text)
    except LimitError as error:
        raise InputError(str(error)) from None
    rows, line, counted_to, end = Rows(), 1, 0, 0
    while (start := _BETWEEN_OBJECTS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted_to, start)
        counted_to = start
        try:
            value, end = _decode(text, start)
            if type(value) is not dict:
                raise ValueError("not a JSON object")
        except ValueError as error:
            end = _next_object(text, start)
            rows.reject(line, str(error), text[start:end])
        else:
            own_text = text[start:end]
            # An object has fewer calls than characters, so no two get one number.
            place = Place(line, item=start, object_lines=_ObjectLines(own_text, value, line))
            rows.add(value, own_text, place)
        if len(rows.values) + len(rows.rejects) >= ROWS_AT_ONCE:
            yield rows
            rows = Rows()
    yield rows


def read_whole(stream: BinaryIO) -> bytes:
    """Return a file's bytes, or raise InputError if it has more than `MAX_DOCUMENT_BYTES`."""
    pieces, size = [], 0
    while piece := stream.read(2**24):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_DOCUMENT_BYTES:
            limit = MAX_DOCUMENT_BYTES >> 20
            raise InputError(f"larger than {limit} MiB, the limit for its kind; use JSON Lines")
    return b"".join(pieces)


def _decode(text: str, start: int) -> tuple[object, int]:
    # A decoding error counts the lines before it, so decode within a window, widened at need.
    size = _FIRST_WINDOW
    while True:
        try:
            value, length = parse_from(text[start : start + size], 0)
        except json.JSONDecodeError as error:
            cut_short = error.msg.startswith("Unterminated") or error.pos > size - 16
            if not cut_short or start + size >= len(text):
                raise ValueError(describe(error)) from None
            size *= 4
        else:
            return value, start + length


def _next_object(text: str, broken: int) -> int:
    """Return where the next object starts that is indented no further than the broken one."""
    indent = broken - text.rfind("\n", 0, broken) - 1
    found = re.compile(rf"\n[ \t\[,]{{0,{indent}}}\{{").search(text, broken)
    return found.start() if found else len(text)


class _ObjectLines(Mapping[int, int]):
    """The line of each object in a parsed value, by its `id`. It is worked out only if needed."""

    def __init__(self, text: str, value: Any, first_line: int) -> None:
        self._text, self._value, self._first_line = text, value, first_line

    @cached_property
    def _lines(self) -> dict[int, int]:
        # The nth opening brace outside a string belongs to the nth object, going depth first.
        lines, line, end, waiting = {}, self._first_line, 0, [self._value]
        while waiting:
            value = waiting.pop()
            if type(value) is dict and (found := _NEXT_OBJECT.match(self._text, end)):
                line, end = line + self._text.count("\n", end, found.end()), found.end()
                lines[id(value)] = line
            inner = reversed(value.values() if type(value) is dict else value)
            waiting += (item for item in inner if type(item) in (dict, list))
        return lines

    def __getitem__(self, key: int) -> int:
        return self._first_line if key == id(self._value) else self._lines[key]

    def __iter__(self) -> Iterator[int]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

"""Reads one JSON array, or objects printed over several lines. Each counts as one line."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from substrate_pipeline.calls.reading.batch import Batch
from substrate_pipeline.calls.reading.careful import CarefulReader
from substrate_pipeline.calls.reading.json_values import describe, parse_start
from substrate_pipeline.calls.reading.recognition import Recogniser
from substrate_pipeline.errors import InputError

MAX_DOCUMENT_BYTES = 512 * 2**20
ROWS_PER_BATCH = 50_000
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\]]|\{[ \t]*\r?\n\s*\")")
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_FIRST_WINDOW = 4096


def is_document(head: bytes) -> bool:
    """Return whether a file that starts with `head` is such a document and not JSON Lines."""
    return _OPENING.match(head) is not None


def _read_whole(stream: BinaryIO) -> bytes:
    data = stream.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        limit = MAX_DOCUMENT_BYTES >> 20
        raise InputError(f"larger than {limit} MiB, the limit for its kind; use JSON Lines")
    return data


def read_document(stream: BinaryIO, recogniser: Recogniser) -> Iterator[Batch]:
    """Yield the document's rows in batches. A broken object is rejected, and reading goes on."""
    text = _read_whole(stream).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    careful = CarefulReader(recogniser)
    line, item, counted_to, end = 1, 0, 0, 0
    while (start := _BETWEEN_OBJECTS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted_to, start)
        item, counted_to = item + 1, start
        try:
            value, end = _decode(text, start)
        except ValueError as error:
            end = _next_object(text, start)
            careful.reject(line, str(error), text[start:end])
        else:
            careful.read_value(line, value, text[start:end], item)
        if item % ROWS_PER_BATCH == 0:
            yield careful.finish()
            careful = CarefulReader(recogniser)
    yield careful.finish()


def _decode(text: str, start: int) -> tuple[object, int]:
    # A decoding error counts the lines before it, so decode within a window, widened at need.
    size = _FIRST_WINDOW
    while True:
        window = text[start : start + size]
        try:
            value, length = parse_start(window)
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

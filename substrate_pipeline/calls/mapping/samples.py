"""A sample of a log's rows: all of a short log, and evenly spread stretches of a long one."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.calls.logs import Log, kind_suffix
from substrate_pipeline.calls.reading.files.csv_export import csv_rows
from substrate_pipeline.calls.reading.files.documents import is_document
from substrate_pipeline.calls.reading.files.key_values import prefix_and_pairs
from substrate_pipeline.calls.reading.files.opening import head_of, open_log
from substrate_pipeline.calls.reading.files.parquet_export import parquet_blocks
from substrate_pipeline.calls.reading.json_values import parse_from, values_after_text
from substrate_pipeline.calls.reading.recognition import Recogniser, Row

_STRETCHES = 16
_LONGEST_ROW = 2**18
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_LIST_OF_OBJECTS = re.compile(r"\[(?=\s*\{)")


class SampledRow(NamedTuple):
    """One row, which is JSON or a table's unless it was made of `key=value` pairs."""

    row: Row
    is_pairs: bool = False


def sample_of(log: Log, recogniser: Recogniser, most_bytes: int) -> Iterator[SampledRow]:
    """Yield rows in their order. What cannot be read is left out, since the reader reports it."""
    if log.is_pipe():
        return
    with suppress(InputError), open_log(log) as stream:
        head, suffix = head_of(stream), kind_suffix(log.name)
        if head.startswith(b"PAR1"):
            yield from _in_lines(_as_text(next(parquet_blocks(stream), b"")[:most_bytes]))
        elif is_document(head):
            yield from map(SampledRow, _in_document(_as_text(stream.read(most_bytes))))
        elif suffix in (".csv", ".tsv"):
            table = io.BytesIO(_stretches(stream, most_bytes))
            yield from map(SampledRow, csv_rows(table, recogniser))
        elif suffix not in (".yaml", ".yml"):
            yield from _in_lines(_as_text(_stretches(stream, most_bytes)))


def _as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def _stretches(stream: BinaryIO, most_bytes: int) -> bytes:
    """Return whole lines. A compressed log gives its start, since a seek would unpack it all."""
    start = _whole_lines(stream, most_bytes)
    if not stream.read(1) or not isinstance(getattr(stream, "raw", None), io.FileIO):
        return start
    size, length, pieces, end = stream.seek(0, io.SEEK_END), most_bytes // _STRETCHES, [], 0
    for number in range(_STRETCHES):
        stream.seek(offset := max((size - length) * number // (_STRETCHES - 1), end))
        if offset > end:
            stream.readline(_LONGEST_ROW)
        pieces.append(_whole_lines(stream, length))
        end = stream.tell()
    return b"".join(pieces)


def _whole_lines(stream: BinaryIO, length: int) -> bytes:
    """Read this much and on to the end of the line, which is left out if it is very long."""
    piece, rest = stream.read(length), stream.readline(_LONGEST_ROW)
    return piece + rest if len(rest) < _LONGEST_ROW else piece[: piece.rfind(b"\n") + 1]


def _in_lines(text: str) -> Iterator[SampledRow]:
    for line in io.StringIO(text, newline=None):
        with suppress(ValueError):
            for value in values_after_text(line):
                yield from map(SampledRow, _rows_in(value))
        if not line.lstrip().startswith(("{", "[{")) and (found := prefix_and_pairs(line.strip())):
            yield SampledRow({"message": found[0]} | found[1], is_pairs=True)


def _in_document(text: str) -> Iterator[Row]:
    """Yield the objects of a document. If its first is cut short, yield those of its first list."""
    opening = _LIST_OF_OBJECTS.search(text)
    for start in (0, opening.end()) if opening else (0,):
        end = start
        with suppress(ValueError):
            while True:
                value, end = parse_from(text, _BETWEEN_OBJECTS.match(text, end).end())  # type: ignore[union-attr]
                yield from _rows_in(value)
        if end > start:
            return


def _rows_in(value: Any) -> Iterator[Row]:
    """Yield the objects in a list, or else an object and then those in each of its lists."""
    is_object = type(value) is dict
    if is_object:
        yield value
    for member in value.values() if is_object else [value]:
        if type(member) is list:
            yield from (item for item in member if type(item) is dict)

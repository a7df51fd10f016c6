"""The rows of JSON Lines, of a JSON array and of Parquet."""

import codecs
import io
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, BinaryIO

import msgspec
import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.files import json_lines
from substrate_pipeline.logs.files.documents import read_document
from substrate_pipeline.logs.files.parquet_export import parquet_blocks
from substrate_pipeline.logs.json_values import parse
from substrate_pipeline.logs.storage.checkpoints import Position
from substrate_pipeline.tabular.records import (
    DTYPES,
    Batches,
    Part,
    Record,
    columns_of,
    table_of,
    with_objects_opened,
)
from substrate_pipeline.tabular.table import OPENED, Column, Table, repeated

_Types = tuple[tuple[str, type], ...]
_BYTES_TO_LEARN_FROM = 2**14


def read_json(stream: BinaryIO, file: str, kind: str) -> Table:
    """Read a file of one of the kinds that `logs.files.kinds` tells apart, other than CSV."""
    if kind == "parquet" and (table := _flat_parquet(stream, file)):
        return with_objects_opened(table)
    reader = _Reader()
    if kind == "document":
        parts = list(reader.document(stream))
    else:
        runs = parquet_blocks(stream) if kind == "parquet" else _text_blocks(stream)
        parts = list(map(reader.block, json_lines.numbered(runs)))
    return with_objects_opened(table_of(file, parts, reader.rejects), reader.batches.answer)


class _Reader:
    """Reads one file's rows in their order, and keeps an account of the lines that are none."""

    def __init__(self) -> None:
        self.rejects: list[tuple[int, str]] = []
        self.batches = Batches()
        self._types: _Types = ()
        """The fields of the last lines that Python read, which the next are likely to have."""

    def document(self, stream: BinaryIO) -> Iterator[Part]:
        for rows in read_document(stream):
            self.rejects += [(reject.line, reject.reason) for reject in rows.rejects]
            yield self._part(rows.values, rows.lines)

    def block(self, block: json_lines.Block) -> Part:
        if columns := _flat_lines(block, self._types):
            first = block.first_line
            return columns, pl.int_range(first, first + block.lines, eager=True)
        records, lines = [], []
        for number, line in enumerate(io.BytesIO(block.text), block.first_line):
            try:
                if line.strip():
                    records.append(_record(line))
                    lines.append(number)
            except ValueError as error:
                self.rejects.append((number, str(error)))
        part = self._part(records, lines)
        self._types = () if self.batches.answer else _plain_types(part[0])
        return part

    def _part(self, records: list[Record], lines: list[int]) -> Part:
        return columns_of(self.batches.unwrapped(records)), pl.Series(lines, dtype=pl.Int64)


def _text_blocks(stream: BinaryIO) -> Iterator[bytes]:
    blocks = json_lines.blocks(stream, Position())
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    end = first.find(b"\n", _BYTES_TO_LEARN_FROM) + 1
    return chain([first[:end], first[end:]], blocks)


def _record(line: bytes) -> Record:
    if line.startswith(json_lines.TOO_LONG.encode()):
        raise ValueError(json_lines.TOO_LONG_REASON)
    try:
        value = parse(line.decode("utf-8-sig").strip())
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text") from None
    if type(value) is not dict:
        raise ValueError("not a JSON object")
    return value


def _flat_lines(block: json_lines.Block, types: _Types) -> dict[str, Column] | None:
    """Read lines that have only these plain fields, which Polars does quickly.

    Polars would drop a new key and bend a value to its column's type, so msgspec checks first.
    """
    with suppress(ValueError, RecursionError, pl.exceptions.PolarsError):
        if types and len(_checker(types).decode_lines(block.text)) == block.lines:
            frame = pl.read_ndjson(block.text, schema={name: DTYPES[it] for name, it in types})
            # Polars gives null for an integer that is too long.
            if frame.height == block.lines and not _may_have_overflowed(frame, block.text):
                return {column.name: Column.typed(column) for column in frame}
    return None


@lru_cache(maxsize=8)
def _checker(types: _Types) -> msgspec.json.Decoder[Any]:
    row = msgspec.defstruct(
        "Row",
        [(f"f{n}", kind | None, None) for n, (_, kind) in enumerate(types)],
        rename={f"f{n}": name for n, (name, _) in enumerate(types)},
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(row)


def _plain_types(columns: dict[str, Column]) -> _Types:
    """Return the type of each field, or nothing if any is nested or mixed."""
    kinds = {dtype: kind for kind, dtype in DTYPES.items()}
    for values, quoted in columns.values():
        is_text = values.dtype == pl.String and quoted is not None
        if is_text and (values.is_not_null() & (~quoted | (values == OPENED))).any():  # type: ignore[operator]
            return ()
    return tuple((name, kinds[it.values.dtype.base_type()]) for name, it in columns.items())


def _may_have_overflowed(frame: pl.DataFrame, text: bytes) -> bool:
    has_gaps = any(column.dtype == pl.Int64 and column.has_nulls() for column in frame)
    return has_gaps and pl.Series([text.decode()]).str.contains("[0-9]{19}").item()


def _flat_parquet(stream: BinaryIO, file: str) -> Table | None:
    """Read a file that has no nested column as it is, rather than by way of JSON."""
    try:
        frame = pl.read_parquet(stream.read())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"not readable as Parquet: {str(error)[:200]}") from None
    stream.seek(0)
    if any(it.is_nested() or it in (pl.Binary, pl.Duration) for it in frame.dtypes):
        return None
    columns = {
        it.name: Column.typed(it)
        if it.dtype in DTYPES.values()
        else Column(it.cast(pl.String), repeated(False, len(it)))
        for it in frame.rechunk()
    }
    return Table(file, columns, pl.int_range(1, frame.height + 1, eager=True))

"""The rows of a CSV file, as a program or a spreadsheet saved it."""

import codecs
import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import BinaryIO, NamedTuple

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import as_text
from substrate_pipeline.logs.files.csv_export import DELIMITERS, csv_records
from substrate_pipeline.logs.files.json_lines import MAX_LINE_BYTES, with_unix_newlines
from substrate_pipeline.logs.files.rows import ROWS_AT_ONCE
from substrate_pipeline.tabular.records import with_objects_opened
from substrate_pipeline.tabular.table import Column, Table, row_numbers, spread

_OPENING_BYTES, _OPENING_ROWS = 2**18, 50
_WITH_A_POINT = r"^\s*[-+]?(?:[1-9]\d{0,2}(?:[,'’ \u00a0\u202f]\d{3})+|\d+)(?:\.\d+)?\s*$"
_WITH_A_COMMA = r"^\s*[-+]?(?:[1-9]\d{0,2}(?:[.'’ \u00a0\u202f]\d{3})+|\d+)(?:,\d+)?\s*$"
_Rows = tuple[list[pl.Series], pl.Series]


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def read_csv(stream: BinaryIO, file: str) -> Table:
    """Read a CSV file. A row with another number of cells than its header is rejected."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    content = with_unix_newlines(stream.read().removeprefix(codecs.BOM_UTF8))
    header, rejects = _header(content), list[tuple[int, str]]()
    cells, lines = _regular_rows(content, header) or _any_rows(content, header, rejects)
    if not (is_a_row := _is_a_row(cells, header.names)).all():
        cells, lines = [it.filter(is_a_row) for it in cells], lines.filter(is_a_row)
    columns = {
        name or f"column {number}": Column(_with_plain_numbers(values, header.delimiter))
        for number, (name, values) in enumerate(zip(header.names, cells, strict=True), 1)
        if name or not _is_padding(values)
    }
    return with_objects_opened(Table(file, columns, lines, rejects))


def _header(content: bytes) -> _Header:
    """Find the first row that fills most columns, since a title may come before it."""
    opening = list(enumerate(io.StringIO(content[:_OPENING_BYTES].decode(errors="replace")), 1))
    found = []
    for delimiter in DELIMITERS:
        rows = [
            (line, [cell.strip() for cell in cells])
            for line, cells in islice(csv_records(iter(opening), delimiter), _OPENING_ROWS)
            if isinstance(cells, list) and any(cells) and not cells[0].startswith("sep=")
        ]
        widths = Counter(len(cells) for _, cells in rows)
        width = max(widths, key=lambda it: (it > 1, widths[it], it), default=0)
        most = max((sum(map(bool, cells)) for _, cells in rows if len(cells) == width), default=0)
        for line, cells in rows:
            if sum(map(bool, cells)) * 2 > most or (not cells[0] and all(cells[1:])):
                fit = widths[len(cells)] * (len(cells) > 1)
                found.append(((fit, len(cells)), _Header(line, delimiter, cells)))
                break
    if not found:
        raise InputError("the file is empty")
    header = max(found, key=lambda it: it[0])[1]
    if max(Counter(filter(None, header.names)).values()) > 1:
        raise InputError("two columns have the same heading", line=header.line)
    return header


def _regular_rows(content: bytes, header: _Header) -> _Rows | None:
    """Read a file by Polars, if that accounts for each separator and each line."""
    delimiter, width = header.delimiter, len(header.names)
    *above, body = content.split(b"\n", header.line)
    spaced_quote = re.escape(delimiter).encode() + b' +"[^"]'
    if len(above) < header.line or above[-1].count(b'"') % 2 or width == 1:
        return None
    if b'"' in body and re.search(spaced_quote, body):
        return None
    try:
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        frame = pl.read_csv(body, has_header=False, separator=delimiter, schema=schema).rechunk()
    except pl.exceptions.PolarsError:
        return None
    lines = pl.int_range(header.line + 1, header.line + 1 + frame.height, eager=True)
    if breaks := body.count(b"\n") + (not body.endswith(b"\n")) - frame.height:
        inside = _within_cells(frame, "\n")
        if inside.sum() != breaks:
            return None
        lines += inside.cum_sum() - inside
    separators = body.count(delimiter.encode()) - frame.height * (width - 1)
    quoted = _within_cells(frame, delimiter).sum() if b'"' in body else 0
    return (frame.get_columns(), lines) if separators == quoted else None


def _within_cells(frame: pl.DataFrame, mark: str) -> pl.Series:
    return frame.select(pl.sum_horizontal(pl.all().str.count_matches(mark, literal=True)))[:, 0]


def _any_rows(content: bytes, header: _Header, rejects: list[tuple[int, str]]) -> _Rows:
    numbered = islice(enumerate(io.StringIO(as_text(content, None)), 1), header.line - 1, None)
    records, width = islice(csv_records(numbered, header.delimiter), 1, None), len(header.names)
    named = max(number for number, name in enumerate(header.names, 1) if name)
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    frames, lines = [pl.DataFrame(schema=schema)], []
    while some := list(islice(records, ROWS_AT_ONCE)):
        rows = []
        for line, cells in some:
            if isinstance(cells, csv.Error):
                rejects.append((line, f"invalid CSV: {cells}"))
            elif len(cells) >= named and not any(cells[width:]):
                rows.append((cells + [""] * width)[:width])
                lines.append(line)
            elif any(map(str.strip, cells)):
                rejects.append((line, f"{len(cells)} cells under {named} headings"))
        frames.append(pl.DataFrame(rows, schema=schema, orient="row"))
    return pl.concat(frames, rechunk=True).get_columns(), pl.Series(lines, dtype=pl.Int64)


def _is_a_row(cells: list[pl.Series], names: list[str]) -> pl.Series:
    """An empty row is none, and nor is the header where files were joined."""
    rows = row_numbers(len(cells[0]))
    for values, name in zip(cells, names, strict=True):
        texts = (values if len(rows) == len(values) else values[rows]).str.strip_chars()
        rows = rows.filter(texts.is_null() | (texts == "") | (texts == name))
    return pl.repeat(True, len(cells[0]), eager=True).scatter(rows, False)


def _is_padding(values: pl.Series) -> bool:
    """A column with no heading is left out if it is empty, or is the index that pandas writes."""
    texts = values.fill_null("")
    return (texts == "").all() or (texts == row_numbers(len(texts)).cast(pl.String)).all()


def _with_plain_numbers(values: pl.Series, delimiter: str) -> pl.Series:
    """Spell `1.234,5` and `1,234.5` as `1234.5`. The column as a whole shows which is meant."""
    some = spread(values, 2000).drop_nulls()
    some = some.filter(some != "")
    if not some.str.contains(r"\d[,'’ \u00a0\u202f]\d").any():
        return values
    point, comma = (some.str.contains(it).sum() for it in (_WITH_A_POINT, _WITH_A_COMMA))
    if max(point, comma) * 2 <= len(some):
        return values
    has_a_comma = comma > point or (comma == point and delimiter == ";")
    plain = values.str.replace_all(r"[^-\d,]" if has_a_comma else r"[^-\d.]", "")
    is_a_number = values.str.contains(_WITH_A_COMMA if has_a_comma else _WITH_A_POINT)
    return plain.str.replace(",", ".").zip_with(is_a_number.fill_null(False), values)

"""A CSV export. A row that runs over several lines counts as one."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import BinaryIO, TextIO

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.files import json_lines, reprs
from substrate_pipeline.logs.files.dotted_headings import DottedHeadings, heading_of
from substrate_pipeline.logs.files.rows import ROWS_AT_ONCE, Rows, key_of
from substrate_pipeline.logs.fragments.usage import COUNTS
from substrate_pipeline.logs.paths import Row
from substrate_pipeline.logs.shapes.bindings import Binding
from substrate_pipeline.logs.shapes.recognition import Recogniser

DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20
_TOTALS = re.compile(r"(?i)((grand |sub)?totals?|sum|average|mean):?( [-\d.,' ]+)?")
_UNIT = re.compile(r"(?i)-?|```|\(\w+\)|\[\w+\]|[$€£%]|ms|sec|usd|tokens")
_FRACTION = re.compile(r"\d*\.\d*[1-9]\d*")
_A_VALUE = re.compile(r"\d[\d:.,/TZ +-]*")
_Line = tuple[int, str]
_Record = tuple[int, list[str] | csv.Error]


def read_csv(stream: BinaryIO, recogniser: Recogniser) -> Iterator[Rows]:
    """Yield the file's rows. Raises InputError if two columns have one heading."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    header_line, names, records = _under_the_header(text, recogniser)
    headings = DottedHeadings(names, recogniser)
    counts = _count_columns(names, headings.binding)
    rows = Rows(Counter(not_a_call=header_line))
    while True:
        for line, cells in islice(records, ROWS_AT_ONCE):
            if isinstance(cells, csv.Error):
                rows.reject(line, f"invalid CSV: {cells}", "")
            elif row := _as_row(rows, line, names, counts, [cell.strip() for cell in cells]):
                rows.keys.append(key_of(repr(sorted(filter(itemgetter(1), row.items())))))
                rows.lines.append(line)
                rows.values.append(_as_object(row, headings, recogniser))
        if not (rows.values or rows.counts):
            break
        yield rows
        rows = Rows()
    text.detach()


def _under_the_header(
    text: TextIO, recogniser: Recogniser
) -> tuple[int, list[str], Iterator[_Record]]:
    """Return the header's line, its names, and the records after it."""
    csv.field_size_limit(max(csv.field_size_limit(), json_lines.MAX_LINE_BYTES))
    lines = enumerate(_bounded_lines(text), 1)
    opening = list(islice(lines, _LINES_BEFORE_HEADER))
    header_line, delimiter, names = _header(opening, recogniser)
    return header_line, names, csv_records(chain(opening[header_line:], lines), delimiter)


def _as_object(row: Row, headings: DottedHeadings, recogniser: Recogniser) -> Row:
    for name, cell in row.items():
        # An answer that is only spelt like a dict must stay invalid as JSON.
        if cell.startswith(reprs.OPENINGS) and recogniser.may_hold_a_call(cell):
            row[name] = reprs.as_json(cell)
    return headings.nested(row) if headings.are_nested else row


def _bounded_lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(json_lines.MAX_LINE_BYTES + 1):
        if len(line) > json_lines.MAX_LINE_BYTES:
            while line and not line.endswith("\n"):
                line = text.readline(json_lines.BLOCK_BYTES)
            line = json_lines.TOO_LONG
        yield line


def csv_records(lines: Iterator[_Line], delimiter: str) -> Iterator[_Record]:
    """Each record with its first line. A quote that is never closed costs only its own line."""
    taken: list[_Line] = []

    def texts(first: _Line) -> Iterator[str]:
        for line in chain([first], lines):
            taken.append(line)
            yield line[1]

    first = next(lines, None)
    while first:
        taken.clear()
        cells = _cells(texts(first), delimiter)
        yield first[0], cells
        swallowed = taken[1:] if isinstance(cells, csv.Error) else []
        yield from ((line, _cells(iter([text]), delimiter)) for line, text in swallowed[:-1])
        first = swallowed[-1] if swallowed else next(lines, None)


def _cells(texts: Iterator[str], delimiter: str) -> list[str] | csv.Error:
    try:
        return next(csv.reader(texts, delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error as error:
        return error


def _as_row(
    rows: Rows, line: int, names: list[str], counts: list[int], cells: list[str]
) -> Row | None:
    """Return a record as a row, or else count it in `rows`."""
    if cells == [json_lines.TOO_LONG]:
        rows.reject(line, json_lines.TOO_LONG_REASON, "")
    elif cells == names or _is_decoration(cells):
        rows.counts["not_a_call"] += 1
    elif any(cells[len(names) :]) or _lacks_inner_cells(cells, names, counts):
        rows.reject(line, f"{len(cells)} cells under {len(names)} headings", repr(cells))
    else:
        # Spreadsheets leave out the empty cells at the end of a row.
        return dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
    return None


def _count_columns(names: list[str], binding: Binding) -> list[int]:
    """Return where the header has its counts of tokens."""
    counts = {heading_of(binding.paths[name][0]) for name in COUNTS if name in binding.paths}
    return [column for column, name in enumerate(names) if name in counts]


def _lacks_inner_cells(cells: list[str], names: list[str], counts: list[int]) -> bool:
    """Return whether a row is too short to have lost only empty cells at its end."""
    if len(cells) >= len(names):
        return False
    has_moved = any(_FRACTION.fullmatch(cells[column]) for column in counts if column < len(cells))
    return has_moved or len(cells) * 2 <= len(names)


def _is_decoration(cells: list[str]) -> bool:
    """An empty row, a row of units, or a row of totals, which would double every count."""
    return all(map(_UNIT.fullmatch, cells)) or bool(_TOTALS.fullmatch(" ".join(cells).strip()))


def _header(opening: list[_Line], recogniser: Recogniser) -> tuple[int, str, list[str]]:
    """The line that names the most fields of a call, since a title may come before it."""
    most, header = -1, (0, ",", list[str]())
    for number, text in opening:
        delimiter = max(DELIMITERS, key=text.count)
        cells = _cells(iter([text]), delimiter)
        names = [] if isinstance(cells, csv.Error) else [name.strip() for name in cells]
        known = len(DottedHeadings(names, recogniser).binding.paths)
        # Under a full line of headings, one known name is as likely a value.
        is_under_headings = len(set(header[2]) - {""}) >= sum(map(bool, names)) > 1
        is_under_a_title = known == most and sum(map(bool, names)) > 2 * sum(map(bool, header[2]))
        if is_under_a_title or (any(names) and known > max(most, 1 if is_under_headings else -1)):
            most, header = known, (number, delimiter, names)
    named = [name for name in header[2] if name]
    if most == 0 and sum(map(bool, map(_A_VALUE.fullmatch, named))) > 1:
        # The file has no header, so its columns are known by their numbers.
        return 0, header[1], [f"column {number}" for number in range(1, len(header[2]) + 1)]
    if most > 0 and len(set(named)) < len(named):
        raise InputError("two columns have the same heading", line=header[0])
    return header

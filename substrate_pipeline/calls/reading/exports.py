"""CSV and Parquet exports of flat rows."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

import polars as pl

from substrate_pipeline.calls.reading.batch import Batch
from substrate_pipeline.calls.reading.careful import CarefulReader
from substrate_pipeline.calls.reading.documents import ROWS_PER_BATCH
from substrate_pipeline.calls.reading.fast import FastReader
from substrate_pipeline.calls.reading.json_lines import MAX_LINE_BYTES, read_block
from substrate_pipeline.calls.reading.recognition import Recogniser
from substrate_pipeline.errors import InputError

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20


def read_parquet(stream: BinaryIO, recogniser: Recogniser, fast: FastReader) -> Iterator[Batch]:
    """Rows are numbered as lines, from 1."""
    import pyarrow as arrow
    import pyarrow.parquet as parquet

    first_line = 1
    try:
        for rows in parquet.ParquetFile(stream).iter_batches(ROWS_PER_BATCH):
            frame = pl.DataFrame(rows).select(~pl.selectors.binary())
            yield read_block(frame.write_ndjson().encode(), first_line, recogniser, fast)
            first_line += rows.num_rows
    except (arrow.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"not readable as Parquet: {str(error)[:200]}") from None


def read_csv(stream: BinaryIO, recogniser: Recogniser) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="")
    opening = list(islice(text, _LINES_BEFORE_HEADER))
    careful = CarefulReader(recogniser)
    header_line, delimiter, names = _header(opening, recogniser)
    for _ in opening[:header_line]:
        careful.count("not_a_call")
    rows = csv.reader(chain(opening[header_line:], text), delimiter=delimiter, strict=True)
    while True:
        line = header_line + rows.line_num + 1
        try:
            cells = [cell.strip() for cell in next(rows)]
        except StopIteration:
            break
        except csv.Error as error:
            careful.reject(line, f"invalid CSV: {error}", "")
        else:
            _read_cells(careful, line, names, cells)
        if line % ROWS_PER_BATCH == 0:
            yield careful.finish()
            careful = CarefulReader(recogniser)
    text.detach()
    yield careful.finish()


def _read_cells(careful: CarefulReader, line: int, names: list[str], cells: list[str]) -> None:
    if not any(cells) or cells == names:
        careful.count("not_a_call")
    elif any(cells[len(names) :]) or len(cells) * 2 <= len(names):
        careful.reject(line, f"{len(cells)} cells under {len(names)} headings", repr(cells))
    else:
        # Spreadsheets leave out the empty cells at the end of a row.
        row: dict[str, Any] = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        careful.read_value(line, row, repr(sorted(pair for pair in row.items() if pair[1])))


def _header(opening: list[str], recogniser: Recogniser) -> tuple[int, str, list[str]]:
    """The first line that names a call's fields, since a title may come before it."""
    candidates = []
    for number, text in enumerate(opening, 1):
        delimiter = max(_DELIMITERS, key=text.count)
        try:
            names = [name.strip() for name in next(csv.reader([text], delimiter=delimiter), [])]
        except csv.Error:
            continue
        candidates.append((number, delimiter, names))
        if recogniser.bind(recogniser.leaves(dict.fromkeys(names))).format:
            named = [name for name in names if name]
            if len(set(named)) < len(named):
                raise InputError("two columns have the same heading", line=number)
            return candidates[-1]
    return candidates[0] if candidates else (0, ",", [])

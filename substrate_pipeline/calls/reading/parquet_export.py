"""Reads a Parquet export. Its rows are numbered as lines, from 1."""

from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from substrate_pipeline.calls.reading.batch import Batch
from substrate_pipeline.calls.reading.documents import ROWS_PER_BATCH
from substrate_pipeline.calls.reading.fast import FastReader
from substrate_pipeline.calls.reading.json_lines import Block, read_block
from substrate_pipeline.calls.reading.recognition import Recogniser
from substrate_pipeline.errors import InputError

_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError)


def read_parquet(stream: BinaryIO, recogniser: Recogniser, fast: FastReader) -> Iterator[Batch]:
    """Yield the file's rows in batches, or raise InputError if it is damaged."""
    import pyarrow as arrow
    import pyarrow.parquet as parquet

    first_line = 1
    try:
        for rows in parquet.ParquetFile(stream).iter_batches(ROWS_PER_BATCH):
            frame = pl.DataFrame(rows).select(~pl.selectors.binary())
            yield read_block(Block(frame.write_ndjson().encode(), first_line), recogniser, fast)
            first_line += rows.num_rows
    except (arrow.ArrowException, *_DAMAGE) as error:
        raise InputError(f"not readable as Parquet: {str(error)[:200]}") from None

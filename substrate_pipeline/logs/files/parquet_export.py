"""Reads a Parquet export as JSON Lines. Its rows are numbered as lines, from 1."""

from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.files.rows import ROWS_AT_ONCE

_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError)


def parquet_blocks(stream: BinaryIO) -> Iterator[bytes]:
    """Yield the file's rows as blocks of lines, or raise InputError if it is damaged."""
    import pyarrow as arrow
    import pyarrow.parquet as parquet

    try:
        for rows in parquet.ParquetFile(stream).iter_batches(ROWS_AT_ONCE):
            yield pl.DataFrame(rows).select(~pl.selectors.binary()).write_ndjson().encode()
    except (arrow.ArrowException, *_DAMAGE) as error:
        raise InputError(f"not readable as Parquet: {str(error)[:200]}") from None

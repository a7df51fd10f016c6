"""Computes a result once for each distinct row, since a million calls hold few different inputs."""

from collections.abc import Callable

import polars as pl


def per_distinct_row(
    frame: pl.DataFrame, compute: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    """Return what `compute(frame)` would, where each row of that depends only on its own row."""
    hashes = frame.hash_rows()
    firsts = hashes.arg_unique()
    firsts = firsts.gather(hashes.gather(firsts).arg_sort())
    return compute(frame[firsts])[hashes.gather(firsts).search_sorted(hashes)]


def map_rows(frame: pl.DataFrame, answer: Callable[..., object], dtype: pl.DataType) -> pl.Series:
    """Return `answer(*row)` for each row, calling it once for each distinct row."""

    def answers(distinct: pl.DataFrame) -> pl.DataFrame:
        return pl.Series([answer(*row) for row in distinct.rows()], dtype=dtype).to_frame()

    return per_distinct_row(frame, answers).to_series()

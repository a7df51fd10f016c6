"""Merges the fragments of a call.

Merging is idempotent, so reading a line twice does no harm.
"""

import polars as pl

from substrate_pipeline.calls.fields import REASON_RANK, STORED

# Any odd constant would do. Stores hold the keys it makes, so it must never change.
_NEXT_OCCURRENCE = 0x9E3779B97F4A7C15


def number_repeats(fragments: pl.DataFrame) -> pl.DataFrame:
    """Give identical lines in one file different keys, by their order there, and drop `item`.

    Without a provider's id, two such lines are two calls.
    """
    if (
        fragments["call_id"].null_count() == 0
        or fragments["line_key"].n_unique() == fragments.height
    ):
        return fragments.drop("item")
    place = pl.col("line") * 2**30 + pl.col("item")
    repeat = place.rank("dense").over("file", "line_key").cast(pl.UInt64) - 1
    key = pl.col("line_key") + repeat * pl.lit(_NEXT_OCCURRENCE, pl.UInt64)
    unnamed = pl.col("call_id").is_null()
    return fragments.with_columns(
        pl.when(unnamed).then(key).otherwise(name).alias(name) for name in ("call_key", "line_key")
    ).drop("item")


def text_numbers(line_keys: pl.Series) -> pl.Series:
    """Return a number for each line that its repeats share, given the keys of whole logs."""
    # Dividing by the step between two repeats makes their keys consecutive numbers.
    places = line_keys * pl.Series([pow(_NEXT_OCCURRENCE, -1, 2**64)], dtype=pl.UInt64)
    distinct = places.unique().sort()
    is_first = (distinct - distinct.shift()).ne_missing(1)
    return places.replace_strict(distinct, is_first.cum_sum())


def merge(fragments: pl.DataFrame, by: str = "call_key") -> pl.DataFrame:
    """Merge the fragments that agree in one column, in their order, as each field declares."""
    if fragments[by].n_unique() == fragments.height:
        return fragments
    repeated = fragments[by].is_duplicated()
    rows = fragments.with_row_index("row")
    merged = {
        name: STORED[name].merge(pl.col(name)) if name in STORED else pl.col(name).first()
        for name in rows.columns
        if name != by
    }
    groups = rows.filter(repeated).with_columns(REASON_RANK).group_by(by)
    calls = groups.agg(**merged).select(rows.columns)
    return pl.concat([rows.filter(~repeated), calls]).sort("row").drop("row")


def as_calls(fragments: pl.DataFrame) -> pl.DataFrame:
    """Merge newly read fragments into calls, in the order in which they were logged."""
    if fragments["call_key"].n_unique() == fragments.height:
        return fragments
    return merge(fragments.sort("started_at", "file", "line", nulls_last=True, maintain_order=True))


def joined(fragments: pl.DataFrame) -> pl.DataFrame:
    """Merge the fragments that the reader gave one place, number the repeats, and drop `item`.

    What comes of that is a whole call, unless another place has more under the same id.
    """
    if fragments["call_key"].n_unique() == fragments.height:
        return fragments.drop("item")
    place = pl.struct("call_key", "file", "line", "item").hash()
    return number_repeats(merge(fragments.with_columns(place=place), "place").drop("place"))

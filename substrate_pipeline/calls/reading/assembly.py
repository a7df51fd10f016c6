"""Parts to calls. Merging is idempotent, which is what makes reading a line twice harmless."""

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures

# Any odd constant would do. Stores hold the keys it makes, so it must never change.
_NEXT_OCCURRENCE = 0x9E3779B97F4A7C15
_GROWING = (
    "input_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cached_tokens",
    "total_tokens",
    "budgeted_tokens",
    "has_answer",
)
_PROVISIONAL_REASONS = ["queued", "in_progress"]


def number_repeats(parts: pl.DataFrame) -> pl.DataFrame:
    """Two identical lines in one file are two calls: tell them apart by their order there."""
    if parts["call_id"].null_count() == 0 or parts["line_key"].n_unique() == parts.height:
        return parts.drop("item")
    place = pl.col("line") * 2**26 + pl.col("item")
    repeat = place.rank("dense").over("file", "line_key").cast(pl.UInt64) - 1
    key = pl.col("line_key") + repeat * pl.lit(_NEXT_OCCURRENCE, pl.UInt64)
    unnamed = pl.col("call_id").is_null()
    return parts.with_columns(
        pl.when(unnamed).then(key).otherwise(name).alias(name) for name in ("call_key", "line_key")
    ).drop("item")


def merge(parts: pl.DataFrame) -> pl.DataFrame:
    """One row per key. Earlier rows win, except in counts, which only grow along a stream."""
    if parts["call_key"].n_unique() == parts.height:
        return parts
    repeated = parts["call_key"].is_duplicated()
    reason = pl.col("finish_reason")
    settled = (reason.is_null().cast(pl.Int8) * 2 + reason.is_in(_PROVISIONAL_REASONS)).fill_null(2)
    chosen = {name: pl.col(name).drop_nulls().first() for name in CallFixtures.dtypes()}
    chosen |= {name: pl.col(name).max() for name in _GROWING}
    chosen |= {
        name: pl.col(name).get(pl.col("unsettled").arg_min())
        for name in ("finish_reason", "finish", "contract", "format")
    }
    # One chunk may be the only one to show that the budget does not apply.
    unbudgeted = (pl.col("budgeted_tokens").is_null() & pl.col("output_tokens").is_not_null()).any()
    chosen["budgeted_tokens"] = pl.when(~unbudgeted).then(chosen["budgeted_tokens"])
    chosen["file_id"] = pl.col("file_id").first()
    del chosen["call_key"]
    calls = (
        parts.filter(repeated).with_columns(unsettled=settled).group_by("call_key").agg(**chosen)
    )
    return pl.concat([parts.filter(~repeated), calls.select(parts.columns)])


def as_calls(parts: pl.DataFrame) -> pl.DataFrame:
    """Merge newly read parts in the order in which they were logged."""
    if parts["call_key"].n_unique() == parts.height:
        return parts
    return merge(parts.sort("started_at", "file", "line", nulls_last=True, maintain_order=True))

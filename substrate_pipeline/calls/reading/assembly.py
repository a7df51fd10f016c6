"""Assembles fragments into calls: finds those that belong together, and merges them.

Merging is idempotent, so reading a line twice does no harm.
"""

import polars as pl

from substrate_pipeline.calls.fields import REASON_RANK, STORED
from substrate_pipeline.calls.formats import Format

# Any odd constant would do. Stores hold the keys it makes, so it must never change.
_NEXT_OCCURRENCE = 0x9E3779B97F4A7C15
_FROM_FIRST_ROW = ("call_key", "line_key", "call_id", "started_at", "day", "line", "item")
_REASON, _OUTPUT = pl.col("finish_reason"), pl.col("output_tokens")
_ENDS = pl.any_horizontal(pl.col("finish_reason", "error", "done").is_not_null())


def number_repeats(fragments: pl.DataFrame) -> pl.DataFrame:
    """Give identical lines in one file different keys, by their order there, and drop `item`.

    Without a provider's id, two such lines are two calls.
    """
    if (
        fragments["call_id"].null_count() == 0
        or fragments["line_key"].n_unique() == fragments.height
    ):
        return fragments.drop("item")
    place = pl.col("line") * 2**26 + pl.col("item")
    repeat = place.rank("dense").over("file", "line_key").cast(pl.UInt64) - 1
    key = pl.col("line_key") + repeat * pl.lit(_NEXT_OCCURRENCE, pl.UInt64)
    unnamed = pl.col("call_id").is_null()
    return fragments.with_columns(
        pl.when(unnamed).then(key).otherwise(name).alias(name) for name in ("call_key", "line_key")
    ).drop("item")


def merge(fragments: pl.DataFrame) -> pl.DataFrame:
    """Merge the fragments that share a `call_key`, in their order, as each field declares."""
    if fragments["call_key"].n_unique() == fragments.height:
        return fragments
    repeated = fragments["call_key"].is_duplicated()
    merged = {name: field.merge(pl.col(name)) for name, field in STORED.items()}
    del merged["call_key"]
    rows = fragments.with_row_index("row")
    groups = rows.filter(repeated).with_columns(REASON_RANK).group_by("call_key")
    calls = groups.agg(pl.col("row").first(), **merged).select(rows.columns)
    return pl.concat([rows.filter(~repeated), calls]).sort("row").drop("row")


def as_calls(fragments: pl.DataFrame) -> pl.DataFrame:
    """Merge newly read fragments into calls, in the order in which they were logged."""
    if fragments["call_key"].n_unique() == fragments.height:
        return fragments
    return merge(fragments.sort("started_at", "file", "line", nulls_last=True, maintain_order=True))


class Streams:
    """Joins the rows of streams that carry no id: each continues the unfinished call before it.

    One instance serves one file, and carries its open calls from one block to the next.
    """

    def __init__(self) -> None:
        self._open: dict[str, pl.DataFrame] = {}

    @property
    def unfinished(self) -> bool:
        """Whether a stream is still waiting for more rows."""
        return any(rows.height for rows in self._open.values())

    def join(self, fragments: pl.DataFrame, name: str, format_: Format) -> pl.DataFrame:
        """Give each row the identity of its stream's first row."""
        if not format_.streamed:
            return fragments
        stands_alone = fragments["whole_stream"].is_not_null()
        if not format_.id_on_first_row:
            stands_alone |= fragments["call_id"].is_not_null()
        if stands_alone.all():
            return fragments
        carried = self._open.get(name, fragments.clear())
        rows = pl.concat([carried, fragments.filter(~stands_alone).sort("line", "item")])
        # Where a format has no ids at all, at least two models are never one stream.
        lane = ["request_id", "attempt", *(() if "id" in format_.fields else ("served_model",))]
        # Some streams send their usage in a row of its own, after the finish reason.
        awaits_usage = _REASON.is_not_null() & _OUTPUT.is_null() & pl.col("done").is_null()
        awaits_usage &= not format_.id_on_first_row
        only_usage = ~_ENDS & _OUTPUT.is_not_null() & pl.col("has_answer").is_null()
        rows = rows.with_columns(
            trails=only_usage & awaits_usage.shift(fill_value=False).over(lane)
        ).with_columns(closes=_ENDS | pl.col("trails"))
        follows_a_close = pl.col("closes").shift(fill_value=True).over(lane) & ~pl.col("trails")
        opens = pl.col("call_id").is_not_null() | follows_a_close
        rows = (
            rows.with_columns(first_row=pl.when(opens).then(pl.int_range(pl.len())))
            .with_columns(pl.col("first_row").forward_fill().over(lane))
            .with_columns(pl.col(_FROM_FIRST_ROW).gather("first_row"))
        )
        last_rows = rows.unique(lane, keep="last", maintain_order=True)
        self._open[name] = last_rows.filter(~pl.col("closes") | awaits_usage).select(
            fragments.columns
        )
        joined = rows.slice(carried.height).select(fragments.columns)
        return pl.concat([joined, fragments.filter(stands_alone)])

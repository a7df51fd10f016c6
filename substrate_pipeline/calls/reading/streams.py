"""Streams whose rows carry no id: each row continues the unfinished call before it."""

import polars as pl

from substrate_pipeline.calls.formats import Format

_FROM_FIRST_ROW = ("call_key", "line_key", "call_id", "started_at", "day", "line", "item")
_REASON, _OUTPUT = pl.col("finish_reason"), pl.col("output_tokens")
_ENDS = pl.any_horizontal(pl.col("finish_reason", "error", "done").is_not_null())


class Streams:
    """The calls of one file that are still open, carried from one block to the next."""

    def __init__(self) -> None:
        self._open: dict[str, pl.DataFrame] = {}

    @property
    def unfinished(self) -> bool:
        return any(rows.height for rows in self._open.values())

    def join(self, parts: pl.DataFrame, name: str, format_: Format) -> pl.DataFrame:
        """Give each row the identity of its stream's first row."""
        if not format_.streamed:
            return parts
        stands_alone = parts["whole_stream"].is_not_null()
        if not format_.id_on_first_row:
            stands_alone |= parts["call_id"].is_not_null()
        if stands_alone.all():
            return parts
        carried = self._open.get(name, parts.clear())
        rows = pl.concat([carried, parts.filter(~stands_alone).sort("line", "item")])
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
        self._open[name] = last_rows.filter(~pl.col("closes") | awaits_usage).select(parts.columns)
        joined = rows.slice(carried.height).select(parts.columns)
        return pl.concat([joined, parts.filter(stands_alone)])

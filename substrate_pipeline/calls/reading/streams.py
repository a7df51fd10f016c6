"""Streams whose rows carry no id: each row continues the unfinished call before it."""

import polars as pl

from substrate_pipeline.calls.formats import Format

_FROM_FIRST_ROW = ("call_key", "line_key", "call_id", "started_at", "day", "line", "item")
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
        # Where a format has no ids at all, at least two models are never one stream.
        lane = ["request_id", "attempt", *(() if "id" in format_.fields else ("served_model",))]
        complete = parts.filter(pl.col("whole_stream").is_not_null())
        carried = self._open.get(name, parts.clear())
        rows = pl.concat(
            [carried, parts.filter(pl.col("whole_stream").is_null()).sort("line", "item")]
        )
        opens = pl.col("call_id").is_not_null() | _ENDS.shift(fill_value=True).over(lane)
        first_row = pl.when(opens).then(pl.int_range(pl.len()))
        rows = rows.with_columns(first_row=first_row).with_columns(
            pl.col("first_row").forward_fill().over(lane)
        )
        rows = rows.select(
            pl.col(column).gather("first_row") if column in _FROM_FIRST_ROW else column
            for column in parts.columns
        )
        self._open[name] = rows.unique(lane, keep="last", maintain_order=True).filter(~_ENDS)
        return pl.concat([rows.slice(carried.height), complete])

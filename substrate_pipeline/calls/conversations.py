"""Answered calls as the turns of conversations, each beside the turn before it."""

import polars as pl

from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.model_names import MODEL

SAME_CONVERSATION = (pl.col("conversation") == pl.col("conversation").shift()).fill_null(False)


def turns(calls: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Return the answered calls that have an input count, in the order of their conversations.

    A conversation is one session's calls to one model on one day. Without a session, it is those
    of one log. `row` is a call's place in `calls`, and `before` is all that the turn before it
    sent and received.
    """
    whose = pl.coalesce("session_id", "file_id", "file")
    answered = (
        calls.lazy()
        .with_row_index("row")
        .filter(~HAS_FAILED, pl.col("input_tokens") > 0)
        .select(
            *("row", "started_at", "line", "input_tokens", "output_tokens", *columns),
            conversation=pl.struct("day", MODEL, whose.alias("whose")).hash(),
        )
        .sort("conversation", "started_at", "line", maintain_order=True)
        .collect()
    )
    so_far = pl.col("input_tokens") + pl.col("output_tokens").fill_null(0)
    return answered.with_columns(before=pl.when(SAME_CONVERSATION).then(so_far.shift()))

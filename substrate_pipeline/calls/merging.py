"""Merges newly read calls into the stored ones, also where a log was rewritten in place.

An orphan is a stored call whose log is gone, or has been rewritten since it was read.
"""

from collections.abc import Collection

import polars as pl

from substrate_pipeline.calls.assembly import merge

_KEY = pl.col("call_key")
_IDENTITY = ("started_at", "request_id", "attempt")
_EVIDENCE = (
    "model",
    "served_model",
    "max_tokens",
    "finish_reason",
    "input_tokens",
    "output_tokens",
)
_PROBLEMS = ("usage_problem", "field_problem")
_HAS_ENDED = pl.col("finish_reason").is_not_null() | pl.col("error").is_not_null()


def merge_into(
    stored: pl.DataFrame, new: pl.DataFrame, live_ids: Collection[str], withdrawn: pl.DataFrame
) -> pl.DataFrame:
    """Return the stored calls together with the new ones, each call once.

    A stored call whose log is not among `live_ids` may have been rewritten, as when its prompt is
    redacted. A new call takes its place if it has the same id, or the same time, request and
    attempt. One that is only read again, and so is among the `withdrawn`, takes no other's place.
    """
    if stored.is_empty() or new.is_empty():
        return new if stored.is_empty() else stored
    has_no_log = ~stored["file_id"].is_in(list(live_ids)).fill_null(False)
    if has_no_log.any():
        unseen = new.filter(~_KEY.is_in(stored["call_key"].implode()))
        unseen = unseen.join(
            withdrawn, on=["file_id", "line_key"], how="anti", maintain_order="left"
        )
        orphans = _unless_restated(stored.filter(has_no_log), new, unseen)
        # New settings may read the same line differently, and the new reading wins.
        unnamed = new.filter(pl.col("call_id").is_null()).drop("day", "file_id", "file", "line")
        orphans = orphans.update(unnamed, on="call_key")
        orphans, new = _restated_by_id(orphans, new)
        # A line that is found again, in a copy or among rewritten lines, brings its call a new log.
        same = ["call_key", "line_key"]
        found = new.select(*same, "file_id", "file", "line").unique(same, keep="first")
        shifted = found.join(orphans, on=[*same, "line"], how="anti")
        orphans = orphans.update(found.select(*same, "file_id"), on=same).update(shifted, on=same)
        stored = pl.concat([stored.filter(~has_no_log), orphans])
    both = pl.concat([stored, new])
    if both["call_key"].n_unique() == both.height:
        return both
    return merge(both.sort("started_at", nulls_last=True, maintain_order=True))


def _unless_restated(
    orphans: pl.DataFrame, new: pl.DataFrame, unseen: pl.DataFrame
) -> pl.DataFrame:
    """Drop each orphan whose line is gone, if an unseen call is that line rewritten."""
    vanished = orphans.filter(~_KEY.is_in(new["call_key"].implode()))
    restated = _statements(vanished).join(
        _statements(unseen), on=["statement", "occurrence"], suffix=" now"
    )
    # Two ids are two calls, whatever else they share.
    restated = restated.filter(pl.col("call_id").is_null() | pl.col("call_id now").is_null())
    return orphans.filter(~_KEY.is_in(restated["call_key"].implode()))


def _statements(calls: pl.DataFrame) -> pl.DataFrame:
    """Return what identifies each timed call apart from its text, numbered where that repeats."""
    # A time alone is shared by many calls, so without a request and attempt the rest must agree.
    is_identified = pl.all_horizontal(pl.col(_IDENTITY).is_not_null())
    evidence = (pl.when(~is_identified).then(name).alias(name) for name in _EVIDENCE)
    return (
        calls.drop_nulls("started_at")
        .select("call_key", "call_id", statement=pl.struct(*_IDENTITY, *evidence).hash())
        .with_columns(occurrence=pl.int_range(pl.len()).over("statement"))
    )


def _restated_by_id(orphans: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Let an ended call overrule the orphan with its id. Return the orphans and the other calls.

    What the new line leaves out stays, since it may be only the end of a stream.
    """
    ended = orphans.filter(_HAS_ENDED).select("call_key", was="line_key")
    again = new.filter(_HAS_ENDED).join(ended, on="call_key")
    again = again.filter(pl.col("line_key") != pl.col("was")).drop("was")
    if again.is_empty():
        return orphans, new
    earliest = orphans.select("call_key", "started_at").drop_nulls()
    again = again.update(earliest, on="call_key")
    orphans = orphans.update(again, on="call_key")
    orphans = orphans.update(
        again.select("call_key", *_PROBLEMS), on="call_key", include_nulls=True
    )
    return orphans, new.filter(~_KEY.is_in(again["call_key"].implode()))

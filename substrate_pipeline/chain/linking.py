"""Which calls are attempts at one request, and which follows which."""

from datetime import timedelta

import polars as pl

# An attempt number that starts over after this long is a new use of the request's key.
REUSE_GAP = timedelta(minutes=10)

_NEIGHBOURS = ("previous", "following", "first")
_ATTEMPT = pl.col("attempt")
_SAME_REQUEST = (pl.col("request") == pl.col("request").shift()).fill_null(False)


def link(calls: pl.DataFrame, *, link_by_order: bool) -> pl.DataFrame:
    """Adds to each call, in place:

    - `ordinal`: its attempt number, counted from 1;
    - `previous`, `following` and `first`: the row numbers of those attempts, where known;
    - `linked`, `repeated` (its request's order is unclear) and `skipped` (the next is missing).
    """
    attempt = _number_by_order(calls) if link_by_order else calls["attempt"]
    linked = calls["request_id"].is_not_null() & attempt.is_not_null()
    keys = calls.select(
        "started_at", attempt.alias("attempt"), request=pl.col("request_id").hash()
    ).with_row_index("row")
    has_request = calls["request_id"].is_not_null() if linked.any() else linked
    found = _neighbours(_in_order(keys.filter(has_request)))
    place = pl.repeat(None, calls.height, dtype=pl.UInt32, eager=True).scatter(
        found["row"], pl.int_range(found.height, dtype=pl.UInt32, eager=True)
    )
    links = found.select(pl.col(*_NEIGHBOURS, "repeated", "skipped").gather(place))
    calls = calls.hstack(links).with_columns(
        pl.col("repeated", "skipped").fill_null(False), linked=linked, ordinal=attempt
    )
    return _counted_from_one(calls) if attempt.min() == 0 else calls


def at(neighbour: str, value: str | pl.Expr) -> pl.Expr:
    """`value` at the `previous`, `following` or `first` attempt; null if there is none."""
    return (pl.col(value) if isinstance(value, str) else value).gather(pl.col(neighbour))


def _number_by_order(calls: pl.DataFrame) -> pl.Series:
    if not calls["attempt"].has_nulls():
        return calls["attempt"]
    order = pl.int_range(1, pl.len() + 1).over(
        "request_id", order_by=["started_at", "file", "line", "call_key"], nulls_last=True
    )
    unnumbered = pl.col("request_id").is_not_null() & _ATTEMPT.is_null().any().over("request_id")
    return calls.select(pl.when(unnumbered).then(order).otherwise(_ATTEMPT)).to_series()


def _in_order(keys: pl.DataFrame) -> pl.DataFrame:
    """Sorted by request and attempt, with each use of a reused key as a request of its own."""
    # One key sorts faster than two, and hashes lie too far apart for requests to interleave.
    order = (keys["request"] + (keys["attempt"] + 1).fill_null(0).cast(pl.UInt64)).arg_sort()
    keys = keys.rechunk()[order]
    elapsed = pl.col("started_at").diff()
    suspect = _SAME_REQUEST & ((_ATTEMPT.diff() == 0) | (elapsed < -REUSE_GAP))
    reused = keys.select(pl.col("request").filter(suspect).unique()).to_series()
    if reused.is_empty():
        return keys
    is_reused = pl.col("request").is_in(reused.implode())
    starts_over = ((elapsed > REUSE_GAP) & (_ATTEMPT.diff() <= 0)).fill_null(False)
    uses = (
        keys.filter(is_reused)
        .sort("request", "started_at", "attempt")
        .with_columns(request=pl.struct("request", use=starts_over.cum_sum()).hash())
    )
    return pl.concat([keys.filter(~is_reused), uses.sort("request", "attempt")])


def _neighbours(keys: pl.DataFrame) -> pl.DataFrame:
    row, step = pl.col("row"), pl.col("step")
    keys = keys.with_columns(same=_SAME_REQUEST, step=pl.when(_SAME_REQUEST).then(_ATTEMPT.diff()))
    # A call without a number, among numbered ones, might be any of their retries.
    unclear = keys.filter((step == 0) | _ATTEMPT.is_null())["request"].unique()
    keys = keys.with_columns(
        repeated=pl.col("request").is_in(unclear.implode()) if len(unclear) else False
    )
    is_clear = ~pl.col("repeated")
    return keys.select(
        "row",
        "repeated",
        previous=pl.when(is_clear & (step == 1)).then(row.shift()),
        following=pl.when(is_clear & (step.shift(-1) == 1)).then(row.shift(-1)),
        first=pl.when(is_clear).then(pl.when(~pl.col("same")).then(row).forward_fill()),
        skipped=step.shift(-1) > 1,
    )


def _counted_from_one(calls: pl.DataFrame) -> pl.DataFrame:
    """A request counts from 0 if it shows a 0, or if its file does: its own may be cut off."""
    ordinal = pl.col("ordinal")
    zeros, ones = ((ordinal == number).sum().over("file") for number in (0, 1))
    from_zero = (ordinal == 0) | ((zeros > 0) & (zeros * 2 > ones))
    return calls.with_columns(
        ordinal + pl.coalesce(at("first", from_zero), from_zero).cast(pl.Int64)
    )

"""Which calls are attempts at one request, and which follows which."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta

import polars as pl

LINKED_DAYS = 7
"""A call is linked with the attempts of this many days with calls, before and after its own."""
# An attempt number that starts over after this long is a new use of the request's key.
REUSE_GAP = timedelta(minutes=10)
# A log with fewer attempts numbered 1, and none numbered 0, may hold only the ends of requests.
_ONES_THAT_TELL = 3

_NEIGHBOURS = ("previous", "following", "first")
_ATTEMPT, _LOG = pl.col("attempt"), pl.coalesce("file_id", "file")
_SAME_REQUEST = (pl.col("request") == pl.col("request").shift()).fill_null(False)
FIRST_NUMBERS = {"log": _LOG, "zeros": _ATTEMPT.eq_missing(0), "ones": _ATTEMPT.eq_missing(1)}
"""What is summed over each log's calls to tell where it starts counting."""


def logs_counting_from_zero(numbers: Mapping[str, tuple[int, int]]) -> set[str]:
    """Return the logs whose first attempt is 0, given how many 0s and 1s each one has.

    A log with too few to tell counts as the others do.
    """

    def starts_at_zero(zeros: int, ones: int) -> bool:
        return zeros * 2 > ones

    overall = starts_at_zero(*(sum(pair[n] for pair in numbers.values()) for n in (0, 1)))
    return {
        log
        for log, (zeros, ones) in numbers.items()
        if (starts_at_zero(zeros, ones) if zeros or ones >= _ONES_THAT_TELL else overall)
    }


def link_days(
    calls: pl.DataFrame,
    own_days: Collection[date],
    all_days: Sequence[date],
    *,
    link_by_order: bool,
    from_zero: Collection[str],
) -> pl.DataFrame:
    """Link the calls of `own_days`, each with what lies within `LINKED_DAYS` of its own day.

    `calls` also hold those other attempts, for which `is_own` is false. The result for a day does
    not depend on which other days are linked along with it.
    """
    numbers = {day: number for number, day in enumerate(all_days)}
    calls = calls.with_columns(is_own=pl.col("day").is_in(list(own_days)))
    present = [numbers[day] for day in calls["day"].unique()]
    if present and max(present) - min(present) > LINKED_DAYS:
        calls = _with_a_copy_per_day(calls, numbers)
    return link(calls, link_by_order=link_by_order, from_zero=from_zero)


def link(
    calls: pl.DataFrame, *, link_by_order: bool, from_zero: Collection[str] | None = None
) -> pl.DataFrame:
    """Return the calls, in their order, with these columns added:

    - `ordinal`: its attempt number, counted from 1;
    - `previous`, `following` and `first`: the row numbers of those attempts, where known;
    - `linked`, `repeated` (its request's order is unclear) and `skipped` (the next is missing);
    - `is_own`: false for a call that is there only as another's attempt.

    `from_zero` names the logs that count from 0. By default, these calls decide that.
    """
    request = calls["request_id"].hash() if "request" not in calls else calls["request"]
    calls = calls.with_columns(request=request, is_own=calls.get_column("is_own", default=True))
    attempt = _number_by_order(calls) if link_by_order else calls["attempt"]
    linked = calls["request_id"].is_not_null() & attempt.is_not_null()
    keys = calls.select("started_at", attempt.alias("attempt"), "request").with_row_index("row")
    has_request = calls["request_id"].is_not_null() if linked.any() else linked
    found = _neighbours(_in_order(keys.filter(has_request)))
    place = pl.repeat(None, calls.height, dtype=pl.UInt32, eager=True).scatter(
        found["row"], pl.int_range(found.height, dtype=pl.UInt32, eager=True)
    )
    links = found.select(pl.col(*_NEIGHBOURS, "repeated", "skipped").gather(place))
    calls = calls.hstack(links).with_columns(
        pl.col("repeated", "skipped").fill_null(False), linked=linked, ordinal=attempt
    )
    if from_zero is None:
        sums = calls.select(**FIRST_NUMBERS).group_by("log").sum()
        from_zero = logs_counting_from_zero({log: (z, o) for log, z, o in sums.rows()})
    return _counted_from_one(calls, from_zero) if from_zero or attempt.min() == 0 else calls


def at(neighbour: str, value: str | pl.Expr) -> pl.Expr:
    """Return `value` at the `previous`, `following` or `first` attempt; null if there is none."""
    return (pl.col(value) if isinstance(value, str) else value).gather(pl.col(neighbour))


def _with_a_copy_per_day(calls: pl.DataFrame, numbers: Mapping[date, int]) -> pl.DataFrame:
    """Give each own day of a long request a request of its own, with the attempts in reach."""
    number, focus = pl.col("number"), pl.col("focus")
    calls = calls.with_columns(
        request=pl.col("request_id").hash(),
        number=pl.col("day").replace_strict(numbers, return_dtype=pl.Int32),
    )
    span = (number.max() - number.min()).over("request")
    is_long = calls.select(pl.col("request_id").is_not_null() & (span > LINKED_DAYS)).to_series()
    long = calls.filter(is_long)
    focuses = long.filter("is_own").select("request", focus=number).unique()
    reach = pl.int_ranges(focus - LINKED_DAYS, focus + LINKED_DAYS + 1, dtype=pl.Int32)
    in_reach = focuses.with_columns(number=reach).explode("number", empty_as_null=False)
    copies = long.join(in_reach, on=["request", "number"], maintain_order="left").with_columns(
        is_own=number == focus, request=pl.struct("request", "focus").hash()
    )
    return pl.concat([calls.filter(~is_long), copies.drop("focus")]).drop("number")


def _number_by_order(calls: pl.DataFrame) -> pl.Series:
    if not calls["attempt"].has_nulls():
        return calls["attempt"]
    order = pl.int_range(1, pl.len() + 1).over(
        "request", order_by=["started_at", "file", "line", "call_key"], nulls_last=True
    )
    unnumbered = pl.col("request_id").is_not_null() & _ATTEMPT.is_null().any().over("request")
    return calls.select(pl.when(unnumbered).then(order).otherwise(_ATTEMPT)).to_series()


def _in_order(keys: pl.DataFrame) -> pl.DataFrame:
    """Sort by request and attempt, with each use of a reused key as a request of its own."""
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


def _counted_from_one(calls: pl.DataFrame, from_zero: Collection[str]) -> pl.DataFrame:
    """A request counts from 0 if it shows a 0, or if its log does: its own 0 may be cut off."""
    ordinal = pl.col("ordinal")
    is_logged = ordinal.eq_missing(_ATTEMPT)
    shifts = (ordinal == 0) | (is_logged & _LOG.is_in(list(from_zero)))
    return calls.with_columns(ordinal + pl.coalesce(at("first", shifts), shifts).cast(pl.Int64))

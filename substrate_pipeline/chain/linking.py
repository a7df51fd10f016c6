"""Which calls are attempts at one request, and which follows which."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta

import polars as pl

from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.formats import Format, formats_that

LINKED_DAYS = 7
"""A call is linked with the attempts of this many days with calls, before and after its own."""
# An attempt number that starts over after this long is a new use of the request's key.
REUSE_GAP = timedelta(minutes=10)
# A log with fewer attempts numbered 1, and none numbered 0, may hold only the ends of requests.
_ONES_THAT_TELL = 3

_ATTEMPT, _LOG = pl.col("attempt"), pl.coalesce("file_id", "file")
_SAME_REQUEST = (pl.col("request") == pl.col("request").shift()).fill_null(False)
ANY_ATTEMPT = pl.coalesce("attempt", "ordinal")
"""A linked call's attempt number as logged, or else as its order gives it."""
IS_CLEAR = pl.col("linked") & ~pl.col("repeated") & ~pl.col("skipped")
"""Whether the log shows for sure if a linked call was retried."""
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
    formats: Mapping[str, Format] | None = None,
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
    return link(calls, link_by_order=link_by_order, from_zero=from_zero, formats=formats)


def link(
    calls: pl.DataFrame,
    *,
    link_by_order: bool,
    from_zero: Collection[str] | None = None,
    formats: Mapping[str, Format] | None = None,
) -> pl.DataFrame:
    """Return the calls, in their order, with these columns added:

    - `ordinal`: its attempt number, counted from 1;
    - `previous`, `following` and `first`: the row numbers of those attempts, where known;
    - `linked`, `repeated` (its request's order is unclear) and `skipped` (the next is missing);
    - `is_last`: whether it is its request's last attempt;
    - `restarts`: how often its request's logged counter has started over by then;
    - `among_steps`: whether its key was split into several requests, as an agent's steps are;
    - `is_traced`: whether it is a span, inside which an SDK may have retried;
    - `is_own`: false for a call that is there only as another's attempt.

    `from_zero` names the logs that count from 0. By default, these calls decide that. `formats`
    are the user's own.
    """
    calls = calls.with_columns(
        request=calls.get_column("request", default=pl.col("request_id").hash()),
        is_own=calls.get_column("is_own", default=True),
        is_traced=pl.col("format").is_in(formats_that("is_traced", formats)).fill_null(False),
        ordinal="attempt",
        among_steps=False,
    )
    if calls["attempt"].has_nulls():
        is_routed = pl.col("format").is_in(formats_that("links_attempts", formats))
        calls = _numbered_by_order(calls, is_routed.fill_null(False), everywhere=link_by_order)
    has_request = calls["request_id"].is_not_null()
    linked = has_request & calls["ordinal"].is_not_null()
    keys = calls.select("started_at", "request", "call_key", attempt="ordinal", failed=HAS_FAILED)
    keys = keys.with_row_index("row")
    found = _neighbours(_in_order(keys.filter(has_request)))
    found = keys.select("row").join(found, on="row", how="left", maintain_order="left")
    calls = calls.hstack(found.drop("row")).with_columns(
        pl.col("repeated", "skipped").fill_null(False),
        pl.col("restarts").fill_null(0),
        is_last=pl.col("is_last") & linked,
        linked=linked,
        ordinal=pl.coalesce("number", "ordinal"),
    )
    if from_zero is None:
        sums = calls.select(**FIRST_NUMBERS).group_by("log").sum()
        from_zero = logs_counting_from_zero({log: (z, o) for log, z, o in sums.rows()})
    return _counted_from_one(calls, from_zero)


def at(neighbour: str, value: str | pl.Expr) -> pl.Expr:
    """Return `value` at the `previous`, `following` or `first` attempt; null if there is none."""
    return (pl.col(value) if isinstance(value, str) else value).gather(pl.col(neighbour))


def _with_a_copy_per_day(calls: pl.DataFrame, numbers: Mapping[date, int]) -> pl.DataFrame:
    """Copy a request that spans over `LINKED_DAYS` for each own day, with the attempts in reach."""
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


def _numbered_by_order(
    calls: pl.DataFrame, is_routed: pl.Expr, *, everywhere: bool
) -> pl.DataFrame:
    """Number attempts by time where the log does not. An agent's next step is a new request."""
    is_meant = pl.col("request_id").is_not_null() & (is_routed | everywhere)
    lacking = calls.select(pl.col("request").filter(is_meant & _ATTEMPT.is_null())).to_series()
    if lacking.is_empty():
        return calls
    order = ("request", "started_at", "file", "line", "call_key")
    rows = (
        calls.select(*order, "request_id", "finish", "error", "input_tokens", is_routed=is_routed)
        .with_row_index("row")
        .filter(pl.col("request_id").is_not_null(), pl.col("request").is_in(lacking.implode()))
        .sort(order, nulls_last=True)
    )
    place = pl.int_range(pl.len())
    starts = ~_SAME_REQUEST | _ends_a_step().shift().fill_null(False)
    rows = rows.with_columns(start=pl.when(starts).then(place).forward_fill()).select(
        "row",
        ordinal=place - pl.col("start") + 1,
        request=pl.struct("request", "start").hash(),
        among_steps=(pl.col("start").min() != pl.col("start").max()).over("request"),
    )
    return calls.with_columns(
        calls[name].clone().scatter(rows["row"], rows[name]) for name in rows.columns[1:]
    )


def _ends_a_step() -> pl.Expr:
    """Return whether the next call under a key is a new request, and no retry of this one."""
    finish, prompt = pl.col("finish"), pl.col("input_tokens")
    goes_on = (finish == "tool_call") | ((finish == "stop") & (prompt != prompt.shift(-1)))
    # A router retries nothing that it has handed back.
    return ~HAS_FAILED & pl.when("is_routed").then(finish.ne_missing("filtered")).otherwise(goes_on)


def _in_order(keys: pl.DataFrame) -> pl.DataFrame:
    """Sort by request and attempt, with each use of a reused key as a request of its own."""
    # One key sorts faster than two, and hashes lie too far apart for requests to interleave.
    order = (keys["request"] + (keys["attempt"] + 1).fill_null(0).cast(pl.UInt64)).arg_sort()
    keys = keys.rechunk()[order].with_columns(restarts=pl.lit(0, pl.UInt32))
    elapsed = pl.col("started_at").diff()
    suspect = _SAME_REQUEST & ((_ATTEMPT.diff() == 0) | (elapsed < -REUSE_GAP))
    reused = keys.select(pl.col("request").filter(suspect).unique()).to_series()
    if reused.is_empty():
        return keys
    is_reused = pl.col("request").is_in(reused.implode())
    starts_over = ((elapsed > REUSE_GAP) & (_ATTEMPT.diff() <= 0)).fill_null(False)
    uses = (
        keys.filter(is_reused)
        .sort("request", "started_at", "attempt", "call_key")
        .with_columns(request=pl.struct("request", use=starts_over.cum_sum()).hash())
    )
    counted = _counted_on(uses).sort("request", "attempt", maintain_order=True)
    return pl.concat([keys.filter(~is_reused), counted])


def _counted_on(by_time: pl.DataFrame) -> pl.DataFrame:
    """Where a counter starts over after failures, one retry loop ran inside another: count on."""
    restarts = _SAME_REQUEST & (_ATTEMPT.first().over("request") == _ATTEMPT) & (_ATTEMPT <= 1)
    is_later = pl.col("started_at").diff() > timedelta(0)
    follows = is_later & ((_ATTEMPT.diff() == 1) | (restarts & pl.col("failed").shift()))
    marked = by_time.with_columns(
        restarts=restarts.fill_null(False), fits=(~_SAME_REQUEST | follows).fill_null(False)
    )
    is_nested = pl.col("fits").all().over("request")
    counted = (_ATTEMPT.first() + pl.int_range(pl.len())).over("request")
    return marked.with_columns(
        attempt=pl.when(is_nested).then(counted).otherwise(_ATTEMPT),
        restarts=(pl.col("restarts") & is_nested).cum_sum().over("request"),
    ).drop("fits")


def _neighbours(keys: pl.DataFrame) -> pl.DataFrame:
    """Return the columns that link each call, given calls in the order of `_in_order`."""
    row, step = pl.col("row"), pl.col("step")
    keys = keys.with_columns(same=_SAME_REQUEST, step=pl.when(_SAME_REQUEST).then(_ATTEMPT.diff()))
    # A call without a number, among numbered ones, might be any of their retries.
    unclear = keys.filter((step == 0) | _ATTEMPT.is_null())["request"].unique()
    keys = keys.with_columns(repeated=pl.col("request").is_in(unclear.implode()))
    is_clear = ~pl.col("repeated")
    return keys.select(
        "row",
        "repeated",
        "restarts",
        number=_ATTEMPT,
        is_last=~pl.col("same").shift(-1, fill_value=False),
        previous=pl.when(is_clear & (step == 1)).then(row.shift()),
        following=pl.when(is_clear & (step.shift(-1) == 1)).then(row.shift(-1)),
        first=pl.when(is_clear).then(pl.when(~pl.col("same")).then(row).forward_fill()),
        skipped=step.shift(-1) > 1,
    )


def _counted_from_one(calls: pl.DataFrame, from_zero: Collection[str]) -> pl.DataFrame:
    """Add 1 where a request shows a 0, or its log counts from 0, since its own 0 may be cut off."""
    ordinal = pl.col("ordinal")
    is_logged = ordinal.eq_missing(_ATTEMPT)
    shifts = (ordinal == 0) | (is_logged & _LOG.is_in(list(from_zero)))
    return calls.with_columns(ordinal + pl.coalesce(at("first", shifts), shifts).cast(pl.Int64))

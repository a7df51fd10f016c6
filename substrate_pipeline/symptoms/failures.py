"""Failed calls by their cause, and the spells in which those are too many to be chance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

from substrate_pipeline.calls.error_classes import IS_OUT_OF_CREDIT
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.calls.values import INSTANT
from substrate_pipeline.findings.finding import Findings, Rule
from substrate_pipeline.results.calls import FailureCounts

CALLS_FAILED = Rule(
    "calls_failed",
    "symptoms",
    "warning",
    meaning="More calls failed for one cause than the odd failure explains. It is an error if no "
    "call of the source was ever answered.",
    advice="Credit, keys and bad requests need a repair. For a passing error, pause and retry, "
    "and then fall back to another model.",
    details="A model's day is scanned for stretches in which far more than 3% of its requests got "
    "no answer, or far more than 30% met the failure although a retry may have healed it. Three "
    "requests that were lost for lack of credit or credentials are always enough. A failure whose "
    "retry the log does not link counts as lost.",
    harm=1,
)
_COUNTS = ("calls", "linked_requests", "unanswered", "calls_between", "calls_after")
_EXAMPLE = {"file": pl.String, "line": pl.Int64, "file_id": pl.String, "error": pl.String}
FAILURE_COLUMNS = pl.Schema(
    {"day": pl.Date, "cause": pl.String, "in_spell": pl.Boolean, "model": pl.String}
    | dict.fromkeys(_COUNTS, pl.Int64)
    | {"first": INSTANT, "last": INSTANT}
    | _EXAMPLE
)
"""One day's failures of one cause: those in its spell, or the others."""
_IN_WORDS = {
    "rate_limit": "a rate limit",
    "timeout": "a time-out",
    "server": "a server error",
    "connection": "a lost connection",
    "bad_request": "a bad request",
    "auth": "refused credentials",
    "not_found": "an unknown model or address",
    "context_window": "a prompt that is too long",
    "content_policy": "a content filter",
}
_FEWEST_FOR_THE_ACCOUNT, _FEWEST_THAT_END_IT = 3, 5
_FALSE_ALARMS_PER_DAY, _SMALLEST_DAY = 0.001, 20
_ACROSS_MIDNIGHT = timedelta(minutes=10)
_HAS_AN_ERROR = pl.col("error").is_not_null()
_PLACE, _CAUSE = pl.col("place"), pl.col("cause")


class _Shares(NamedTuple):
    """The share of requests that may meet a failure in health, and one that is a spell."""

    usual: float
    grave: float


_SCANS = {"is_lost": _Shares(0.03, 0.25), "is_first": _Shares(0.3, 0.9)}


def failures(calls: pl.DataFrame, is_linked: pl.Expr) -> pl.DataFrame:
    """Return the rows of `FAILURE_COLUMNS` for the own calls. The others may hold their retries."""
    if not calls.select(_HAS_AN_ERROR.any()).item():
        return FAILURE_COLUMNS.to_frame()
    failed = _failed_calls(calls, is_linked)
    spells = [
        (day, cause, own["place"][start], own["place"][end])
        for name, shares in _SCANS.items()
        for (day, cause, _), own in failed.filter(name).group_by("day", "cause", "model")
        for start, end in _stretches(own["turn"].to_list(), shares)
    ]
    is_the_accounts = pl.col("needs_a_person") & pl.col("is_lost")
    of_accounts = failed.filter(
        is_the_accounts.sum().over("day", "cause") >= _FEWEST_FOR_THE_ACCOUNT
    )
    spells += of_accounts.select("day", "cause", "place", end="place").rows()
    schema = {"day": pl.Date, "cause": pl.String, "start": pl.Int64, "end": pl.Int64}
    spans = pl.DataFrame(spells, schema, orient="row").group_by("day", "cause")
    failed = failed.join(
        spans.agg(pl.col("start").min(), pl.col("end").max()), on=["day", "cause"], how="left"
    )
    # A request's earlier and later attempts belong with the one that the scan saw.
    in_spell = (
        _PLACE.is_between("start", "end").fill_null(False).any().over("day", "cause", "request")
    )
    is_counted = pl.col("is_linked") & pl.col("is_first")
    counted = (
        failed.sort("place")
        .group_by("day", "cause", in_spell=in_spell)
        .agg(
            pl.col(*_EXAMPLE).first(),
            model=pl.when(pl.col("model").n_unique() == 1).then(pl.col("model").first()),
            calls=pl.len(),
            linked_requests=is_counted.sum(),
            unanswered=(is_counted & pl.col("ended_in_failure")).sum(),
            calls_between=_PLACE.max() - _PLACE.min() + 1,
            calls_after=pl.col("calls_after").min(),
            first=pl.col("started_at").min(),
            last=pl.col("started_at").max(),
        )
    )
    return counted.select(FAILURE_COLUMNS.names()).cast(FAILURE_COLUMNS)


def _failed_calls(calls: pl.DataFrame, is_linked: pl.Expr) -> pl.DataFrame:
    """Return the own failures, each with its `place` among calls and `turn` among its model's.

    A call and its retries are one `request` and one turn, so that they cannot pass for an outage.
    """
    has_failed, key, number = pl.col("has_failed"), pl.col("key"), pl.int_range(pl.len())
    suspects = calls.select(pl.col("request_id").filter(_HAS_AN_ERROR).drop_nulls()).to_series()
    is_involved = _HAS_AN_ERROR | pl.col("request_id").is_in(suspects.implode()).fill_null(False)
    order = calls.select("day", "started_at", "line", MODEL.alias("model"), is_involved=is_involved)
    order = order.with_row_index("row").sort("day", "started_at", "line", maintain_order=True)
    involved = order.with_columns(
        place=number,
        calls_after=number.reverse().over("day"),
        others=(~pl.col("is_involved")).cum_sum().over("day", "model"),
    ).filter("is_involved")
    own = calls[involved["row"]].select(
        *("is_own", *_EXAMPLE),
        has_failed=_HAS_AN_ERROR,
        cause=_cause(),
        needs_a_person=IS_OUT_OF_CREDIT | (pl.col("error_class") == "auth"),
        is_linked=is_linked.fill_null(False),
        key=pl.coalesce("request_id", pl.col("call_key").cast(pl.String)),
    )
    # An agent's steps may share a key, and each answer ends one of them.
    step = (~has_failed).shift(fill_value=False).cum_sum().over(key)
    involved = involved.drop("line").hstack(own).with_columns(step=step)
    involved = involved.with_columns(request=pl.struct(key, "step").hash())
    is_a_turn = pl.struct("request", "model").is_first_distinct()
    return involved.with_columns(
        is_lost=pl.col("request").is_last_distinct(),
        is_first=pl.struct("request", "cause").is_first_distinct(),
        ended_in_failure=has_failed.last().over("request"),
        turn=pl.col("others") + is_a_turn.cum_sum().over("day", "model"),
    ).filter(has_failed, "is_own")


def _cause() -> pl.Expr:
    """Return a failure's cause as words that can follow "failed with"."""
    status = pl.when(pl.col("status") >= 400).then(pl.format("HTTP {}", "status"))
    said = (
        pl.coalesce("error_code", "error").str.extract(r"([A-Za-z][\w ]{2,40})\b").str.strip_chars()
    )
    words = pl.coalesce(
        pl.when(IS_OUT_OF_CREDIT).then(pl.lit("insufficient credit")),
        pl.col("error_class").replace_strict(_IN_WORDS, default=None),
        pl.when(status.is_null()).then(
            pl.when(said != "")
            .then(pl.format("the error `{}`", said))
            .otherwise(pl.lit("an error of no known kind"))
        ),
    )
    return pl.concat_str(status, words, separator=", ", ignore_nulls=True)


def _stretches(turns: Sequence[int], shares: _Shares) -> Iterator[tuple[int, int]]:
    """Yield the first and last index of each stretch of failures that `shares.grave` explains best.

    The score is the logarithm of the likelihood ratio. What it must reach rises with the number of
    requests so far, so later calls cannot undo a stretch.
    """
    gain = math.log(shares.grave / shares.usual)
    loss = math.log((1 - shares.usual) / (1 - shares.grave))
    score = best = needed = 0.0
    start = end = 0
    for index, (before, turn) in enumerate(zip([0, *turns], [*turns, math.inf], strict=True)):
        score -= loss * max(turn - before - 1, 0)
        if score <= max(best - needed, 0):
            if best >= needed > 0:
                yield start, end
            score, best, start = 0, 0, index
            needed = math.log(max(turn, _SMALLEST_DAY) * shares.usual / _FALSE_ALARMS_PER_DAY)
        if (score := score + gain) > best:
            best, end = score, index


def _with_spells(rows: pl.DataFrame, calls_by_day: Mapping[date, int]) -> pl.DataFrame:
    """Extend the spells across midnight, or to every failure if no call was ever answered."""
    if rows["calls"].sum() == sum(calls_by_day.values()):
        return rows.with_columns(in_spell=True, severity=pl.lit("error"))
    spells = rows.filter("in_spell").select("cause", "day", since="first", until="last")
    near = pl.concat(spells.with_columns(pl.col("day") + timedelta(step)) for step in (-1, 1))
    gaps = (pl.col("first") - pl.col("until"), pl.col("since") - pl.col("last"))
    touching = rows.join(near, on=["cause", "day"]).filter(
        pl.any_horizontal(gap.is_between(timedelta(), _ACROSS_MIDNIGHT) for gap in gaps)
    )
    key = pl.struct("day", "cause")
    is_touching = key.is_in(touching.select(key).to_series().implode())
    return rows.with_columns(pl.col("in_spell") | is_touching, severity=pl.lit("warning"))


def failure_findings(rows: pl.DataFrame, calls_by_day: Mapping[date, int]) -> pl.DataFrame:
    """Return a finding for each day of a spell. One that goes on overnight is one incident."""
    days = _with_spells(rows, calls_by_day).filter("in_spell").sort("cause", "day", "first")
    is_new = (_CAUSE.shift() != _CAUSE) | (pl.col("day").diff() > timedelta(days=1))
    found = [Findings.of()]
    for spell in days.with_columns(spell=is_new.fill_null(True).cum_sum()).partition_by("spell"):
        found.append(
            CALLS_FAILED.rows(
                spell.unique("day", keep="first", maintain_order=True),
                severity=pl.col("severity"),
                subject=pl.format("{}, {}", "cause", "day"),
                message=pl.col("error").fill_null(_CAUSE),
                cause=pl.lit(_summary(spell.to_dicts(), calls_by_day)),
            )
        )
    return pl.concat(found)


def _summary(days: list[dict[str, Any]], calls_by_day: Mapping[date, int]) -> str:
    calls, requests, unanswered, between, _ = (sum(it[n] for it in days) for n in _COUNTS)
    later = sum(count for day, count in calls_by_day.items() if day > days[-1]["day"])
    after = min(it["calls_after"] for it in days if it["day"] == days[-1]["day"]) + later
    # Where only some calls fail, a few answers at the end prove nothing.
    is_over = after >= max(_FEWEST_THAT_END_IT, 3 * between / calls)
    times: list[datetime] = sorted(it[end] for it in days for end in ("first", "last") if it[end])
    cause = days[0]["cause"] + ("," if "," in days[0]["cause"] else "")
    text = f"{calls:,} call{'s' * (calls > 1)} failed with {cause}"
    text += f" from {times[0]:%H:%M} UTC on {times[0]:%Y-%m-%d}" if times else ""
    if not is_over:
        text += " until the log ends"
    elif times:
        day = "" if times[-1].date() == times[0].date() else f" on {times[-1]:%Y-%m-%d}"
        text += f" to {times[-1]:%H:%M}{day}; it is over"
    else:
        text = f"{text.rstrip(',')}; it is over"
    if requests and unanswered:
        text += f"; {unanswered:,} request{'s' * (unanswered > 1)} got no answer"
    return text + ("; retries healed them all" if requests and not unanswered else "")


def failure_counts(rows: pl.DataFrame, calls_by_day: Mapping[date, int]) -> list[FailureCounts]:
    """Return the failures of each cause, the commonest first."""
    by_cause = (
        _with_spells(rows, calls_by_day)
        .group_by("cause")
        .agg(
            pl.col("calls").sum(),
            in_incidents=pl.col("calls").filter("in_spell").sum(),
            unanswered=pl.when(pl.col("linked_requests").sum() > 0).then(
                pl.col("unanswered").sum()
            ),
        )
    )
    ranked = by_cause.sort("calls", "cause", descending=[True, False])
    return list(map(FailureCounts.model_validate, ranked.to_dicts()))

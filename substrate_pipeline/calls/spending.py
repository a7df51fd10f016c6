"""Where a source's money went, by hour and by session, and what would save some of it."""

from datetime import datetime, timedelta
from typing import Any

import polars as pl

from substrate_pipeline.base.masking import masked
from substrate_pipeline.calls.conversations import SAME_CONVERSATION, turns
from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.calls.samples import MODEL_OR_UNNAMED
from substrate_pipeline.calls.values import INSTANT
from substrate_pipeline.results.calls import Period, Saving, Spender, Timeline

SPENDING_COLUMNS = pl.Schema(
    {"day": pl.Date, "kind": pl.String, "name": pl.String}
    | {"calls": pl.Int64, "failed": pl.Int64, "usd": pl.Float64, "first": INSTANT, "last": INSTANT}
)
"""The sums of one `hour`, `session`, `field` or kind of saving, or of all `sessions`, on a day."""
SESSIONS_KEPT = 1000
"""Only a day's dearest sessions are summed."""
TELLING_FIELDS = (
    *("started_at", "duration_ms", "cached_tokens", "session_id", "max_tokens"),
    *("model", "served_model"),
)
SHORTEST_CACHED_PREFIX = 1024
_CACHE_LIFE = timedelta(minutes=5)
_FEWEST_REPEATS, _FEWEST_TURNS, _GROWING_SHARE = 5, 3, 0.8
_LEAST_SHARE = {"uncached_prefix": 0.05, "history": 0.25}
_MOST_STEPS, _MOST_HOURS, _FEWEST_STEPS, _SPENDERS_SHOWN = 60, 72, 3, 3
_INPUT, _CACHED, _START = map(pl.col, ("input_tokens", "cached_tokens", "started_at"))
_SESSION, _BEFORE = pl.col("session_id"), pl.col("before")


def spending(priced: pl.DataFrame) -> pl.DataFrame:
    """Sum calls that have been through `with_costs` into rows of `SPENDING_COLUMNS`."""
    calls = priced.lazy()
    sums = {"calls": pl.len(), "failed": pl.col("error").count(), "usd": pl.col("usd").sum()}
    hours = calls.drop_nulls("started_at").group_by("day", name=_START.dt.hour())
    sessions = calls.drop_nulls("session_id").group_by("day", name=_SESSION).agg(**sums)
    dearest = sessions.sort("usd", "calls", "name", descending=True).group_by("day")
    fields = calls.group_by("day").agg(pl.col(TELLING_FIELDS).count())
    parts = {
        "hour": hours.agg(**sums, first=_START.min(), last=_START.max()),
        "session": dearest.head(SESSIONS_KEPT),
        "sessions": sessions.group_by("day").agg(pl.col("calls", "usd").sum()),
        "field": fields.unpivot(index="day", variable_name="name", value_name="calls"),
        **_savings(priced),
    }
    empty = SPENDING_COLUMNS.to_frame(eager=False)
    rows = pl.concat(
        [empty, *(it.with_columns(kind=pl.lit(kind)) for kind, it in parts.items())],
        how="diagonal_relaxed",
    )
    return rows.cast(SPENDING_COLUMNS).with_columns(pl.col("usd").round(9)).collect()


def _savings(priced: pl.DataFrame) -> dict[str, pl.LazyFrame]:
    calls = priced.filter(_SESSION.is_not_null() | pl.col("prefix_hash").is_not_null())
    # What is saved is a share of what was really paid, which may differ from the list price.
    paid = pl.when(pl.col("list_usd") > 0).then(pl.col("usd") / pl.col("list_usd"))
    calls = calls.with_columns(
        history=_history_tokens(calls),
        fresh_rate=pl.col("input_rate") * paid,
        read_rate=pl.col("read_rate") * paid,
        name=MODEL_OR_UNNAMED,
    )
    history, fresh, read = pl.col("history"), pl.col("fresh_rate"), pl.col("read_rate")
    from_cache = pl.min_horizontal(history, _CACHED.fill_null(0))
    resent = calls.lazy().filter(history > 0).group_by("day")
    uses_a_cache = (_CACHED.fill_null(1) + pl.col("cache_write_tokens").fill_null(0) > 0).any()
    by_model = priced.filter(~HAS_FAILED).group_by("day", name=MODEL_OR_UNNAMED)
    never_cached = by_model.agg(uses=uses_a_cache).filter(~pl.col("uses"))
    uncached = calls.filter(~HAS_FAILED).join(never_cached, on=["day", "name"], how="semi")
    repeated = pl.max_horizontal(
        pl.when(_is_warm("session_id")).then(history),
        pl.when(_is_warm("prefix_hash")).then(_INPUT * pl.col("prefix_share")),
    )
    repeats = uncached.lazy().sort(_START).with_columns(repeated=repeated)
    return {
        "history": resent.agg(
            calls=pl.len(), usd=(from_cache * read + (history - from_cache) * fresh).sum()
        ),
        "uncached_prefix": repeats.filter(pl.col("repeated") >= SHORTEST_CACHED_PREFIX)
        .group_by("day", "name")
        .agg(calls=pl.len(), usd=(pl.col("repeated") * (fresh - read)).sum()),
    }


def _is_warm(key: str) -> pl.Expr:
    """Return whether a call with the same key came so shortly before that a cache would hold it."""
    return pl.col(key).is_not_null() & (_START.diff().over("day", MODEL, key) <= _CACHE_LIFE)


def _history_tokens(calls: pl.DataFrame) -> pl.Series:
    """Return how much of each prompt repeats its session so far, if that session keeps growing."""
    in_order = turns(calls, "session_id").drop_nulls("session_id")
    grows = pl.when(SAME_CONVERSATION).then(_INPUT.shift() < _INPUT)
    steps = in_order.with_columns(grows=grows).drop_nulls("grows")
    is_a_conversation = (pl.col("grows").mean() >= _GROWING_SHARE) & (pl.len() >= _FEWEST_TURNS)
    steps = steps.filter(is_a_conversation.over("conversation"), "grows")
    tokens = steps.select(pl.min_horizontal(_BEFORE, _INPUT)).to_series()
    return pl.zeros(calls.height, pl.Int64, eager=True).scatter(steps["row"], tokens)


def period_of(rows: pl.DataFrame) -> Period | None:
    """Return when the first and the last call started, if any call has a time."""
    first, last = rows.select(pl.col("first").min(), pl.col("last").max()).row(0)
    return Period(first=first, last=last) if first else None


def timeline_of(rows: pl.DataFrame) -> Timeline | None:
    """Return the last hours or days, if the calls span enough of them to show a course."""
    if not (period := period_of(rows)):
        return None
    by_hour = period.last - period.first < timedelta(hours=_MOST_HOURS - 1)
    step = timedelta(hours=1) if by_hour else timedelta(days=1)
    hours = rows.filter(kind="hour").group_by(start=pl.col("first").dt.truncate(step))
    sums: dict[datetime, Any] = {
        start: rest for start, *rest in hours.agg(pl.col("calls", "failed", "usd").sum()).rows()
    }
    count = (max(sums) - min(sums)) // step + 1
    starts = [
        max(sums) - step * back for back in range(count if by_hour else min(count, _MOST_STEPS))
    ]
    if len(starts) < _FEWEST_STEPS:
        return None
    calls, failed, usd = zip(*(sums.get(it, (0, 0, 0)) for it in reversed(starts)), strict=True)
    return Timeline(
        step="hour" if by_hour else "day",
        start=starts[-1],
        calls=calls,
        failed=failed,
        cost_usd=[round(each, 9) for each in usd],
    )


def dearest_sessions(rows: pl.DataFrame) -> list[Spender]:
    """Return the sessions that cost the most, if there are several."""
    sums = rows.filter(kind="session").group_by("name").agg(pl.col("calls", "usd").sum())
    dearest = sums.filter(pl.col("usd") > 0).sort("usd", "name", descending=[True, False])
    return [
        Spender(by="session", value=masked(name), calls=calls, cost_usd=round(usd, 9))
        for name, calls, usd in (dearest.head(_SPENDERS_SHOWN).rows() if sums.height > 1 else ())
    ]


def savings_of(rows: pl.DataFrame, total_usd: float) -> list[Saving]:
    """Return what the log shows could be spent less on, the most first."""
    wholes = {"history": float(rows.filter(kind="sessions")["usd"].sum())}
    sums = rows.filter(pl.col("kind").is_in(list(_LEAST_SHARE))).group_by("kind", "name")
    sums_by_size = sums.agg(pl.col("calls", "usd").sum()).sort("usd", "name", descending=True)
    savings = [
        Saving(what=kind, model=name, calls=calls, usd=round(usd, 9), share=round(usd / whole, 4))
        for kind, name, calls, usd in sums_by_size.rows()
        if calls >= _FEWEST_REPEATS and (whole := wholes.get(kind, total_usd))
    ]
    return [it for it in savings if it.share >= _LEAST_SHARE[it.what]]


def fields_logged(rows: pl.DataFrame) -> set[str]:
    """Return those of `TELLING_FIELDS` that any call has."""
    return set(rows.filter(pl.col("calls") > 0, kind="field")["name"])

"""Money that buys nothing: a cache that is never read, and a logged cost that cannot be right."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.calls.prices import LOGGED_COST
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.symptoms.symptom import Observed, observed

CACHE_NOT_READ = Rule(
    "cache_not_read",
    "symptoms",
    "warning",
    meaning="Calls keep paying to write a prompt cache, and none reads it while it is warm.",
    advice="Keep the prompt's start the same: move times, ids and changing tools after the "
    "cache's breakpoint.",
    details="It takes 5 writes to a warm cache on a day with no read, or 30 in a row. Calls that "
    "are over 5 minutes apart, or run side by side, pass.",
)
COST_MISMATCH = Rule(
    "cost_mismatch",
    "symptoms",
    "warning",
    meaning="A logged cost cannot follow from the call's tokens and the model's price.",
    advice="Check how the logger prices cached tokens, its unit, and that it logs no running "
    "total. If the price is your own, give it under `[[prices]]`.",
    details="It takes over 2.25 times the price, under 2% of it, or cached tokens that are "
    "charged twice. Discounts, batches, priority tiers, fees for tools and OpenRouter's own bill "
    "pass.",
)
# A few unread writes count only if the whole day has no read, since new sessions start cold.
FEWEST_ALL_DAY, FEWEST_IN_A_ROW = 5, 30
# Priority tiers double a price, regions add a tenth, and a batch of cached tokens is a twentieth.
HIGHEST_RATIO, LOWEST_RATIO = 2.25, 0.02

_CACHE_LIFE, _TIME_TO_WRITE_MS = timedelta(minutes=5), 2000
_TOOL_FEES, _MOST_IN_FEES = (0.0025, 0.014), 1.0
_SMALLEST_GAP_USD = 0.0001
_NOT_BY_TEXT_TOKENS = r"(?i)audio|realtime|image|tts|search|sonar|research"
_READ, _WRITTEN = pl.col("cached_tokens").fill_null(0), pl.col("cache_write_tokens").fill_null(0)
_START, _LIST = pl.col("started_at"), pl.col("list_usd")


def observe(calls: pl.DataFrame) -> Iterator[Observed]:
    """Check calls that have been through `with_costs`."""
    yield _unread_caches(calls)
    yield _mismatches(calls)


def _unread_caches(calls: pl.DataFrame) -> Observed:
    has_evidence = pl.all_horizontal(
        pl.col("cache_write_tokens", "cached_tokens", "started_at").is_not_null()
    )
    using = calls.filter("is_own", has_evidence, _READ + _WRITTEN > 0)
    using = using.with_columns(lane=pl.struct("day", MODEL, "tags").hash())
    using = using.sort("lane", _START, "file", "line")
    lane, gap = pl.col("lane"), _START.diff()
    is_ready = gap.dt.total_milliseconds() >= pl.col("duration_ms").shift().fill_null(
        _TIME_TO_WRITE_MS
    )
    marked = using.with_columns(
        is_warm=(lane == lane.shift()) & (gap <= _CACHE_LIFE) & is_ready,
        streak=((_READ > 0) | lane.ne_missing(lane.shift())).cum_sum(),
        is_never_read=(_READ.sum() == 0).over("lane"),
    ).filter(_READ == 0)
    premium = _WRITTEN * (pl.col("write_rate") - pl.col("input_rate"))
    streaks = marked.with_columns(
        warm=pl.col("is_warm").sum().over("streak"),
        writes=pl.len().over("streak"),
        written=_WRITTEN.sum().over("streak"),
        wasted=premium.clip(lower_bound=0).sum().over("streak"),
    ).filter(pl.col("streak").is_first_distinct())
    fewest = pl.when("is_never_read").then(FEWEST_ALL_DAY).otherwise(FEWEST_IN_A_ROW)
    message = "{} calls in a row wrote {} tokens to the cache, and read none"
    return observed(
        CACHE_NOT_READ,
        has_evidence,
        streaks.filter(pl.col("warm") >= fewest),
        message=pl.format(message, "writes", "written"),
        wasted_usd=pl.col("wasted"),
        wasted_call=pl.lit(None),
    )


def _mismatches(calls: pl.DataFrame) -> Observed:
    models = calls.select(MODEL.filter(pl.col("cost_usd") > 0).unique()).to_series()
    by_text_tokens = models.filter(~models.str.contains(_NOT_BY_TEXT_TOKENS))
    has_evidence = (
        (LOGGED_COST > 0)
        & (_LIST > 0)
        # Server-side tools and further answers leave this null, and have costs of their own.
        & pl.all_horizontal(pl.col("input_tokens", "budgeted_tokens").is_not_null())
        # OpenRouter's figure is its bill, which no logger has worked out.
        & (pl.col("contract") != "openrouter")
        & MODEL.is_in(by_text_tokens.implode())
    )
    surplus, cached_in_full = LOGGED_COST - _LIST, _READ * pl.col("input_rate")
    is_twice = (cached_in_full > _LIST / 20) & (
        (surplus - cached_in_full).abs() <= LOGGED_COST / 200
    )
    is_fee = (surplus <= _MOST_IN_FEES) & pl.any_horizontal(
        (surplus - (surplus / fee).round() * fee).abs() < _SMALLEST_GAP_USD / 10
        for fee in _TOOL_FEES
    )
    is_rounded_up = (surplus < 0.01) & (LOGGED_COST.round(2) == LOGGED_COST)
    is_too_high = (LOGGED_COST > _LIST * HIGHEST_RATIO) & ~is_fee & ~is_rounded_up
    is_off = is_twice | is_too_high | (LOGGED_COST < _LIST * LOWEST_RATIO)
    faulty = calls.filter(has_evidence, surplus.abs() > _SMALLEST_GAP_USD).filter(is_off)
    return observed(
        COST_MISMATCH,
        has_evidence,
        faulty,
        message=pl.format(
            "logged as {}, but its tokens give {}", _dollars(LOGGED_COST), _dollars(_LIST)
        ),
        cause=pl.when(is_twice).then(pl.lit("Cached tokens are charged twice in the logged cost")),
        wasted_usd=pl.lit(None),
    )


def _dollars(amount: pl.Expr) -> pl.Expr:
    """Return an amount as text, to four significant digits."""
    digits = amount.round_sig_figs(4).cast(pl.Decimal(24, 10)).cast(pl.String)
    return "$" + digits.str.strip_chars_end("0").str.strip_suffix(".")

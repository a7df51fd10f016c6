"""Retries that cannot help: too early, of a request that must fail, or inside other retries."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from substrate_pipeline.calls.error_classes import HAS_FAILED, IS_OUT_OF_CREDIT, PERMANENT
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.chain.linking import at
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.symptoms.symptom import IS_NUMBERED, Linking, Observed, observed

RETRIED_TOO_EARLY = Rule(
    "retried_too_early",
    "symptoms",
    "warning",
    meaning="A retry went to the same model before the server's `Retry-After` had passed.",
    advice="Wait at least as long as `Retry-After` says, or go to another deployment.",
    details="It needs linked attempts, their times and the server's wait. A retry to another "
    "model or deployment passes.",
)
RETRIED_IN_VAIN = Rule(
    "retried_in_vain",
    "symptoms",
    "warning",
    meaning="A request with a permanent error was sent to the same model again, unchanged, and "
    "failed in the same way.",
    advice="Retry only passing rate limits, time-outs and server errors. Shorten a prompt that "
    "overflows.",
    details="It needs linked attempts. A fallback passes, and so does a retry with a lower budget "
    "or a prompt that may be shorter. HTTP 402 is permanent, and so is a 429 with the code "
    "`insufficient_quota`.",
)
RETRIES_MULTIPLIED = Rule(
    "retries_multiplied",
    "symptoms",
    "warning",
    meaning="A request's attempt counter starts over on the same model, so one retry loop runs "
    "inside another.",
    advice="Retry in one place: set the SDK's `max_retries` to 0, or drop your own loop.",
    details="It needs attempt numbers. A fallback may start a counter of its own.",
)
MAY_BE_RETRIED = HAS_FAILED & pl.col("request_id").is_not_null()

# Attempts that lie further apart than this are no reaction to each other.
_LONGEST_GAP = timedelta(hours=1)
_CLOCK_SLACK_SECONDS = 0.1
_START, _CLASS, _WAIT = map(pl.col, ("started_at", "error_class", "retry_after_seconds"))
_GAP = _START - at("previous", _START)
_IS_SAME_TARGET = (
    MODEL.eq_missing(at("previous", MODEL))
    & pl.col("deployment").eq_missing(at("previous", "deployment"))
    & (_GAP <= _LONGEST_GAP).fill_null(pl.col("day") == at("previous", "day"))
)


def observe(attempts: pl.DataFrame, linking: Linking) -> Iterator[Observed]:
    """Check linked calls, which must include all attempts of each request that had a failure."""
    yield _too_early(attempts, linking.is_linked)
    yield _in_vain(attempts, linking.is_linked)
    yield _multiplied(attempts, IS_NUMBERED)


def _too_early(attempts: pl.DataFrame, is_linked: pl.Expr) -> Observed:
    # From start to start, since a log does not say whether its time is a call's start or its end.
    waited, asked = pl.col("waited"), pl.col("asked")
    is_rounded = (_START.dt.microsecond() == 0) & (at("previous", _START).dt.microsecond() == 0)
    slack = pl.when(is_rounded).then(1.0).otherwise(_CLOCK_SLACK_SECONDS)
    early = attempts.with_columns(
        waited=_GAP.dt.total_milliseconds() / 1000,
        asked=at("previous", pl.when(HAS_FAILED).then(_WAIT)),
    ).filter(_IS_SAME_TARGET, waited >= 0, waited + slack < asked)
    return observed(
        RETRIED_TOO_EARLY,
        is_linked & _WAIT.is_not_null() & _START.is_not_null(),
        early,
        message=pl.format(
            "retried after {} s, but the server asked for {} s", waited.round(1), asked
        ),
        wasted_usd=pl.when(HAS_FAILED).then("usd"),
    )


def _in_vain(attempts: pl.DataFrame, is_linked: pl.Expr) -> Observed:
    def is_same(name: str) -> pl.Expr:
        return pl.col(name) == at("previous", name)

    # A shorter prompt may overflow again with the same words, unless they give its length.
    words_tell = (_CLASS != "context_window") | (pl.col("error").str.count_matches("#{4,}") > 1)
    is_unchanged = pl.coalesce(
        is_same("request_hash"), is_same("prompt_size"), is_same("error_hash") & words_tell
    )
    repeated = attempts.filter(
        (_CLASS.is_in(PERMANENT) & is_same("error_class") & is_unchanged)
        | (IS_OUT_OF_CREDIT & at("previous", IS_OUT_OF_CREDIT)),
        _IS_SAME_TARGET,
        is_same("max_tokens").fill_null(True),
    )
    kind = pl.when(IS_OUT_OF_CREDIT).then(pl.lit("insufficient credit")).otherwise(_CLASS)
    status = pl.concat_str(kind, "status", separator=", ", ignore_nulls=True)
    return observed(
        RETRIED_IN_VAIN,
        is_linked,
        repeated,
        message=pl.format("sent again unchanged after a permanent error ({})", status),
    )


def _multiplied(attempts: pl.DataFrame, is_numbered: pl.Expr) -> Observed:
    attempt = pl.col("attempt")
    starts_over = (attempt < at("previous", attempt)) & _IS_SAME_TARGET
    extra = (
        attempts.with_columns(starts_over=starts_over)
        .filter(pl.col("restarts") > 0)
        .filter(pl.col("starts_over").any().over("first", "restarts"))
    )
    message = "the counter started over, so attempt {} is really attempt {} of this request"
    return observed(
        RETRIES_MULTIPLIED, is_numbered, extra, message=pl.format(message, attempt, "ordinal")
    )

"""The third witness: what production did after each call, against what the chain prescribes."""

from datetime import datetime, timedelta

import polars as pl

from substrate_pipeline.calls.error_classes import HAS_FAILED, PERMANENT
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.linking import IS_CLEAR, at
from substrate_pipeline.chain.rules.fallbacks import Fallbacks
from substrate_pipeline.chain.verdict_table import DOUBTS, FAULTS, OUTCOMES
from substrate_pipeline.chain.witnesses.expectations import expect

_SHOULD_RETRY, _RETRIED = pl.col("decision") == "retry", pl.col("retried")
_GROUP, _RETRY_GROUP = pl.col("model_group"), pl.col("retry_group")
_SHOULD_MOVE = (pl.col("next_model") != _GROUP).fill_null(False)


def judge_production(
    chain: Chain, calls: pl.DataFrame, as_of: datetime, pending: timedelta | None
) -> pl.DataFrame:
    """Add the columns of `ChainVerdicts` that judge production to linked and decided calls."""
    calls = with_next_attempt(calls)
    if not chain.given:
        return calls.with_columns(
            production=pl.lit("not_judged", pl.Enum(OUTCOMES)),
            wasted_tokens=0,
            **dict.fromkeys(("fault", "wrong_model", "doubt", "due_at", "setting")),
        )
    calls = expect(chain, calls).with_columns(
        expected_retry_max_tokens=at("following", "expected_max_tokens"),
        retry_misrouted=at("following", "misrouted"),
    )
    calls = calls.with_columns(_departures(chain)).with_columns(setting=_setting(chain))
    calls = calls.with_columns(doubt=_doubt(chain)).with_columns(
        pl.when(pl.col("doubt") == "setting").then(pl.col("setting")),
        due_at=pl.when(pl.col("doubt").is_null()).then(_due_at(as_of, pending)),
    )
    calls = calls.with_columns(fault=_fault(), misrouted=_is_misrouted())
    misrouted, outside = pl.col("misrouted"), pl.col("outside_its_group")
    return calls.with_columns(
        wrong_model=pl.coalesce(misrouted | outside, misrouted, outside)
    ).with_columns(
        production=first_of(
            OUTCOMES,
            wrong=pl.col("fault").is_not_null() | pl.col("wrong_model"),
            pending=pl.col("due_at").is_not_null(),
            cannot_tell=pl.col("doubt").is_not_null(),
            as_expected=pl.lit(True),
        ),
        wasted_tokens=_wasted_tokens(),
    )


def with_next_attempt(linked: pl.DataFrame) -> pl.DataFrame:
    """Add whether each call was `retried`, and that retry's budget and group."""
    return linked.with_columns(
        retried=pl.when(IS_CLEAR).then(pl.col("following").is_not_null()),
        retry_max_tokens=at("following", "max_tokens"),
        retry_group=at("following", _GROUP),
    )


def _departures(chain: Chain) -> list[pl.Expr]:
    """Return whether production `stayed` on a group when it should fall back, or `left` early."""
    # `fallback_model` says where a retry goes, and not how many a model gets.
    limits_tries = pl.lit(chain.counts_tries) | pl.col("error_class").is_in(PERMANENT)
    is_astray = _SHOULD_RETRY & pl.col("retry_misrouted")
    stayed = is_astray & _SHOULD_MOVE & (_RETRY_GROUP == _GROUP) & limits_tries
    left = is_astray & ~_SHOULD_MOVE & (_RETRY_GROUP != _GROUP) & chain.counts_tries
    return [stayed.fill_null(False).alias("stayed"), left.fill_null(False).alias("left")]


def _setting(chain: Chain) -> pl.Expr:
    """Return the name of the `cannot_tell` rule that leaves open what follows a call."""
    targets = {g for rule in chain.rules() if isinstance(rule, Fallbacks) for g in rule.targets()}
    is_astray = ~_SHOULD_RETRY | pl.col("retry_misrouted")
    # Where groups are skipped, even the one that the request began on may be missing from the log.
    jumped = is_astray & (_RETRY_GROUP != _GROUP) & _RETRY_GROUP.is_in(sorted(targets))
    may_have_skipped = (_SHOULD_RETRY & ~_RETRIED) | jumped
    return pl.coalesce("anything_allowed_by", pl.when(may_have_skipped).then("skips_allowed_by"))


def _is_misrouted() -> pl.Expr:
    """Clear `misrouted` where the attempt before already has a finding or a doubt for that."""
    is_fault = pl.col("stayed") | pl.col("left")
    is_settled = at("previous", is_fault | pl.col("setting").is_not_null()).fill_null(False)
    return pl.when(~is_settled).then("misrouted")


def _due_at(as_of: datetime, pending: timedelta | None) -> pl.Expr:
    if pending is None:
        return pl.lit(None, pl.Datetime("us", "UTC"))
    # A call with no time may have been made as late as the end of its day.
    end_of_day = pl.col("day").cast(pl.Datetime("us", "UTC")) + timedelta(days=1)
    due_at = pl.coalesce("started_at", end_of_day) + pending
    return pl.when(_SHOULD_RETRY & ~_RETRIED & (due_at > as_of)).then(due_at)


def _doubt(chain: Chain) -> pl.Expr:
    retry_budget, expected_budget = pl.col("retry_max_tokens"), pl.col("expected_retry_max_tokens")
    lacks_budget = (retry_budget == expected_budget).is_null()
    if not chain.writers("max_tokens") and not chain.writers("next_max_tokens"):
        lacks_budget = pl.lit(False)
    elif chain.counts_tries:
        lacks_budget &= ~HAS_FAILED
    starts = [rule.starts for rule in chain.rules("after")]
    begins = min(filter(None, starts)) if starts and all(starts) else None
    lacks_retry = _SHOULD_RETRY & ~_RETRIED
    is_only_span = pl.col("is_traced") & pl.col("attempt").is_null() & (pl.col("ordinal") == 1)
    return first_of(
        DOUBTS,
        unlinked=~pl.col("linked"),
        repeated_attempt=pl.col("repeated"),
        skipped_attempt=pl.col("skipped"),
        no_decision=pl.col("decision").is_null(),
        before_the_chain=pl.col("started_at") < begins if begins else pl.lit(False),
        missing_field=pl.col("unsure"),
        setting=pl.col("setting").is_not_null(),
        inside_span=lacks_retry & HAS_FAILED & is_only_span,
        next_step=lacks_retry
        & pl.col("among_steps")
        & pl.col("finish").is_in(["stop", "tool_call"]),
        no_budget=_SHOULD_RETRY & _RETRIED & lacks_budget & ~pl.col("stayed"),
    )


def _fault() -> pl.Expr:
    is_judged = pl.col("doubt").is_null() & pl.col("due_at").is_null()
    retry_is_off = pl.col("retry_max_tokens") != pl.col("expected_retry_max_tokens")
    first_is_off = (pl.col("ordinal") == 1) & (
        pl.col("max_tokens") != pl.col("expected_max_tokens")
    )
    return first_of(
        FAULTS,
        missed_retry=is_judged & _SHOULD_RETRY & (~_RETRIED | pl.col("left")),
        unexpected_retry=is_judged & _RETRIED & (~_SHOULD_RETRY | pl.col("stayed")),
        wrong_budget=(is_judged & retry_is_off) | first_is_off,
    )


def _wasted_tokens() -> pl.Expr:
    """Return a call's tokens if it should not have been made, or a mistake left it unanswered."""
    fault, earlier_fault = pl.col("fault"), at("previous", "fault")
    starved = (pl.col("finish") == "length") & (
        pl.col("max_tokens") < pl.col("expected_max_tokens")
    )
    is_wasted = (fault == "missed_retry") | (earlier_fault == "unexpected_retry") | starved
    return pl.when(is_wasted).then(pl.sum_horizontal("input_tokens", "output_tokens")).otherwise(0)


def first_of(names: tuple[str, ...], **conditions: pl.Expr) -> pl.Expr:
    """Return the name of the first condition that holds, or null."""
    dtype = pl.Enum(names)
    return pl.coalesce(pl.when(holds).then(pl.lit(n, dtype)) for n, holds in conditions.items())

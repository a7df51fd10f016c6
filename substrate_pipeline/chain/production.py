"""The third witness: what production did after each call, against what the chain prescribes."""

from datetime import datetime, timedelta

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.expectations import expect
from substrate_pipeline.chain.linking import at
from substrate_pipeline.chain.verdict_table import DOUBTS, FAULTS, OUTCOMES

_SHOULD_RETRY = pl.col("decision") == "retry"
_RETRIED = pl.col("retried")


def judge_production(
    chain: Chain, calls: pl.DataFrame, as_of: datetime, pending: timedelta
) -> pl.DataFrame:
    """Adds production's columns of `ChainVerdicts` to linked and decided calls."""
    is_clear = pl.col("linked") & ~pl.col("repeated") & ~pl.col("skipped")
    calls = calls.with_columns(
        retried=pl.when(is_clear).then(pl.col("following").is_not_null()),
        retry_max_tokens=at("following", "max_tokens"),
    )
    if not chain.given:
        return calls.with_columns(
            production=pl.lit("not_judged", pl.Enum(OUTCOMES)),
            wasted_tokens=0,
            **dict.fromkeys(("fault", "wrong_model", "doubt", "due_at")),
        )
    calls = expect(chain, calls).with_columns(
        expected_retry_max_tokens=at("following", "expected_max_tokens"),
        wrong_model=pl.col("model") != pl.col("expected_model"),
    )
    due_at = _made_by() + pending
    calls = calls.with_columns(
        doubt=_doubt(chain),
        due_at=pl.when(_SHOULD_RETRY & ~_RETRIED & (due_at > as_of)).then(due_at),
    )
    calls = calls.with_columns(due_at=pl.when(pl.col("doubt").is_null()).then("due_at"))
    return calls.with_columns(fault=_fault()).with_columns(
        production=_first_of(
            OUTCOMES,
            wrong=pl.col("fault").is_not_null() | pl.col("wrong_model"),
            pending=pl.col("due_at").is_not_null(),
            cannot_tell=pl.col("doubt").is_not_null(),
            as_expected=pl.lit(True),
        ),
        wasted_tokens=_wasted_tokens(),
    )


def _made_by() -> pl.Expr:
    """A call with no time was made before the end of the day on which it was first read."""
    midnight = pl.col("day").cast(pl.Datetime("us", "UTC"))
    return pl.coalesce("started_at", midnight + timedelta(days=1))


def _doubt(chain: Chain) -> pl.Expr:
    budgets_match = pl.col("retry_max_tokens") == pl.col("expected_retry_max_tokens")
    starts = [rule.starts for rule in chain.rules("after")]
    begins = min(filter(None, starts)) if starts and all(starts) else None
    return _first_of(
        DOUBTS,
        unlinked=~pl.col("linked"),
        repeated_attempt=pl.col("repeated"),
        skipped_attempt=pl.col("skipped"),
        no_decision=pl.col("decision").is_null(),
        before_the_chain=pl.col("started_at") < begins if begins else pl.lit(False),
        missing_field=pl.col("unsure"),
        no_budget=_SHOULD_RETRY & _RETRIED & budgets_match.is_null(),
    )


def _fault() -> pl.Expr:
    is_judged = pl.col("doubt").is_null() & pl.col("due_at").is_null()
    retry_is_off = pl.col("retry_max_tokens") != pl.col("expected_retry_max_tokens")
    first_is_off = (pl.col("ordinal") == 1) & (
        pl.col("max_tokens") != pl.col("expected_max_tokens")
    )
    return _first_of(
        FAULTS,
        missed_retry=is_judged & _SHOULD_RETRY & ~_RETRIED,
        unexpected_retry=is_judged & ~_SHOULD_RETRY & _RETRIED,
        wrong_budget=(is_judged & retry_is_off) | first_is_off,
    )


def _wasted_tokens() -> pl.Expr:
    """A call's tokens, if it should not have been made or a fault left it without an answer."""
    fault, earlier_fault = pl.col("fault"), at("previous", "fault")
    starved = (pl.col("finish") == "length") & (
        pl.col("max_tokens") < pl.col("expected_max_tokens")
    )
    is_wasted = (fault == "missed_retry") | (earlier_fault == "unexpected_retry") | starved
    return pl.when(is_wasted).then(pl.sum_horizontal("input_tokens", "output_tokens")).otherwise(0)


def _first_of(names: tuple[str, ...], **conditions: pl.Expr) -> pl.Expr:
    """The name of the first condition that holds, or null."""
    dtype = pl.Enum(names)
    result = pl.lit(None, dtype)
    for name, condition in reversed(conditions.items()):
        result = pl.when(condition).then(pl.lit(name, dtype)).otherwise(result)
    return result

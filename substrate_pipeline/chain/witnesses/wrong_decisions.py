"""The findings on production's wrong decisions, each with what was expected and its cause."""

from collections.abc import Sequence

import polars as pl

from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.prices import Price, with_costs
from substrate_pipeline.chain.linking import ANY_ATTEMPT
from substrate_pipeline.chain.witnesses.disagreements import decision_text
from substrate_pipeline.findings.finding import Rule

MISSED_RETRY = Rule(
    "missed_retry",
    "chain",
    "error",
    meaning="The chain retries this call, but the log shows no further attempt, or a fallback "
    "that came too early.",
    advice="Look for a path in the dispatcher that returns without retrying, and check that every "
    "log file was given. If the policy has changed, date the rule with `until`.",
)
UNEXPECTED_RETRY = Rule(
    "unexpected_retry",
    "chain",
    "error",
    meaning="The chain accepts this call, gives up on it or falls back, but it was tried again.",
    advice="Check the dispatcher's attempt limit, and any retries in the client library. If the "
    "retry is intended, add its rule to the chain, such as `retry_on_error`.",
)
WRONG_BUDGET = Rule(
    "wrong_budget",
    "chain",
    "error",
    meaning="This call's retry was sent with another budget than the chain prescribes, or a first "
    "attempt with one that the `before` rules would have changed.",
    advice="Check that the dispatcher passes the new budget on, and that its factor and limits "
    "are the chain's. A retry with the same budget is usually cut off again.",
)
WRONG_MODEL = Rule(
    "wrong_model",
    "chain",
    "error",
    meaning="This call was sent to another model or group than the chain prescribes.",
    advice="Compare the dispatcher's aliases, groups and fallbacks with the chain's. Give the old "
    "alias an `until` when it is pointed at a new model.",
)
_FAULT, _GROUP, _CLASS = pl.col("fault"), pl.col("model_group"), pl.col("error_class")
_BUDGET, _EXPECTED_BUDGET = pl.col("retry_max_tokens"), pl.col("expected_retry_max_tokens")


def production_findings(judged: pl.DataFrame, prices: Sequence[Price]) -> list[pl.DataFrame]:
    """Return the findings for the own rows of `judge_production` whose `production` is `wrong`."""
    is_wrong = pl.col("is_own") & (pl.col("production") == "wrong")
    if (wrong := judged.with_row_index("row").filter(is_wrong)).is_empty():
        return []
    wrong = wrong.hstack(_waste(wrong, judged, prices))
    return [
        rule.rows(
            found,
            subject=call_subject(),
            attempt=ANY_ATTEMPT,
            expected=expected,
            actual=actual,
            message=pl.format("{}, the chain says {}; the log shows {}", context, expected, actual),
            cause=cause,
            wasted_usd=pl.lit(None) if rule is WRONG_MODEL else pl.col("wasted_usd"),
            wasted_call=pl.lit(None) if rule is WRONG_MODEL else pl.col("wasted_call"),
        )
        for rule, applies, context, expected, actual, cause in (*_retry_cases(), *_sending_cases())
        if (found := wrong.filter(applies)).height
    ]


def _waste(wrong: pl.DataFrame, judged: pl.DataFrame, prices: Sequence[Price]) -> pl.DataFrame:
    """Return the call that each fault wasted, which is that call or its retry, and its cost."""
    is_own = (_FAULT == "missed_retry") | (_BUDGET == _EXPECTED_BUDGET).fill_null(True)
    rows = wrong.select(
        pl.when((_FAULT == "unexpected_retry") | ~is_own).then("following").otherwise("row")
    ).to_series()
    calls = with_costs(judged[rows.fill_null(wrong["row"])], prices)
    return calls.select(
        wasted_call="call_key", wasted_usd=pl.when(pl.col("wasted_tokens") > 0).then("usd")
    )


_Case = tuple[Rule, pl.Expr, pl.Expr, pl.Expr, pl.Expr, pl.Expr]
"""A rule, the calls that raise it, and its context, expectation, actual outcome and cause."""


def _retry_cases() -> list[_Case]:
    retry_group, is_retried = pl.col("retry_group"), pl.col("retried")
    moved = pl.when(retry_group != _GROUP).then(pl.format("a fallback to {}", retry_group))
    stayed = pl.when(pl.col("next_model").is_not_null()).then(pl.format("a retry on {}", _GROUP))
    instead = pl.coalesce(moved, stayed, _retry(_BUDGET))
    stays = pl.when(is_retried).then(pl.format("retry on {}", _GROUP)).otherwise(decision_text())
    kind = pl.when(_CLASS.is_in(["bad_request", "context_window", "content_policy"]))
    what = pl.coalesce(
        kind.then(pl.lit("bad requests (HTTP 400)")),
        pl.when(_CLASS.is_in(["auth", "not_found"])).then(pl.format("`{}` errors", _CLASS)),
        pl.when(_CLASS.is_not_null()).then(pl.lit("failures that may pass")),
        pl.when(pl.col("finish") == "length").then(pl.lit("truncated answers")),
        pl.lit("answers"),
    )
    too_often = (
        pl.when(moved.is_not_null())
        .then(pl.format("Requests fall back to `{}` where the chain stops", retry_group))
        .when(what == "failures that may pass")
        .then(pl.lit("Failed calls get too many retries"))
        .otherwise(pl.format("Production retries {} more than the chain allows", what))
    )
    too_seldom = (
        pl.when(~is_retried & pl.col("next_model").is_not_null())
        .then(pl.format("The fallback to `{}` is not made", "next_model"))
        .otherwise(pl.format("Production retries {} less than the chain says", what))
    )
    missed = pl.when(is_retried).then(moved).otherwise(pl.lit("no retry"))
    return [
        (MISSED_RETRY, _FAULT == "missed_retry", _after(), stays, missed, too_seldom),
        (
            UNEXPECTED_RETRY,
            _FAULT == "unexpected_retry",
            _after(),
            decision_text(),
            instead,
            too_often,
        ),
    ]


def _sending_cases() -> list[_Case]:
    is_budget, is_misrouted = _FAULT == "wrong_budget", pl.col("misrouted").fill_null(False)
    in_retry = ((_BUDGET != _EXPECTED_BUDGET) & pl.col("doubt").is_null()).fill_null(False)
    is_fallback = pl.col("fallback").is_not_null()
    asked = pl.coalesce(
        pl.when(~is_fallback).then(pl.format("for `{}`", "requested_model")),
        pl.format("on attempt {}", "ordinal"),
    )
    went_to = pl.when(is_fallback).then(_GROUP).otherwise(pl.coalesce("model", _GROUP))
    which = pl.when(is_fallback).then(pl.lit("The fallback is")).otherwise(pl.lit("Calls go to"))
    return [
        (
            WRONG_BUDGET,
            is_budget & in_retry,
            _after(),
            _retry(_EXPECTED_BUDGET),
            _retry(_BUDGET),
            pl.lit("Retries are sent with another budget than the chain says"),
        ),
        (
            WRONG_BUDGET,
            is_budget & ~in_retry,
            pl.lit("on the first attempt"),
            pl.format("{} tokens", "expected_max_tokens"),
            pl.format("{} tokens", "max_tokens"),
            pl.lit("First attempts are sent with a budget that the chain would change"),
        ),
        (
            WRONG_MODEL,
            pl.col("wrong_model") & is_misrouted,
            asked,
            pl.col("expected_model"),
            went_to,
            pl.format("{} `{}` instead of `{}`", which, went_to, "expected_model"),
        ),
        (
            WRONG_MODEL,
            pl.col("wrong_model") & ~is_misrouted,
            pl.format("on attempt {}", "ordinal"),
            pl.format("a model of {}", _GROUP),
            pl.col("model"),
            pl.format("`{}` serves the group `{}`, which does not list it", "model", _GROUP),
        ),
    ]


def _after() -> pl.Expr:
    error = pl.concat_str(
        pl.lit("an error"),
        pl.format(
            " ({})", pl.concat_str(_CLASS, "status", separator=", ", ignore_nulls=True)
        ).replace({" (other)": None}),
        ignore_nulls=True,
    )
    ending = pl.coalesce(
        pl.format("`{}`", "finish_reason"),
        pl.when(pl.col("error").is_not_null()).then(error),
        pl.lit("no finish reason"),
    )
    return pl.format("after {} on attempt {}", ending, "ordinal")


def _retry(budget: pl.Expr) -> pl.Expr:
    return pl.format("retry with {} tokens", budget).fill_null("retry")

"""The findings on production's wrong decisions, each with what was expected and its cause."""

from collections.abc import Iterator, Sequence

import polars as pl

from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.prices import Price, with_costs
from substrate_pipeline.chain.linking import ANY_ATTEMPT
from substrate_pipeline.chain.witnesses.disagreements import decision_text
from substrate_pipeline.findings.finding import Findings, Rule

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
_RETRY_GROUP = pl.col("retry_group")
_FALLBACK = pl.when(_RETRY_GROUP != _GROUP).then(pl.format("a fallback to {}", _RETRY_GROUP))


def production_findings(judged: pl.DataFrame, prices: Sequence[Price]) -> list[pl.DataFrame]:
    """Return the findings for the own rows of `judge_production` whose `production` is `wrong`."""
    wrong = judged.with_row_index("row").filter("is_own", production="wrong")
    if wrong.is_empty():
        return []
    wasteful = wrong.hstack(_waste(wrong, judged, prices))
    return [
        _missed_retries(wasteful.filter(fault="missed_retry")),
        _unexpected_retries(wasteful.filter(fault="unexpected_retry")),
        *_wrong_budgets(wasteful.filter(fault="wrong_budget")),
        *_wrong_models(wrong.filter("wrong_model")),
    ]


def _waste(wrong: pl.DataFrame, judged: pl.DataFrame, prices: Sequence[Price]) -> pl.DataFrame:
    """Return the call that each fault wasted, which is that call or its retry, and its cost."""
    has_wrong_budget = (_FAULT != "missed_retry") & (_BUDGET != _EXPECTED_BUDGET)
    retry = pl.when((_FAULT == "unexpected_retry") | has_wrong_budget).then("following")
    calls = with_costs(judged[wrong.select(pl.coalesce(retry, "row")).to_series()], prices)
    return calls.select(
        wasted_call="call_key", wasted_usd=pl.when(pl.col("wasted_tokens") > 0).then("usd")
    )


def _findings(
    rule: Rule, calls: pl.DataFrame, *, when: pl.Expr, says: pl.Expr, shows: pl.Expr, cause: pl.Expr
) -> pl.DataFrame:
    """Return a finding for each call, with what the chain `says` and what the log `shows`."""
    if calls.is_empty():
        return Findings.of()
    return rule.rows(
        calls,
        subject=call_subject(),
        attempt=ANY_ATTEMPT,
        expected=says,
        actual=shows,
        message=pl.format("{}, the chain says {}; the log shows {}", when, says, shows),
        cause=cause,
    )


def _missed_retries(calls: pl.DataFrame) -> pl.DataFrame:
    return _findings(
        MISSED_RETRY,
        calls,
        when=_after(),
        says=pl.when("retried").then(pl.format("retry on {}", _GROUP)).otherwise(decision_text()),
        shows=pl.when("retried").then(_FALLBACK).otherwise(pl.lit("no retry")),
        cause=pl.when(~pl.col("retried"), pl.col("next_model").is_not_null())
        .then(pl.format("The fallback to `{}` is not made", "next_model"))
        .otherwise(pl.format("Production retries {} less than the chain says", _kind_of_call())),
    )


def _unexpected_retries(calls: pl.DataFrame) -> pl.DataFrame:
    stayed = pl.when(pl.col("next_model").is_not_null()).then(pl.format("a retry on {}", _GROUP))
    kind = _kind_of_call()
    return _findings(
        UNEXPECTED_RETRY,
        calls,
        when=_after(),
        says=decision_text(),
        shows=pl.coalesce(_FALLBACK, stayed, _retry(_BUDGET)),
        cause=pl.when(_FALLBACK.is_not_null())
        .then(pl.format("Requests fall back to `{}` where the chain stops", "retry_group"))
        .when(kind == "failures that may pass")
        .then(pl.lit("Failed calls get too many retries"))
        .otherwise(pl.format("Production retries {} more than the chain allows", kind)),
    )


def _wrong_budgets(calls: pl.DataFrame) -> Iterator[pl.DataFrame]:
    in_retry = ((_BUDGET != _EXPECTED_BUDGET) & pl.col("doubt").is_null()).fill_null(False)
    yield _findings(
        WRONG_BUDGET,
        calls.filter(in_retry),
        when=_after(),
        says=_retry(_EXPECTED_BUDGET),
        shows=_retry(_BUDGET),
        cause=pl.lit("Retries are sent with another budget than the chain says"),
    )
    yield _findings(
        WRONG_BUDGET,
        calls.remove(in_retry),
        when=pl.lit("on the first attempt"),
        says=pl.format("{} tokens", "expected_max_tokens"),
        shows=pl.format("{} tokens", "max_tokens"),
        cause=pl.lit("First attempts are sent with a budget that the chain would change"),
    )


def _wrong_models(calls: pl.DataFrame) -> Iterator[pl.DataFrame]:
    is_fallback, attempt = pl.col("fallback").is_not_null(), pl.format("on attempt {}", "ordinal")
    asked_for = pl.when(~is_fallback).then(pl.format("for `{}`", "requested_model"))
    went_to = pl.when(is_fallback).then(_GROUP).otherwise(pl.coalesce("model", _GROUP))
    which = pl.when(is_fallback).then(pl.lit("The fallback is")).otherwise(pl.lit("Calls go to"))
    yield _findings(
        WRONG_MODEL,
        calls.filter("misrouted"),
        when=pl.coalesce(asked_for, attempt),
        says=pl.col("expected_model"),
        shows=went_to,
        cause=pl.format("{} `{}` instead of `{}`", which, went_to, "expected_model"),
    )
    yield _findings(
        WRONG_MODEL,
        calls.remove("misrouted"),
        when=attempt,
        says=pl.format("a model of {}", _GROUP),
        shows=pl.col("model"),
        cause=pl.format("`{}` serves the group `{}`, which does not list it", "model", _GROUP),
    )


def _kind_of_call() -> pl.Expr:
    is_bad_request = _CLASS.is_in(["bad_request", "context_window", "content_policy"])
    return pl.coalesce(
        pl.when(is_bad_request).then(pl.lit("bad requests (HTTP 400)")),
        pl.when(_CLASS.is_in(["auth", "not_found"])).then(pl.format("`{}` errors", _CLASS)),
        pl.when(_CLASS.is_not_null()).then(pl.lit("failures that may pass")),
        pl.when(pl.col("finish") == "length").then(pl.lit("truncated answers")),
        pl.lit("answers"),
    )


def _after() -> pl.Expr:
    kind = pl.concat_str(_CLASS, "status", separator=", ", ignore_nulls=True)
    error = pl.format("an error ({})", kind).str.strip_suffix(" (other)")
    ending = pl.coalesce(
        pl.format("`{}`", "finish_reason"),
        pl.when(pl.col("error").is_not_null()).then(error),
        pl.lit("no finish reason"),
    )
    return pl.format("after {} on attempt {}", ending, "ordinal")


def _retry(budget: pl.Expr) -> pl.Expr:
    return pl.format("retry with {} tokens", budget).fill_null("retry")

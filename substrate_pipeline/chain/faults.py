"""Production's wrong decisions, as findings."""

import polars as pl

from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.chain.diff import outcome_text
from substrate_pipeline.findings.finding import Rule

MISSED_RETRY = Rule(
    "missed_retry",
    "chain",
    "error",
    meaning="The chain retries this call, but the log shows no further attempt.",
    advice="Look for a path in the dispatcher that returns without retrying, and check that every "
    "log file was given. If the policy has changed, date the rule with `until`.",
)
UNEXPECTED_RETRY = Rule(
    "unexpected_retry",
    "chain",
    "error",
    meaning="The chain accepts this call or gives up on it, but a further attempt followed.",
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
    meaning="This call was sent to another model than the chain prescribes.",
    advice="Compare the dispatcher's aliases and fallbacks with the chain's `model_alias` and "
    "`fallback_model`. Give the old alias an `until` when it is pointed at a new model.",
)


def fault_findings(wrong: pl.DataFrame) -> list[pl.DataFrame]:
    """`wrong` holds the rows of `judge_production` whose outcome is `wrong`."""
    fault = pl.col("fault")
    ending = pl.coalesce(pl.format("`{}`", "finish_reason"), pl.lit("an error"))
    ending = pl.when(pl.any_horizontal(pl.col("finish", "error").is_not_null())).then(ending)
    after = pl.format("after {} on attempt {}", ending.fill_null("no finish reason"), "ordinal")
    budget, expected_budget = pl.col("retry_max_tokens"), pl.col("expected_retry_max_tokens")
    retry = _retry(budget)
    in_retry = ((budget != expected_budget) & pl.col("doubt").is_null()).fill_null(False)
    first = pl.lit("on the first attempt")
    asked = pl.coalesce(
        pl.format("for `{}`", "requested_model"), pl.format("on attempt {}", "ordinal")
    )
    cases = [
        (MISSED_RETRY, fault == "missed_retry", after, outcome_text(), pl.lit("no retry")),
        (UNEXPECTED_RETRY, fault == "unexpected_retry", after, outcome_text(), retry),
        (WRONG_BUDGET, (fault == "wrong_budget") & in_retry, after, _retry(expected_budget), retry),
        (
            WRONG_BUDGET,
            (fault == "wrong_budget") & ~in_retry,
            first,
            pl.format("{} tokens", "expected_max_tokens"),
            pl.format("{} tokens", "max_tokens"),
        ),
        (WRONG_MODEL, pl.col("wrong_model"), asked, pl.col("expected_model"), pl.col("model")),
    ]
    return [
        rule.rows(
            faulty,
            subject=call_subject(),
            expected=expected,
            actual=actual,
            message=pl.format("{}, the chain says {}; the log shows {}", context, expected, actual),
        )
        for rule, applies, context, expected, actual in cases
        if (faulty := wrong.filter(applies)).height
    ]


def _retry(budget: pl.Expr) -> pl.Expr:
    return pl.format("retry with {} tokens", budget).fill_null("retry")

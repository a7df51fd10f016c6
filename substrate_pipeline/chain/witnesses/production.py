"""The third witness: what production did after each call, against what the chain prescribes."""

from datetime import datetime, timedelta

import polars as pl

from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import FIELDS
from substrate_pipeline.chain.linking import at
from substrate_pipeline.chain.rules.base import BuiltIn
from substrate_pipeline.chain.verdict_table import DOUBTS, FAULTS, OUTCOMES
from substrate_pipeline.chain.witnesses.disagreements import decision_text
from substrate_pipeline.chain.witnesses.replay import Distinct, in_force, rounded_time, run_before
from substrate_pipeline.findings.finding import Rule

_SHOULD_RETRY = pl.col("decision") == "retry"
_RETRIED = pl.col("retried")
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


def judge_production(
    chain: Chain, calls: pl.DataFrame, as_of: datetime, pending: timedelta
) -> pl.DataFrame:
    """Add the columns of `ChainVerdicts` that judge production to linked and decided calls."""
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
    """Return the latest that a call can have been made: its time, or else the end of its day."""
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
    """Return a call's tokens if it should not have been made, or a mistake left it unanswered."""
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


def expect(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Add what each attempt should have been sent with, given the attempts before it.

    The columns are `expected_model` and `expected_max_tokens`, null where the log cannot tell.
    `calls` are linked, and carry the decision's fields and `unsure`.
    """
    retries = (pl.col("decision") == "retry") & ~pl.col("unsure")
    calls = _with_fallback(
        chain, calls.with_columns(is_retry=at("previous", retries).fill_null(False))
    )
    planned = _planned(chain, calls)
    is_routed = pl.any_horizontal(False, *map(in_force, chain.writers("model")))
    is_named = pl.col("fallback").is_not_null() | (
        pl.col("requested_model").is_not_null() & is_routed
    )
    keeps_model = pl.col("is_retry") & _sends_one_model(chain)
    is_first = (pl.col("ordinal") == 1) & _budget_can_be_rechecked(chain)
    is_sure = pl.col("linked") & ~planned["unsure"]
    return calls.with_columns(
        expected_model=pl.when(is_sure & pl.col("model_is_known")).then(
            pl.when(is_named).then(planned["model"]).when(keeps_model).then(at("first", "model"))
        ),
        expected_max_tokens=pl.when(is_sure & (pl.col("is_retry") | is_first)).then(
            planned["max_tokens"]
        ),
    )


def _planned(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Return what the `before` rules would send. They run ahead of a retry too."""
    request = {
        "model": pl.coalesce("fallback", "requested_model", "model", "served_model"),
        "max_tokens": pl.when("is_retry")
        .then(at("previous", "next_max_tokens"))
        .otherwise("max_tokens"),
        "attempt": pl.col("ordinal"),
    }
    for name in sorted(chain.reads - request.keys()):
        if FIELDS[name].stage == "request":
            request[name] = pl.col(name)
    if chain.changes_at:
        request["started_at"] = rounded_time(chain)
    requests = Distinct.of(calls.select(**request))
    return requests.spread(run_before(chain, requests.rows), ["model", "max_tokens", "unsure"])


def _with_fallback(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Add the model that an earlier attempt switched to, and whether that can be known."""
    if not chain.writers("next_model"):
        return calls.with_columns(fallback=pl.lit(None, pl.String), model_is_known=True)
    retries_so_far = pl.col("is_retry").cum_sum().over("first", order_by="ordinal")
    return calls.with_columns(fallback=at("previous", "next_model")).with_columns(
        pl.col("fallback").forward_fill().over("first", order_by="ordinal"),
        model_is_known=retries_so_far == pl.col("ordinal") - 1,
    )


def _sends_one_model(chain: Chain) -> bool:
    """Whether a request's attempts all go where its first went, unless a rule falls back."""
    return not any(
        rule.since or rule.until or rule.only_if or rule.unless or rule.reads != {"model"}
        for rule in chain.writers("model")
    )


def _budget_can_be_rechecked(chain: Chain) -> bool:
    """Return whether the `before` rules leave a right budget unchanged when run on it again.

    A log holds the budget sent, not the one asked for. A clamp can be checked on that, but the
    user's own `max_tokens * 2` cannot.
    """
    return not any(
        "max_tokens" in rule.reads and (rule.when or not isinstance(rule, BuiltIn))
        for rule in chain.rules("before")
    )


def production_findings(wrong: pl.DataFrame) -> list[pl.DataFrame]:
    """Return the findings for rows of `judge_production` whose `production` is `wrong`."""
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
        (MISSED_RETRY, fault == "missed_retry", after, decision_text(), pl.lit("no retry")),
        (UNEXPECTED_RETRY, fault == "unexpected_retry", after, decision_text(), retry),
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
            found,
            subject=call_subject(),
            expected=expected,
            actual=actual,
            message=pl.format("{}, the chain says {}; the log shows {}", context, expected, actual),
        )
        for rule, applies, context, expected, actual in cases
        if (found := wrong.filter(applies)).height
    ]


def _retry(budget: pl.Expr) -> pl.Expr:
    return pl.format("retry with {} tokens", budget).fill_null("retry")

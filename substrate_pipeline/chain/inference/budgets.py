"""Infers how a dispatcher retries a truncated answer."""

import polars as pl

from substrate_pipeline.chain.chain_file import DEFAULT_RULE
from substrate_pipeline.chain.inference.guess import Guess, attempt_limit, commonest, share

_BUDGET, _NEXT_BUDGET = pl.col("max_tokens"), pl.col("retry_max_tokens")
_MOST_TRIED = 8
# What a chain file accepts.
_MAX_FACTOR, _MAX_CEILING = 1000.0, 10**9


def escalation(truncated: pl.DataFrame) -> list[Guess]:
    """Return the rule that most of these calls follow, or none if they are not retried."""
    limit, evidence = attempt_limit(truncated, "truncated calls")
    if limit == 1:
        return []
    grown = truncated.filter(
        pl.col("ordinal") < limit, pl.all_horizontal(pl.col("max_tokens", "retry_max_tokens") > 0)
    )
    if grown.is_empty():
        evidence.append("the factor is an example to edit, since no retry shows both budgets")
        return [Guess(DEFAULT_RULE | {"max_attempts": limit}, evidence)]
    growth, explained = _best_growth(grown)
    settings = " with ".join(f"{key} {value}" for key, value in growth.items())
    evidence.insert(0, f"{settings} fits the budget of {share(explained, grown.height, 'retries')}")
    return [Guess({"rule": "length_escalation", **growth, "max_attempts": limit}, evidence)]


def _best_growth(retried: pl.DataFrame) -> tuple[dict[str, float], int]:
    """Return the factor, and any ceiling, that explain most retries' budgets, and how many."""
    steps = retried.group_by(_BUDGET, _NEXT_BUDGET).len()
    ratio = (_NEXT_BUDGET / _BUDGET).clip(1.0, _MAX_FACTOR)
    # The simplest come first, and so win a tie: round factors, and no ceiling.
    factors = [
        {"factor": int(factor) if factor.is_integer() else factor}
        for digits in (0, 1, 2)
        for factor in commonest(retried, ratio.round(digits), most=_MOST_TRIED).to_series()
    ]
    budgets = commonest(retried, _NEXT_BUDGET, most=_MOST_TRIED).to_series()
    ceilings = [{"ceiling": budget} for budget in budgets if budget <= _MAX_CEILING]

    def explained(growth: dict[str, float]) -> int:
        predicted = (_BUDGET * growth["factor"]).floor().clip(upper_bound=growth.get("ceiling"))
        return int(steps.filter(predicted == _NEXT_BUDGET)["len"].sum())

    best = max((factor | limit for limit in ({}, *ceilings) for factor in factors), key=explained)
    return best, explained(best)

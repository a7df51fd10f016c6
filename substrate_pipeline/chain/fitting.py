"""The settings that explain most of a log's retries."""

from typing import Any

import polars as pl

_BUDGET, _NEXT_BUDGET = pl.col("max_tokens"), pl.col("retry_max_tokens")
# What a chain file accepts.
_MAX_FACTOR, _MAX_CEILING, _MAX_ATTEMPTS = 1000.0, 10**9, 1000


def best_growth(retried: pl.DataFrame) -> tuple[dict[str, float], int]:
    """A factor, with a ceiling if one helps, and how many of the retries' budgets they explain."""
    steps = retried.group_by(_BUDGET, _NEXT_BUDGET).len()
    ratio = (_NEXT_BUDGET / _BUDGET).clip(1.0, _MAX_FACTOR)
    # The simplest come first, and so win a tie: round factors, and no ceiling.
    factors = [
        {"factor": int(factor) if factor.is_integer() else factor}
        for digits in (0, 1, 2)
        for factor in commonest(steps, ratio.round(digits))
    ]
    ceilings = [{"ceiling": n} for n in commonest(steps, _NEXT_BUDGET) if n <= _MAX_CEILING]

    def explained(growth: dict[str, float]) -> int:
        predicted = (_BUDGET * growth["factor"]).floor().clip(upper_bound=growth.get("ceiling"))
        return int(steps.filter(predicted == _NEXT_BUDGET)["len"].sum())

    best = max((factor | limit for limit in ({}, *ceilings) for factor in factors), key=explained)
    return best, explained(best)


def best_attempt_limit(calls: pl.DataFrame) -> tuple[int, int]:
    """The lowest limit that best predicts which calls were retried, and how many it explains."""
    seen = calls.group_by("ordinal", "retried").len().rows()

    def explained(limit: int) -> int:
        return sum(count for ordinal, retried, count in seen if retried == (ordinal < limit))

    limits = {1, *(min(ordinal + 1, _MAX_ATTEMPTS) for ordinal, *_ in seen)}
    best = max(sorted(limits), key=explained)
    return best, explained(best)


def commonest(counted: pl.DataFrame, value: pl.Expr) -> list[Any]:
    """The first few values by their total `len`."""
    totals = counted.group_by(value=value).agg(pl.col("len").sum())
    return totals.sort("len", "value", descending=True)["value"].head(8).to_list()

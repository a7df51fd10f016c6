"""The budget that would have left 99% of answers whole. A cut one was longer than it looks."""

import math
from collections import Counter
from statistics import NormalDist

import polars as pl

from substrate_pipeline.results.calls import BudgetAdvice

WHOLE_SHARE = 0.99
FEWEST_WHOLE_ANSWERS = 10
_ROUNDS = 200
_STANDARD = NormalDist()


def budget_advice(samples: pl.DataFrame) -> dict[str, BudgetAdvice]:
    """Return a budget for each `value` that has enough whole answers."""
    lengths = (
        samples.drop_nulls(["lengths", "ending"])
        .select("value", "lengths", is_cut=pl.col("ending") == "length")
        .explode("lengths", empty_as_null=False)
        .unnest("lengths")
        .group_by("value", "is_cut", "tokens")
        .agg(pl.col("answers").sum())
    )
    counts: dict[str, tuple[Counter[int], Counter[int]]] = {}
    for value, is_cut, tokens, answers in lengths.sort("value", "tokens").rows():
        counts.setdefault(value, (Counter(), Counter()))[is_cut][tokens] = answers
    return {
        value: _advice(whole, cut)
        for value, (whole, cut) in counts.items()
        if whole.total() >= FEWEST_WHOLE_ANSWERS
    }


def _advice(whole: Counter[int], cut: Counter[int]) -> BudgetAdvice:
    seen = _kaplan_meier(whole, cut)
    tokens = seen or max(_log_normal(whole, cut), max(cut) + 1)
    return BudgetAdvice(
        max_tokens=tokens,
        answers=whole.total() + cut.total(),
        truncated=cut.total(),
        is_extrapolated=seen is None,
    )


def _kaplan_meier(whole: Counter[int], cut: Counter[int]) -> int | None:
    """Return the length that 99% stay within, or None if too many were cut to see it."""
    still_going, longer_share = whole.total() + cut.total(), 1.0
    for tokens in sorted(whole | cut):
        longer_share *= 1 - whole[tokens] / still_going
        if longer_share <= 1 - WHOLE_SHARE + 1e-9:
            return tokens
        still_going -= whole[tokens] + cut[tokens]
    return None


def _log_normal(whole: Counter[int], cut: Counter[int]) -> int:
    """Fit a log-normal by expectation-maximization, where a cut answer is at least its length."""
    size = whole.total() + cut.total()
    known = [sum(n * math.log(tokens) ** power for tokens, n in whole.items()) for power in (1, 2)]
    mean, spread = known[0] / whole.total(), 1.0
    for _ in range(_ROUNDS):
        total, squares = known
        for tokens, count in cut.items():
            z = min((math.log(tokens) - mean) / spread, 6.0)
            hazard = _STANDARD.pdf(z) / _STANDARD.cdf(-z)
            expected = max(mean + spread * hazard, math.log(tokens))
            total += count * expected
            squares += count * (expected**2 + spread**2 * (1 + z * hazard - hazard**2))
        mean = total / size
        spread = math.sqrt(max(squares / size - mean**2, 1e-4))
    return math.ceil(math.exp(min(mean + spread * _STANDARD.inv_cdf(WHOLE_SHARE), 20)))

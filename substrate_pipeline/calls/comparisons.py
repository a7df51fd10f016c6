"""Whether a day's share or length differs from the past's: how surely, and by how much."""

import math
from collections import Counter
from dataclasses import dataclass

FEWEST_CALLS = 30
SMALLEST_SHIFT = 0.05
SMALLEST_RATIO = 1.5


@dataclass(frozen=True, slots=True)
class Comparison:
    model: str
    measure: str
    calls: int
    baseline_calls: int
    before: float | None = None
    after: float | None = None
    p_value: float | None = None
    is_large: bool = False


def compare_shares(
    model: str, measure: str, had: int, past: int, has: int, calls: int
) -> Comparison:
    """A likelihood-ratio test of two proportions, which holds up when one of them is rare."""
    if min(past, calls) < FEWEST_CALLS:
        return Comparison(model, measure, calls, past)
    before, after, pooled = had / past, has / calls, (had + has) / (past + calls)
    cells = [
        (had, past * pooled),
        (past - had, past * (1 - pooled)),
        (has, calls * pooled),
        (calls - has, calls * (1 - pooled)),
    ]
    g = 2 * sum(seen * math.log(seen / expected) for seen, expected in cells if seen)
    low, high = sorted((before, after))
    odds_grew = high * (1 - low) >= SMALLEST_RATIO * low * (1 - high)
    is_large = high - low >= SMALLEST_SHIFT and odds_grew
    p_value = math.erfc(math.sqrt(max(g, 0) / 2))
    return Comparison(
        model, measure, calls, past, round(before, 4), round(after, 4), p_value, is_large
    )


def compare_lengths(
    model: str, measure: str, side: str, then: Counter[str], now: Counter[str]
) -> Comparison:
    """Welch's test on log lengths, since a few huge prompts would swamp a plain mean."""
    past, calls = then[f"{side}_calls"], now[f"{side}_calls"]
    if min(past, calls) < FEWEST_CALLS:
        return Comparison(model, measure, calls, past)
    means, variance = [], 1e-12
    for sums, size in ((then, past), (now, calls)):
        means.append(sums[f"{side}_log_sum"] / size)
        variance += max(sums[f"{side}_log_squares"] / size - means[-1] ** 2, 0) / (size - 1)
    shift = abs(means[1] - means[0])
    before, after = (round(math.expm1(mean), 1) for mean in means)
    p_value = math.erfc(shift / math.sqrt(2 * variance))
    return Comparison(
        model, measure, calls, past, before, after, p_value, shift >= math.log(SMALLEST_RATIO)
    )

"""Whether some cases gather on one model or tag by more than chance."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

Facet = tuple[str, str]
"""`model` or a tag's name, with one of its values."""
FALSE_ALARM_RATE = 0.05
_FEWEST_CASES, _LEAST_SHARE, _LEAST_EXCESS = 3, 0.5, 1.5


@dataclass(frozen=True)
class Traffic:
    """A number of calls or cases, and how many of them have each facet."""

    total: int
    of: Counter[Facet]


@lru_cache(maxsize=2**14)
def facets(model: str | None, tags: str | None) -> dict[str, str]:
    """Return all that a call can be grouped by: its stored tags, and `model`."""
    return (json.loads(tags) if tags else {}) | ({"model": model} if model else {})


def by_facet(counts: Iterable[tuple[str | None, str | None, int]]) -> Traffic:
    """Add up counts, each given with a model and tags."""
    total, found = 0, Counter[Facet]()
    for model, tags, count in counts:
        total += count
        found.update(dict.fromkeys(facets(model, tags).items(), count))
    return Traffic(total, found)


def concentration(cases: Traffic, traffic: Traffic) -> Facet | None:
    """Return the facet that has most of the cases and far more than its share, if there is one.

    This is a binomial test, Bonferroni-corrected for the number of facets in the traffic.
    """
    p_values = {}
    for facet, count in sorted(cases.of.items()):
        expected, seen = traffic.of[facet] / max(traffic.total, 1), count / max(cases.total, 1)
        if (
            expected
            and count >= _FEWEST_CASES
            and seen >= max(_LEAST_SHARE, expected * _LEAST_EXCESS)
        ):
            p_values[facet] = _log_chance_of_at_least(count, cases.total, expected)
    best = min(p_values, key=p_values.__getitem__, default=None)
    return best if best and p_values[best] <= math.log(FALSE_ALARM_RATE / len(traffic.of)) else None


def _log_chance_of_at_least(count: int, trials: int, share: float) -> float:
    """Return the log of an upper bound on the binomial tail, summed as a geometric series."""
    ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    first = ways + count * math.log(share) + (trials - count) * math.log1p(-share)
    return first - math.log1p(-(trials - count) / (count + 1) * share / (1 - share))

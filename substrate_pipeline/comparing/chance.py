"""Whether something happens to more rows in the new run than in the runs that it is held against.

If a change did nothing, the new run is one more run like the others. Where `s` of a row's `m` runs
show something, the new one is then among them with a chance of `s / m`.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

FALSE_ALARM_RATE = 0.002
"""The chance of any false error in one comparison, however many tests it makes."""


class PairedCounts(NamedTuple):
    """The rows in which some runs, but not all, show something."""

    rows: int
    in_new: int
    expected: float
    """The sum of their chances."""

    @classmethod
    def of_two(cls, only_new: int, only_other: int) -> "PairedCounts":
        """Return the counts against one other run, which make McNemar's test."""
        return cls(only_new + only_other, only_new, (only_new + only_other) / 2)

    @property
    def p_value(self) -> float:
        """The one-sided chance of so many in the new run.

        It is exact against one run. Against several it is an upper bound (Hoeffding, 1956).
        """
        if self.in_new <= self.expected:
            return 1.0
        count, share = self.in_new, self.expected / self.rows
        ways = math.lgamma(self.rows + 1) - math.lgamma(count + 1)
        ways -= math.lgamma(self.rows - count + 1)
        first = ways + count * math.log(share) + (self.rows - count) * math.log1p(-share)
        total = term = 1.0
        while count < self.rows and term > 1e-15:
            term *= (self.rows - count) / (count + 1) * share / (1 - share)
            total, count = total + term, count + 1
        return min(1.0, math.exp(first) * total)

    @property
    def least_p_value(self) -> float:
        """The p-value if the new run had shown it in all of these rows."""
        return (self.expected / self.rows) ** self.rows if self.rows else 1.0


def threshold(tests: Iterable[PairedCounts], false_alarm_rate: float) -> float:
    """Return the p-value that one of these tests must reach.

    This is Bonferroni's correction, without the tests that have too few rows to count (Tarone).
    """
    least = sorted(test.least_p_value for test in tests)
    count = 1
    while count < len(least) and least[count] <= false_alarm_rate / count:
        count += 1
    return false_alarm_rate / count

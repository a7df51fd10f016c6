"""Whether a figure in a text gives a plan's value, allowing for units and rounding."""

import math
from dataclasses import dataclass

from substrate_pipeline.comparing.text.numbers import Figure
from substrate_pipeline.comparing.text.units import CURRENCIES, parse_unit

# Plans round what they quote, and count a month as 30 days or as 4 weeks and a third.
ROUNDING = 0.015


@dataclass(frozen=True, slots=True)
class Sought:
    """A value to look for among figures."""

    number: float
    amount: float
    measure: str

    @classmethod
    def value(cls, number: float, unit: str | None) -> "Sought":
        """Return a signal's value. Its sign is left out, as prose says `a loss of 5`."""
        parsed = parse_unit(unit)
        measure = "money" if parsed.measure in CURRENCIES else parsed.measure
        return cls(abs(number), abs(number) * parsed.scale, measure if unit else "")

    @classmethod
    def figure(cls, figure: Figure) -> "Sought":
        """Return a figure of one text, to look for it in another."""
        return cls(
            figure.number, figure.amount, "" if figure.measure == "count" else figure.measure
        )

    def is_given_by(self, figure: Figure, *, or_spanned: bool = False) -> bool:
        """Return whether the figure is this value, or with `or_spanned` a range around it."""
        is_unknown = self.measure == "" or (
            self.measure == "count" and figure.measure not in ("share", "time")
        )
        if figure.measure == "count":
            readings = [self.number, self.amount]
        elif is_unknown:  # The plan may spell a currency or a unit in a way not known here.
            readings = [self.amount, self.number * figure.amount / (figure.number or 1)]
        else:
            readings = [self.amount] * (self.measure == figure.measure)
        if or_spanned and figure.low is not None:
            return any(figure.low <= reading <= figure.amount for reading in readings)
        return any(is_about(reading, amount) for reading in readings for amount in figure.amounts)


def is_about(one: float, other: float) -> bool:
    """Return whether two amounts are equal, apart from the rounding that prose does."""
    return math.isclose(one, other, rel_tol=ROUNDING)

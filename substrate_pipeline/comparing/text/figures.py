"""Every figure in a text, read generously, for telling whether the text gives a value at all.

`amounts.mentions` reads only what is surely an amount, since each may become a claim. Here a missed
figure would become a false alarm, so every numeral counts, in each reading that it allows.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from substrate_pipeline.comparing.text.amounts import (
    CURRENCIES,
    MEASURES,
    SYMBOLS,
    parse_unit,
    singular,
)
from substrate_pipeline.comparing.text.words import words

# Plans round what they quote, and count a month as 30 days or as 4 weeks and a third.
ROUNDING = 0.015

_UNDER_TWENTY = words(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
    " sixteen seventeen eighteen nineteen"
)
_TENS = words("twenty thirty forty fifty sixty seventy eighty ninety hundred")
_SPELT = (
    {word: float(number) for number, word in enumerate(_UNDER_TWENTY)}
    | {word: 10.0 * number for number, word in enumerate(_TENS, 2)}
    | {"half": 0.5, "single": 1.0, "double": 2.0, "twice": 2.0, "triple": 3.0, "dozen": 12.0}
)
_MULTIPLES = {w: scale for w, (measure, scale) in MEASURES.items() if measure == "multiple"}
_MULTIPLES |= {"m": 1e6, "mio": 1e6}
_FIGURE = re.compile(
    rf"""(?P<money>[$€£₹¥][ ]? | \b(?:{"|".join(sorted(CURRENCIES))})[ ]?)?
    (?: (?<![\d.])(?P<digits>\d{{1,3}}(?:,\d{{2,3}}){{0,5}},\d{{3}}(?:\.\d+)?|\d{{1,18}}(?:\.\d+)?)
      | \b(?P<word>{"|".join(_SPELT)})(?:-(?P<ones>{"|".join(_UNDER_TWENTY[1:10])}))?\b )
    (?:[ ]?(?P<multiple>{"|".join(_MULTIPLES)})s?\b)?
    (?:[+)]?[- ]?(?:(?:consecutive|continuous|business|working|calendar)[ ])?
        (?P<unit>% | [€$](?![ ]?\d) | (?:{"|".join(MEASURES)}|k?m(?:\^2|²))s?(?![\w^²])))?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_RANGE_MARK = re.compile(r" ?(?:[-–—]|to|and) ?(?:[A-Z]\+)?")
_NUMBERED = re.compile(
    r"(?:\b(?:phase|decision|risk|issue|question|step|tier|level|zone|year)s?[- ]|[a-z]-?)$", re.I
)


@dataclass(frozen=True, slots=True)
class Figure:
    """A number in a text, on the base scale of its measure."""

    text: str
    number: float
    """The number as it is written, without any multiple or unit."""
    amount: float
    measure: str
    """What it measures, as in `Unit`. All currencies are `money`, and a bare number is `count`."""
    is_name: bool = False
    """Whether it is part of a name, such as `Phase 2` or `N95`."""
    low: float | None = None
    """The lower end, if this is the upper end of a range."""

    @property
    def amounts(self) -> list[float]:
        """Its amount and, if it ends a range, the middle of that."""
        return [self.amount] if self.low is None else [self.amount, (self.low + self.amount) / 2]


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


def figures(text: str) -> Iterator[Figure]:
    """Yield each reading of each number in the text."""
    last: re.Match[str] | None = None
    for found in _FIGURE.finditer(text):
        figure = _read(found, found)
        if last and _RANGE_MARK.fullmatch(text, last.end(), found.start()):
            # In `$15-25 billion`, each end takes from the other what it leaves unsaid.
            upper = _read(found, last)
            lower = _read(last, found)
            if lower.measure == upper.measure and lower.amount < upper.amount:
                yield lower
                figure = replace(upper, low=lower.amount)
        elif not found["money"] and _NUMBERED.search(
            text, max(0, found.start() - 12), found.start()
        ):
            figure = replace(figure, is_name=figure.measure == "count")
        yield figure
        if found["multiple"] == "m" and not found["money"]:
            yield Figure(found[0], figure.number, figure.amount / 1e6, "length")
        last = found


def _read(found: re.Match[str], other_end: re.Match[str]) -> Figure:
    if found["word"]:
        number = _SPELT[found["word"].lower()] + _SPELT.get((found["ones"] or "").lower(), 0)
    else:
        number = float(found["digits"].replace(",", ""))
    is_lower_end = other_end.start() > found.start()
    multiple = found["multiple"] or (other_end["multiple"] if is_lower_end else "") or ""
    unit = (found["unit"] or (other_end["unit"] if is_lower_end else "") or "").lower()
    unit = singular(SYMBOLS.get(unit, unit).replace("^", "").replace("²", "2"))
    measure, scale = MEASURES.get(unit, ("count", 1))
    if found["money"] or measure in CURRENCIES or (other_end["money"] and measure == "count"):
        measure, scale = "money", 1
    amount = number * _MULTIPLES.get(multiple.lower(), 1) * scale
    return Figure(found[0].strip(), number, amount, "count" if measure == "multiple" else measure)

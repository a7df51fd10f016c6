"""Numbers as they are written: in running text, or as a whole value."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from substrate_pipeline.comparing.text.units import CURRENCIES, MEASURES, SYMBOLS, singular
from substrate_pipeline.comparing.text.words import words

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
MULTIPLES = {w: scale for w, (measure, scale) in MEASURES.items() if measure == "multiple"}
MULTIPLES |= {"m": 1e6, "mio": 1e6}
DIGITS = r"\d{1,3}(?:,\d{2,3}){0,5},\d{3}(?:\.\d+)?|\d{1,18}(?:\.\d+)?"
"""A number in running text. A comma counts only between thousands, since `1,5` may be a list."""
# `ms` is no plural of a million, and `has` is none of a hectare.
_NUMERAL = re.compile(
    rf"""(?: (?P<currency>[$€£₹¥] | \b(?:{"|".join(sorted(CURRENCIES))}))[ ]? )?
    (?: (?<![\d.])(?P<digits>{DIGITS})
      | \b(?P<word>{"|".join(_SPELT)})(?:-(?P<ones>{"|".join(_UNDER_TWENTY[1:10])}))?\b )
    (?:[ ]?(?!ms\b|m[\^²])(?P<multiple>{"|".join(MULTIPLES)})s?\b)?
    (?P<suffix>[+)]?[- ]?(?:(?:consecutive|continuous|business|working|calendar)[ ])?
        (?P<unit>% | [€$](?![ ]?\d)
          | (?!has\b)(?:{"|".join(MEASURES)}|k?m(?:\^2|²))s?(?![\w^²])))?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
# A value that is nothing but a number may also be written as `1 200` or `1.200,50`.
_WHOLE_AMOUNT = re.compile(
    r"""(?P<sign>[-+−]?)(?P<before>[$€£₹¥]|[a-z]{3}[ ])?[ ]?
    (?: (?P<point>(?:0|[1-9]\d*|[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:[ _']\d{3})+))(?:\.\d+)?
            (?:e[-+]?\d{1,3})? | \.\d+)
      | (?P<comma>(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[. ]\d{3})+),\d+) )
    [ ]?(?P<after>[%$€£₹¥]|(?<=[ ])[a-z]+)?""",
    re.VERBOSE | re.ASCII,
)
_RANGE_MARK = re.compile(r" ?(?:[-–—]|to|and) ?(?:[A-Z]\+)?")
_NUMBERED = re.compile(
    r"(?:\b(?:phase|decision|risk|issue|question|step|tier|level|zone|year)s?[- ]|[a-z]-?)$", re.I
)


class Numeral(NamedTuple):
    """A number in a text, with the words around it that say how much of what it is."""

    text: str
    start: int
    number_end: int
    """Where it ends without its unit."""
    number: float
    word: str
    """The number, if it is spelt out."""
    currency: str
    """The currency before it, such as `usd`."""
    multiple: str
    """A multiple such as `bn`, as it is written."""
    unit: str
    """The unit after it, as a key of `MEASURES`."""

    @property
    def end(self) -> int:
        """Where it ends."""
        return self.start + len(self.text)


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


def as_number(value: Any) -> float | None:
    """Return a finite number as a float, even if it is in quotes, and anything else as None."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    return None


def exact_amount(text: str) -> Decimal | tuple[Decimal, str] | None:
    """Return the number that a whole lower-case text is, with its unit if it has one."""
    if not (found := _WHOLE_AMOUNT.fullmatch(text)):
        return None
    if found["point"]:
        digits = re.sub(r"[, _']", "", found["point"])
    else:
        digits = re.sub(r"[. ]", "", found["comma"]).replace(",", ".")
    number = Decimal(("-" if found["sign"] in ("-", "−") else "") + digits)
    unit = f"{found['before'] or ''}{found['after'] or ''}".strip()
    return (number, unit) if unit else number


def numerals(text: str) -> Iterator[Numeral]:
    """Yield every number in a text, in digits or in words."""
    for found in _NUMERAL.finditer(text):
        part = found.groupdict("")
        if part["word"]:
            number = _SPELT[part["word"].lower()] + _SPELT.get(part["ones"].lower(), 0)
        else:
            number = float(part["digits"].replace(",", ""))
        currency, unit = (SYMBOLS.get(it, it.lower()) for it in (part["currency"], part["unit"]))
        yield Numeral(
            text=found[0],
            start=found.start(),
            number_end=found.end() - len(part["suffix"]),
            number=number,
            word=part["word"].lower(),
            currency=currency,
            multiple=part["multiple"],
            unit=singular(unit.replace("^", "").replace("²", "2")),
        )


def figures(text: str) -> Iterator[Figure]:
    """Yield each reading of each number in a text, for telling whether it gives a value at all.

    A missed reading would become a false alarm, so `5 m` is both five million and five metres.
    """
    last: Numeral | None = None
    for found in numerals(text):
        figure = _figure(found, found)
        if last and _RANGE_MARK.fullmatch(text, last.end, found.start):
            # In `$15-25 billion`, each end takes from the other what it leaves unsaid.
            lower, upper = _figure(last, found), _figure(found, last)
            if lower.measure == upper.measure and lower.amount < upper.amount:
                yield lower
                figure = replace(upper, low=lower.amount)
        elif not found.currency and _NUMBERED.search(text, max(0, found.start - 12), found.start):
            figure = replace(figure, is_name=figure.measure == "count")
        yield figure
        if found.multiple == "m" and not found.currency:
            yield Figure(found.text, figure.number, figure.amount / 1e6, "length")
        last = found


def _figure(found: Numeral, other_end: Numeral) -> Figure:
    upper_end = other_end if other_end.start > found.start else found
    measure, scale = MEASURES.get(found.unit or upper_end.unit, ("count", 1))
    if found.currency or measure in CURRENCIES or (other_end.currency and measure == "count"):
        measure, scale = "money", 1
    multiple = MULTIPLES.get((found.multiple or upper_end.multiple).lower(), 1)
    measure = "count" if measure == "multiple" else measure
    return Figure(found.text, found.number, found.number * multiple * scale, measure)

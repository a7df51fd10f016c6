"""The amounts and dates that a text surely states, such as `$7.5bn`, `T+6` and `Q3 2027`.

Each may become a claim, so a number that could be part of a name or a code is left out.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from substrate_pipeline.comparing.text.numbers import MULTIPLES, Numeral, numerals
from substrate_pipeline.comparing.text.units import CURRENCIES, MEASURES, parse_unit, same_amount
from substrate_pipeline.comparing.text.words import words

# Words such as `one` and `half` are often not amounts.
_SURE_WORDS = words("two three four five six seven eight nine ten eleven twelve")
_MONTHS = words("jan feb mar apr may jun jul aug sep oct nov dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_RANGE_MARKS = ("-", "–", " - ", " – ", " to ")
_OFFSET_UNITS = {"t": "hour", "h": "hour", "d": "day", "w": "week", "m": "month", "y": "year"}

_OUTSIDE_A_CODE = r"(?<![\w.,/+$])(?<![a-z][a-z]-)(?<!\b[a-z]-)"
_DATE = re.compile(
    rf"""{_OUTSIDE_A_CODE}(?: 20\d\d-(?:\d\d|{_MONTH})-\d\d? | q[1-4][ ]20\d\d | 20\d\d[- ]q[1-4]
      | (?:\d\d?[ ])?{_MONTH}[ ](?:\d\d?,?[ ])?20\d\d | (?<=by[ ])20\d\d )\b""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
# What comes before the number and belongs to it: `T+`, `by day `, `two (` or the `US` of `US$`.
_LEAD = re.compile(
    rf"""{_OUTSIDE_A_CODE}(?: (?P<offset>[thdwmy])\+ | (?<=by[ ])(?P<period>day|week|month|year)[ ]
      | (?:{"|".join(_SURE_WORDS)})[ ]\( | us )?\Z""",
    _DATE.flags,
)
_IN_DIGITS_TOO = re.compile(r" \(\d+\)")
# `Phase 2` and `ISO 27001` name things. `Within 30` at a sentence's start and `PUE 1.2` do not.
_NAMES_A_THING = re.compile(
    r"(?:[\w,:;)] \(?[A-Z]\w*|(?i:phase|decision|risk|issue|role|step|tier|level|zone|year)s?) $"
)


@dataclass(frozen=True, slots=True)
class Mention:
    """An amount, on the base scale of its measure, and its span in the text that states it.

    A rate counts as its amount alone: `per week` is ignored.
    """

    amount: float
    measure: str
    start: int = 0
    end: int = 0

    def states(self, other: "Mention") -> bool:
        """Return whether both give the same amount of the same measure."""
        # A bare 1.2 or 0.75 in prose can be a ratio.
        measures = {self.measure, other.measure}
        comparable = len(measures) == 1 or measures == {"count", "share"}
        return comparable and same_amount(self.amount, other.amount)


def stated(number: float, unit: str | None) -> Mention:
    """Return a signal's value as a `Mention`, so that it can be compared with prose."""
    parsed = parse_unit(unit)
    return Mention(number * parsed.scale, parsed.measure)


def mentions(text: str) -> list[Mention]:
    """Return the amounts and dates in a text, in order."""
    dates = [
        Mention(_date_number(it[0].lower()), "date", *it.span()) for it in _DATE.finditer(text)
    ]
    return sorted([*dates, *_amounts(text, dates)], key=lambda mention: mention.start)


def _amounts(text: str, dates: list[Mention]) -> Iterator[Mention]:
    in_dates = {index for date in dates for index in range(date.start, date.end)}
    last = Mention(0, "count")
    for found in numerals(text):
        if found.word and (found.word not in _SURE_WORDS or _IN_DIGITS_TOO.match(text, found.end)):
            continue
        lead = _LEAD.search(text, max(0, found.start - 10), found.start)
        if not lead or found.start in in_dates:
            continue
        start, (measure, scale) = lead.start(), _unit(found, lead)
        is_bare = (measure, scale) == ("count", 1) and found.number.is_integer()
        if is_bare and _NAMES_A_THING.search(text[max(0, start - 30) : start]):
            continue
        # In `USD 25M-100M`, the upper end takes the currency of the lower.
        ends_range = last.measure in CURRENCIES and text[last.end : start] in _RANGE_MARKS
        measure = last.measure if ends_range and measure == "count" else measure
        end = found.number_end + lead[0].count("(")
        yield (last := Mention(float(f"{found.number * scale:.15g}"), measure, start, end))


def _unit(found: Numeral, lead: re.Match[str]) -> tuple[str, float]:
    """Return what a number measures, and its scale."""
    measure, scale = MEASURES.get(found.currency or found.unit, ("count", 1))
    if lead["period"] or (lead["offset"] and measure != "time"):
        return MEASURES[(lead["period"] or _OFFSET_UNITS[lead["offset"].lower()]).lower()]
    if found.multiple == "m" and measure not in CURRENCIES:
        return MEASURES["m"]
    measure = "count" if measure == "multiple" else measure
    return measure, scale * MULTIPLES.get(found.multiple.lower(), 1)


def _date_number(date: str) -> float:
    """The date as yyyymmdd. A quarter counts as its last month, and a part not given as 0."""
    numbers = [int(number) for number in re.findall(r"\d+", date)]
    year = max(numbers)
    numbers.remove(year)
    named = [index for index, month in enumerate(_MONTHS, 1) if month in date]
    month, day, *_ = [*named, *numbers, 0, 0]
    return float(year * 10_000 + (month * 3 if "q" in date else month) * 100 + day)

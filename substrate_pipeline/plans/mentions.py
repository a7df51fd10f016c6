"""Numbers with their units in prose: `$7.5bn`, `75%`, `two (2) weeks`, `T+6`, `Q3 2027`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from substrate_pipeline.plans.units import (
    CURRENCIES,
    MEASURES,
    SYMBOLS,
    parse_unit,
    same_amount,
    singular,
)

_NUMBER_WORDS = re.findall(r"\w+", "two three four five six seven eight nine ten eleven twelve")
_MONTHS = re.findall(r"\w+", "jan feb mar apr may jun jul aug sep oct nov dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_CURRENCY = "|".join(sorted(CURRENCIES))
_MULTIPLE = "|".join(word for word, (measure, _) in MEASURES.items() if measure == "multiple")
_RANGE_MARKS = ("-", "–", " - ", " – ", " to ")
_OFFSET_UNITS = {"t": "hour", "h": "hour", "d": "day", "w": "week", "m": "month", "y": "year"}

_MENTION = re.compile(
    rf"""(?<![\w.,/+$])(?<![a-z][a-z]-)(?<!\b[a-z]-)(?:
        (?P<date>20\d\d-(?:\d\d|{_MONTH})-\d\d? | q[1-4][ ]20\d\d | 20\d\d[- ]q[1-4]
            | (?:\d\d?[ ])?{_MONTH}[ ](?:\d\d?,?[ ])?20\d\d | (?<=by[ ])20\d\d)\b
      | (?<=by[ ])(?P<period>day|week|month|year)[ ](?P<ordinal>\d{{1,3}})\b
      | (?:(?P<offset>[thdwmy])\+ | (?P<currency>(?:{_CURRENCY})[ ]?|(?:us)?[$€£₹¥][ ]?))?
        (?: (?P<digits>\d{{1,3}}(?:,\d{{2,3}}){{0,5}},\d{{3}}(?:\.\d+)? | \d{{1,18}}(?:\.\d+)?)
          | (?P<word>{"|".join(_NUMBER_WORDS)})\b(?:[ ]\(\d+\))? )
        (?:[ ]?(?P<multiple>{_MULTIPLE}|(?-i:M))s?\b)?
        (?=\+?[- ]?(?:(?:consecutive|continuous|business|working|calendar)[ ])?
            (?P<unit>[%€$]|[a-z]+[2²]?)?)
    )""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
# `Phase 2` and `ISO 27001` name things. `Within 30` starts a sentence, and `PUE 1.2` is no name.
_NAMES_A_THING = re.compile(
    r"(?:[\w,:;)] \(?[A-Z]\w*|(?i:phase|decision|risk|issue|role|step|tier|level|zone|year)s?) $"
)


@dataclass(frozen=True, slots=True)
class Mention:
    """An amount on its measure's base scale, ignoring any `per week`, and where it stands."""

    amount: float
    measure: str
    start: int = 0
    end: int = 0

    def states(self, other: "Mention") -> bool:
        # A bare 1.2 or 0.75 in prose can be a ratio.
        measures = {self.measure, other.measure}
        comparable = len(measures) == 1 or measures == {"count", "share"}
        return comparable and same_amount(self.amount, other.amount)


def stated(number: float, unit: str | None) -> Mention:
    """A signal's value, in the form that prose is compared with."""
    parsed = parse_unit(unit)
    return Mention(number * parsed.scale, parsed.measure)


def mentions(text: str) -> Iterator[Mention]:
    last = Mention(0, "count")
    for found in _MENTION.finditer(text):
        if found["date"]:
            yield Mention(_date_number(found["date"].lower()), "date", *found.span())
            continue
        number, unit = _number(found), parse_unit(_unit(found))
        before = text[max(0, found.start() - 30) : found.start()]
        is_bare = unit.measure == "count" and unit.scale == 1 and number.is_integer()
        if is_bare and _NAMES_A_THING.search(before):
            continue
        # In `USD 25M-100M`, the upper end takes the currency of the lower.
        ends_range = last.measure in CURRENCIES and text[last.end : found.start()] in _RANGE_MARKS
        measure = last.measure if ends_range and unit.measure == "count" else unit.measure
        yield (last := Mention(float(f"{number * unit.scale:.15g}"), measure, *found.span()))


def _number(found: re.Match[str]) -> float:
    if found["word"]:
        return float(_NUMBER_WORDS.index(found["word"].lower()) + 2)
    return float((found["digits"] or found["ordinal"]).replace(",", ""))


def _unit(found: re.Match[str]) -> str:
    after = (found["unit"] or "").lower().replace("²", "2")
    measure, _ = MEASURES.get(singular(SYMBOLS.get(after, after)), ("count", 1))
    if found["offset"]:
        return after if measure == "time" else _OFFSET_UNITS[found["offset"].lower()]
    multiple = "million" if found["multiple"] == "M" else found["multiple"] or ""
    if found["currency"]:
        return f"{found['currency']} {multiple or ('million' if after == 'm' else '')}"
    return found["period"] or f"{multiple} {'' if measure == 'count' else after}"


def _date_number(date: str) -> float:
    """The date as yyyymmdd. A quarter counts as its last month, and a part not given as 0."""
    numbers = [int(number) for number in re.findall(r"\d+", date)]
    year = max(numbers)
    numbers.remove(year)
    named = [index for index, month in enumerate(_MONTHS, 1) if month in date]
    month, day, *_ = [*named, *numbers, 0, 0]
    return float(year * 10_000 + (month * 3 if "q" in date else month) * 100 + day)

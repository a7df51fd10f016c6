"""Numbers and their units, as plans spell them and as prose states them.

A unit such as `EUR_million_per_year` is reduced to what it measures and on which scale. Prose is
searched for amounts such as `$7.5bn`, `75%`, `two (2) weeks`, `T+6` and `Q3 2027`.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

SYMBOLS = {"$": "usd", "€": "eur", "£": "gbp", "₹": "inr", "¥": "jpy", "%": "percent", "/": "per"}
CURRENCIES = frozenset(
    re.findall(r"\w+", "usd eur gbp jpy cny inr chf cad aud nzd dkk sek nok pln brl mxn zar krw")
)

_DAY = 86_400
_SCALES: dict[str, dict[str, float]] = {
    "multiple": {
        "k thousand": 1e3,
        "lakh": 1e5,
        "mn million": 1e6,
        "cr crore": 1e7,
        "b bn billion": 1e9,
        "tn trillion": 1e12,
    },
    "share": {"fraction ratio share proportion probability": 1, "percent percentage pct pp": 0.01},
    "time": {
        "ms millisecond": 1e-3,
        "sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "day": _DAY,
        "wk week": 7 * _DAY,
        "mo month": 365 * _DAY / 12,
        "yr year annum": 365 * _DAY,
    },
    "length": {"mm": 1e-3, "cm": 0.01, "m meter metre": 1, "km kilometre": 1e3, "mile": 1609.344},
    "area": {"m2 sqm": 1, "ha hectare": 1e4, "km2 sqkm": 1e6},
    "mass": {"g gram": 1e-3, "kg kilogram": 1, "tonne": 1e3},
    "power": {"kw": 1e3, "mw megawatt": 1e6, "gw gigawatt": 1e9},
    "energy": {"kwh": 1e3, "mwh": 1e6, "gwh": 1e9},
    "usd": {"dollar": 1},
    "eur": {"euro": 1},
}
MEASURES = {currency: (currency, 1.0) for currency in CURRENCIES} | {
    word: (measure, scale)
    for measure, scales in _SCALES.items()
    for words, scale in scales.items()
    for word in words.split()
}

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


def as_number(value: Any) -> float | None:
    """Return a finite number as a float, even if it is in quotes, and anything else as None."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    return None


@dataclass(frozen=True, slots=True)
class Unit:
    """A unit, reduced to what it measures and on which scale.

    `EUR_million_per_year` has `of=("eur",)` with a `scale` of 1e6, and `per=("time",)` with a
    `per_scale` of one year in seconds.
    """

    of: tuple[str, ...]
    scale: float
    per: tuple[str, ...]
    per_scale: float

    @property
    def measure(self) -> str:
        """What the unit measures, such as `time`, `share` or a currency. The default is `count`."""
        known = [word for word in self.of if word in _SCALES or word in CURRENCIES]
        return known[0] if known else "count"

    def amount(self, number: float) -> float:
        """Return the number on the base scale, where 75 percent equals a fraction of 0.75."""
        return number * self.scale / self.per_scale


@lru_cache(maxsize=4096)
def parse_unit(text: str | None) -> Unit:
    """Return the unit that a text spells. Different spellings of one unit give equal results."""
    spelt = "".join(f" {SYMBOLS[c]} " if c in SYMBOLS else c for c in (text or "")[:100].lower())
    words = [singular(word) for word in re.findall(r"[^\W_]+", spelt.replace("²", "2"))]
    if CURRENCIES.intersection(words):
        words = ["million" if word == "m" and "per" not in words else word for word in words]
    split = words.index("per") if "per" in words else len(words)
    return Unit(*_reduce(words[:split]), *_reduce([w for w in words[split:] if w != "per"]))


def singular(word: str) -> str:
    """Return a word without its plural ending. A unit such as `ms` stays as it is."""
    if word in MEASURES or len(word) < 3 or word.endswith("ss"):
        return word
    return word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")


def same_amount(one: float, other: float) -> bool:
    """Return whether two amounts are equal, apart from floating-point rounding."""
    return math.isclose(one, other, rel_tol=1e-12)


def _reduce(words: list[str]) -> tuple[tuple[str, ...], float]:
    parts = [MEASURES.get(word, (word, 1.0)) for word in sorted(words)]
    measures = {measure for measure, _ in parts} - {"multiple", "of"}
    return tuple(sorted(measures)), math.prod(scale for _, scale in parts)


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


def mentions(text: str) -> Iterator[Mention]:
    """Yield each amount and date in the text. Numbers in names such as `Phase 2` are skipped."""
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

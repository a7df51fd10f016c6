"""Units, such as `EUR_million_per_year`, reduced to what they measure and on which scale."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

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

"""Single values: which are empty, which are one value in two spellings, and which are ids."""

import json
import math
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

from substrate_pipeline.base.dates import readings
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.text.numbers import exact_amount
from substrate_pipeline.comparing.text.words import words


class Number(str):
    """A number as its file spells it. Being text, it keeps every digit and never equals `True`."""

    __slots__ = ()


class Date(NamedTuple):
    """A date in both of the readings that `03/05/2024` allows. Most spellings allow only one."""

    month_first: datetime
    day_first: datetime


_NOTHING = frozenset(
    {"", "-", "none", "null", "nil", "nan", "n/a", "unknown", "undefined", "tbd"}
    | {"not available", "not provided", "not specified", "not found"}
)
_TRUTHS = dict.fromkeys(("true", "yes", "on"), ("truth", True))
_TRUTHS |= dict.fromkeys(("false", "no", "off"), ("truth", False))
_LONGEST_NUMBER_OR_DATE = 60
_DIGITS = frozenset("0123456789")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"""(?<!\d)(?: \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{4}} | \d\d?/\d\d?/\d\d
      | {_DAY}[- ](?:of[ ])?{_MONTH},?[- ]\d{{4}} | {_MONTH}[ ]{_DAY},?[ ]\d{{4}}
      | \d{{4}}[- ]{_MONTH}[- ]\d\d? )(?!\d)""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_MOMENT = re.compile(
    rf"(?:[a-z]{{3,9}},?[ ])?{DATE.pattern}(?:(?:t|,?[ ](?:at[ ])?)\d\d?:[-+:.\dapmzutcg ]+)?",
    DATE.flags,
)
_UUID = re.compile(r"(?:\w+[-_:])?[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_RANDOM = re.compile(
    r"""(?:[A-Za-z]+[-_:])?(?:
        (?=\d*[a-f])(?=[a-f]*\d)[\da-f]{6,} | [0-7][\dA-Z]{25}
      | (?=(?:[a-z]*\d+[a-z]){2})[a-z\d]{8,}
      | (?=.*[a-z][A-Z\d])(?=.*[A-Z])(?=.*\d[A-Za-z])[\w-]{8,} )""",
    re.VERBOSE,
)
ID_WORDS = frozenset(words("id ids uuid guid uid"))
# Under such a name `3.10` is not `3.1`.
_LITERAL_WORDS = frozenset(words("version versions release tag python"))


def is_empty(value: Any) -> bool:
    """Return whether a value says nothing, as null, `"None"` and a list of such do."""
    if isinstance(value, str):
        return value.strip().lower() in _NOTHING
    if not isinstance(value, (dict, list)):
        return value is None
    return all(map(is_empty, value.values() if isinstance(value, dict) else value))


def is_container(value: Any) -> bool:
    """Return whether a value is an object or a list."""
    return isinstance(value, (dict, list))


def members(value: Any) -> Iterator[tuple[Any, Any]]:
    """Return an object's keys or a list's positions, each with its value."""
    return iter(value.items()) if isinstance(value, dict) else enumerate(value)


def leaves(value: Any, at: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    """Yield each single value that is not empty, with its position."""
    if is_container(value):
        for step, inner in members(value):
            if isinstance(inner, (dict, list)):
                yield from leaves(inner, (*at, step))
            elif not is_empty(inner):
                yield (*at, step), inner
    elif not is_empty(value):
        yield at, value


def value_at(tree: Any, position: JsonPath) -> Any:
    """Return the part of a tree at a position."""
    for step in position:
        tree = tree[step]
    return tree


def count_filled(value: Any) -> int:
    """Return how many single values are not empty."""
    return sum(map(filled_among, levels(value)))


def levels(value: Any) -> Iterator[list[Any]]:
    """Yield a tree's parts, one depth at a time. This is several times faster than `leaves`."""
    level = [value]
    while level:
        yield level
        inside: list[Any] = []
        for it in level:
            if type(it) is dict:
                inside += it.values()
            elif type(it) is list:
                inside += it
        level = inside


def filled_among(values: list[Any]) -> int:
    """Return how many of these are single values that are not empty."""
    texts = [value for value in values if isinstance(value, str)]
    nothing = sum(map(_NOTHING.__contains__, map(str.lower, map(str.strip, texts))))
    return len(texts) - nothing + values.count(True) + values.count(False)


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """Return the words of a key, so that `dueDate` equals `due_date`."""
    return tuple(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def field_of(at: JsonPath) -> str:
    """Return the last key on the way to a position."""
    return next((step for step in reversed(at) if isinstance(step, str)), "")


def meaning(value: Any, field: str = "") -> Hashable:
    """Return what all spellings of a single value have in common, or None if it is empty."""
    if not isinstance(value, str):
        return None if value is None else ("truth", bool(value))
    found = _meaning(value)
    if isinstance(found, Decimal) and not _LITERAL_WORDS.isdisjoint(name_words(field)[-1:]):
        return value.strip().removesuffix(".0")
    return found


@lru_cache(maxsize=65_536)
def _meaning(text: str) -> Hashable:
    spaced = " ".join(normalize("NFC", text).split())
    folded = spaced.casefold()
    if folded in _NOTHING:
        return None
    if len(folded) <= _LONGEST_NUMBER_OR_DATE and not _DIGITS.isdisjoint(folded):
        if (amount := exact_amount(folded)) is not None:
            return amount
        if _MOMENT.fullmatch(folded) and (date := as_date(spaced)):
            return date
    # In a path, a URL or a command, case and spaces matter.
    return spaced if "/" in spaced else _TRUTHS.get(folded) or folded.replace(" ", "")


def as_date(text: str) -> Date | None:
    """Return the date or time that a text spells, if it is one."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return Date(*[moment if moment.tzinfo else moment.replace(tzinfo=UTC)] * 2)
    with suppress(ValueError):
        return Date(*readings(text.upper()))
    return None


def may_be_one_date(one: Hashable, other: Hashable) -> bool:
    """Return whether one of two meanings is a date that the other can be read as."""
    if not (isinstance(one, Date) and isinstance(other, Date)):
        return False
    return {*one} < {*other} or {*other} < {*one}


def is_random_id(value: Any, field: str) -> bool:
    """Return whether a value is a UUID, or looks random under a name such as `id`."""
    if not isinstance(value, str) or not 6 <= len(value) <= 100:
        return False
    if len(value) >= 36 and "-" in value and _UUID.fullmatch(value):
        return True
    return not ID_WORDS.isdisjoint(name_words(field)[-1:]) and bool(_RANDOM.fullmatch(value))


def plain(value: Any) -> Any:
    """Return a single value as a finding's `before` or `after` holds it."""
    if isinstance(value, Number):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := json.loads(value)):
                return number
        return str(value)
    return None if is_container(value) else value

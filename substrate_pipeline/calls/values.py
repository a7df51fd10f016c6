"""The kinds of value that a field can hold, and how each is parsed from a log's text.

What cannot be read exactly is null, and is never rounded.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl
import xxhash

from substrate_pipeline.base.dates import parse_moment
from substrate_pipeline.calls.contracts import Finish
from substrate_pipeline.calls.error_classes import ERROR_CLASSES
from substrate_pipeline.calls.error_text import GAP

FINISHES: tuple[str, ...] = get_args(Finish)
MAX_COUNT = 10**12
LONGEST_VALUE = 500
JSON_OUTCOMES = ("valid", "off_schema", "not_json")
INSTANT = pl.Datetime("us", "UTC")
_LAYOUTS = ("%+", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
_FIXED_WIDTH = re.compile(r"[\d-]{10}([T ])[\d:]{8}(?:\.(\d{3}|\d{6}|\d{9}))?(Z|\+00:00)?")
FIRST_SECOND, _LAST_SECOND = 10**8, 10**10
DAY_AND_MONTH = r"^(\d\d?)[/.-](\d\d?)[/.-](?:20)?(\d\d)\b,?"
"""A date that starts with its day and its month, in either order."""
DATE_SERIALS = 40_000, 60_000
"""Spreadsheets count the days since 1899-12-30. These are the years from 2009 to 2064."""
_SERIAL_OF_1970 = 25_569
_MOST_LETTERS_SHOWN = 10
_WITH_A_DECIMAL_COMMA = re.compile(r"\$? ?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)? ?\$?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[, \u00a0\u202f']\d{3})+")
_LARGEST = 10**19
_NO_LIMIT = r"^(-[0-9]+|inf|Infinity)$"


def _in_each_case(*words: str) -> tuple[str, ...]:
    return tuple(spelt for word in words for spelt in (word, word.title(), word.upper()))


_BLANK = (
    *_in_each_case("null", "n/a", "nan"),
    *("", "-", "None", "NaN", "NaT", "NA", "#N/A", "<NA>", "\\N", "nil", "<nil>", "undefined"),
)
# Postgres exports `t` and `f`, SQLite 1 and 0, and people type the rest.
_YES = (*_in_each_case("true", "yes"), *"tTyY")
_NO = (*_in_each_case("false", "no"), *"fFnN")
SPELLINGS = {"true": (*_YES, "1", "1.0"), "false": (*_NO, "0", "0.0"), "?": _BLANK}
"""The texts that fit each of these values in a format's condition."""
# An error's text or a tool's name may be `no` or one letter.
_OFF = (*_BLANK, "0", "0.0", *_in_each_case("false", "none"))
_UNTRUE = (*_OFF, *_NO)

Parsed = tuple[pl.Series, pl.Series | None]
"""The values and, if any text could not be read, the reason in each row where it could not."""


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    """A kind of value. Kinds that share a name can stand in for each other in a chain's rules."""

    name: str
    dtype: pl.DataType
    parse: Callable[[pl.Series], Parsed] = lambda text: (text, None)
    """Takes a column of text, which is named as formats name the field."""
    longest: int = LONGEST_VALUE
    """A longer text is cut to this many characters before it is parsed."""
    blanks: frozenset[str] = frozenset(_BLANK)
    """Texts that stand for no value, so that the field's next path is tried."""
    least: int | None = None
    most: int | None = None
    allowed: tuple[str, ...] = ()
    """Every value that it can have, if those are few."""
    examples: tuple[object, ...] = ()
    """Ordinary values, which `prove` tries beside those that a chain names."""


def counts(text: pl.Series) -> pl.Series:
    """Parse whole numbers from 0 to `MAX_COUNT`. Any other text gives null."""
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() > text.null_count():
        # A column with gaps in it is often exported as fractions.
        spelt = pl.first().str.normalize("NFKC").str.strip_chars().str.strip_prefix("~")
        spelt = spelt.str.replace(r"^([^.]*[0-9])[.,]00?$", "$1")
        grouped = spelt.str.contains(r"^[0-9]{1,3}([, \u00a0\u202f'][0-9]{3})+$")
        number = pl.when(grouped).then(spelt.str.replace_all(r"\D", "")).otherwise(spelt)
        number = number.cast(pl.Float64, strict=False)
        # `1.000` is a thousand in much of the world.
        whole = (number == number.floor()) & ~spelt.str.contains(r"^[1-9][0-9]{0,2}\.000$")
        numbers = text.to_frame().select(pl.when(whole).then(number)).to_series()
        numbers = numbers.cast(pl.Int64, strict=False)
    valid = numbers.is_between(0, MAX_COUNT)
    return numbers if valid.all() else numbers.set(~valid.fill_null(True), None)


def instants(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Parse times. Also return, for each text that is no time, the reason why not."""
    number = text.cast(pl.Float64, strict=False)
    times = _from_epoch(number)
    # A small number is a placeholder or a duration, not a time; `20260506` is a date.
    is_date = number.is_between(19_700_101, 22_000_101) & (number == number.floor())
    unread = times.is_null() & text.is_not_null()
    unread &= ~(number.is_between(0, FIRST_SECOND) & ~is_date).fill_null(False)
    problems = pl.repeat(None, len(text), dtype=pl.String, eager=True)
    text = text.cast(pl.String) if unread.any() else text
    for layout in (*_fixed_layout(text.first(ignore_nulls=True)), *_LAYOUTS):
        if not unread.any():
            return times, problems
        parsed = text.str.strptime(INSTANT, layout, strict=False, cache=False)
        plausible = unread & parsed.dt.epoch("s").is_between(0, _LAST_SECOND).fill_null(False)
        times = parsed.zip_with(plausible, times)
        unread &= ~plausible
    spelt, reasons = {}, {}
    for value in text.filter(unread).unique():
        try:
            moment = parse_moment(unicodedata.normalize("NFKC", value))
            if not 0 <= moment.timestamp() <= _LAST_SECOND:
                raise ValueError(f"`{value[:60]}` is not between 1970 and 2286")
            spelt[value] = moment
        except ValueError as error:
            reasons[value] = f"the time {error}".replace(
                f"`{value[:60]}`", f"`{shown_value(value)}`"
            )
    parsed = text.replace_strict(spelt, default=None, return_dtype=INSTANT)
    return times.fill_null(parsed), text.replace_strict(
        reasons, default=None, return_dtype=pl.String
    )


def with_usual_dates(text: pl.Series, dates: str) -> pl.Series:
    """Respell the times in a column whose dates are `day first`, `month first` or `serial`."""
    if dates != "serial":
        return text.str.replace(
            DAY_AND_MONTH, "20$3-$2-$1" if dates == "day first" else "20$3-$1-$2"
        )
    days = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    seconds = ((days - _SERIAL_OF_1970) * 86_400).round(3).cast(pl.String)
    return seconds.zip_with(days.is_between(*DATE_SERIALS).fill_null(False), text).alias(text.name)


def with_a_decimal_point(text: str) -> str:
    """Respell a number such as `1.200` or `0,25`."""
    return (
        text.replace(".", "").replace(",", ".") if _WITH_A_DECIMAL_COMMA.fullmatch(text) else text
    )


def as_number(text: str) -> float | None:
    """Return the number that a text such as `$0.25` or `1,200` spells, unless it is negative."""
    # Python would read `20260315_1438` as a number.
    bare = text.strip(" $~").replace("_", "?")
    with suppress(ValueError):
        number = float(re.sub(r"\D", "", bare) if _GROUPED.fullmatch(bare) else bare)
        return number if 0 <= number < _LARGEST else None
    return None


def step_to(total: float, last: float) -> float:
    """Return what a running total has added since the last. One that falls has started over."""
    return round(total - last * (total >= last), 10)


def shown_value(text: str) -> str:
    """Return a value that cannot be read, for a message. One with many letters may be a prompt."""
    return text[:60] if sum(map(str.isalpha, text)) <= _MOST_LETTERS_SHOWN else GAP


def _fixed_layout(example: object) -> list[str]:
    """Return the layout of UTC times just like this one, which is read several times as fast."""
    if not (found := _FIXED_WIDTH.fullmatch(str(example))):
        return []
    between, fraction, zone = found.groups("")
    return [f"%Y-%m-%d{between}%H:%M:%S{fraction and f'.%{len(fraction)}f'}{zone}"]


def _from_epoch(number: pl.Series) -> pl.Series:
    """Read seconds, milliseconds, microseconds or nanoseconds, whose ranges do not overlap."""
    if number.null_count() == len(number):
        return number.cast(pl.Int64).cast(INSTANT)
    value = pl.first()
    micros = pl.coalesce(
        pl.when((value / per_second).is_between(FIRST_SECOND, _LAST_SECOND)).then(
            value * (10**6 / per_second)
        )
        for per_second in (1, 10**3, 10**6, 10**9)
    )
    return number.to_frame().select(micros.round().cast(pl.Int64).cast(INSTANT)).to_series()


def _parse_counts(text: pl.Series) -> Parsed:
    numbers = counts(text)
    if numbers.null_count() == text.null_count():
        return numbers, None
    unread = text.cast(pl.String).set(numbers.is_not_null(), None)
    shown = pl.lit(
        unread.replace({each: shown_value(each) for each in unread.drop_nulls().unique()})
    )
    why = pl.format(text.name + " is `{}`, which is no count", shown)
    return numbers, text.to_frame().select(pl.when(numbers.is_null()).then(why)).to_series()


def _parse_budgets(text: pl.Series) -> Parsed:
    """Read counts, where a negative or infinite one is no mistake but means no limit."""
    numbers, unread = _parse_counts(text)
    if unread is not None:
        unread = unread.set(text.cast(pl.String).str.contains(_NO_LIMIT).fill_null(False), None)
    return numbers, unread


def _parse_amounts(text: pl.Series) -> Parsed:
    """Read numbers of zero or more. Logs put other things under these names, so none is a fault."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        bare = (
            text.str.normalize("NFKC")
            .str.strip_chars(" $s")
            .str.replace(r"^(0|[0-9]+),([0-9]{1,2}|[0-9]{4,})$", "$1.$2")
        )
        numbers = bare.str.replace(r"^0,", "0.").cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_between(0, MAX_COUNT).fill_null(True), None), None


def _parse_hashes(text: pl.Series) -> Parsed:
    """Keep the readers' own hashes, and hash those that a logger wrote as text."""
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() > text.null_count():
        hashes = [each and xxhash.xxh3_64_intdigest(each.encode()) >> 1 for each in text]
        numbers = numbers.fill_null(pl.Series(hashes, dtype=pl.Int64))
    return numbers, None


def _parse_words(text: pl.Series) -> Parsed:
    """Keep an enumeration's value in lower case. A number under the same name is something else."""
    return text.str.to_lowercase().str.extract(r"^(?:\w+\.)?([a-z][\w-]{0,39})$"), None


def _parse_hosts(text: pl.Series) -> Parsed:
    return text.str.extract(r"^https?://(?:[^/]*@)?([\w.-]+)"), None


def _parse_truths(text: pl.Series) -> Parsed:
    return ~text.is_in(_UNTRUE), None


TEXT = Kind("text", pl.String(), examples=("some text",))
WORD = replace(TEXT, parse=_parse_words)
HOST = replace(TEXT, parse=_parse_hosts)
ITEMS = replace(TEXT, longest=2**30)
"""The readers hand over a list's items as JSON."""
MODEL = Kind("model name", pl.String(), examples=("some-model",))
REASON = Kind("finish reason", pl.String())
FINISH = Kind("normalized finish reason", pl.String(), allowed=FINISHES)
LONG_TEXT = replace(TEXT, longest=4000)
ERROR = replace(LONG_TEXT, name="error text", blanks=frozenset(_OFF), examples=("an error",))
ERROR_CLASS = Kind("error class", pl.String(), allowed=ERROR_CLASSES)
STATUS = Kind("HTTP status", pl.Int64(), least=100, most=599, examples=(418,))
SWITCH = Kind("switch", pl.String(), blanks=frozenset(_OFF))
"""On where it has any text, and off where it is null."""
TRUTH = Kind("truth value", pl.Boolean(), _parse_truths, examples=(True, False))
ANSWER = replace(TRUTH, blanks=frozenset([""]))
"""The readers hand over `true` or `false` in place of an answer's text."""
COUNT = Kind("count", pl.Int64(), _parse_counts, least=0, most=MAX_COUNT, examples=(1,))
ATTEMPT = replace(COUNT, name="attempt number")
TOKENS = replace(COUNT, name="token count", examples=(1, 512))
CACHE_TOKENS = replace(TOKENS, blanks=frozenset((*_BLANK, *_YES, *_NO)))
"""Under a name such as `cache_read`, some loggers only say whether there were any."""
BUDGET = replace(TOKENS, parse=_parse_budgets)
AMOUNT = Kind("amount", pl.Float64(), _parse_amounts, least=0, examples=(0.5, 30.0))
HASH = Kind("hash", pl.Int64(), _parse_hashes)
JSON_OUTCOME = Kind("outcome of a JSON check", pl.String(), allowed=JSON_OUTCOMES)
TIME = Kind("time", INSTANT, instants)
LOOSE_TIME = replace(TIME, parse=lambda text: (instants(text)[0], None))
LOOSE_COUNT = replace(COUNT, parse=lambda text: (counts(text), None))
DAY = Kind("day", pl.Date())
KEY = Kind("key", pl.UInt64())
LINE = Kind("line number", pl.Int64(), least=1)

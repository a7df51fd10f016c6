"""The sampled rows of a home-made log as columns, and what has been decided about each."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod
from typing import Any

from substrate_pipeline.base.masking import masked
from substrate_pipeline.base.toml_text import inline_toml
from substrate_pipeline.calls.fields import RUNNING
from substrate_pipeline.calls.values import MAX_COUNT, TEXT, as_number, with_a_decimal_point
from substrate_pipeline.logs.json_values import as_text
from substrate_pipeline.logs.paths import DEEPEST_WRAPPER, Path, Row, is_keyed_by_ids, may_wrap

Numbers = dict[int, float]
Texts = dict[int, str]
"""These two hold values by the number of their row."""
Mark = dict[str, list[str]]
"""A condition that marks some rows, as in a format's `match`."""
MAIN_COUNTS = ("input_tokens", "output_tokens")
MOST_COLUMNS = 500
_VALUES_TESTED = 300
IN_A_WORD = r"\w\xa1-\U0010ffff"
"""For a pattern's brackets. It has other scripts' marks and brackets, which are no letters."""
_PART_OF_A_NAME = rf"[{IN_A_WORD}.$#%()/\[\]-]+"
_NAME = re.compile(rf"(?=.{{1,48}}$)(?!.*\d{{5}})@?{_PART_OF_A_NAME}(?: {_PART_OF_A_NAME}){{0,3}}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_FUSED = re.compile(r"(?<=\w)(?=(?:tokens?|toks?)$)|(?<=^tokens)(?=\w)")
# Many languages have these words in nearly their English form.
_KINDRED = re.compile(
    r"(?P<model>mod[eè]l\w{0,2})|(?P<error>err(?:o|eur)\w{0,3})|(?P<total>tota\w{1,4})"
    r"|(?P<success>suc{1,2}[eè]s\w{0,4})|(?P<cost>[ck][ou]st[eo]\w?|co[uû]t)"
)
# In `Input (w/o Cache Write)` and `uncached_input`, the cache is what the count is not.
_NEGATED = re.compile(r"(?i)\b(?:w/o|without|excl\w*)\b.*|(?:non|no|un)[-_ ]?cached?")
_WITH_A_COMMA = re.compile(r"(?:0|\d{4,}),\d+|[\d.]+,(?:\d\d?|\d{4,})")
_WITH_A_POINT = re.compile(r"0\.\d+|[\d,]+\.(?:\d\d?|\d{4,})")
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+")
_FRACTION = re.compile(r"0,|\d+,\d{4}|\d{5,},")


def vocabulary(text: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(text.split())


TOKENS = vocabulary("token tokens tok toks tkn tkns tk")
MONEY = vocabulary(
    "cost costs price usd dollars cents millicents spend spent charge charged billed"
)
FAILURE = vocabulary("error errors err exception exc failure failed fail")
PRIVATE = vocabulary("user username name email author customer prompt question query text message")
"""A column that is named so may hold private text, so its values never go into a mapping."""
_UNITS = {
    MONEY: {"cents": 1e-2, "millicents": 1e-5, "milli": 1e-3, "nano": 1e-9, "nanos": 1e-9}
    | dict.fromkeys(("micro", "micros", "microdollars", "microusd"), 1e-6),
    TOKENS: dict.fromkeys(("k", "thousand", "thousands"), 1e3),
}
_A_MEASURE = vocabulary("per s sec second rate avg mean ms latency duration cost price usd cents")


def words_of(key: str) -> list[str]:
    """Split a name into its words, so that `tokensIn`, `in_tok` and `Tokens (in)` all speak."""
    parts = _WORD.findall(_NEGATED.sub(" ", key[:100].lower() if key.isupper() else key[:100]))
    words = (word for part in parts for word in _FUSED.split(part.lower()))
    return [found.lastgroup or "" if (found := _KINDRED.fullmatch(it)) else it for it in words]


@dataclass(eq=False)
class Column:
    """All the values at one path."""

    path: Path
    values: dict[int, Any] = field(default_factory=dict)
    """By the number of their row, without the blank ones."""
    rows: set[int] = field(default_factory=set)
    """The rows that have it, blank or not."""
    has_decimal_comma: bool = False
    is_running: bool = False
    """Whether it is a running total, whose `numbers` have been replaced by their steps."""

    @property
    def name(self) -> str:
        """Its path, as a format spells it."""
        return ".".join(map(str, self.path))

    @cached_property
    def words(self) -> list[str]:
        """The words of its own key, after those of the object that holds it."""
        return [word for key in self._keys[-2:] for word in words_of(key)]

    @cached_property
    def own_words(self) -> set[str]:
        """The words of its own key."""
        return set(words_of(self._keys[-1]))

    @cached_property
    def unit(self) -> float:
        """What its name says that its numbers must be multiplied by, to be dollars or tokens."""
        units = next((each for words, each in _UNITS.items() if self.says(words)), {})
        unit = prod(units.get(word, 1) for word in self.own_words)
        # In `nano_cost_usd`, the first word may be a model's.
        return 1 if unit < 0.01 and self.mostly(re.compile(r"0[.,]|.*e-").match, 0.5) else unit

    @cached_property
    def texts(self) -> Texts:
        """Its values as the reader sees them."""
        return {row: as_text(value) for row, value in self.values.items()}

    @cached_property
    def numbers(self) -> Numbers:
        """Its values as numbers, or nothing unless nearly all of them are."""
        if not self.mostly(lambda text: self._number(text) is not None):
            return {}
        found = ((row, self._number(text)) for row, text in self.texts.items())
        return {row: number for row, number in found if number is not None}

    @cached_property
    def is_whole(self) -> bool:
        """Whether its values could be counts."""
        numbers = self.numbers.values()
        return bool(numbers) and all(it.is_integer() and it < MAX_COUNT for it in numbers)

    def says(self, words: frozenset[str]) -> bool:
        """Return whether its name has one of these words."""
        return not words.isdisjoint(self.words)

    def mostly(self, holds: Callable[[str], object], share: float = 0.9) -> bool:
        """Return whether it has values, and a test holds for this share of them."""
        values = list(self.values.values())
        tested = values[:: len(values) // _VALUES_TESTED + 1]
        passed = sum(bool(holds(as_text(it))) for it in tested)
        return passed >= share * len(tested) > 0

    @property
    def _keys(self) -> list[str]:
        return [key for key in self.path if isinstance(key, str)]

    def _number(self, text: str) -> float | None:
        number = as_number(with_a_decimal_point(text) if self.has_decimal_comma else text)
        return number if not number or self.unit == 1 else round(number * self.unit, 10)


class Table:
    """The columns of some rows, with the fields that they have been found to hold."""

    def __init__(
        self,
        rows: Sequence[Row],
        usual: Mapping[str, Iterable[Path]],
        first_rows: Sequence[int] = (),
    ) -> None:
        """`usual` has the paths at which the reader finds each field by its usual names."""
        self.height, self.first_rows = len(rows), first_rows
        """How many rows there are, and at which of them a log begins."""
        by_path: dict[Path, Column] = {}
        for number, row in enumerate(rows):
            for path, value in _leaves(row, ()):
                if path in by_path or len(by_path) < MOST_COLUMNS:
                    column = by_path.get(path) or by_path.setdefault(path, Column(path))
                    column.rows.add(number)
                    if value is not None and not (type(value) is str and value in TEXT.blanks):
                        column.values[number] = value
        self.columns = list(by_path.values())
        self.fields = {
            name: found
            for name, paths in usual.items()
            if (found := [by_path[path] for path in paths if path in by_path])
        }
        """The columns of each field, in the order in which they are tried."""
        self.has_a_place_for_errors = "error" in usual
        """Unlike `fields`, this also holds for errors that are lists."""
        self.inferred: dict[str, list[Column]] = {}
        """Those of them that the usual names do not find."""
        self.overruled: list[Column] = []
        """The columns that are named like a field, and whose values show that they are not it."""
        self.not_calls: list[Mark] = []
        """Each marks rows that would pass for calls, and are none. Those are not in `columns`."""
        self.signs: list[Mark] = []
        """Each marks rows that are calls, or parts of one, though they lack a model or a count."""
        self.failed_calls: set[int] = set()
        """Those of such rows that are failures."""
        self.doubts: dict[str, str] = {}
        self.settings: dict[str, Any] = {}
        """What a format must say of how the values are spelt."""
        self.has_decimal_point = False
        self._settle_the_decimal_mark()

    @property
    def free(self) -> list[Column]:
        """The columns that hold no field so far."""
        taken = {
            column for columns in (*self.fields.values(), self.overruled) for column in columns
        }
        return [column for column in self.columns if column not in taken]

    @property
    def calls(self) -> set[int]:
        """The rows that have a model or a count, or in a log with no models a place for one."""
        rows = self.failed_calls | self.rows_with("model", *MAIN_COUNTS, "total_tokens")
        return rows if "model" in self.fields else rows | self.rows_with_a_key("output_tokens")

    def rows_with(self, *names: str) -> set[int]:
        """Return the rows that have a value of any of these fields."""
        return set[int]().union(*(column.values for column in self.columns_of(*names)))

    def rows_with_a_key(self, *names: str) -> set[int]:
        """Return the rows that have the key of any of these fields, with or without a value."""
        return set[int]().union(*(column.rows for column in self.columns_of(*names)))

    def columns_of(self, *names: str) -> list[Column]:
        """Return the columns of these fields."""
        return [column for name in names for column in self.fields.get(name, ())]

    def key_of(self, name: str, column: Column | None = None) -> str:
        """Return the name under which a format maps a field's column, or else its first one."""
        columns = [column] if column else self.columns_of(name)
        return RUNNING + name if columns and columns[0].is_running else name

    def numbers(self, name: str) -> Numbers:
        """Return a field's numbers by row."""
        columns = reversed(self.fields.get(name, []))
        return {row: number for column in columns for row, number in column.numbers.items()}

    def texts(self, name: str) -> Texts:
        """Return a field's texts by row."""
        columns = reversed(self.fields.get(name, []))
        return {row: text for column in columns for row, text in column.texts.items()}

    def assign(self, name: str, column: Column) -> None:
        """Decide that a column holds a field."""
        self.fields[name] = [column, *self.fields.get(name, [])]
        self.inferred[name] = [column, *self.inferred.get(name, [])]
        if column.unit != 1:
            self.settings.setdefault("units", {})[column.name] = column.unit

    def choose(self, name: str, candidates: Sequence[Column]) -> None:
        """Give a field that has no column the first of these, and name a rival that differs."""
        if candidates and name not in self.fields:
            best, *others = candidates
            self.assign(name, best)
            beside = (it for it in others if not best.values.keys().isdisjoint(it.values))
            if rival := next((it for it in beside if it.texts != best.texts), None):
                told = f"`{best.name}` is read as {name}, but it may be `{rival.name}`"
                self.doubt(name, told, fields={name: rival.name})

    def overrule(self, name: str, column: Column) -> None:
        """Decide that a column does not hold the field that it is named like."""
        self.overruled.append(column)
        self.withdraw(name, column)

    def withdraw(self, name: str, column: Column) -> None:
        """Leave a column to hold no field."""
        for found in (self.fields, self.inferred):
            if others := [it for it in found.pop(name, []) if it is not column]:
                found[name] = others

    def drop(self, rows: set[int]) -> None:
        """Forget these rows, and all that was worked out from them."""
        for column in self.columns:
            column.rows -= rows
            column.values = {row: it for row, it in column.values.items() if row not in rows}
            for worked_out in ("texts", "numbers", "is_whole"):
                vars(column).pop(worked_out, None)

    def doubt(self, name: str, problem: str, **settings: Any) -> None:
        """Note a close choice, with the settings that would decide it the other way."""
        inline = inline_toml({"extends": "flat", **settings})
        self.doubts[name] = f"{problem}; if so, put atop substrate.toml: formats.flat = {inline}"

    def _settle_the_decimal_mark(self) -> None:
        """One value such as `0,25` settles every `1.200`, unless another is like `0.25`."""
        texts = [it for it in self.columns if any(type(v) is str for v in it.values.values())]
        # In a list such as `1,12`, the comma is no decimal mark.
        decimals = [it for it in texts if it.mostly(_WITH_A_COMMA.fullmatch, share=0.3)]
        has_commas = any(it.says(_A_MEASURE) or it.mostly(_FRACTION.match, 0.3) for it in decimals)
        # Tokens are whole, so a point among them must group thousands.
        counts = (it for it in texts if it.says(TOKENS) and not it.says(_A_MEASURE))
        has_groups = any(it.mostly(_GROUPED_BY_POINTS.fullmatch, share=0.05) for it in counts)
        if any(it.mostly(_WITH_A_POINT.fullmatch, share=0.3) for it in texts):
            self.has_decimal_point = True
        elif has_commas or has_groups:
            self.settings["decimal_comma"] = True
            for column in texts:
                column.has_decimal_comma = True


def _leaves(row: Row, above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in row.items():
        if not _is_a_name(key):
            continue
        path = (*above, key)
        if type(value) is list and FAILURE.intersection(words_of(key)):
            # Of a list of errors, the first one speaks for all.
            path, value = (*path, 0), next(iter(value), None)
            yield from _leaves(value, path) if type(value) is dict else ()
        if type(value) is dict and len(path) <= DEEPEST_WRAPPER and may_wrap(path):
            yield from () if is_keyed_by_ids(value) else _leaves(value, path)
        elif type(value) not in (dict, list):
            yield path, value


@lru_cache(2**12)
def _is_a_name(key: str) -> bool:
    """Any other key may be a value, such as a question or an address, and is never shown."""
    tails = (key[found.end() :] for found in re.finditer("^|_", key))
    return bool(_NAME.fullmatch(key)) and all(masked(tail) == tail for tail in tails)

"""Where a format's fields are in the rows that have one set of keys."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from substrate_pipeline.calls.contracts import ANY
from substrate_pipeline.calls.fields import FAILED_HTTP_STATUS
from substrate_pipeline.calls.formats import (
    AROUND,
    BESIDE,
    Format,
    built_in,
)
from substrate_pipeline.logs.fragments.columns import Columns, Values, as_rows, field_column
from substrate_pipeline.logs.json_values import as_text
from substrate_pipeline.logs.paths import (
    DEEPEST_WRAPPER,
    Leaves,
    Path,
    Row,
    may_wrap,
    pattern,
    spelling,
    spelt,
)

Fits = frozenset[str]
"""Those of the conditions' allowed values that one value fits."""

DEEPEST_PATH = 10
PRESENT, ABSENT = ("*",), ("!",)
UNFILLED, FILLED, NUMBER, FAILED = "?", "+", "#", "(a failure)"
"""What a condition may ask of a value, beside being some text."""
# A logger's other counts may follow another convention than the response beside them.
SAFE_TO_BORROW = ("finish_reason", "input_tokens", "output_tokens")


class Level:
    """What a row holds under one wrapper key, or at its top, indexed by normalized path."""

    def __init__(self, prefix: Path, values: Mapping[Path, Fits]) -> None:
        self.prefix = prefix
        self._values = values
        self._leaves: dict[str, list[Path]] = {}
        self._present: set[str] = set()

    def add(self, path: Path) -> None:
        """Index a leaf, given its full path in the row."""
        steps = spelt(path[len(self.prefix) :]).split(".")[:DEEPEST_PATH]
        self._leaves.setdefault(".".join(steps), []).append(path)
        self._present.update(".".join(steps[: end + 1]) for end in range(len(steps)))

    def find(self, declared: Iterable[str]) -> list[Path]:
        """Return the full paths of the leaves that the declared paths name, in their order."""
        found = []
        for path in declared:
            if "*" in path:
                spellings = sorted(filter(pattern(path).fullmatch, self._leaves))
            else:
                spellings = [spelling(path)]
            found += [leaf for one in spellings for leaf in self._leaves.get(one, ())]
        return found

    def has(self, declared: str) -> bool:
        """Return whether a declared path names a leaf or an object here."""
        return spelling(declared) in self._present or bool(
            "*" in declared and self.find([declared])
        )

    def allows(self, declared: Iterable[str], allowed: tuple[str, ...]) -> bool:
        """Return whether the declared paths pass one test of a format's condition."""
        if allowed in (PRESENT, ABSENT):
            return any(map(self.has, declared)) == (allowed == PRESENT)
        if UNFILLED in allowed and not any(map(self.has, declared)):
            return True
        return any(
            self._values.get(p, frozenset()).intersection(allowed) for p in self.find(declared)
        )

    def is_like(self, other: "Level") -> bool:
        """Return whether two levels lie side by side and have the same keys."""
        return self.prefix[:-1] == other.prefix[:-1] and self._present == other._present


def levels_of(paths: Iterable[Path], values: Mapping[Path, Fits]) -> dict[Path, Level]:
    """Return the row itself and each object in it that could wrap a response, outermost first."""
    levels: dict[Path, Level] = {(): Level((), values)}
    for path in paths:
        for depth in range(min(len(path), DEEPEST_WRAPPER + 1)):
            prefix = path[:depth]
            if not may_wrap(prefix):
                break
            if prefix not in levels:
                levels[prefix] = Level(prefix, values)
            levels[prefix].add(path)
    return dict(sorted(levels.items(), key=lambda item: len(item[0])))


@dataclass(frozen=True, eq=False)
class Binding:
    """Where each field is in rows with one set of keys. `format` is None if none matched."""

    format: str | None = None
    paths: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    expects_answer: bool = False
    wrapper: Path = ()
    is_call: bool = False
    decimal_comma: bool = False
    units: Mapping[Path, float] = field(default_factory=dict)
    is_sure: bool = False
    """Whether a format's `match` decided, and not a weak condition or the lack of any."""
    siblings: tuple["Binding", ...] = ()
    """Other responses in the same row, under other keys."""

    @property
    def lacks_reason(self) -> bool:
        """Whether the row has no place for a finish reason, so the response may be elsewhere."""
        return "finish_reason" not in self.paths

    @cached_property
    def is_bare_error(self) -> bool:
        """Whether the row has a place for an error, and none for anything about an answer."""
        return has_only_an_error(self.paths)

    def columns(self, values_at: Callable[[Path], Values], count: int) -> Columns:
        """Return the fields of so many rows, given a way to get their values at a path."""
        columns = {
            name: field_column(
                name, paths, values_at, decimal_comma=self.decimal_comma, units=self.units
            )
            for name, paths in self.paths.items()
        }
        if "answer" in columns or self.expects_answer:
            empty = "false" if self.expects_answer else None
            answers = columns.get("answer", [None] * count)
            columns["answer"] = [empty if each is None else "true" for each in answers]
        return columns

    def fields(self, leaves: Leaves) -> Row:
        """Return the text of each field that one row has a value for."""
        return next(as_rows(self.columns(lambda path: Values.of(leaves[path]), 1)))


def has_only_an_error(fields: Mapping[str, object]) -> bool:
    """Return whether these fields include an error, and nothing about an answer."""
    return "error" in fields and fields.keys().isdisjoint(("id", *SAFE_TO_BORROW))


def is_failed_http_status(status: Any) -> bool:
    """A word such as `error` does not count, since some loggers write a line's level there."""
    return re.fullmatch(FAILED_HTTP_STATUS, as_text(status)) is not None


def lay_over(
    name: str, format_: Format, around: Sequence[Level], named: Mapping[str, Sequence[str]]
) -> Binding:
    """Find every path in a row at which each of a format's fields may be.

    `around` holds the levels from the row itself down to the one at which the format matched.
    `named` has the paths that the user gave for the request key and for tags.
    """
    level = around[-1]

    def anywhere(declared: Iterable[str]) -> list[Path]:
        return [path for wrapper in around for path in wrapper.find(declared)]

    def find(declared: str) -> list[Path]:
        if not declared.startswith(AROUND):
            return list(level.find([declared]))
        wanted, *beside = declared.removeprefix(AROUND).split(BESIDE)
        fitting = (each for each in around[:-1] if all(each.find([it]) for it in beside))
        return [path for each in fitting for path in each.find([wanted])]

    paths = {
        name: [path for each in declared for path in find(each)]
        for name, declared in format_.fields.items()
    }
    own = (path for found in paths.values() for path in found)
    taken = {path for path in own if path[: len(level.prefix)] == level.prefix}
    flat = built_in("flat").fields
    borrowable = flat if format_.contract == ANY else SAFE_TO_BORROW
    beside = {name: flat[name] for name in borrowable if not paths.get(name)}
    for field_name, declared in (beside | built_in("envelope").fields).items():
        outer = [path for path in anywhere(declared) if path not in taken]
        paths[field_name] = paths.get(field_name, []) + outer
    paths |= {key: anywhere(declared) for key, declared in named.items()}
    bound = {name: tuple(dict.fromkeys(found)) for name, found in paths.items() if found}
    expects_answer = any(map(level.has, format_.answer_in))
    units = {
        path: unit for declared, unit in format_.units.items() for path in anywhere([declared])
    }
    return Binding(
        name, bound, expects_answer, level.prefix, format_.is_call, format_.decimal_comma, units
    )

"""What a log holds besides calls: enough to explain a refusal, and to notice a changed logger."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import xxhash

from substrate_pipeline.logs.shapes.bindings import Binding

ROWS_THAT_ARE_A_CHANGE = 20
_KEYS_REMEMBERED = 200
_KEYS_PER_ROW = 60
_SHAPES_REMEMBERED = 100
_DEEPEST_KEY = 8
# Anything else may be a value that serves as a key, such as an address or an id.
_NAME = re.compile(r"[@$]?(?!.*\d{3})[^\W\d][\w.-]{0,39}( \w{1,12}){0,2}")
_WORDS_OF_A_CALL = re.compile(
    r"(?i)tokens|token.?(count|usage)|(finish|stop).?reason|(^|[._])(tok|llm)($|[._])"
)


@dataclass(frozen=True, slots=True)
class OtherRows:
    """Rows that are no calls, and that all have the keys of `example`."""

    lines: Sequence[int]
    line_keys: Sequence[int]
    example: Any
    binding: Binding


@dataclass
class Shape:
    """Rows that no format knows, and that have the same keys."""

    first_line: int
    keys: list[str]
    is_event: bool
    """Whether a key such as `level` marks them as an application's other events."""
    rows_after_last_call: int = 0

    @property
    def is_like_a_call(self) -> bool:
        """Whether its keys speak of tokens or the like."""
        return any(map(_WORDS_OF_A_CALL.search, self.keys))


@dataclass
class OtherRowsSeen:
    """The rows of one log that are no calls. None of their values is kept."""

    keys: list[str] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    """The formats with `is_call = false` that recognised some of them."""
    shapes: dict[str, Shape] = field(default_factory=dict)
    has_text: bool = False
    """Whether any line is plain text."""
    first_call_line: int = 0
    last_call_line: int = 0

    def add(self, others: Sequence[OtherRows], first_call: int, last_call: int) -> None:
        """Take note of a batch's other rows, given the lines of its first and last call, or 0."""
        if last_call:
            self.first_call_line = self.first_call_line or first_call
            self.last_call_line = max(self.last_call_line, last_call)
            for known in self.shapes.values():
                known.rows_after_last_call = 0
        seen = set[tuple[object, ...]]()
        for rows in others:
            top_keys = tuple(rows.example) if type(rows.example) is dict else ()
            binding, name = rows.binding, _name_of(top_keys)
            kind = name, binding.format, *_inner_keys(rows.example)
            if kind not in seen and len(seen) < _SHAPES_REMEMBERED:
                seen.add(kind)
                self._note(rows, name)
            if not binding.is_sure and (shape := self.shapes.get(name)):
                shape.first_line = min(shape.first_line, rows.lines[0])
                shape.rows_after_last_call += len(rows.lines) - bisect(rows.lines, last_call)

    def in_place_of_calls(self) -> list[Shape]:
        """Return the shapes that began as the calls stopped, if their rows are many."""
        halfway = (self.first_call_line + self.last_call_line) / 2
        new = [
            shape
            for shape in self.shapes.values()
            if shape.rows_after_last_call and shape.first_line > halfway > 0
            if shape.is_like_a_call or not shape.is_event
        ]
        is_many = sum(shape.rows_after_last_call for shape in new) >= ROWS_THAT_ARE_A_CHANGE
        return sorted(new, key=lambda shape: shape.first_line) if is_many else []

    def _note(self, rows: OtherRows, name: str) -> None:
        binding = rows.binding
        keys = list(dict.fromkeys(islice(_key_paths(rows.example, ""), _KEYS_PER_ROW)))
        self.keys = list(dict.fromkeys([*self.keys, *keys]))[:_KEYS_REMEMBERED]
        if binding.is_sure and binding.format:
            self.formats = sorted({*self.formats, binding.format})
        elif keys and name not in self.shapes and len(self.shapes) < _SHAPES_REMEMBERED:
            is_event = binding.format is not None
            self.shapes[name] = Shape(first_line=rows.lines[0], keys=keys, is_event=is_event)


def _name_of(keys: tuple[str, ...]) -> str:
    return xxhash.xxh3_64_hexdigest("\0".join(sorted(keys)).encode(errors="replace"))


def _inner_keys(row: Any) -> list[tuple[str, ...]]:
    """Events often share one envelope, and differ only inside it."""
    return [tuple(v) for v in row.values() if type(v) is dict] if type(row) is dict else []


def _key_paths(value: Any, above: str, depth: int = 0) -> Iterator[str]:
    """Yield the paths in a value, with `[]` for the items of a list, of which one is looked at."""
    if type(value) is dict and value and depth < _DEEPEST_KEY:
        for key, item in islice(value.items(), _KEYS_PER_ROW):
            name = key if _NAME.fullmatch(key) else "*"
            yield from _key_paths(item, f"{above}.{name}" if above else name, depth + 1)
    elif type(value) is list and value and type(value[0]) is dict and depth < _DEEPEST_KEY:
        yield from _key_paths(value[0], f"{above}[]", depth + 1)
    elif above:
        yield above

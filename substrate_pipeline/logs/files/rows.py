"""What every kind of file gives: parsed rows, and an account of the lines that are none."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import xxhash

from substrate_pipeline.logs.json_values import parse
from substrate_pipeline.logs.paths import Row

LINE_KINDS = ("call", "not_a_call", "rejected", "unfinished")
ROWS_AT_ONCE = 5000


def key_of(text: str) -> int:
    """Return a line's identity. Stores hold these, so the method must never change."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="replace") + b"\n")


@dataclass(frozen=True, slots=True)
class Reject:
    """A line that could not be read."""

    line: int
    reason: str
    line_key: int


@dataclass
class Place:
    """Where a row is in its log, and what is known of it from there."""

    line: int
    lines: int = 1
    """How many lines it counts as."""
    item: int = 0
    """The number for its first call, which tells apart the calls that share a line."""
    follows_text: bool = False
    is_pairs: bool = False
    """Whether it was made of `key=value` text."""
    time: str | None = None
    """The time in a logger's prefix, for a call that has none of its own."""
    object_lines: Mapping[int, int] = field(default_factory=dict)
    """In a value over many lines, the line of each object by its `id`."""
    as_keyed: Callable[[str], str] = str
    """Turns the JSON of an object within the value into the text that its key is made from."""

    def line_of(self, origin: Row | None) -> int:
        """Return the line on which an object within the value begins."""
        return self.object_lines.get(id(origin), self.line) if origin else self.line


@dataclass
class Account:
    """What became of some lines."""

    counts: Counter[str] = field(default_factory=Counter)
    """By `LINE_KINDS`."""
    rejects: list[Reject] = field(default_factory=list)
    has_text: bool = False

    def reject(self, line: int, reason: str, text: str, lines: int = 1) -> None:
        """Record a line that cannot be read. It may be the first of several `lines`."""
        self.rejects.append(Reject(line, reason, key_of(f"{line} {text}")))
        self.counts["rejected"] += 1
        self.counts["not_a_call"] += lines - 1


@dataclass
class Rows(Account):
    """The rows of a stretch of a log. They are not yet in its account."""

    values: list[Any] = field(default_factory=list)
    """Each is an object or a list of them, or else all are lines that seem to hold an object."""
    lines: list[int] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    """Empty where each row is an object and a whole line, so that there is no more to say."""

    def add(self, value: Any, text: str, place: Place) -> None:
        """Add a row whose identity comes from `text`."""
        self.values.append(value)
        self.lines.append(place.line)
        self.keys.append(key_of(text))
        self.places.append(place)

    def place(self, index: int) -> Place:
        """Return where a row is."""
        return self.places[index] if self.places else Place(self.lines[index])

    def parsed(self, index: int) -> Any:
        """Return a row as Python has it. Raises ValueError if it is a line that is no JSON."""
        value = self.values[index]
        return parse(value.decode()) if type(value) is bytes else value

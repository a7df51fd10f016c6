"""What reading a stretch of a file gives: its calls' fields as text, and every other line."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl
import xxhash

from substrate_pipeline.calls.fields import LOGGED

PLACE = {"line": pl.Int64, "item": pl.Int64, "line_key": pl.UInt64}
LINE_KINDS = ("call", "not_a_call", "rejected", "unfinished")


def blanks(field_name: str) -> tuple[str, ...]:
    """Return the texts that stand for no value in this field."""
    return LOGGED[field_name].kind.blanks


def key_of(content: bytes) -> int:
    """Return a line's identity. Stores hold these, so the method must never change."""
    return xxhash.xxh3_64_intdigest(content + b"\n")


@dataclass(frozen=True, slots=True)
class Reject:
    """A line that could not be read."""

    line: int
    reason: str
    line_key: int


@dataclass
class Batch:
    """What one stretch of a log holds."""

    rows: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    """By format: `PLACE`, and a text column for each field that is present."""
    rejects: list[Reject] = field(default_factory=list)
    lines: Counter[str] = field(default_factory=Counter)
    other_keys: set[str] = field(default_factory=set)
    passed_over: list[tuple[int, int, int]] = field(default_factory=list)
    """The `PLACE` of each row that is no call."""
    has_known_others: bool = False
    """Whether a format with `is_call = false` recognised one of those."""
    spans: list[tuple[str, str, str]] = field(default_factory=list)
    """Each span of a trace, call or not: its id, its parent's id and its start."""

    def add(self, format_name: str, rows: pl.DataFrame) -> None:
        """Add rows that were recognised as one format."""
        self.rows.setdefault(format_name, []).append(rows)

"""How far a log was read, in a form that finds the log again by its content and not its name."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO

import xxhash
from pydantic import Field

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.records import Record
from substrate_pipeline.logs.other_rows import OtherRowsSeen
from substrate_pipeline.logs.storage.finding import Log
from substrate_pipeline.logs.storage.opening import head_of, open_log

_BYTES_HASHED_AT_ONCE = 2**20


class Position:
    """How far a file has been read, in whole lines, and a hash of all that."""

    def __init__(self) -> None:
        self.offset = 0
        self.hasher = xxhash.xxh3_128()

    def advance(self, data: bytes) -> None:
        """Move past some more bytes."""
        self.offset += len(data)
        self.hasher.update(data)


class Checkpoint(Record):
    """The bytes that were read from a log's start."""

    file_id: str
    offset: int
    head: str
    """A hash of the first few of those bytes, which rules most other logs out at once."""
    hash: str
    is_resumable: bool
    """Whether reading can go on from here. If not, a log that has grown is read from its start."""
    lines: dict[str, int]
    others: OtherRowsSeen = Field(default_factory=OtherRowsSeen)
    unsettled_from: int | None = None
    """The first line that may read differently once more is written, such as a CSV's last."""


def hash_of_head(head: bytes, offset: int) -> str:
    """Return what a checkpoint at `offset` keeps of a log's first bytes."""
    return xxhash.xxh3_64_hexdigest(head[:offset])


def matches(
    stream: BinaryIO, head: bytes, checkpoints: Iterable[Checkpoint]
) -> Iterator[tuple[Checkpoint, Position]]:
    """Yield the checkpoints that a log begins with, shortest first, and the position after each."""
    hashed = lru_cache(None)(lambda length: hash_of_head(head, length))
    alike = [c for c in checkpoints if c.head == hashed(min(c.offset, len(head)))]
    probe = Position()
    for checkpoint in sorted(alike, key=lambda checkpoint: checkpoint.offset):
        while data := stream.read(min(_BYTES_HASHED_AT_ONCE, checkpoint.offset - probe.offset)):
            probe.advance(data)
        if probe.hasher.hexdigest() == checkpoint.hash:
            after = Position()
            after.offset, after.hasher = probe.offset, probe.hasher.copy()
            yield checkpoint, after


def begins_with(log: Log, checkpoint: Checkpoint) -> bool:
    """Return whether a log begins with the bytes that were read of another."""
    with suppress(InputError), open_log(log) as stream:
        return any(matches(stream, head_of(stream), [checkpoint]))
    return False


def position_at_end(stream: BinaryIO) -> tuple[Position, bool]:
    """Return the position after a whole log, and whether the log ends in a newline."""
    position, last = Position(), b""
    stream.seek(0)
    while data := stream.read(_BYTES_HASHED_AT_ONCE):
        position.advance(data)
        last = data[-1:]
    return position, last == b"\n"

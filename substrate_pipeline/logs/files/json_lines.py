"""A log with a row on each line, in blocks of whole lines, so that memory stays flat."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import xxhash

from substrate_pipeline.logs.files.rows import Rows
from substrate_pipeline.logs.storage.checkpoints import Position

BLOCK_BYTES = 2**22
MAX_LINE_BYTES = 64 * 2**20
LONG_LINE = 2**20
"""A longer line is left to `TextLines`, which checks its limits."""
# Stands in for a line that was skipped.
TOO_LONG = "\x01too long"
TOO_LONG_REASON = f"longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
_OPENING = ord("{")
DOCKER = '{"log":'
"""Any of the lines that start so may be a piece of the one before it."""


@dataclass(frozen=True)
class Block:
    """A run of whole lines, or a last line that has no newline yet."""

    text: bytes = field(hash=False)
    first_line: int
    lines: int

    @property
    def is_whole(self) -> bool:
        """Whether it ends in a newline."""
        return self.text.endswith(b"\n")


def numbered(texts: Iterable[bytes], first_line: int = 1) -> Iterator[Block]:
    """Yield runs of lines as blocks."""
    for text in filter(None, texts):
        # This counts the newlines in half the time that `count` takes.
        lines = len(text) - len(text.replace(b"\n", b"")) + (not text.endswith(b"\n"))
        yield Block(text, first_line, lines)
        first_line += lines


def blocks(stream: BinaryIO, position: Position) -> Iterator[bytes]:
    """Yield runs of whole lines, then any last line that has no newline yet."""
    while block := stream.read(_up_to_a_newline(stream)):
        # Copy-and-truncate rotation leaves NULs as long as the old file before the first line.
        if block[0] == 0:
            padding = len(block) - len(block.lstrip(b"\0"))
            position.advance(block[:padding])
            if not (block := block[padding:]):
                continue
        end = block.rfind(b"\n") + 1
        if end < len(block):
            block += stream.readline(MAX_LINE_BYTES + 1 - (len(block) - end))
        if len(block) - end > MAX_LINE_BYTES:
            position.advance(block)
            piece = block
            while piece and not piece.endswith(b"\n"):
                position.advance(piece := stream.readline(BLOCK_BYTES))
            yield with_unix_newlines(block[:end]) + f"{TOO_LONG} {position.offset}\n".encode()
        elif block.endswith(b"\n"):
            position.advance(block)
            yield with_unix_newlines(block)
        else:
            position.advance(block[:end])
            if end:
                yield with_unix_newlines(block[:end])
            if block[end:].strip(b"\0"):
                yield with_unix_newlines(block[end:]).removesuffix(b"\n")
            return


def _up_to_a_newline(stream: BinaryIO) -> int:
    """Return a block's size. In a plain file it ends with a line, which saves copying it."""
    if not isinstance(getattr(stream, "raw", None), io.FileIO):
        return BLOCK_BYTES
    start = stream.tell()
    # Asking for a whole block would take its memory, for each of thousands of short logs.
    if 0 <= (left := os.fstat(stream.fileno()).st_size - start) < BLOCK_BYTES:
        return left + io.DEFAULT_BUFFER_SIZE
    stream.seek(start + BLOCK_BYTES)
    size = BLOCK_BYTES + len(stream.readline(BLOCK_BYTES >> 4))
    stream.seek(start)
    return size


def lines_of(block: Block) -> list[bytes]:
    """Return a block's lines as valid UTF-8."""
    text = block.text if block.text.isascii() else block.text.decode(errors="replace").encode()
    return io.BytesIO(text).readlines()


def objects_in(block: Block) -> tuple[Rows, dict[int, bytes]]:
    """Return the lines that seem to be one bare object each, and all others by their number.

    Those others may belong with the lines before them, so only `TextLines` can read them.
    """
    if block.text.isspace():
        return Rows(Counter(not_a_call=block.lines)), {}
    lines, docker = lines_of(block), DOCKER.encode()
    rows = Rows(values=lines, lines=[*range(block.first_line, block.first_line + len(lines))])
    left = {
        number: line
        for number, line in enumerate(lines, block.first_line)
        if line[0] != _OPENING or line[-2:] != b"}\n" or line[:7] == docker or len(line) > LONG_LINE
    }
    if left:
        rows.lines = [number for number in rows.lines if number not in left]
        rows.values = [lines[number - block.first_line] for number in rows.lines]
    # These are what `key_of` gives, since the lines still have their newline.
    rows.keys += map(xxhash.xxh3_64_intdigest, rows.values)
    return rows, left


def with_unix_newlines(block: bytes) -> bytes:
    """Return a text in which every line ends with a line feed alone."""
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block

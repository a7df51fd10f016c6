"""A log with a row on each line, in blocks of whole lines, so that memory stays flat."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, chain
from operator import iadd, itemgetter
from typing import BinaryIO

import xxhash

from substrate_pipeline.calls.reading.batch import Batch
from substrate_pipeline.calls.reading.checkpoints import Position
from substrate_pipeline.calls.reading.files.layout import LONGEST_LINE, Layout
from substrate_pipeline.calls.reading.files.layout.table import without
from substrate_pipeline.calls.reading.files.text_lines import TextLines

BLOCK_BYTES = 2**20
MAX_LINE_BYTES = 64 * 2**20
WORTH_A_LAYOUT = 4
"""Fewer lines than this are quicker to search one by one."""
# Stands in for a line that was skipped.
TOO_LONG = "\x01too long"
TOO_LONG_REASON = f"longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
_NO_OPENING, _NO_CLOSING = re.compile(rb"[^{]").finditer, re.compile(rb"[^}]").finditer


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
            yield _unix(block[:end]) + f"{TOO_LONG} {position.offset}\n".encode()
        elif block.endswith(b"\n"):
            position.advance(block)
            yield _unix(block)
        else:
            position.advance(block[:end])
            if end:
                yield _unix(block[:end])
            if block[end:].strip(b"\0"):
                yield _unix(block[end:]).removesuffix(b"\n")
            return


def _up_to_a_newline(stream: BinaryIO) -> int:
    """Return a block's size. In a plain file it ends with a line, which saves copying it."""
    if not isinstance(getattr(stream, "raw", None), io.FileIO):
        return BLOCK_BYTES
    start = stream.tell()
    stream.seek(start + BLOCK_BYTES)
    size = BLOCK_BYTES + len(stream.readline(BLOCK_BYTES >> 4))
    stream.seek(start)
    return size


@dataclass
class Sifted:
    """A block whose lines were read in bulk as far as they can be. They are numbered from 0."""

    batch: Batch
    count: int
    is_whole: bool
    """Whether the block ended in a newline."""
    left: Sequence[int] = ()
    """The lines that must be read one at a time, after all those before them."""
    left_text: bytes = b""


def sift(blocks: Sequence[bytes], layout: Layout) -> list[Sifted]:
    """Read the lines of these blocks that need nothing from the lines before them.

    Short blocks are quicker to read as one, and may come from different logs.
    """
    by_block = list(map(_lines, blocks))
    *starts, count = accumulate(map(len, by_block), initial=0)
    set_aside = {
        start + index
        for block, lines, start in zip(blocks, by_block, starts, strict=True)
        for index in _unfinished_or_long(block, lines)
    }
    whole = Batch()
    left: Sequence[int] = range(count)
    if count >= WORTH_A_LAYOUT:
        left = _read_objects(reduce(iadd, by_block, []), set_aside, layout, whole)
    batches = whole.cut_at(starts) if len(blocks) != 1 else [whole]
    sifted = []
    for block, lines, start, batch in zip(blocks, by_block, starts, batches, strict=True):
        own = left[bisect_left(left, start) : bisect_left(left, start + len(lines))]
        sifted.append(_sifted(block, lines, batch, [index - start for index in own]))
    return sifted


def _lines(block: bytes) -> list[bytes]:
    """Return a block's lines as valid UTF-8, or none if all are blank."""
    if block.isspace():
        return []
    if not block.isascii():
        block = block.decode(errors="replace").encode()
    return io.BytesIO(block).readlines()


def _unfinished_or_long(block: bytes, lines: list[bytes]) -> Iterator[int]:
    if lines and not lines[-1].endswith(b"\n"):
        yield len(lines) - 1
    # Each of the other lines takes up a byte or more.
    if len(block) - (len(lines) - 1) >= LONGEST_LINE:
        yield from (index for index, line in enumerate(lines) if len(line) >= LONGEST_LINE)


def _sifted(block: bytes, lines: list[bytes], batch: Batch, left: list[int]) -> Sifted:
    is_whole = block.endswith(b"\n")
    if block.isspace():
        batch.lines["not_a_call"] = count = block.count(b"\n") + (not is_whole)
        return Sifted(batch, count, is_whole)
    others = sum(len(rows.lines) for rows in batch.others)
    batch.lines["call"], batch.lines["not_a_call"] = len(lines) - len(left) - others, others
    return Sifted(batch, len(lines), is_whole, left, b"".join(map(lines.__getitem__, left)))


def read_blocks(
    blocks: Iterable[Sifted], first_line: int, text: TextLines
) -> Iterator[tuple[Batch, bool]]:
    """Yield what each block holds, and whether the block ended in a newline."""
    for block in blocks:
        batch = block.batch
        batch.move_down(first_line)
        for index, raw in zip(block.left, io.BytesIO(block.left_text), strict=True):
            if (line := raw.decode()) == "\n":
                batch.lines["not_a_call"] += 1
            elif line.startswith(TOO_LONG):
                batch.reject(first_line + index, TOO_LONG_REASON, line.rstrip())
            else:
                text.read(first_line + index, line, batch)
        first_line += block.count
        text.pass_to(first_line - 1, batch)
        yield batch, block.is_whole


def _read_objects(
    lines: list[bytes], set_aside: set[int], layout: Layout, batch: Batch
) -> list[int]:
    """Read the lines that are one object each, unpadded. Return the indexes of all others."""
    numbers: Sequence[int] = range(len(lines))
    if misfits := sorted(_misfits(lines) | set_aside):
        lines, numbers = without(lines, misfits), without(numbers, misfits)
    # These are what `key_of` gives, since the lines still have their newline.
    keys = list(map(xxhash.xxh3_64_intdigest, lines))
    return sorted([*layout.read(lines, numbers, keys, batch), *misfits])


def _misfits(lines: list[bytes]) -> set[int]:
    """Looking at two bytes of each line takes a fraction of what searching the block does."""
    try:
        ends = bytes(map(itemgetter(-2), lines))
    except IndexError:
        ends = bytes(line[-2:][0] for line in lines)
    starts = bytes(map(itemgetter(0), lines))
    return {at.start() for at in chain(_NO_OPENING(starts), _NO_CLOSING(ends))}


def _unix(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block

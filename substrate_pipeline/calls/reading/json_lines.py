"""JSON Lines, in blocks of whole lines, so that memory stays flat and reading can resume."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO, TypeVar

import polars as pl
import xxhash

from substrate_pipeline.calls.reading.batch import Batch
from substrate_pipeline.calls.reading.careful import CarefulReader
from substrate_pipeline.calls.reading.fast import FastReader
from substrate_pipeline.calls.reading.recognition import Recogniser

BLOCK_BYTES = 24 * 2**20
MAX_LINE_BYTES = 64 * 2**20
# Stands in for a line that was skipped.
TOO_LONG = "\x01too long"
TOO_LONG_REASON = f"longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
_WORKERS = min(os.cpu_count() or 1, 4)
T = TypeVar("T")


class Position:
    """How far a file has been read, in whole lines, and a digest of all that."""

    def __init__(self) -> None:
        self.offset = 0
        self.line = 0
        self.hasher = xxhash.xxh3_128()

    def advance(self, data: bytes) -> None:
        self.offset += len(data)
        self.hasher.update(data)


class Block:
    """Lines that are valid UTF-8, with the key of each."""

    def __init__(self, data: bytes, first_line: int) -> None:
        self.data = data if data.isascii() else data.decode(errors="replace").encode()
        self.first_line = first_line
        self.line_keys = list(map(xxhash.xxh3_64_intdigest, io.BytesIO(self.data)))

    def lines(self) -> pl.DataFrame:
        # A leading newline keeps Polars from taking the first bytes for a compression header.
        lead = b"" if self.data.startswith(b"{") else b"\n"
        lines = pl.read_lines(lead + self.data, name="text").slice(len(lead))
        return lines.rechunk().with_columns(
            line=pl.int_range(self.first_line, self.first_line + lines.height),
            item=pl.lit(0, pl.Int64),
            line_key=pl.Series(self.line_keys, dtype=pl.UInt64),
        )


def read_json_lines(
    stream: BinaryIO,
    position: Position,
    recogniser: Recogniser,
    fast: FastReader,
    then: Callable[[Batch], T],
) -> Iterator[tuple[T, bool]]:
    """`then` of each block, in order, and whether the block ended in a newline."""

    def read(block: Block) -> tuple[T, bool]:
        return then(read_block(block, recogniser, fast)), block.data.endswith(b"\n")

    # Polars releases the interpreter, so one block is split while the next is hashed.
    with ThreadPoolExecutor(_WORKERS) as pool:
        waiting: deque[Future[tuple[T, bool]]] = deque()
        try:
            for data in _blocks(stream, position):
                block = Block(data, position.line + 1)
                waiting.append(pool.submit(read, block))
                position.line += len(block.line_keys)
                if len(waiting) > _WORKERS:
                    yield waiting.popleft().result()
        except Exception:
            # What came before the damage in a file is still good.
            yield from (future.result() for future in waiting)
            raise
        yield from (future.result() for future in waiting)


def _blocks(stream: BinaryIO, position: Position) -> Iterator[bytes]:
    """Runs of whole lines, then any last line that has no newline yet."""
    while block := stream.read(_up_to_a_newline(stream)):
        # Copy-and-truncate rotation leaves NULs as long as the old file before the first line.
        if block[0] == 0:
            padding = len(block) - len(block.lstrip(b"\0"))
            position.advance(block[:padding])
            if not (block := block[padding:]):
                continue
        end = block.rfind(b"\n") + 1
        last = block[end:]
        if last:
            last += stream.readline(MAX_LINE_BYTES + 1 - len(last))
        if len(last) > MAX_LINE_BYTES:
            position.advance(block[:end])
            _skip_line(stream, last, position)
            yield _unix(block[:end]) + f"{TOO_LONG} {position.offset}\n".encode()
            continue
        finished = last.endswith(b"\n")
        whole = block[:end] + (last if finished else b"")
        position.advance(whole)
        if whole:
            yield _unix(whole)
        if last.strip(b"\0") and not finished:
            yield _unix(last).removesuffix(b"\n")
            return


def _up_to_a_newline(stream: BinaryIO) -> int:
    """A block's size. In a plain file it ends with a line, which saves copying it to add one."""
    if not isinstance(stream, io.BufferedReader):
        return BLOCK_BYTES
    start = stream.tell()
    stream.seek(start + BLOCK_BYTES)
    size = BLOCK_BYTES + len(stream.readline(BLOCK_BYTES >> 8))
    stream.seek(start)
    return size


def _skip_line(stream: BinaryIO, piece: bytes, position: Position) -> None:
    position.advance(piece)
    while piece and not piece.endswith(b"\n"):
        position.advance(piece := stream.readline(BLOCK_BYTES))


def _unix(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def read_block(block: Block, recogniser: Recogniser, fast: FastReader) -> Batch:
    batch = Batch()
    careful = CarefulReader(recogniser, batch)
    if not block.data.endswith(b"\n"):
        *whole, last = block.data.decode().split("\n")
        for number, text in enumerate(whole, block.first_line):
            careful.read_line(number, text)
        careful.read_line(block.first_line + len(whole), last, may_be_unfinished=True)
        return careful.finish()
    for number, text in fast.read(block.lines(), batch).select("line", "text").rows():
        if text.startswith(TOO_LONG):
            careful.reject(number, TOO_LONG_REASON, text)
        else:
            careful.read_line(number, text)
    return careful.finish()

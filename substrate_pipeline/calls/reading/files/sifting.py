"""Shares the blocks of logs with further processes, since parsing holds a whole interpreter.

Helpers only save time: a block that none is free for, or that one fails on, is sifted here.
"""

import gc
import os
import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, chain, repeat
from multiprocessing.connection import Connection

import polars as pl

from substrate_pipeline.calls.formats import all_formats
from substrate_pipeline.calls.reading.files import json_lines
from substrate_pipeline.calls.reading.files.helper_process import (
    BYTES_BEFORE_HELP,
    helper_process,
    is_standing_by,
    put,
)
from substrate_pipeline.calls.reading.files.json_lines import Sifted, sift
from substrate_pipeline.calls.reading.files.layout import Layout
from substrate_pipeline.calls.reading.recognition import Recogniser

MOST_HELPERS = 3
_MOST_BLOCKS_AHEAD, _MOST_BLOCKS_IN_A_JOB = 30, 4
_LINES_WORTH_A_JOB, _BYTES_SAMPLED = 1000, 2**15


@dataclass
class _Job:
    """A block, or a run of blocks that are short or have few lines."""

    blocks: list[bytes] = field(default_factory=list)
    size: int = 0
    sifted: list[Sifted] | None = None
    helper: "_Helper | None" = None
    """The helper that is working on it."""

    def is_full(self) -> bool:
        """Return whether it has enough lines to repay a job's fixed cost, or too many bytes."""
        if self.size < json_lines.BLOCK_BYTES // 2:
            return False
        sampled = min(len(self.blocks[-1]), _BYTES_SAMPLED) or 1
        lines = self.blocks[-1].count(b"\n", 0, sampled) * self.size / sampled
        most = _MOST_BLOCKS_IN_A_JOB * json_lines.BLOCK_BYTES
        return lines >= _LINES_WORTH_A_JOB or self.size >= most


class Sifter:
    """Sifts the blocks of a source's logs, on as many cores as Polars may use."""

    def __init__(self, recogniser: Recogniser, layout: Layout) -> None:
        self._recogniser, self._layout = recogniser, layout
        self._helpers: list[_Helper] | None = None

    def sifted(self, blocks: Iterable[bytes]) -> Iterator[Sifted]:
        """Yield what `sift` makes of each block, in their order."""
        ahead: deque[_Job] = deque()
        remaining, size, job = iter(blocks), 0, _Job()
        while True:
            try:
                job.blocks.append(block := next(remaining))
            except Exception as end:
                # What was read before a log turned out to be damaged still counts.
                self._sift_here(job)
                yield from chain.from_iterable(map(self._finished, (*ahead, job)))
                if isinstance(end, StopIteration):
                    return
                raise
            job.size += len(block)
            if not job.is_full():
                continue
            size += job.size
            if not (self._has_help_for(size) and self._hand_over(job)):
                self._sift_here(job)
            ahead.append(job)
            job = _Job()
            while ahead and (not ahead[0].helper or sum(j.size for j in ahead) > _room_ahead()):
                yield from self._finished(ahead.popleft())

    def close(self) -> None:
        """Stop the helpers."""
        for helper in self._helpers or ():
            helper.close()
        self._helpers = None

    def _has_help_for(self, size: int) -> bool:
        """Start the helpers if so many bytes repay it, and return whether there are any."""
        if self._helpers is None and (size > BYTES_BEFORE_HELP or is_standing_by()):
            self._helpers = []
            _keep_freed_memory()
            with suppress(OSError):
                for _ in range(min(pl.thread_pool_size() - 1, MOST_HELPERS)):
                    self._helpers.append(_Helper(self._recogniser))
        return bool(self._helpers)

    def _hand_over(self, job: _Job) -> bool:
        return job.size <= _room_ahead() and any(h.take(job) for h in self._helpers or ())

    def _sift_here(self, job: _Job) -> list[Sifted]:
        job.sifted = sift(job.blocks, self._layout) if job.blocks else []
        return job.sifted

    def _finished(self, job: _Job) -> list[Sifted]:
        while job.helper:
            job.helper.collect(timeout=None)
        return job.sifted or self._sift_here(job)


class _Helper:
    """One process, and the jobs that it has been given."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._jobs: deque[tuple[int, _Job]] = deque()
        self._free_trays: list[int] = []
        """Empty until the process says that it is ready."""
        self._process = helper_process()
        self._line = self._process.line
        with suppress(OSError):
            self._line.send(recogniser.arguments)

    def take(self, job: _Job) -> bool:
        """Start on a job if a tray is free. Return whether it did."""
        while self.collect(timeout=0):
            pass
        if not self._free_trays:
            return False
        self._jobs.append((tray := self._free_trays.pop(), job))
        job.helper = self
        try:
            put(tray, b"".join(job.blocks))
            self._line.send((tray, [*map(len, job.blocks)]))
        except OSError:
            self.close()
        return True

    def collect(self, timeout: float | None) -> bool:
        """Take the next answer if it comes in time. Return whether it did."""
        try:
            if not self._line.poll(timeout):
                return False
            size = self._line.recv()
            if size is None:
                self._free_trays = [*self._process.trays]
                return True
            tray, job = self._jobs[0]
            job.sifted, other_keys = pickle.loads(os.pread(tray, size, 0))
        except (OSError, EOFError):
            self.close()
            return False
        job.helper = None
        self._jobs.popleft()
        self._free_trays.append(tray)
        self._recogniser.other_keys |= other_keys
        return True

    def close(self) -> None:
        """Stop the process, and give up its jobs."""
        self._process.close()
        self._free_trays.clear()
        while self._jobs:
            self._jobs.pop()[1].helper = None


def _room_ahead() -> int:
    """Return how many bytes of a log may be held while a helper works on an earlier block."""
    return _MOST_BLOCKS_AHEAD * json_lines.BLOCK_BYTES


def _keep_freed_memory() -> None:
    """Once glibc has seen so much freed at once, it stops returning each block's memory."""
    bytes(_room_ahead())


def serve(descriptor: int) -> None:
    """Be a helper, until the other end of this connection closes."""
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    _keep_freed_memory()
    all_formats({})
    with Connection(descriptor) as line, suppress(EOFError):
        layout = Layout(recogniser := Recogniser(*line.recv()))
        line.send(None)
        while True:
            tray, sizes = line.recv()
            blocks = list(map(os.pread, repeat(tray), sizes, accumulate(sizes, initial=0)))
            answer = sift(blocks, layout), recogniser.other_keys
            line.send(put(tray, pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)))

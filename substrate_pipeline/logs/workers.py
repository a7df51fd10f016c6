"""Shares the blocks of long logs with further processes, since parsing holds a whole interpreter.

Workers only save time: a block that one fails on, for whatever reason, is read here.
"""

import gc
import mmap
import multiprocessing
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

import polars as pl

from substrate_pipeline.logs.files.json_lines import BLOCK_BYTES, Block

BYTES_BEFORE_HELP = 2**20
"""A shorter source is read before a worker would repay its start."""
MOST_WORKERS = 4
_TRAYS, _TRAY_BYTES = 3 * MOST_WORKERS, 2 * BLOCK_BYTES
T = TypeVar("T")
_work: Callable[[Block], Any]
_trays: mmap.mmap
"""In a worker, what to do with a block, and the memory in which it is given the block's text."""


class Workers(Generic[T]):
    """Does one thing with each block of a source's logs, on as many cores as Polars may use."""

    def __init__(self, work: Callable[[Block], T]) -> None:
        self._work, self._bytes_done, self._may_start = work, 0, True
        self._pool: ProcessPoolExecutor | None = None
        # Sending a block through a pipe would cost as much as decoding it.
        self._trays = mmap.mmap(-1, _TRAYS * _TRAY_BYTES)
        self._free = list(range(0, len(self._trays), _TRAY_BYTES))
        self._begun: dict[Block, tuple[Future[T], int]] = {}

    @property
    def has_room(self) -> bool:
        """Whether workers are running, and have trays to spare for the logs that come later."""
        return self._pool is not None and len(self._free) > MOST_WORKERS

    def begin(self, block: Block) -> None:
        """Start on a block that `map` will be asked for, if a worker can take it."""
        if self._may_start and self._bytes_done > BYTES_BEFORE_HELP:
            self._pool, self._may_start = _new_pool(self._work, self._trays), False
        fits = self._free and len(block.text) <= _TRAY_BYTES
        if self._pool and fits and block not in self._begun:
            tray = slice(self._free[-1], self._free[-1] + len(block.text))
            self._trays[tray] = block.text
            with suppress(BrokenExecutor):
                future = self._pool.submit(_do, replace(block, text=b""), tray)
                self._begun[block] = future, self._free.pop()

    def map(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, T]]:
        """Yield each block with what was made of it, in their order."""
        ahead: deque[Block] = deque()
        try:
            for block in blocks:
                self.begin(block)
                ahead.append(block)
                while ahead and not (self._free and ahead[-1] in self._begun):
                    yield self._finished(ahead.popleft())
        except Exception:
            # What was read before a log turned out to be damaged still counts.
            yield from map(self._finished, ahead)
            raise
        yield from map(self._finished, ahead)

    def close(self) -> None:
        """Stop the workers."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None

    def _finished(self, block: Block) -> tuple[Block, T]:
        self._bytes_done += len(block.text)
        if block in self._begun:
            future, tray = self._begun.pop(block)
            has_failed = future.exception()
            self._free.append(tray)
            if not has_failed:
                return block, future.result()
        return block, self._work(block)


def _new_pool(work: Callable[[Block], Any], trays: mmap.mmap) -> ProcessPoolExecutor | None:
    """Workers are forked, since any other start would run the user's main script again.

    A forked process has none of Polars' threads, so the work must ask nothing of Polars.
    """
    count = min(pl.thread_pool_size(), MOST_WORKERS)
    if count == 1 or not hasattr(os, "fork") or multiprocessing.current_process().daemon:
        return None
    others, context = multiprocessing.active_children(), multiprocessing.get_context("fork")
    try:
        pool = ProcessPoolExecutor(count, context, _start, (work, trays))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pool.submit(int)
    except (OSError, NotImplementedError):
        for started in {*multiprocessing.active_children()}.difference(others):
            started.kill()
            started.join()
        return None
    return pool


def _start(work: Callable[[Block], Any], trays: mmap.mmap) -> None:
    global _work, _trays
    _work, _trays = work, trays
    gc.freeze()
    gc.set_threshold(100_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(block: Block, tray: slice) -> Any:
    return _work(replace(block, text=_trays[tray]))

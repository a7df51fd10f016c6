"""Sifts many short logs as one run of blocks, ahead of their turn, so that helpers can share them.

Each log is still read in its turn. What was sifted early is used only for the very same bytes.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import NamedTuple

from substrate_pipeline.calls.logs import Log
from substrate_pipeline.calls.reading.checkpoints import Position
from substrate_pipeline.calls.reading.files import json_lines
from substrate_pipeline.calls.reading.files.documents import is_document
from substrate_pipeline.calls.reading.files.json_lines import Sifted
from substrate_pipeline.calls.reading.files.opening import head_of
from substrate_pipeline.calls.reading.files.sifting import Sifter

SHORT_BYTES = range(2**14, 2**24)
"""A shorter log does not repay being opened twice, and a longer one keeps helpers busy alone."""


class _Early(NamedTuple):
    log: str
    block: bytes
    sifted: Sifted


class ShortLogs:
    """The short ones of the logs that are about to be read, in this order."""

    def __init__(self, sifter: Sifter, logs: Iterable[Log] = ()) -> None:
        self._sifter = sifter
        short = [log for log in logs if (log.size_bytes or 0) in SHORT_BYTES]
        if len(short) < 2 or not sifter.has_help_for(sum(log.size_bytes or 0 for log in short)):
            short = []
        self._awaited = {log.name for log in short}
        self._by_log = groupby(self._sifted_early(short), lambda early: early.log)

    def sifted(self, name: str, blocks: Iterable[bytes]) -> Iterator[Sifted]:
        """Yield what `sift` makes of each block of any log, whether it is short or not."""
        if name not in self._awaited:
            yield from self._sifter.sifted(blocks)
            return
        self._awaited.remove(name)
        ready = next((own for log, own in self._by_log if log == name), iter(()))
        for block in (remaining := iter(blocks)):
            if not (early := next(ready, None)) or early.block != block:
                yield from self._sifter.sifted(chain([block], remaining))
                return
            yield early.sifted

    def _sifted_early(self, logs: list[Log]) -> Iterator[_Early]:
        begun: deque[tuple[str, bytes]] = deque()

        def all_blocks() -> Iterator[bytes]:
            for log in logs:
                own = _plain_blocks(log)
                # An empty block keeps the place of a log that gives none.
                for block in chain([next(own, b"")], own):
                    begun.append((log.name, block))
                    yield block

        return (_Early(*begun.popleft(), each) for each in self._sifter.sifted(all_blocks()))


def _plain_blocks(log: Log) -> Iterator[bytes]:
    """Yield the blocks of a local file of JSON Lines. Any fault is reported in the log's turn."""
    if log.is_local_file():
        with suppress(OSError), log.open() as stream:
            if (head := head_of(stream)).startswith(b"{") and not is_document(head):
                yield from json_lines.blocks(stream, Position())

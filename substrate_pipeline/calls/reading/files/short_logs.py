"""Reads short logs ahead of their turn, so that their blocks can be sifted together."""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.calls.logs import Log
from substrate_pipeline.calls.reading.checkpoints import Position
from substrate_pipeline.calls.reading.files import json_lines
from substrate_pipeline.calls.reading.files.documents import is_document
from substrate_pipeline.calls.reading.files.json_lines import Sifted
from substrate_pipeline.calls.reading.files.opening import head_of, open_log
from substrate_pipeline.calls.reading.files.sifting import Sifter

SHORT_BYTES = range(1, 2**24)
"""A longer log keeps the helpers busy by itself."""
_MOST_PACKING = 30


@dataclass
class ShortLog:
    """A log that was read before its turn."""

    name: str
    content: bytes
    """Empty if it is no local file of JSON Lines. It is then read in its turn."""
    end: Position = field(default_factory=Position)
    sifted: list[Sifted] = field(default_factory=list)


class ShortLogs:
    """The short ones of the logs that are about to be read, in this order."""

    def __init__(self, sifter: Sifter, logs: Iterable[Log] = ()) -> None:
        short = [log for log in logs if (log.size_bytes or 0) in SHORT_BYTES]
        self._awaited = {log.name for log in short} if len(short) > 1 else set()
        self._ready = _read_ahead(short, sifter)

    def take(self, log: Log) -> ShortLog | None:
        """Return a log if it was read ahead and has not changed. Those before it are dropped."""
        while log.name in self._awaited:
            self._awaited.remove((short := next(self._ready)).name)
            if short.name == log.name and short.content and log.signature_now() == log.signature:
                return short
        return None


def _read_ahead(logs: list[Log], sifter: Sifter) -> Iterator[ShortLog]:
    begun: deque[tuple[ShortLog, int]] = deque()

    def all_blocks() -> Iterator[bytes]:
        for log in logs:
            short = ShortLog(log.name, _content(log))
            # An empty block keeps the place of a log that gives none.
            blocks = [*json_lines.blocks(io.BytesIO(short.content), short.end)] or [b""]
            begun.append((short, len(blocks)))
            yield from blocks

    for sifted in sifter.sifted(all_blocks()):
        short, count = begun[0]
        short.sifted.append(sifted)
        if len(short.sifted) == count:
            yield begun.popleft()[0]


def _content(log: Log) -> bytes:
    """Return a local file of JSON Lines, unpacked. Any fault is reported in the log's turn."""
    if log.is_local_file():
        most = min((log.size_bytes or 0) * _MOST_PACKING, SHORT_BYTES.stop)
        with suppress(InputError), open_log(log) as stream:
            if (head := head_of(stream)).startswith(b"{") and not is_document(head):
                content = stream.read(most)
                # Padding is in no block, so nothing would limit how much of it is held.
                if len(content) < most and b"\0" not in content:
                    return content
    return b""

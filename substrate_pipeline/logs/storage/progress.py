"""Tells whoever listens, such as a terminal's progress bar, how much of the logs has been read."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import BinaryIO

LISTENER: ContextVar[Callable[[int, int], None] | None] = ContextVar("listener", default=None)
"""It is given the bytes that have been read, and the bytes of all the logs."""


class Progress:
    """Counts bytes as they are stored, since a compressed log's own size is not known."""

    def __init__(self, total_bytes: int) -> None:
        self._total, self._done = total_bytes, 0
        self._file: BinaryIO | None = None

    def watch(self, file: BinaryIO) -> None:
        """Follow the file that is now being read."""
        self._file = file

    def report(self) -> None:
        """Tell the listener how far that file has been read."""
        if listener := LISTENER.get():
            within = self._file.tell() if self._file else 0
            listener(min(self._done + within, self._total), self._total)

    def finish(self, size_bytes: int) -> None:
        """Count a whole log as read."""
        self._done, self._file = self._done + size_bytes, None
        self.report()

"""The bar that a terminal shows during a long read."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS_BEFORE_A_BAR = 1.0
_WIDTH = 30
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress_bar() -> Iterator[None]:
    """Draw the reading of logs on standard error, if that is a terminal, and erase it after."""
    from substrate_pipeline.logs.storage.progress import LISTENER

    began: float | None = None
    shown = ""

    def draw(done: int, total: int) -> None:
        nonlocal began, shown
        began = (began or time.monotonic()) if done < total else None
        line = ""
        if began and time.monotonic() - began >= SECONDS_BEFORE_A_BAR:
            bar = ("#" * (_WIDTH * done // total)).ljust(_WIDTH, "-")
            line = f"Reading [{bar}] {100 * done // total}% of {total / 1e6:,.0f} MB"
        if line != shown:
            print(_ERASE_LINE + (shown := line), end="", file=sys.stderr, flush=True)

    token = LISTENER.set(draw if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        LISTENER.reset(token)
        draw(0, 0)

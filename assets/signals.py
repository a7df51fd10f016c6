"""Ending a command at once on Ctrl-C or SIGTERM."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_TIDY_SECONDS = 3


@contextmanager
def exit_on_signal(tidy: Callable[[], None]) -> Iterator[None]:
    """The store survives a kill at any moment, so nothing is unwound, and `tidy` may fail."""

    def try_to_tidy() -> None:
        with suppress(Exception):
            tidy()

    def leave(number: int, _: object) -> None:
        # In a thread, because it may need a lock that the interrupted code holds.
        tidying = threading.Thread(target=try_to_tidy)
        tidying.start()
        tidying.join(_TIDY_SECONDS)
        os._exit(128 + number)

    before = {number: signal.signal(number, leave) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

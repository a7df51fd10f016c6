"""The `substrate` command. It imports what it needs when run, so `--help` is instant."""

import atexit
import gc
import os
import signal
import sys
from types import FrameType

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    """Run the command line."""
    before = signal.signal(signal.SIGINT, _interrupt)
    # Imports and rows make many objects and few cycles. Collecting less saves a third of a start.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # pandera makes hundreds of tiny queries, each of which costs less in this engine.
    os.environ.setdefault("POLARS_ENGINE_AFFINITY", "in-memory")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from substrate_pipeline.cli.commands import run_command

        run_command()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        signal.signal(signal.SIGINT, before)


def _interrupt(_: int, frame: FrameType | None) -> None:
    """Exit at once during an import, where a library may swallow Ctrl-C or raise its own error."""
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(_INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt

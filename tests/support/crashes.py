"""Killing a process at a chosen write."""

import os
import signal
from itertools import count
from pathlib import Path


def die_at_rename(survivable):
    """Let so many renames happen, and be killed just before the next."""
    rename, renames = Path.replace, count()

    def replace(*paths):
        if next(renames) == survivable:
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(*paths)

    Path.replace = replace

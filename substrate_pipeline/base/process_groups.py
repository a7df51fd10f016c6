"""A process group that cannot outlive the process that made it."""

import os
import signal
import threading
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen

# A shell that reads a pipe from us. When we end, even by SIGKILL, it kills its process group.
_WATCHDOG = "trap '' HUP INT TERM; read line; kill -s KILL 0"


class ProcessGroup:
    """Start a program with `process_group=group.id`, and it ends with all of its children."""

    def __init__(self) -> None:
        self._watchdog = Popen(
            ["/bin/sh", "-c", _WATCHDOG], stdin=PIPE, stdout=DEVNULL, env={}, process_group=0
        )
        self._lock = threading.RLock()
        self.id = self._watchdog.pid

    def kill(self) -> None:
        """Kill every process in it. Any thread may call this, and a second call does nothing."""
        with self._lock:
            if self._watchdog.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(self.id, signal.SIGKILL)
                self._watchdog.communicate()

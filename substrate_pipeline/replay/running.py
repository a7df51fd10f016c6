"""Runs a command once for each scenario, several at a time, and leaves nothing running."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from subprocess import DEVNULL, PIPE, Popen
from typing import IO

from substrate_pipeline.base.errors import InputError, describe_os_error
from substrate_pipeline.base.masking import masked
from substrate_pipeline.base.process_groups import ProcessGroup
from substrate_pipeline.replay.environment import overrides
from substrate_pipeline.replay.runs import (
    HOW_TO_POINT,
    TOO_MANY_CALLS,
    Command,
    Run,
    too_slow,
)
from substrate_pipeline.replay.scenarios import Scenario
from substrate_pipeline.replay.script import Script
from substrate_pipeline.replay.stand_in import StandIn

_STDERR_BYTES, _STDERR_LINES, _LONGEST_LINE = 16_384, 8, 300


def run_all(command: Command, scenarios: Sequence[Scenario]) -> list[Run]:
    """Return a run of each scenario, commonest first.

    Raises InputError if the command cannot start, or makes no call in the commonest scenario.
    """
    first, *others = sorted(scenarios, key=lambda it: -it.requests)
    # A dispatcher spends much of its time waiting to retry.
    jobs = command.jobs or min(2 * (os.cpu_count() or 1), 16)
    with StandIn() as stand_in, ThreadPoolExecutor(jobs) as pool:
        runner = _Runner(command, stand_in)
        try:
            # Code that calls some other address should do so once, and not in every scenario.
            if not (probe := _result(pool.submit(runner.run, first))).calls:
                last_words = probe.stderr and f" Its stderr ends: {probe.stderr.splitlines()[-1]}"
                raise InputError(f"{probe.why_no_call}. {HOW_TO_POINT}{last_words}")
            return [probe, *map(_result, [pool.submit(runner.run, it) for it in others])]
        finally:
            runner.close()
            pool.shutdown(cancel_futures=True)


def _result(future: Future[Run]) -> Run:
    # Polars makes Ctrl-C resume a wait, so Python would not see it until that had ended.
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


class _Runner:
    def __init__(self, command: Command, stand_in: StandIn) -> None:
        self._command, self._stand_in, self._environment = command, stand_in, dict(os.environ)
        self._lock, self._is_closed = threading.Lock(), False
        self._groups: set[ProcessGroup] = set()

    def close(self) -> None:
        """Kill what is running, and start nothing more."""
        with self._lock:
            self._is_closed = True
            for group in list(self._groups):
                group.kill()

    def run(self, scenario: Scenario) -> Run:
        group, tail = ProcessGroup(), bytearray()
        reasons: list[str] = []

        def stop(reason: str) -> None:
            reasons.append(reason)
            group.kill()

        script = Script(scenario, self._command.answer, lambda: stop(TOO_MANY_CALLS))
        limit = self._command.timeout_seconds
        timer = threading.Timer(limit, stop, [too_slow(limit)])
        with ExitStack() as ending:
            ending.callback(self._groups.discard, group)
            ending.callback(group.kill)
            ending.callback(timer.cancel)
            process = self._start(
                scenario, ending.enter_context(self._stand_in.playing(script)), group
            )
            reader = threading.Thread(target=_keep_tail, args=[process.stderr, tail], daemon=True)
            reader.start()
            timer.start()
            status = process.wait()
        # A child that has left the group may hold the pipe for ever.
        reader.join(1)
        calls, stopped = tuple(script.calls), next(iter(reasons), None)
        return Run(scenario, calls, status, _last_lines(tail), stopped, tuple(script.unknown_paths))

    def _start(self, scenario: Scenario, url: str, group: ProcessGroup) -> Popen[bytes]:
        environment = self._environment | overrides(self._environment, scenario, url)
        with self._lock:
            if self._is_closed:
                raise InterruptedError
            self._groups.add(group)
            try:
                return Popen(
                    self._command.words,
                    cwd=self._command.folder,
                    env=environment,
                    stdin=DEVNULL,
                    stdout=DEVNULL,
                    stderr=PIPE,
                    bufsize=0,
                    process_group=group.id,
                )
            except (OSError, ValueError) as error:
                why = describe_os_error(error) if isinstance(error, OSError) else error
                raise InputError(f"cannot start `{self._command.words[0]}`: {why}") from None


def _keep_tail(pipe: IO[bytes], tail: bytearray) -> None:
    with pipe:
        while chunk := pipe.read(_STDERR_BYTES):
            tail.extend(chunk)
            del tail[:-_STDERR_BYTES]


def _last_lines(tail: bytearray) -> str:
    text = tail.decode(errors="replace")
    if len(tail) >= _STDERR_BYTES:
        # The first word may be the end of a secret, which would no longer be recognised.
        text = "".join(text.split(maxsplit=1)[1:])
    lines = [line.rstrip()[:_LONGEST_LINE] for line in masked(text).splitlines() if line.strip()]
    return "\n".join(lines[-_STDERR_LINES:])

"""Replays a scenario through a Python function, inside a test."""

import asyncio
import inspect
import os
import signal
import threading
import traceback
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from substrate_pipeline.base.masking import masked
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.findings.waivers import Policy, read_waivers
from substrate_pipeline.replay.environment import overrides
from substrate_pipeline.replay.exploring import unmet_scenarios
from substrate_pipeline.replay.judging import judge_runs
from substrate_pipeline.replay.runs import TIMEOUT_SECONDS, TOO_MANY_CALLS, Run, too_slow
from substrate_pipeline.replay.scenarios import Scenario, read_scenarios
from substrate_pipeline.replay.script import Script

# Time-out plugins use SIGALRM.
_STOP = signal.SIGUSR2


class _Stopped(BaseException):
    """Raised inside the function, where an `except Exception` does not catch it."""


class Suite:
    """What one marker names: the scenarios, and how they are played and judged."""

    def __init__(
        self,
        scenarios: Path,
        chain: Path | None,
        waivers: Path | None,
        *,
        explore: bool = False,
        answer: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self.known, self.chain = read_scenarios(scenarios), load_chain(chain) if chain else None
        self.scenarios = self.known + (unmet_scenarios(self.known, self.chain) if explore else [])
        self.policy = Policy({}, list(read_waivers(waivers)), datetime.now(UTC).date())
        self.answer, self.timeout_seconds = answer, timeout


class InProcess:
    """One scenario. `model` and `max_tokens` are what to ask for, and `base_url` is where."""

    def __init__(self, suite: Suite, scenario: Scenario) -> None:
        self._suite, self.scenario = suite, scenario
        self.model, self.max_tokens = scenario.asked_model, scenario.asked_budget
        self.script = Script(scenario, suite.answer, lambda: self._stop(TOO_MANY_CALLS))
        self.base_url, self.has_run = "", False
        self._stopped: str | None = None
        self._can_stop, self._lock = False, threading.Lock()

    def pointed_at(self, url: str) -> dict[str, str]:
        """Note the stand-in's address, and return the environment variables to set."""
        self.base_url = url
        return overrides(os.environ, self.scenario, url)

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function that makes one request, and fail the test on any unwaived finding.

        To return is to have an answer, which is handed on. To raise is to have none.
        """
        __tracebackhide__ = True
        if self.has_run:
            raise RuntimeError("a scenario can be run only once in a test")
        self.has_run, result, error = True, None, ""
        try:
            with self._limited():
                result = function(*args, **kwargs)
                if inspect.isawaitable(result):
                    awaited, result = _awaited(result), None
                    result = asyncio.run(awaited)
        except (Exception, _Stopped) as raised:
            error = masked("".join(traceback.format_exception_only(raised))).strip()
        calls, paths = tuple(self.script.calls), tuple(self.script.unknown_paths)
        run = Run(self.scenario, calls, int(bool(error)), error, self._stopped, paths)
        replayed = judge_runs([run], self._suite.chain, self._suite.known)
        found = self._suite.policy.applied(replayed.findings).filter(~pl.col("waived"))
        if told := found.select(pl.format("{}: {}.\n  {}", "rule", "cause", "message")).rows():
            raise AssertionError("\n".join(line for [line] in told))
        for doubt in replayed.doubts.values():
            warnings.warn(f"not every decision was checked: {doubt}", stacklevel=2)
        return result

    @contextmanager
    def _limited(self) -> Iterator[None]:
        """Interrupt the function at its time limit. Only the main thread can be interrupted."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        limit, before = self._suite.timeout_seconds, signal.signal(_STOP, _raise_stopped)
        timer, self._can_stop = threading.Timer(limit, self._stop, [too_slow(limit)]), True
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            try:
                with self._lock:
                    self._can_stop = False
            finally:
                signal.signal(_STOP, before)

    def _stop(self, reason: str) -> None:
        with self._lock:
            self._stopped = self._stopped or reason
            if self._can_stop:
                signal.pthread_kill(threading.main_thread().ident or 0, _STOP)


def _raise_stopped(*_: object) -> None:
    raise _Stopped


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result

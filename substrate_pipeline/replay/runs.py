"""What is known of one run of the user's code on one scenario."""

from dataclasses import dataclass
from pathlib import Path

from substrate_pipeline.replay.scenarios import Scenario
from substrate_pipeline.replay.script import MOST_CALLS, Call

TIMEOUT_SECONDS = 60.0
TOO_MANY_CALLS = f"it made more than {MOST_CALLS} calls"
HOW_TO_POINT = (
    "Create the client without a fixed address, so that it reads OPENAI_BASE_URL, "
    "ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, or give it SUBSTRATE_BASE_URL."
)
_CALLS_TOLD = 8


@dataclass(frozen=True)
class Command:
    """A program that makes one request through the user's code, and how it is to be run."""

    words: tuple[str, ...]
    folder: Path | None = None
    timeout_seconds: float = TIMEOUT_SECONDS
    answer: str | None = None
    jobs: int | None = None


@dataclass(frozen=True)
class Run:
    """The calls that the code made, and how it ended."""

    scenario: Scenario
    calls: tuple[Call, ...]
    exit_status: int
    """0 means that it got an answer. A negative one is the signal that ended it."""
    stderr: str = ""
    """The last lines, with secrets masked."""
    stopped: str | None = None
    """Why it was stopped, if it did not end by itself."""
    unknown_paths: tuple[str, ...] = ()

    @property
    def attempts(self) -> tuple[Call, ...]:
        """The calls of its first request. What follows a tool call is an agent's next step."""
        ends = (n for n, call in enumerate(self.calls, 1) if call.outcome.finish == "tool_call")
        return self.calls[: next(ends, None)]

    @property
    def ends_normally(self) -> bool:
        """Whether its last call got a normal answer, which is a tool call if it demanded one."""
        due = self.scenario.outcome_at(len(self.calls) - 1)
        return "stop" in (due, self.calls[-1].outcome.text)

    @property
    def told(self) -> str:
        """Its calls and its ending on one line."""
        more = [f"{len(self.calls) - _CALLS_TOLD} more"] * (len(self.calls) > _CALLS_TOLD)
        ending = "stopped" if self.stopped else f"exit status {self.exit_status}"
        return " → ".join([*map(str, self.calls[:_CALLS_TOLD]), *more, ending])

    @property
    def why_no_call(self) -> str:
        """What is known of a run that never called the stand-in."""
        ended = f"was stopped because {self.stopped}" if self.stopped else ""
        ended = ended or f"ended with status {self.exit_status}"
        asked = (
            f", and asked only for {', '.join(self.unknown_paths)}" if self.unknown_paths else ""
        )
        return f"the code never called the stand-in: it {ended}{asked}"


def too_slow(timeout_seconds: float) -> str:
    """Return why a run that reached its time limit was stopped."""
    return f"it had not ended after {timeout_seconds:g} s"

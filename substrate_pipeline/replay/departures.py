"""With no chain: where the code decides otherwise than production did."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from substrate_pipeline.chain.groups import Groups
from substrate_pipeline.replay.runs import Run
from substrate_pipeline.replay.scenarios import Scenario, Sent
from substrate_pipeline.replay.script import Call


class Departure(NamedTuple):
    """The first decision of a run that differs from production's. Later ones follow from it."""

    attempt: int
    expected: str
    actual: str
    cause: str


class Precedents:
    """How often production retried, and how often it stopped, after each run of outcomes."""

    def __init__(self, scenarios: Iterable[Scenario]) -> None:
        self._requests = Counter[object]()
        for it in scenarios:
            for number in range(1, len(it.outcomes) + 1):
                self._requests[_key(it, number, number < len(it.outcomes))] += it.linked_requests

    def departure(self, run: Run) -> Departure | None:
        """Return where a run leaves the way that production took in its scenario, if it does."""
        scenario, calls = run.scenario, run.attempts
        for number, call in enumerate(calls[: len(scenario.outcomes)], 1):
            for sent in scenario.sent[number - 1 : number]:
                if departure := _sent_otherwise(number, call, sent):
                    return departure
            retries, retried = number < len(calls), number < len(scenario.outcomes)
            if retries == retried:
                continue
            # A log may end before a retry, and production itself may have changed.
            ours, theirs = (self._requests[_key(scenario, number, it)] for it in (retries, retried))
            if (
                ours >= theirs
                or call.outcome.finish == "tool_call"
                or (run.stopped and not retries)
            ):
                return None
            what = call.outcome.in_words + (f" on attempt {number}" if number > 1 else "")
            if retries:
                return Departure(number, "no retry", "retry", f"Your code now retries {what}")
            return Departure(number, "retry", "no retry", f"Your code no longer retries {what}")
        return None


def has_precedent(scenario: Scenario) -> bool:
    """Return whether the log shows what production decided, after outcomes that can be served."""
    return scenario.linked_requests > 0 and "unknown error" not in scenario.outcomes


def _key(scenario: Scenario, number: int, is_retried: bool) -> object:
    return scenario.model, scenario.max_tokens, scenario.outcomes[:number], is_retried


def _sent_otherwise(number: int, call: Call, sent: Sent) -> Departure | None:
    which = "first attempts" if number == 1 else "retries"
    if Groups({"sent": sent.models}).has("sent", call.model) is False:
        models = " or ".join(f"`{model}`" for model in sent.models)
        cause = f"Your code now sends {which} to `{call.model}`, and not to {models}"
        return Departure(number, f"a call of {models}", f"a call of `{call.model}`", cause)
    if sent.max_tokens and call.max_tokens not in sent.max_tokens:
        budgets = " or ".join(f"{budget:,}" for budget in sent.max_tokens)
        actual = "no budget" if call.max_tokens is None else f"{call.max_tokens:,} tokens"
        cause = f"Your code now sends {which} with another budget"
        return Departure(number, f"{budgets} tokens", actual, cause)
    return None

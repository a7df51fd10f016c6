"""Scenarios that production has not met yet: each documented outcome, at each allowed attempt."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from substrate_pipeline.calls.contracts import documented_reasons, meaning
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.verdicts import judge
from substrate_pipeline.replay.apis import CHAT, GEMINI, MESSAGES
from substrate_pipeline.replay.as_log import linked_calls
from substrate_pipeline.replay.outcomes import outcome
from substrate_pipeline.replay.runs import Run
from substrate_pipeline.replay.scenarios import MOST_OUTCOMES, Scenario
from substrate_pipeline.replay.script import Call

_FAILURES = (
    *("400", "400 context_window", "400 content_policy", "401", "402", "403", "404", "408", "409"),
    *("413", "422", "429", "429 with Retry-After", "429 quota", "500", "502", "503", "504", "529"),
    *("dropped", "cut"),
)
# A later attempt is reached by repeating the one of these that the chain retries most often.
_LEAD_INS = (
    "503",
    "500",
    "429",
    "dropped",
    "408",
    "length",
    "400",
    "400 context_window",
    "filtered",
)


def unmet_scenarios(known: Sequence[Scenario], chain: Chain | None) -> list[Scenario]:
    """Return what requests for production's commonest model and budget might meet next."""
    usual = max(known, key=lambda it: it.requests)
    blank = Scenario(model=usual.model, max_tokens=usual.max_tokens, outcomes=("stop",))
    lead_in = _longest_lead_in(blank, chain) if chain else ()
    met = {
        it.outcomes[:length]
        for it in known
        if (it.model, it.max_tokens) == (usual.model, usual.max_tokens)
        for length in range(1, len(it.outcomes) + 1)
    }
    endings = [*_FAILURES, *_finishes(usual.asked_model)]
    sequences = ((*lead_in[:n], ending) for n in range(len(lead_in) + 1) for ending in endings)
    return [_with(blank, outcomes) for outcomes in sequences if outcomes not in met]


def _with(blank: Scenario, outcomes: tuple[str, ...]) -> Scenario:
    return Scenario(model=blank.model, max_tokens=blank.max_tokens, outcomes=outcomes)


def _finishes(model: str) -> list[str]:
    """Return the finish reasons of the API that usually serves a model, as outcomes."""
    api = MESSAGES if "claude" in model.lower() else GEMINI if "gemini" in model.lower() else CHAT
    own = (word for word in documented_reasons(api.contract) if word not in api.reasons.values())
    usual = [it for it, word in api.reasons.items() if word in documented_reasons(api.contract)]
    return [*usual, *(f"{meaning(word)} ({word})" for word in own)]


def _longest_lead_in(blank: Scenario, chain: Chain) -> tuple[str, ...]:
    """Follow the chain while one outcome repeats, and return the most that it retries."""
    now = datetime.now(UTC)
    first = Call(now, blank.asked_model, blank.asked_budget, outcome("stop"))
    runs = [
        Run(_with(blank, (text,)), (replace(first, outcome=outcome(text)),), 0)
        for text in _LEAD_INS
    ]
    longest: tuple[str, ...] = ()
    while runs and len(longest) < MOST_OUTCOMES - 1:
        verdicts = judge(linked_calls(runs), chain, as_of=now, pending=None).verdicts
        last = {row["request_id"]: row for row in verdicts.to_dicts()}
        retried = [run for run in runs if last[run.scenario.id]["decision"] == "retry"]
        longest = tuple(call.outcome.text for call in retried[0].calls) if retried else longest
        runs = []
        for run in retried:
            verdict, call = last[run.scenario.id], run.calls[-1]
            model, budget = verdict["next_model"] or call.model, verdict["next_max_tokens"]
            runs.append(
                replace(run, calls=(*run.calls, replace(call, model=model, max_tokens=budget)))
            )
    return longest

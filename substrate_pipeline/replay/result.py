"""Turns judged runs into the result that a person or a script reads."""

from collections.abc import Callable, Collection, Mapping

import polars as pl

from substrate_pipeline.findings.totals import totals_of
from substrate_pipeline.replay.judging import Replayed
from substrate_pipeline.replay.runs import Run
from substrate_pipeline.results.findings import Example, Incident
from substrate_pipeline.results.replay import (
    ReplayedCall,
    ReplayedScenario,
    ReplayIncident,
    ReplayTotals,
    ScenarioVerdict,
)

# The advice of the chain's rules is about logs, and here there is only code to change.
_CHAIN_ADVICE = "Change the code, or change the chain if the code is right."


def verdict_of(
    scenario: str, failed: Collection[str], doubts: Mapping[str, str]
) -> ScenarioVerdict:
    """Return a scenario's verdict, given the ids of those with findings and with doubts."""
    return "failed" if scenario in failed else "not_checked" if scenario in doubts else "passed"


def result_fields(
    replayed: Replayed, findings: pl.DataFrame, repeat: Callable[[str], str]
) -> dict[str, object]:
    """Return the fields of `ReplayResult` that the runs give.

    `findings` have been through a `Policy`. `repeat` gives the command for a scenario's id.
    """
    failed = set(findings.filter(~pl.col("waived"))["subject"])
    runs = [_described(run, failed, replayed.doubts) for run in replayed.runs]
    requests, totals = {run.id: run.requests for run in runs}, totals_of(findings)
    incidents = [_weighed(it, findings, requests, repeat) for it in totals.incidents]
    return dict(totals) | {
        "incidents": sorted(incidents, key=lambda it: (it.waived, it.severity, -it.requests)),
        "runs": runs,
        "replay": ReplayTotals(
            scenarios=len(runs),
            passed=sum(run.verdict == "passed" for run in runs),
            not_checked=sum(run.verdict == "not_checked" for run in runs),
            explored=sum(not run.requests for run in runs),
            requests=sum(requests.values()),
            requests_affected=sum(requests[scenario] for scenario in failed),
        ),
    }


def _described(run: Run, failed: Collection[str], doubts: Mapping[str, str]) -> ReplayedScenario:
    scenario = run.scenario
    calls = [
        ReplayedCall(
            model=call.model,
            max_tokens=call.max_tokens,
            outcome=call.outcome.text,
            seconds=round((call.at - run.calls[0].at).total_seconds(), 3),
        )
        for call in run.calls
    ]
    return ReplayedScenario(
        **scenario.model_dump(include={"model", "max_tokens", "outcomes", "requests"}),
        id=scenario.id,
        verdict=verdict_of(scenario.id, failed, doubts),
        doubt=doubts.get(scenario.id),
        calls=calls,
        exit_status=None if run.stopped else run.exit_status,
        stderr=run.stderr if scenario.id in failed else "",
    )


def _weighed(
    incident: Incident,
    findings: pl.DataFrame,
    requests: Mapping[str, int],
    repeat: Callable[[str], str],
) -> ReplayIncident:
    own = findings.filter(cause=incident.summary, waived=incident.waived)
    example = Example(**own.row(0, named=True))
    is_the_chains = own["expected"].count() and incident.rules[0] != "decision_changed"
    advice = _CHAIN_ADVICE if is_the_chains else incident.advice
    return ReplayIncident(
        **incident.given() | {"example": example, "advice": advice},
        requests=sum(requests[scenario] for scenario in set(own["subject"])),
        repeat=repeat(example.subject),
    )

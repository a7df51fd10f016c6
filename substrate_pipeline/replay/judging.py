"""Judges all the runs in one pass, by the checks that judge any log and by how each one ended."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.verdicts import Judged, judge
from substrate_pipeline.findings.finding import Findings, Rule
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.replay import rules
from substrate_pipeline.replay.as_log import linked_calls
from substrate_pipeline.replay.causes import Causes, with_weight
from substrate_pipeline.replay.departures import Precedents, has_precedent
from substrate_pipeline.replay.runs import HOW_TO_POINT, Run
from substrate_pipeline.replay.scenarios import Scenario
from substrate_pipeline.symptoms import retries
from substrate_pipeline.symptoms.symptom import Linking

Row = dict[str, Any]
_KEPT = ("rule", "severity", "subject", "attempt", "expected", "actual", "cause")
_NO_PRECEDENT = "no chain was given, and the log does not show what production decided"


@dataclass(frozen=True)
class Replayed:
    """What is wrong with some runs."""

    runs: Sequence[Run]
    findings: pl.DataFrame
    """Each has its scenario's id as its subject."""
    doubts: dict[str, str]
    """For a scenario in which some decision could not be judged, why not."""


def judge_runs(runs: Sequence[Run], chain: Chain | None, known: Sequence[Scenario]) -> Replayed:
    """Judge runs by a chain, or else by production. `known` are all of production's scenarios."""
    found, doubts, accepted = list[Row](), dict[str, str](), set[str]()
    if called := [run for run in runs if run.calls]:
        found, verdicts = _as_a_log(called, chain)
        for row in verdicts:
            if row["doubt"]:
                doubts[row["request_id"]] = (row["setting"] or row["doubt"]).replace("_", " ")
            if row["decision"] == "accept" and not row["retried"]:
                accepted.add(row["request_id"])
    if chain is None:
        found += _departures(called, known)
        doubts = {
            run.scenario.id: _NO_PRECEDENT for run in called if not has_precedent(run.scenario)
        }
    found += (row for run in runs for row in _ending(run, run.scenario.id in accepted))
    return Replayed(runs, _as_table(found, runs, sum(it.requests for it in known)), doubts)


def _as_a_log(runs: Sequence[Run], chain: Chain | None) -> tuple[list[Row], list[Row]]:
    """Return the findings of the chain's judge and of the retry symptoms, and each verdict."""
    linked = linked_calls(runs)
    numbers = linked["ordinal"].to_list()
    tables = [it.findings for it in retries.observe(linked, Linking(False, {}))]
    verdicts: list[Row] = []
    if chain:
        judged = _judged(linked, chain)
        verdicts = judged.verdicts.with_columns(number=linked["ordinal"]).to_dicts()
        tables.append(judged.findings)
    causes = Causes(verdicts, [call for run in runs for call in run.attempts])
    # A run that was stopped may have been about to retry its last call.
    undecided = {(run.scenario.id, len(run.attempts)) for run in runs if run.stopped}
    found = []
    for row in pl.concat(tables).to_dicts():
        subject, number = row["request_id"], numbers[row["call_key"]]
        if row["rule"] != "missed_retry" or (subject, number) not in undecided:
            message = row["message"].replace("the log shows", "the replay shows")
            own = {"subject": subject, "attempt": number, "brief": message, "cause": causes.of(row)}
            found.append({name: row[name] for name in _KEPT} | own)
    return found, verdicts


def _judged(linked: pl.DataFrame, chain: Chain) -> Judged:
    """Judge the calls. One whose model is in several groups counts for the one that was due.

    The stand-in sees only a model's name, and a fallback is often that model at another provider.
    """
    calls = linked.select("requested_model", "model", "previous").rows()
    groups = [chain.groups.group_of(asked, model) for asked, model, _ in calls]
    while True:
        grouped = linked.with_columns(model_group=pl.Series(groups, dtype=pl.String))
        judged = judge(grouped, chain, as_of=datetime.now(UTC), pending=None)
        moves, before = judged.verdicts["next_model"].to_list(), list(groups)
        for row, (_, model, previous) in enumerate(calls):
            due = None if previous is None else moves[previous] or groups[previous]
            if chain.groups.has(due, model):
                groups[row] = due
        if groups == before:
            return judged


def _departures(runs: Sequence[Run], known: Sequence[Scenario]) -> Iterator[Row]:
    precedents = Precedents(known)
    for run in runs:
        if has_precedent(run.scenario) and (it := precedents.departure(run)):
            message = f"on attempt {it.attempt}, production shows {it.expected}; "
            message += f"the replay shows {it.actual}"
            yield _finding(rules.DECISION_CHANGED, run, message, it.cause) | it._asdict()


def _ending(run: Run, is_accepted: bool) -> Iterator[Row]:
    """Yield what is wrong with how a run ended. `is_accepted` is what the chain says of that."""
    last_words = run.stderr and f"; its stderr ends: {run.stderr.splitlines()[-1]}"
    if not run.calls:
        message = f"{run.why_no_call}{last_words}. {HOW_TO_POINT}"
        yield _finding(NOTHING_CHECKED, run, message, "Your code never called the stand-in")
        return
    last = run.calls[-1].outcome
    if run.stopped:
        cause = f"Your code was stopped, because {run.stopped}"
        yield _finding(rules.COMMAND_STOPPED, run, f"stopped after {last.in_words}", cause)
    elif run.exit_status < 0 or (run.exit_status and run.ends_normally):
        message = f"it ended with status {run.exit_status} after {last.in_words}{last_words}"
        yield _finding(
            rules.COMMAND_CRASHED, run, message, f"Your code fails after {last.in_words}"
        )
    elif not run.exit_status and (last.has_failed or (last.finish == "length" and not is_accepted)):
        what = "a failed call" if last.has_failed else "a truncated answer"
        message = f"the last call ended in {last.in_words}, yet the code reported an answer"
        yield _finding(
            rules.FAILURE_SWALLOWED, run, message, f"Your code takes {what} for a success"
        )


def _finding(rule: Rule, run: Run, message: str, cause: str) -> Row:
    named = {"rule": rule.name, "severity": rule.severity, "subject": run.scenario.id}
    return named | {"attempt": len(run.attempts) or None, "brief": message, "cause": cause}


def _as_table(found: list[Row], runs: Sequence[Run], all_requests: int) -> pl.DataFrame:
    """Return findings in the order of their runs, with their calls, their example and weight."""
    by_run, by_cause = defaultdict(list), defaultdict[str, dict[str, int]](dict)
    requests = {run.scenario.id: run.scenario.requests for run in runs}
    for row in sorted(found, key=lambda row: (row["attempt"] or 0, row["rule"])):
        by_run[row["subject"]].append(row)
        by_cause[row["cause"]][row["subject"]] = requests[row["subject"]]
    weighed = {it: with_weight(it, sum(met.values()), all_requests) for it, met in by_cause.items()}
    return Findings.of(
        row
        | run.scenario.model_dump(
            include={"file", "line", "file_id"} if run.scenario.file else set()
        )
        | {
            "request_id": run.scenario.id,
            "message": f"{row['brief']} (replayed: {run.told})",
            "cause": weighed[row["cause"]],
        }
        for run in runs
        for row in by_run[run.scenario.id]
    )

"""The step `source_history`: a source's verdict, and all that reports show of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import polars as pl
from pydantic import Field, JsonValue

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.calls.drift import ContractDrift, followed_spells
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.samples import ContractSamples
from substrate_pipeline.calls.usage_samples import UsageSamples, traffic_of
from substrate_pipeline.chain.linking import LINKED_DAYS
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.config import CONFIG_NAME
from substrate_pipeline.findings.incidents import COUNTED
from substrate_pipeline.findings.levels import Levels
from substrate_pipeline.findings.totals import Count, RunningTotals, listed_columns
from substrate_pipeline.findings.waivers import Policy, hash_of_waivers
from substrate_pipeline.logs.rejects import RejectedLines
from substrate_pipeline.pipeline.endings import SEEN_FINDINGS
from substrate_pipeline.pipeline.history import SourceHistory
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.pipeline.source.changes import (
    CHAIN,
    CONTRACT,
    LATE_CALLS,
    MAPPING,
    SEEN_CALLS,
    AuditedSource,
    call_changes,
    late_findings,
)
from substrate_pipeline.pipeline.source.days import (
    batches_of,
)
from substrate_pipeline.pipeline.source.decisions import ChainFile, Decisions
from substrate_pipeline.pipeline.source.evidence import source_evidence
from substrate_pipeline.pipeline.source.findings import (
    DRIFT_PART,
    SourceFindings,
    Waste,
    bad_lines,
    first_open_day,
    newest_call,
    open_findings,
)
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.source.places import relocated, relocated_change
from substrate_pipeline.pipeline.source.replay import REPLAY_FINDINGS, ReplayVerdicts
from substrate_pipeline.pipeline.source.replay_changes import ReplayChanges
from substrate_pipeline.pipeline.source.symptoms import FAILURES, SPENDING
from substrate_pipeline.pipeline.source.totals import source_totals
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, need
from substrate_pipeline.pipeline.verdict import (
    SavedVerdict,
    policy_of,
    record,
    waivers_changed,
)
from substrate_pipeline.reports.wording import SILENT
from substrate_pipeline.results.findings import FindingTotals, Incident
from substrate_pipeline.results.verdicts import Attempt, DayFinishes, DriftedDay, SourceVerdict
from substrate_pipeline.store.products import Saved, WorkTable
from substrate_pipeline.symptoms.symptom import CallSymptoms

_DAYS_CHARTED = 90
_DRIFTS_KEPT = 100
_REQUESTS_PER_RULE = 25
_ATTEMPTS_PER_REQUEST = 20
LISTED_CLOSED = WorkTable("listed_closed", listed_columns())
"""The first closed findings of each rule, among those that `Closed` counts."""
CLOSED_TALLIES = WorkTable("closed_tallies", COUNTED)
"""What the incidents of those findings are made from."""


class SavedSourceVerdict(SourceVerdict, SavedVerdict):
    """A source's verdict as the store keeps it."""

    chain_settings: dict[str, JsonValue]
    """Those of the last chain that could be used."""
    reader: str | None = None
    """The `setup` of the reading that it was made from."""
    lines_read: dict[str, int] = Field({})
    """How many lines of each log had been read, by file id."""
    behaviours: dict[str, str] = Field({})
    """What the code did in each scenario, when it was last replayed."""


class Closed(Saved):
    """The totals of the days whose findings have closed, so that they are counted only once."""

    saved_as = "closed"
    days: dict[str, str]
    """The hash of each day's findings."""
    counts: list[Count]
    waivers: str
    """A hash of the waivers that were in force for the rules in `counts`, and of `[rules]`."""


@dataclass(frozen=True)
class _Settings:
    open_days: int
    stale_after_hours: float | None
    request_key: str | None
    waivers: Path | None
    ingredients: dict[str, str]
    levels: Levels
    own_checks: list[str]


def _record_verdict(io: StepIO, settings: _Settings) -> None:
    last = io.load(SavedSourceVerdict)
    reading, chain, decisions = need(io, Reading), need(io, ChainFile), need(io, Decisions)
    since = first_open_day(reading, settings.open_days, io.as_of)
    findings = pl.concat(
        [*open_findings(io, settings.request_key, since), io.read(REPLAY_FINDINGS)]
    )
    totals = source_totals(io, _all_findings(io, findings, since, settings, reading))

    calls = call_changes(io, last.lines_read if last and last.reader != reading.setup else {})
    arrivals = calls.faulty_arrivals if last else calls.faulty_arrivals.clear()
    findings = pl.concat([findings, late_findings(io, arrivals, since, settings.open_days)])
    findings = relocated(findings, reading)
    problems = {each.file or "": each.problem for each in reading.problems}
    chain_before = last.chain_settings if last else {}
    replay = ReplayChanges.of(io, last.behaviours if last else {})
    of_the_logs = partial(
        source_evidence,
        place=io,
        since=since,
        ingredients_before=last.ingredients if last else {},
        own_checks=settings.own_checks,
    )
    audited = AuditedSource(
        findings=findings,
        evidence=partial(replay.evidence, of_the_logs=of_the_logs),
        facts={"calls": totals.calls, "rejected": totals.rejected},
        items=calls.rows,
        ingredients=problems
        | reading.contents
        | {CHAIN: chain.hash, MAPPING: reading.mapping.hash()}
        | replay.ingredients
        | settings.ingredients,
        reading=reading,
        calls=calls,
        replay=replay,
        is_first=last is None,
        traffic=traffic_of(io.read(UsageSamples).filter(pl.col("day") >= since)),
        all_errors=totals.unwaived.error,
        open_since=since,
        chain_before=chain_before,
        chain=decisions.problem or chain.settings or {},
    )
    # Calls with no time, or a wrong one, are as recent as the reading that brought them.
    signs_of_life = filter(None, (newest_call(reading, io.as_of), reading.untimed_came_at))
    heard_at = max(signs_of_life, default=reading.at if reading.days else None)
    if heard_at and settings.stale_after_hours:
        if (stale_at := heard_at + timedelta(hours=settings.stale_after_hours)) <= io.as_of:
            audited.stale = f"{SILENT} {heard_at:%Y-%m-%d %H:%M} UTC"
        else:
            audited.due.append(stale_at)

    drifted = followed_spells(io.read(ContractDrift), io.read(ContractSamples), _DRIFTS_KEPT)
    verdict = record(io, "source", last, audited, settings.waivers, settings.levels)
    changes = [relocated_change(change, reading) for change in verdict.changes]
    incidents = _with_first_days(verdict.incidents, totals.incidents)
    io.save(
        SavedSourceVerdict(
            **dict(verdict) | {"changes": changes, "incidents": incidents},
            summary=totals,
            open_since=since,
            days=_days(io),
            drifted=[DriftedDay.model_validate(row) for row in drifted],
            attempts=_wrong_requests(io, findings, reading),
            chain_settings=chain_before if decisions.problem else chain.settings or {},
            reader=reading.setup,
            lines_read={log.file_id: sum(log.lines.values()) for log in reading.logs},
            behaviours=replay.behaviours,
        )
    )


def _all_findings(
    io: StepIO, open_ones: pl.DataFrame, since: date, settings: _Settings, reading: Reading
) -> FindingTotals:
    policy, totals = policy_of(io, "source", settings.waivers, settings.levels), RunningTotals()
    totals.add(policy.applied(open_ones))
    totals.merge(_closed_days(io, since, policy))
    old_drift = io.read(SourceFindings, [DRIFT_PART]).filter(pl.col("day") < since)
    undated = pl.concat([bad_lines(io, since, is_open=False), old_drift])
    totals.add(policy.applied(undated), is_open=False)
    totals = RunningTotals(relocated(totals.counted, reading), relocated(totals.listed, reading))
    return totals.result(traffic_of(io.read(UsageSamples)))


def _closed_days(io: StepIO, since: date, policy: Policy) -> RunningTotals:
    """Add the days that have closed to the saved totals, or start again if those no longer hold."""
    days = {d: p.hash for d, p in io.parts(SourceFindings).items() if d < since.isoformat()}
    saved = io.load(Closed)
    totals, counted = RunningTotals(), {}
    if (
        saved
        and io.parts(LISTED_CLOSED)
        and io.parts(CLOSED_TALLIES)
        and saved.days.items() <= days.items()
        and saved.waivers == _hash_in_force(policy, saved.counts)
    ):
        totals, counted = RunningTotals(io.read(CLOSED_TALLIES), io.read(LISTED_CLOSED)), saved.days
    for batch in batches_of(io, days.keys() - counted.keys(), SourceFindings):
        totals.add(policy.applied(io.read(SourceFindings, batch)), is_open=False)
    io.publish(LISTED_CLOSED, totals.listed)
    io.publish(CLOSED_TALLIES, totals.counted)
    io.save(Closed(days=days, counts=totals.counts, waivers=_hash_in_force(policy, totals.counts)))
    return totals


def _hash_in_force(policy: Policy, counts: Iterable[Count]) -> str:
    rules = {rule for rule, *_ in counts}
    live = (it for it in policy.waivers if it.rule in rules and not it.expired(policy.today))
    return hash_of(policy.levels, hash_of_waivers(live))


def _days(io: StepIO) -> list[DayFinishes]:
    usage, wasted = io.read(UsageSamples), need(io, Waste).usd
    endings = usage.group_by("day", pl.col("ending").fill_null("none")).agg(pl.col("calls").sum())
    finishes: dict[date, dict[str, int]] = defaultdict(dict)
    for day, ending, calls in endings.sort("day", "ending").rows():
        finishes[day][ending] = calls
    unpriced, timed = pl.col("unpriced_calls").sum(), pl.col("latency_calls").sum()
    cost = pl.col("cost_usd").sum().round(9)
    latency = (pl.col("latency_log_sum").sum() / timed).exp() - 1
    days = usage.group_by("day").agg(
        unpriced,
        pl.when((cost > 0) | (unpriced == 0)).then(cost),
        typical_latency_ms=pl.when(timed > 0).then(latency.round()).cast(pl.Int64),
    )
    return [
        DayFinishes(**row, finishes=finishes[row["day"]], wasted_usd=wasted.get(str(row["day"]), 0))
        for row in days.sort("day").tail(_DAYS_CHARTED).to_dicts()
    ]


def _with_first_days(open_ones: list[Incident], of_all_days: list[Incident]) -> list[Incident]:
    """Date each open incident by its first finding, even if that one has closed."""
    began = {(it.summary, it.waived): it.began for it in of_all_days}
    return [
        it.model_copy(update={"began": first})
        if (first := began.get((it.summary, it.waived)))
        else it
        for it in open_ones
    ]


def _wrong_requests(
    io: StepIO, findings: pl.DataFrame, reading: Reading
) -> dict[str, list[Attempt]]:
    """Return the attempts of the first requests in which production took a wrong decision."""
    wrong = findings.drop_nulls(["expected", "request_id", "day"]).sort(
        "file", "line", maintain_order=True
    )
    shown = wrong.filter(pl.int_range(pl.len()).over("rule") < _REQUESTS_PER_RULE)
    days = list(reading.days)
    numbers = [days.index(day) for day in map(str, shown["day"].unique()) if day in days]
    near = {day for n in numbers for day in days[max(n - LINKED_DAYS, 0) : n + LINKED_DAYS + 1]}
    columns = ["request_id", "started_at", "file_id", *Attempt.model_fields]
    is_shown = pl.col("request_id").is_in(shown["request_id"].implode())
    found = [io.read(CallFixtures, [day], columns).filter(is_shown) for day in sorted(near)]
    requests: dict[str, list[Attempt]] = defaultdict(list)
    calls = relocated(pl.concat([CallFixtures.of().select(columns), *found]), reading)
    for row in calls.sort("attempt", "started_at").to_dicts():
        if len(attempts := requests[row["request_id"]]) < _ATTEMPTS_PER_REQUEST:
            attempts.append(Attempt.model_validate(row))
    return requests


def _waivers_changed(io: StepIO, settings: _Settings) -> bool:
    closed = need(io, Closed)
    # With no finding on a closed day, no waiver counts here, so none is looked through.
    file = settings.waivers if closed.counts else None
    in_force = _hash_in_force(policy_of(io, "source", file, settings.levels), closed.counts)
    return closed.waivers != in_force or waivers_changed(io, "source", settings.waivers)


def _settings(subject: Subject) -> _Settings:
    config, source = subject.config, subject.source
    reading = config.as_written("formats"), source.provider, source.request_key
    stale_after_hours = 0.0 if source.finished else source.stale_after_hours
    timing = config.open_days, config.pending_minutes, stale_after_hours
    own = [(key, config.as_written(key)) for key in ("checks", "prices") if config.as_written(key)]
    ingredients = {
        CONTRACT: hash_of(source.provider, config.as_written("contracts")),
        CONFIG_NAME: hash_of(reading, timing, *own, *source.tags or ()),
    }
    return _Settings(
        config.open_days,
        stale_after_hours,
        source.request_key,
        config.waivers,
        ingredients,
        levels_of(config),
        [check.name for check in config.checks],
    )


SOURCE_HISTORY = Step(
    outputs=(
        SourceHistory,
        SavedSourceVerdict,
        SEEN_CALLS,
        LATE_CALLS,
        SEEN_FINDINGS,
        Closed,
        LISTED_CLOSED,
        CLOSED_TALLIES,
    ),
    inputs=(
        *(CallFixtures, Reading, RejectedLines, ContractSamples, ContractDrift),
        *(ChainFile, ChainVerdicts, Decisions, SourceFindings, Waste, UsageSamples, CallSymptoms),
        *(FAILURES, SPENDING),
        *(ReplayVerdicts, REPLAY_FINDINGS),
    ),
    version=8,
    function=_record_verdict,
    settings=_settings,
    outside_changed=_waivers_changed,
)

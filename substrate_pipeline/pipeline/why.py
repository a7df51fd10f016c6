"""Why a verdict changed, and how one request got its verdicts."""

from datetime import date

import polars as pl

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.calls.checks import with_extensions
from substrate_pipeline.calls.fixtures import CallFixtures, call_subject
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.linking import link_days
from substrate_pipeline.chain.trace import trace
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.findings.totals import as_listed
from substrate_pipeline.pipeline.history import changes, describe
from substrate_pipeline.pipeline.lanes import subject_of
from substrate_pipeline.pipeline.scan import last_scan
from substrate_pipeline.pipeline.source.changes import CHAIN
from substrate_pipeline.pipeline.source.decisions import DecisionSettings, counting_from_zero
from substrate_pipeline.pipeline.source.findings import SourceFindings
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.source.places import relocated, relocated_change
from substrate_pipeline.pipeline.verdict import Basis
from substrate_pipeline.project import Project
from substrate_pipeline.replay.scenarios import ReplayScenarios
from substrate_pipeline.results.history import Change, Lane, RuleTrace, TracedAttempt, WhyResult
from substrate_pipeline.store.partition import Partition

_VERDICT = (
    *("call_key", "attempt", "decision", "next_max_tokens", "next_model", "reference"),
    *("production", "doubt"),
)


def audited(project: Project, lane: Lane, name: str) -> tuple[Partition, Basis]:
    """Return a source's or a plan's part of the store. Raises InputError if it has no verdict."""
    partition = Partition(project.store.require(), lane, name)
    if (basis := partition.load(Basis)) is None:
        known = scan.names[lane] if (scan := last_scan(project.store)) else []
        raise InputError(f"no {lane} called `{name}` has been audited{did_you_mean(name, known)}")
    return partition, basis


def why(project: Project, lane: Lane, name: str, request: str | None = None) -> WhyResult:
    """Return a source's or a plan's changes, or only those of one request or scenario."""
    partition, basis = audited(project, lane, name)
    named = {str(lane): name, "ui_url": project.store.state.read("ui", str)}
    reading = partition.load(Reading)

    def told(rows: pl.DataFrame) -> Change:
        return relocated_change(describe(rows), reading) if reading else describe(rows)

    if request is None:
        return WhyResult(**named, changes=[*map(told, changes(partition))])
    is_a_scenario = request in partition.read(ReplayScenarios, columns=["id"])["id"]
    attempts = [] if is_a_scenario else _attempts(project, partition, basis, request, reading)
    subjects = [attempt.subject for attempt in attempts] or [request]
    own = (pl.col("level") == "verdict") | pl.col("subject").is_in(subjects)
    touching = (rows.filter(own) for rows in changes(partition))
    history = [told(rows) for rows in touching if rows.height > 1]
    return WhyResult(**named, request=request, attempts=attempts, changes=history)


def _attempts(
    project: Project, partition: Partition, basis: Basis, request: str, reading: Reading | None
) -> list[TracedAttempt]:
    calls = _calls_of(partition, request)
    if calls.is_empty():
        raise InputError(f"`{partition.name}` has no request or call with the id `{request}`")
    days = tuple(map(str, calls["day"].unique()))
    own = pl.col("call_key").is_in(calls["call_key"].implode())
    verdicts = partition.read(ChainVerdicts, days).filter(own).select(_VERDICT)
    findings = partition.read(SourceFindings, sorted(days)).filter(own)
    findings = project.policy(partition, basis.at.date()).applied(findings)
    rules = _traces(project, partition, basis, calls, reading)
    if reading:
        calls, findings = relocated(calls, reading), relocated(findings, reading)
    judged = calls.join(verdicts, on="call_key", how="left").sort("started_at", "attempt", "line")
    judged = judged.with_columns(
        pl.col("started_at").dt.to_string("%+"),
        subject=call_subject(),
        attempt=pl.coalesce("attempt", "attempt_right"),
    )
    return [
        TracedAttempt(
            **call,
            rules=rules.get(call["call_key"]),
            findings=as_listed(findings.filter(call_key=pl.lit(call["call_key"], pl.UInt64))),
        )
        for call in judged.to_dicts()
    ]


def _traces(
    project: Project,
    partition: Partition,
    basis: Basis,
    calls: pl.DataFrame,
    reading: Reading | None,
) -> dict[int, list[RuleTrace]]:
    subject = subject_of(project, partition.name)
    settings = DecisionSettings.of(subject)
    try:
        chain = load_chain(subject.source.chain)
    except InputError:
        return {}
    # A trace through another chain than the one that gave the verdicts would mislead.
    if chain.content_hash != basis.ingredients[CHAIN]:
        return {}
    linked = link_days(
        with_extensions(calls, settings.contracts),
        set(calls["day"]),
        [*map(date.fromisoformat, partition.part_names(CallFixtures))],
        link_by_order=settings.link_by_order,
        from_zero=counting_from_zero(reading.days.values() if reading else ()),
        formats=settings.formats,
    )
    return trace(linked, chain)


def _calls_of(partition: Partition, request: str) -> pl.DataFrame:
    names = pl.col("request_id"), pl.col("call_id"), call_subject()
    is_named = pl.any_horizontal(name == request for name in names)
    columns = ("request_id", "call_id", "attempt", "call_key")
    found = [
        partition.read(CallFixtures, [day]).filter(is_named)
        for day in partition.part_names(CallFixtures)
        if partition.read(CallFixtures, [day], columns).select(is_named.any()).item()
    ]
    return pl.concat([CallFixtures.of(), *found])

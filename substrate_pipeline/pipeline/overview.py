"""Every partition's latest verdict in one object, which `run` prints and reports render."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from substrate_pipeline.errors import StoreError
from substrate_pipeline.findings.baseline import baseline
from substrate_pipeline.findings.totals import commonest_first
from substrate_pipeline.findings.unreadable import UNREADABLE_INPUT
from substrate_pipeline.findings.waivers import Policy, Waivers, stale_waivers
from substrate_pipeline.pipeline.endings import seen
from substrate_pipeline.pipeline.lanes import open_for_writing, unfinished
from substrate_pipeline.pipeline.plan.comparison import latest_comparison
from substrate_pipeline.pipeline.plan.verdict import SavedPlanVerdict
from substrate_pipeline.pipeline.scan import LastScan, is_retired, last_scan
from substrate_pipeline.pipeline.source.findings import broken_down
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.source.moved import counted_twice
from substrate_pipeline.pipeline.source.verdict import SavedSourceVerdict
from substrate_pipeline.reports.formatting import counted
from substrate_pipeline.reports.wording import command
from substrate_pipeline.results.findings import (
    Example,
    FindingTotals,
    Incident,
    ListedFinding,
    Unwaived,
)
from substrate_pipeline.results.history import STATUSES, NamedChange
from substrate_pipeline.results.verdicts import (
    Overview,
    PlanVerdict,
    SinceLastRun,
    SourceVerdict,
    Verdict,
)
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.scrubbing import scrubbed
from substrate_pipeline.store.store import Store

# A night, and some slack for a late start or a change of clocks.
SCAN_EXPECTED_EVERY = timedelta(hours=26)
NOT_AUDITED = "not audited yet"
GONE_SHOWN_FOR = timedelta(hours=24)
INPUTS = "(inputs)"
"""The name of the verdict that says why the config, the waivers or the plans cannot be read."""
V = TypeVar("V", bound=Verdict)


def overview(store: Store, now: datetime, by: str | None = None) -> Overview:
    """Gather the verdicts of the sources and plans that were last scanned.

    `by` is `model` or a tag to break each source's totals down by.
    """
    scan = last_scan(store.require())
    if scan is None:
        raise StoreError(f"{store.root}: nothing has been audited yet; see `substrate run`")
    stale_at, recent = scan.at + SCAN_EXPECTED_EVERY, scan.at - GONE_SHOWN_FOR
    overdue = now > stale_at
    sources = [_source(Partition(store, "source", n), by) for n in scan.names["source"]]
    plans = [_plan(Partition(store, "plan", name)) for name in scan.names["plan"]]
    twice = _counted_twice(store, scan, sources)
    sources = [_stale(_as_scanned(it, scan, now), twice.get(it.name)) for it in sources]
    plans = [_as_scanned(verdict, scan, now) for verdict in plans]
    left_with_errors = 0
    for name, at in scan.gone_sources.items():
        if at > recent and (errors := _source(Partition(store, "source", name)).unwaived.error):
            notice = f"it is gone from the sources, with {counted(errors, 'open error')}"
            sources.append(SourceVerdict(lane="source", **_unaudited(name, notice)))
            left_with_errors += errors * (at >= scan.at)
    for name, at in scan.gone.items():
        errors = _plan(Partition(store, "plan", name)).unwaived.error if at > recent else 0
        if at > recent and (errors or not is_retired(store, name)):
            notice = "it is gone from the plans folder"
            notice += f", with {counted(errors, 'open error')}" if errors else ""
            plans.append(PlanVerdict(lane="plan", **_unaudited(name, notice)))
            left_with_errors += errors * (at >= scan.at)
    if scan.problem:
        plans.append(_failed(PlanVerdict(lane="plan", **_unaudited(INPUTS)), *scan.problem))

    shown_as = _shown_as(store, scan.folder)
    sources = [_without_path(verdict, store, shown_as) for verdict in sources]
    plans = [_without_path(verdict, store, shown_as) for verdict in plans]
    verdicts: list[Verdict] = [*sources, *plans]
    changes = [
        NamedChange(lane=verdict.lane, name=verdict.name, **dict(change))
        for verdict in verdicts
        for change in verdict.changes
        if change.at >= min(scan.tonight, default=recent)
    ]
    statuses = Counter(verdict.status for verdict in verdicts)
    used = {key for verdict in verdicts for key in verdict.waivers_used}
    latest = Overview(
        at=now,
        scanned_at=scan.at,
        stale_at=stale_at,
        overdue=overdue,
        folder=scan.folder,
        store=shown_as,
        ui_url=store.state.read("ui", str),
        status=next((status for status in STATUSES if statuses[status]), "stale"),
        statuses={status: statuses[status] for status in STATUSES},
        finding_counts=_summed(verdict.finding_counts for verdict in verdicts),
        waived_counts=_summed(verdict.waived_counts for verdict in verdicts),
        unwaived=Unwaived(
            error=sum(verdict.unwaived.error for verdict in verdicts),
            warning=sum(verdict.unwaived.warning for verdict in verdicts),
        ),
        since_last_run=_since_last_run(
            verdicts, [it for it in changes if it.at >= scan.at], left_with_errors
        ),
        changes=sorted(changes, key=lambda change: change.at, reverse=True),
        stale_waivers=stale_waivers(scan.waivers, used, now.date()),
        sources=sources,
        plans=plans,
        comparison=latest_comparison(scan.newest, plans),
    )
    return scrubbed(store, latest)


def store_baseline(store: Store, known: Waivers, today: date) -> list[dict[str, Any]]:
    """Return a waiver for every open finding in the store that none of `known` accepts."""
    scan, entries = last_scan(store.require()), []
    open_for_writing(store)
    for lane, names in scan.names.items() if scan else ():
        for name in names:
            with Partition(store, lane, name).locked() as partition:
                findings = seen(partition)
            waived = Policy({}, known.within(partition.scope), today).applied(findings)
            entries += baseline(waived, today, **partition.scope)
    return entries


def with_new_marked(verdict: V, since: datetime, now: datetime) -> V:
    """Mark as new the findings that opened in this time, and count them in their incidents."""

    def is_new(at: datetime | None) -> bool:
        return at is not None and since <= at <= now

    def incident(it: Incident) -> Incident:
        if not (recent := [opened for opened in it.opened if is_new(opened.at)]):
            return it
        errors, warnings = sum(o.errors for o in recent), sum(o.warnings for o in recent)
        return it.model_copy(update={"new": errors + warnings, "new_errors": errors})

    findings = [
        it.model_copy(update={"new": True}) if is_new(it.opened) and not it.waived else it
        for it in verdict.findings
    ]
    return verdict.model_copy(
        update={"findings": findings, "incidents": [*map(incident, verdict.incidents)]}
    )


def _as_scanned(verdict: V, scan: LastScan, now: datetime) -> V:
    """Return a verdict with what only the last scan can tell of it."""
    verdict = with_new_marked(verdict, scan.at, now)
    if scan.problem and verdict.lane in scan.stopped:
        return _stale(verdict, f"no audit can run until {_name_of(scan.problem[1])} can be read")
    is_overdue = now > scan.at + SCAN_EXPECTED_EVERY and not verdict.stale
    return _stale(verdict, "no run has looked at it for over a day" if is_overdue else None)


def _name_of(file: str | None) -> str:
    return f"`{Path(file).name}`" if file else "the config"


def _stale(verdict: V, why: str | None) -> V:
    reasons = "; ".join(filter(None, (verdict.stale, why)))
    return verdict.model_copy(update={"stale": reasons}) if why else verdict


def _counted_twice(store: Store, scan: LastScan, sources: list[SourceVerdict]) -> dict[str, str]:
    """Return what to say of each source that still counts a log that another has now."""
    readings, shown_as = {}, _shown_as(store, scan.folder)
    for name in (source.name for source in sources if len(sources) > 1):
        # Its own run names a damaged record.
        with suppress(StoreError):
            if reading := Partition(store, "source", name).load(Reading):
                readings[name] = reading
    return {
        name: "; ".join(
            f"{counted(calls, 'call')} of a log that it no longer has also count under `{other}`: "
            f"run `{command(shown_as, 'hand-over', source=name, to=other)}`"
            for other, calls in sorted(others.items())
        )
        for name, others in counted_twice(readings).items()
    }


def _since_last_run(
    verdicts: list[Verdict], changes: list[NamedChange], left_with_errors: int
) -> SinceLastRun:
    first_audited = {(change.lane, change.name) for change in changes if change.before is None}
    at_once = sum(it.closed_errors for it in verdicts if (it.lane, it.name) in first_audited)
    new = [verdict.new for verdict in verdicts]
    return SinceLastRun(
        new=Unwaived(error=sum(it.error for it in new), warning=sum(it.warning for it in new)),
        resolved=sum(change.counts.resolved for change in changes),
        closed_errors=sum(it.counts.closed_errors for it in changes) + at_once + left_with_errors,
        changed=sum(change.counts.changed for change in changes),
    )


def _shown_as(store: Store, folder: str) -> str:
    """Reports are passed around, so they tell where the store lies only if it is in the project."""
    return str(store.root.relative_to(folder)) if store.root.is_relative_to(folder) else "STORE"


def _without_path(verdict: V, store: Store, shown_as: str) -> V:
    """Take the store's path out of the reason for a failed run, which may name a stored file."""
    if not verdict.failed:
        return verdict
    path, short = (
        json.dumps(str(each), ensure_ascii=False)[1:-1] for each in (store.root, shown_as)
    )
    return verdict.model_validate_json(verdict.model_dump_json(by_alias=True).replace(path, short))


def _source(partition: Partition, by: str | None = None) -> SourceVerdict:
    blank = SourceVerdict(lane="source", **_unaudited(partition.name))
    verdict = _current(partition, lambda: partition.load(SavedSourceVerdict), blank)
    if not by or not verdict.totals or verdict.failed:
        return verdict
    with partition.locked() as locked:
        totals = verdict.totals.model_copy(update=broken_down(locked, by))
    return verdict.model_copy(update={"totals": totals})


def _plan(partition: Partition) -> PlanVerdict:
    blank = PlanVerdict(lane="plan", **_unaudited(partition.name))
    return _current(partition, lambda: partition.load(SavedPlanVerdict), blank)


def _current(partition: Partition, load: Callable[[], V | None], blank: V) -> V:
    """Return the stored verdict, marked as failed or stale if it can no longer be trusted."""
    verdict = blank
    try:
        verdict = load() or blank
        mark = unfinished(partition)
    except StoreError as error:
        return _failed(verdict, f"its run failed: {error}")
    if mark and mark.problem:
        return _failed(verdict, f"its run failed: {mark.problem}")
    if mark or not verdict.headline:
        why = "its run has not finished" if mark else NOT_AUDITED
        return verdict.model_copy(update={"stale": why})
    return verdict


def _unaudited(name: str, stale: str | None = None) -> dict[str, Any]:
    return {"name": name, "headline": None, "stale": stale, **dict(FindingTotals.none())}


def _failed(verdict: V, problem: str, file: str | None = None) -> V:
    rule = UNREADABLE_INPUT.name
    finding = ListedFinding(
        rule=rule, severity="error", subject=verdict.name, message=problem, new=True
    )
    finding = finding.model_copy(update={"file": file} if file else {})
    example = Example(file=file, line=None, subject=verdict.name, message=problem)
    incident = Incident(
        rules=[rule],
        summary=f"{_name_of(file)}: {problem}" if file else problem,
        severity="error",
        example=example,
        count=1,
        waived=False,
        wasted_usd=0.0,
        harm=UNREADABLE_INPUT.harm,
        new=1,
        new_errors=1,
    )
    return verdict.model_copy(
        update={
            "failed": True,
            "incidents": [incident, *verdict.incidents],
            "findings": [finding, *verdict.findings],
            "finding_counts": verdict.finding_counts
            | {rule: verdict.finding_counts.get(rule, 0) + 1},
            "unwaived": Unwaived(
                error=verdict.unwaived.error + 1, warning=verdict.unwaived.warning
            ),
        }
    )


def _summed(several: Iterable[dict[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for counts in several:
        total.update(counts)
    return commonest_first(total)

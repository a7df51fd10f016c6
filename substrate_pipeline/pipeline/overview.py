"""Every partition's latest verdict in one object, which `run` prints and reports render."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.findings.baseline import baseline
from substrate_pipeline.findings.totals import commonest_first
from substrate_pipeline.findings.unreadable import UNREADABLE_INPUT
from substrate_pipeline.findings.waivers import Policy, Waivers, stale_waivers
from substrate_pipeline.pipeline.endings import seen
from substrate_pipeline.pipeline.lanes import Unfinished, open_for_writing, unfinished
from substrate_pipeline.pipeline.plan.comparison import latest_comparison
from substrate_pipeline.pipeline.plan.verdict import SavedPlanVerdict
from substrate_pipeline.pipeline.scan import LastScan, is_retired, last_scan
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.source.moved import counted_twice
from substrate_pipeline.pipeline.source.symptoms import Pricing
from substrate_pipeline.pipeline.source.totals import broken_down
from substrate_pipeline.pipeline.source.verdict import SavedSourceVerdict
from substrate_pipeline.pipeline.steps import Subject
from substrate_pipeline.pipeline.verdict import SavedVerdict
from substrate_pipeline.project import Project
from substrate_pipeline.reports.formatting import counted
from substrate_pipeline.reports.wording import command
from substrate_pipeline.results.findings import (
    Example,
    FindingTotals,
    Incident,
    ListedFinding,
    Unwaived,
)
from substrate_pipeline.results.history import STATUSES, Lane, NamedChange
from substrate_pipeline.results.verdicts import (
    Overview,
    PlanVerdict,
    SinceLastRun,
    SourceVerdict,
    Verdict,
)
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Store

# A night, and some slack for a late start or a change of clocks.
SCAN_EXPECTED_EVERY = timedelta(hours=26)
NOT_AUDITED = "not audited yet"
GONE_SHOWN_FOR = timedelta(hours=24)
INPUTS = "(inputs)"
"""The name of the verdict that says why the config, the waivers or the plans cannot be read."""
_SAVED: dict[Lane, type[SavedVerdict]] = {"source": SavedSourceVerdict, "plan": SavedPlanVerdict}


def overview(store: Store, now: datetime) -> Overview:
    """Gather the verdicts of the sources and plans that were last scanned."""
    scan = last_scan(store.require())
    if scan is None:
        raise StoreError(f"{store.root}: nothing has been audited yet; see `substrate run`")
    verdicts = [
        _as_scanned(_stored(store, lane, name, scan), scan, now)
        for lane in _SAVED
        for name in scan.names[lane]
    ]
    twice = _counted_twice(store, scan)
    verdicts = [_stale(it, twice.get(it.name)) if it.lane == "source" else it for it in verdicts]
    notices, left_with_errors = _gone(store, scan)
    verdicts += notices
    if scan.problem:
        verdicts.append(_failed(_unaudited("plan", INPUTS), *scan.problem))
    sources = [it for it in verdicts if isinstance(it, SourceVerdict)]
    plans = [it for it in verdicts if isinstance(it, PlanVerdict)]

    changes = [
        NamedChange(lane=verdict.lane, name=verdict.name, **dict(change))
        for verdict in verdicts
        for change in verdict.changes
        if change.at >= min(scan.tonight, default=scan.at - GONE_SHOWN_FOR)
    ]
    since_scan = [change for change in changes if change.at >= scan.at]
    statuses = Counter(verdict.status for verdict in verdicts)
    used = {key for verdict in verdicts for key in verdict.waivers_used}
    return Overview(
        at=now,
        scanned_at=scan.at,
        stale_at=scan.at + SCAN_EXPECTED_EVERY,
        folder=scan.folder,
        store=_shown_as(store, scan),
        ui_url=store.state.read("ui", str),
        status=next((status for status in STATUSES if statuses[status]), "stale"),
        statuses={status: statuses[status] for status in STATUSES},
        finding_counts=_summed(verdict.finding_counts for verdict in verdicts),
        waived_counts=_summed(verdict.waived_counts for verdict in verdicts),
        unwaived=_total([verdict.unwaived for verdict in verdicts]),
        since_last_run=_since_last_run(verdicts, since_scan, left_with_errors),
        changes=sorted(changes, key=lambda change: change.at, reverse=True),
        stale_waivers=stale_waivers(scan.waivers, used, now.date()),
        sources=sources,
        plans=plans,
        comparison=latest_comparison(scan.newest, plans),
    )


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


def with_new_marked(verdict: Verdict, since: datetime, now: datetime) -> Verdict:
    """Mark as new the findings that opened in this time, and count them in their incidents."""

    def incident(it: Incident) -> Incident:
        if not (recent := [opened for opened in it.opened if since <= opened.at <= now]):
            return it
        errors, warnings = sum(o.errors for o in recent), sum(o.warnings for o in recent)
        return it.model_copy(update={"new": errors + warnings, "new_errors": errors})

    findings, incidents = new_marked(verdict.findings, since, now), map(incident, verdict.incidents)
    return verdict.model_copy(update={"findings": findings, "incidents": list(incidents)})


def new_marked(
    findings: list[ListedFinding], since: datetime, now: datetime
) -> list[ListedFinding]:
    """Return the findings, with `new` set on the unwaived ones that opened in this time."""

    def is_new(finding: ListedFinding) -> bool:
        return not finding.waived and finding.opened is not None and since <= finding.opened <= now

    return [it.model_copy(update={"new": True}) if is_new(it) else it for it in findings]


def _stored(store: Store, lane: Lane, name: str, scan: LastScan) -> Verdict:
    """Return the stored verdict, marked as failed or stale if it can no longer be trusted."""
    partition, verdict = Partition(store, lane, name), _unaudited(lane, name)
    try:
        verdict = partition.load(_SAVED[lane]) or verdict
        mark = unfinished(partition)
    except StoreError as error:
        mark = Unfinished(problem=str(error))
    if mark and mark.problem:
        problem = mark.problem.replace(str(store.root), _shown_as(store, scan))
        return _failed(verdict, f"its run failed: {problem}")
    if mark or not verdict.headline:
        why = "its run has not finished" if mark else NOT_AUDITED
        return verdict.model_copy(update={"stale": why})
    return verdict


def _gone(store: Store, scan: LastScan) -> tuple[list[Verdict], int]:
    """Return a stale verdict for what has just left, and the errors that left in the last scan."""
    notices, left_with_errors = [], 0
    gone: dict[Lane, dict[str, datetime]] = {"source": scan.gone_sources, "plan": scan.gone}
    for lane, names in gone.items():
        for name in (name for name, at in names.items() if at > scan.at - GONE_SHOWN_FOR):
            errors = _stored(store, lane, name, scan).unwaived.error
            if errors or (lane == "plan" and not is_retired(store, name)):
                notice = f"it is gone from the {'sources' if lane == 'source' else 'plans folder'}"
                notice += f", with {counted(errors, 'open error')}" if errors else ""
                notices.append(_unaudited(lane, name, notice))
                left_with_errors += errors if names[name] >= scan.at else 0
    return notices, left_with_errors


def _as_scanned(verdict: Verdict, scan: LastScan, now: datetime) -> Verdict:
    """Return a verdict with what only the last scan can tell of it."""
    verdict = with_new_marked(verdict, scan.at, now)
    if scan.problem and verdict.lane in scan.stopped:
        return _stale(verdict, f"no audit can run until {_name_of(scan.problem[1])} can be read")
    is_overdue = now > scan.at + SCAN_EXPECTED_EVERY and not verdict.stale
    return _stale(verdict, "no run has looked at it for over a day" if is_overdue else None)


def _name_of(file: str | None) -> str:
    return f"`{Path(file).name}`" if file else "the config"


def _stale(verdict: Verdict, why: str | None) -> Verdict:
    reasons = "; ".join(filter(None, (verdict.stale, why)))
    return verdict.model_copy(update={"stale": reasons}) if why else verdict


def _counted_twice(store: Store, scan: LastScan) -> dict[str, str]:
    """Return what to say of each source that still counts a log that another has now."""
    readings, names, shown_as = {}, scan.names["source"], _shown_as(store, scan)
    for name in names if len(names) > 1 else ():
        # A damaged record is reported by that source's own run.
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
    return SinceLastRun(
        new=_total([verdict.new for verdict in verdicts]),
        resolved=sum(change.counts.resolved for change in changes),
        closed_errors=sum(it.counts.closed_errors for it in changes) + at_once + left_with_errors,
        changed=sum(change.counts.changed for change in changes),
    )


def _shown_as(store: Store, scan: LastScan) -> str:
    """Reports are passed around, so they tell where the store lies only if it is in the project."""
    root = store.root
    return str(root.relative_to(scan.folder)) if root.is_relative_to(scan.folder) else "STORE"


def with_breakdowns(latest: Overview, project: Project, by: Sequence[str]) -> Overview:
    """Return an overview in which each source's totals are broken down by these names."""

    def of(source: SourceVerdict) -> SourceVerdict:
        if not (by and source.totals and source.name in project.config.sources) or source.failed:
            return source
        pricing = Pricing.of(Subject(source.name, project.config))
        with Partition(project.store, "source", source.name).locked() as partition:
            totals = broken_down(source.totals, partition, by, pricing)
        return source.model_copy(update={"totals": totals})

    return latest.model_copy(update={"sources": list(map(of, latest.sources))})


def _unaudited(lane: Lane, name: str, stale: str | None = None) -> Verdict:
    fields = {"lane": lane, "name": name, "headline": None, "stale": stale}
    model = SourceVerdict if lane == "source" else PlanVerdict
    return model.model_validate(fields | dict(FindingTotals.none()))


def _failed(verdict: Verdict, problem: str, file: str | None = None) -> Verdict:
    """Return the verdict with one more error, first in its lists, that says why it failed."""
    rule = UNREADABLE_INPUT.name
    example = Example(file=file, line=None, subject=verdict.name, message=problem)
    finding = ListedFinding(rule=rule, severity="error", new=True, **dict(example))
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
    with_the_failure = {
        "failed": True,
        "incidents": [incident, *verdict.incidents],
        "findings": [finding, *verdict.findings],
        "finding_counts": verdict.finding_counts | {rule: verdict.finding_counts.get(rule, 0) + 1},
        "unwaived": _total([verdict.unwaived, Unwaived(error=1, warning=0)]),
    }
    return verdict.model_copy(update=with_the_failure)


def _total(several: list[Unwaived]) -> Unwaived:
    errors, warnings = sum(it.error for it in several), sum(it.warning for it in several)
    return Unwaived(error=errors, warning=warnings)


def _summed(several: Iterable[dict[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for counts in several:
        total.update(counts)
    return commonest_first(total)

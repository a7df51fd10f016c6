"""Every partition's latest verdict in one object, which `run` prints and reports render."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import Any, TypeVar

from substrate_pipeline.errors import StoreError
from substrate_pipeline.findings.baseline import baseline
from substrate_pipeline.findings.totals import commonest_first
from substrate_pipeline.findings.unreadable import UNREADABLE_INPUT
from substrate_pipeline.findings.waivers import Waivers, stale_waivers, waive
from substrate_pipeline.pipeline.lanes import open_for_writing, unfinished
from substrate_pipeline.pipeline.plan.comparison import latest_comparison
from substrate_pipeline.pipeline.plan.verdict import SavedPlanVerdict
from substrate_pipeline.pipeline.scan import last_scan
from substrate_pipeline.pipeline.source.findings import broken_down
from substrate_pipeline.pipeline.source.verdict import SavedSourceVerdict
from substrate_pipeline.pipeline.verdict import SEEN_FINDINGS
from substrate_pipeline.reports.formatting import counted
from substrate_pipeline.results.findings import (
    Example,
    FindingTotals,
    Incident,
    ListedFinding,
    Unwaived,
)
from substrate_pipeline.results.history import STATUSES, NamedChange
from substrate_pipeline.results.verdicts import Overview, PlanVerdict, SourceVerdict, Verdict
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.scrubbing import scrubbed
from substrate_pipeline.store.store import Store

# A night, and some slack for a late start or a change of clocks.
SCAN_EXPECTED_EVERY = timedelta(hours=26)
GONE_SHOWN_FOR = timedelta(hours=24)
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
    sources = [_source(Partition(store, "source", n), overdue, by) for n in scan.names["source"]]
    for name in (name for name, at in scan.gone_sources.items() if at > recent):
        if errors := _source(Partition(store, "source", name), False, None).unwaived.error:
            notice = f"it is gone from the sources, with {counted(errors, 'open error')}"
            sources.append(SourceVerdict(lane="source", **_unaudited(name, notice)))
    plans = [_plan(Partition(store, "plan", name), overdue) for name in scan.names["plan"]]
    plans += [
        PlanVerdict(lane="plan", **_unaudited(name, "it is gone from the plans folder"))
        for name, at in scan.gone.items()
        if at > recent
    ]
    if scan.problem:
        plans.append(_failed(PlanVerdict(lane="plan", **_unaudited("(inputs)")), *scan.problem))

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
        ui_url=store.state.load("ui"),
        status=next((status for status in STATUSES if statuses[status]), "stale"),
        statuses={status: statuses[status] for status in STATUSES},
        finding_counts=_summed(verdict.finding_counts for verdict in verdicts),
        waived_counts=_summed(verdict.waived_counts for verdict in verdicts),
        unwaived=Unwaived(
            error=sum(verdict.unwaived.error for verdict in verdicts),
            warning=sum(verdict.unwaived.warning for verdict in verdicts),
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
                findings = partition.read(SEEN_FINDINGS).rename({"value": "after"})
            waived = waive(findings, known.within(partition.scope), today)
            entries += baseline(waived, today, **partition.scope)
    return entries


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


def _source(partition: Partition, overdue: bool, by: str | None) -> SourceVerdict:
    blank = SourceVerdict(lane="source", **_unaudited(partition.name))
    verdict = _current(partition, lambda: partition.load(SavedSourceVerdict), blank, overdue)
    if not by or not verdict.totals or verdict.failed:
        return verdict
    with partition.locked() as locked:
        totals = verdict.totals.model_copy(update=broken_down(locked, by))
    return verdict.model_copy(update={"totals": totals})


def _plan(partition: Partition, overdue: bool) -> PlanVerdict:
    blank = PlanVerdict(lane="plan", **_unaudited(partition.name))
    return _current(partition, lambda: partition.load(SavedPlanVerdict), blank, overdue)


def _current(partition: Partition, load: Callable[[], V | None], blank: V, overdue: bool) -> V:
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
        why = "its run has not finished" if mark else "not audited yet"
        return verdict.model_copy(update={"stale": why})
    if overdue and not verdict.stale:
        return verdict.model_copy(update={"stale": "no run has looked at it for over a day"})
    return verdict


def _unaudited(name: str, stale: str | None = None) -> dict[str, Any]:
    return {"name": name, "headline": None, "stale": stale, **dict(FindingTotals.none())}


def _failed(verdict: V, problem: str, file: str | None = None) -> V:
    rule = UNREADABLE_INPUT.name
    finding = ListedFinding(rule=rule, severity="error", subject=verdict.name, message=problem)
    finding = finding.model_copy(update={"file": file} if file else {})
    example = Example(file=file, line=None, subject=verdict.name, message=problem)
    incident = Incident(
        rules=[rule],
        summary=problem,
        severity="error",
        example=example,
        count=1,
        waived=False,
        wasted_usd=0.0,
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

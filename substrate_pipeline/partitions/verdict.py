"""Recording a partition's verdict, and in its history whatever differs from the last one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.findings.tally import tally
from substrate_pipeline.findings.waivers import Waiver, Waivers, matching, waive
from substrate_pipeline.partitions.causes import Explain, causes
from substrate_pipeline.partitions.history import (
    HISTORY,
    History,
    as_rows,
    describe,
    differences,
    part_of,
)
from substrate_pipeline.partitions.ingredients import changed, waivers_digest
from substrate_pipeline.partitions.snapshots import Snapshots, Verdict
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.tables import Table

STATUSES = ("error", "stale", "warning", "clean")
_NEWS_KEPT = 20
_ITEMS_IN_NEWS = 20
_SUBJECTS_KEPT = 1000
_FINDING = ("rule", "subject", "severity", "message", "request_id", "version", "file", "line")


@dataclass
class Outcome:
    """What a lane has to say about a partition."""

    findings: pl.DataFrame
    """The open ones."""
    facts: dict[str, Any]
    """Part of the verdict: a change in one is a change of verdict."""
    items: pl.DataFrame
    """History rows for the calls or signals that changed."""
    ingredients: dict[str, str]
    explain: Explain
    details: dict[str, Any]
    stale: str | None = None
    due: list[datetime] = field(default_factory=list)
    """When time alone will change the verdict."""
    also_changed: list[str] = field(default_factory=list)


def record(
    partition: Partition,
    snapshots: Snapshots,
    outcome: Outcome,
    all_waivers: Waivers,
    tables: Iterable[type[Table]],
    as_of: datetime,
    run_id: str | None,
) -> Verdict:
    last = snapshots.last or _no_verdict(partition)
    fired = _fired(outcome.findings)
    concerned = all_waivers.within(partition.scope, fired)
    waivers = matching(outcome.findings, concerned)
    findings = waive(outcome.findings, waivers, as_of.date())
    tallied = tally(findings)
    headline = _headline(tallied, outcome)
    verdict = {
        "lane": partition.lane,
        "name": partition.name,
        "headline": headline,
        "stale": outcome.stale,
        **tallied,
        **outcome.details,
        "at": as_of.isoformat(),
        "due_at": _due_at(outcome, waivers, as_of),
        "ingredients": outcome.ingredients | {"waivers": waivers_digest(concerned)},
        "fired": fired,
        "waivers_used": [waiver.key for waiver in waivers],
        "change": last["change"],
        "news": last["news"],
    }
    items = pl.concat([_finding_changes(snapshots, findings), outcome.items])
    history = HISTORY[partition.lane]
    if items.height or headline != last["headline"]:
        verdict["change"] += 1
        # Which waivers matter follows the findings, so compare those that mattered before.
        earlier = {"waivers": waivers_digest(all_waivers.within(partition.scope, last["fired"]))}
        moved = [
            *changed(last["ingredients"], outcome.ingredients | earlier),
            *outcome.also_changed,
        ]
        why = causes(last, verdict, moved, outcome.explain, waivers, items)
        rows = pl.concat([_verdict_row(last, verdict, why), items]).with_columns(
            change=pl.lit(verdict["change"], pl.Int64), at=as_of, run_id=pl.lit(run_id, pl.String)
        )
        partition.publish(history, rows, part_of(verdict["change"]))
        change = describe(rows, _ITEMS_IN_NEWS)
        if items.height or not last["headline"] or last["headline"]["status"] != headline["status"]:
            verdict["news"] = [change, *last["news"]][:_NEWS_KEPT]
    # A crash can leave a change that no verdict followed.
    partition.path(history, part_of(verdict["change"] + 1)).unlink(missing_ok=True)
    verdict |= {"snapshots": snapshots.stamps, "stored": partition.signature(tables)}
    partition.state.save("verdict", verdict)
    partition.state.forget("unfinished")
    snapshots.drop_older()
    return verdict


def _no_verdict(partition: Partition) -> Verdict:
    # A lone change is from a first run that crashed. More mean that the verdict was deleted.
    recorded = max(map(int, partition.parts(HISTORY[partition.lane])), default=0)
    change = recorded if recorded > 1 else 0
    return {"change": change, "ingredients": {}, "fired": {}, "headline": None, "news": []}


def _fired(findings: pl.DataFrame) -> dict[str, list[str] | None]:
    by_rule = findings.group_by("rule").agg(pl.col("subject").head(_SUBJECTS_KEPT + 1)).rows()
    return {rule: found if len(found) <= _SUBJECTS_KEPT else None for rule, found in by_rule}


def status_of(unwaived: Mapping[str, int], stale: str | None) -> str:
    reasons = (unwaived["error"], stale, unwaived["warning"], True)
    return next(status for status, holds in zip(STATUSES, reasons, strict=True) if holds)


def _headline(tallied: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    return {
        "status": status_of(tallied["unwaived"], outcome.stale),
        "errors": tallied["unwaived"]["error"],
        "warnings": tallied["unwaived"]["warning"],
        "waived": sum(tallied["waived_counts"].values()),
        "finding_counts": tallied["finding_counts"],
        **outcome.facts,
    }


def _due_at(outcome: Outcome, waivers: list[Waiver], as_of: datetime) -> datetime | None:
    last_days = {w.expires for w in waivers if w.expires and as_of.date() <= w.expires < date.max}
    expiries = [datetime.combine(day + timedelta(days=1), time(), UTC) for day in last_days]
    return min([*outcome.due, *expiries], default=None)


def _finding_changes(snapshots: Snapshots, findings: pl.DataFrame) -> pl.DataFrame:
    state = pl.when("waived").then(pl.lit("waived")).otherwise(pl.lit("open"))
    keys = ["rule", "subject", "severity", "call_key", "value"]
    now = findings.select(*_FINDING, "day", "attempt", "call_key", value="after", state=state)
    now = now.unique(keys, keep="first", maintain_order=True)
    changes = differences(snapshots.swap("findings", now), now, keys)
    return as_rows(changes.sort("file", "line", maintain_order=True), "finding")


def _verdict_row(last: Verdict, verdict: Verdict, why: list[dict[str, str]]) -> pl.DataFrame:
    row = {
        "level": "verdict",
        "subject": verdict["name"],
        "before": last["headline"] and orjson.dumps(last["headline"]).decode(),
        "after": orjson.dumps(verdict["headline"]).decode(),
        "causes": why,
        "ingredients": [{"ingredient": n, "digest": d} for n, d in verdict["ingredients"].items()],
    }
    return History.of([row])

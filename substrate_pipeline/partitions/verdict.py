"""Recording a partition's verdict, and in its history whatever differs from the last one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.findings.tally import tally
from substrate_pipeline.findings.waivers import Waiver, matching, waive
from substrate_pipeline.partitions.history import (
    HISTORY,
    History,
    as_rows,
    describe,
    differences,
    part_of,
)
from substrate_pipeline.partitions.ingredients import changed, waivers_digest, waivers_for
from substrate_pipeline.partitions.snapshots import Snapshots, Verdict
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.tables import Table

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
    explain: Callable[[str, pl.DataFrame], str]
    """How one ingredient changed, given the history rows of the change."""
    details: dict[str, Any]
    stale: str | None = None
    due: list[tuple[datetime, str]] = field(default_factory=list)
    """When time alone will change the verdict, and how."""
    also_changed: list[str] = field(default_factory=list)


def record(
    partition: Partition,
    snapshots: Snapshots,
    outcome: Outcome,
    all_waivers: Sequence[Waiver],
    tables: Iterable[type[Table]],
    as_of: datetime,
    run_id: str | None,
) -> Verdict:
    last = snapshots.last or _no_verdict(partition)
    fired = _fired(outcome.findings)
    waivers = matching(outcome.findings, waivers_for(partition, all_waivers, fired))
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
        "due": _due(outcome, waivers, as_of),
        "ingredients": outcome.ingredients
        | {"waivers": waivers_digest(waivers_for(partition, all_waivers, fired))},
        "fired": fired,
        "waivers_used": [waiver.key for waiver in waivers],
        "change": last["change"],
        "news": last["news"],
    }
    items = pl.concat([_finding_changes(snapshots, findings), outcome.items])
    history = HISTORY[partition.lane]
    if items.height or headline != last["headline"]:
        verdict["change"] += 1
        causes = _causes(last, verdict, outcome, all_waivers, partition, items)
        rows = pl.concat([_verdict_row(last, verdict, causes), items]).with_columns(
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
    return {"change": recorded * (recorded > 1), "ingredients": {}, "headline": None, "news": []}


def _fired(findings: pl.DataFrame) -> dict[str, list[str] | None]:
    by_rule = findings.group_by("rule").agg(pl.col("subject").head(_SUBJECTS_KEPT + 1)).rows()
    return {rule: found if len(found) <= _SUBJECTS_KEPT else None for rule, found in by_rule}


def _headline(tallied: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    errors, warnings = tallied["unwaived"]["error"], tallied["unwaived"]["warning"]
    reasons = {"error": errors, "stale": outcome.stale, "warning": warnings, "clean": True}
    return {
        "status": next(status for status, holds in reasons.items() if holds),
        "errors": errors,
        "warnings": warnings,
        "waived": sum(tallied["waived_counts"].values()),
        "finding_counts": tallied["finding_counts"],
        **outcome.facts,
    }


def _due(outcome: Outcome, waivers: list[Waiver], as_of: datetime) -> list[tuple[str, str]]:
    expiring: dict[datetime, list[Waiver]] = {}
    for waiver in waivers:
        if waiver.expires and not waiver.expired(as_of.date()) and waiver.expires.year < 9999:
            ends = datetime.combine(waiver.expires + timedelta(days=1), time(), UTC)
            expiring.setdefault(ends, []).append(waiver)
    due = outcome.due + [
        (at, f"a waiver expired: {first}" + (f", and {len(others)} more" if others else ""))
        for at, (first, *others) in expiring.items()
    ]
    return [(at.isoformat(), why) for at, why in sorted(due)]


def _finding_changes(snapshots: Snapshots, findings: pl.DataFrame) -> pl.DataFrame:
    state = pl.when("waived").then(pl.lit("waived")).otherwise(pl.lit("open"))
    keys = ["rule", "subject", "call_key", "value"]
    now = findings.select(*_FINDING, "call_key", value="after", state=state)
    now = now.unique(keys, keep="first", maintain_order=True)
    changes = differences(snapshots.swap("findings", now), now, keys)
    return as_rows(changes.sort("file", "line", maintain_order=True), "finding")


def _causes(
    last: Verdict,
    verdict: Verdict,
    outcome: Outcome,
    waivers: Sequence[Waiver],
    partition: Partition,
    items: pl.DataFrame,
) -> list[dict[str, str]]:
    names = {*changed(last["ingredients"], verdict["ingredients"]), *outcome.also_changed}
    causes = {name: outcome.explain(name, items) for name in sorted(names - {"waivers", "code"})}
    if last["headline"]:
        # Which waivers matter follows the findings, so compare those that mattered before.
        if (
            waivers_digest(waivers_for(partition, waivers, last["fired"]))
            != last["ingredients"]["waivers"]
        ):
            was, now = last["headline"]["waived"], verdict["headline"]["waived"]
            causes["waivers"] = f"the waivers changed: {now:,} waived, from {was:,}"
        if "code" in names:
            causes["code"] = "another release of Substrate made this audit"
        at = datetime.fromisoformat(verdict["at"])
        if passed := [why for due, why in last["due"] if datetime.fromisoformat(due) <= at]:
            causes["time"] = "; ".join(dict.fromkeys(passed))
    found = [{"ingredient": name, "detail": detail} for name, detail in causes.items() if detail]
    return found or [{"ingredient": "time", "detail": "the same files were judged at another time"}]


def _verdict_row(last: Verdict, verdict: Verdict, causes: list[dict[str, str]]) -> pl.DataFrame:
    row = {
        "level": "verdict",
        "subject": verdict["name"],
        "before": last["headline"] and orjson.dumps(last["headline"]).decode(),
        "after": orjson.dumps(verdict["headline"]).decode(),
        "causes": causes,
        "ingredients": [{"ingredient": n, "digest": d} for n, d in verdict["ingredients"].items()],
    }
    return History.of([row])

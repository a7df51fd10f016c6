"""Recording a verdict, and in the history whatever differs from the last one, with its causes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.records import Moment
from substrate_pipeline.findings.concentration import Traffic
from substrate_pipeline.findings.levels import Levels, turned_off
from substrate_pipeline.findings.totals import totals_of
from substrate_pipeline.findings.waivers import (
    Policy,
    Waiver,
    hash_of_waivers,
    read_waivers,
)
from substrate_pipeline.pipeline.endings import SEEN_FINDINGS, Evidence, settle
from substrate_pipeline.pipeline.history import HISTORY, History, as_rows, describe
from substrate_pipeline.pipeline.steps import StepIO
from substrate_pipeline.reports.formatting import counted
from substrate_pipeline.results.findings import FindingTotals
from substrate_pipeline.results.history import Cause, Headline, Lane
from substrate_pipeline.results.verdicts import Verdict, status_of
from substrate_pipeline.store.products import Saved

CODE, TIME, WAIVERS, RULES = "code", "time", "waivers", "rules"
_CHANGES_KEPT = 20
_ITEMS_PER_CHANGE = 20
_SUBJECTS_KEPT = 1000


class Basis(Saved):
    """What a verdict was made from. It is saved with the verdict, and can be loaded alone."""

    saved_as = "verdict"
    at: Moment
    ingredients: dict[str, str]
    """A hash of each file and setting, of the waivers that concern it, and of the code."""
    fired: dict[str, list[str] | None] = Field({})
    """The subjects of each rule's open findings, or None where there are too many to keep."""


class SavedVerdict(Basis, Verdict):
    """A verdict as the store keeps it. Each lane adds its own fields."""


@dataclass
class Audited(ABC):
    """What a lane has found out about a source or a plan, from which `record` makes its verdict."""

    findings: pl.DataFrame
    """Those that are raised now, and that their age or version leaves open."""
    evidence: Evidence
    facts: Mapping[str, Any]
    """The lane's fields of the `Headline`."""
    items: pl.DataFrame
    """History rows for the calls or signals that changed."""
    ingredients: dict[str, str]
    stale: str | None = field(default=None, kw_only=True)
    due: list[datetime] = field(default_factory=list, kw_only=True)
    """When time alone will change the verdict."""
    traffic: Traffic | None = field(default=None, kw_only=True)
    """The calls of the open days, against which an incident may be concentrated."""
    all_errors: int = field(default=0, kw_only=True)
    """How many unwaived errors it has, open or not. Only a first audit needs this."""

    @abstractmethod
    def explain(self, ingredient: str, items: pl.DataFrame) -> str:
        """Say how one of the lane's ingredients, or time, led to these rows, if it did."""

    def changed_since(self, before: Mapping[str, str]) -> set[str]:
        """Return the names of the lane's ingredients that differ from the last verdict's."""
        names = (before.keys() | self.ingredients.keys()) - {CODE, WAIVERS, RULES}
        return {name for name in names if before.get(name) != self.ingredients.get(name)}


def waivers_changed(io: StepIO, lane: Lane, file: Path | None) -> bool:
    """Return whether a waiver that concerns the verdict's findings was added, edited or removed."""
    last = io.load(Basis)
    if last is None:
        return True
    concerned = read_waivers(file).within({lane: io.name}, last.fired)
    return last.ingredients[WAIVERS] != hash_of_waivers(concerned)


def policy_of(io: StepIO, lane: Lane, file: Path | None, levels: Levels) -> Policy:
    """Return today's policy for the source or plan, with every waiver that may concern it."""
    return Policy(levels, read_waivers(file).within({lane: io.name}), io.as_of.date())


def record(
    io: StepIO,
    lane: Lane,
    last: SavedVerdict | None,
    audited: Audited,
    waivers_file: Path | None,
    levels: Levels,
) -> SavedVerdict:
    """Publish what changed, and return the new verdict for the lane to complete and save."""
    all_waivers, scope = read_waivers(waivers_file), {str(lane): io.name}
    audited.findings, ended = settle(io, lane, audited.findings, audited.evidence, levels)
    fired = _fired(audited.findings)
    concerned = all_waivers.within(scope, fired)
    policy = Policy(levels, concerned, io.as_of.date())
    findings, waivers = _dated(policy.applied(audited.findings), io.as_of), [*policy.used.values()]
    io.publish(SEEN_FINDINGS, findings.rename({"after": "value"}))
    newest_first = findings.sort("opened", descending=True, nulls_last=True, maintain_order=True)
    totals = totals_of(newest_first, audited.traffic)
    headline = _headline(totals, audited)
    shared = {CODE: io.occasion.code, WAIVERS: hash_of_waivers(concerned)}
    shared |= {RULES: hash_of(levels)} if levels else {}
    items = pl.concat([_finding_changes(findings, ended), audited.items], how="diagonal")
    # The history may have outlived its verdict, or the verdict its history.
    number = max([last.change if last else 0, *map(int, io.parts(HISTORY[lane]))])
    verdict = SavedVerdict(
        **dict(totals),
        lane=lane,
        name=io.name,
        headline=headline,
        stale=audited.stale,
        change=number,
        news=last.changes if last else [],
        waivers_used=[waiver.key for waiver in waivers],
        rules_off=turned_off(levels),
        closed_errors=0 if last else max(audited.all_errors - totals.unwaived.error, 0),
        at=io.as_of,
        ingredients=audited.ingredients | shared,
        fired=fired,
    )
    io.due_at = min([*audited.due, *_expiries(waivers, io.as_of.date())], default=None)

    before = last.headline if last else None
    if items.is_empty() and headline == before:
        return verdict
    names = audited.changed_since(last.ingredients if last else {})
    details = {name: audited.explain(name, items) for name in sorted(names)}
    if last:
        # Which waivers matter follows the findings, so compare those that mattered before.
        earlier = hash_of_waivers(all_waivers.within(scope, last.fired))
        details |= _shared_causes(last, verdict, earlier, waivers, audited.explain(TIME, items))
    elif verdict.closed_errors:
        details[TIME] = f"{counted(verdict.closed_errors, 'older error')} closed at once"
    causes = [Cause(ingredient=name, detail=detail) for name, detail in details.items() if detail]
    causes = causes or [Cause(ingredient=TIME, detail="the same files were judged at another time")]
    rows = pl.concat([_verdict_row(before, verdict, causes), items.drop("brief")]).with_columns(
        change=pl.lit(number + 1, pl.Int64),
        at=io.as_of,
        run_id=pl.lit(io.occasion.run_id, pl.String),
    )
    io.publish(HISTORY[lane], rows, f"{number + 1:06}")
    is_worth_showing = items.height or not before or before.status != headline.status
    shown = [describe(rows, _ITEMS_PER_CHANGE)] if is_worth_showing else []
    changes = [*shown, *verdict.changes][:_CHANGES_KEPT]
    return verdict.model_copy(update={"change": number + 1, "changes": changes})


def _dated(findings: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """Give each finding its `state`, the one that it `was` in, and when that began."""
    state = pl.when("waived").then(pl.lit("waived")).otherwise(pl.lit("open"))
    opened = pl.when(state == pl.col("state")).then("opened").otherwise(now.astimezone(UTC))
    return findings.with_columns(was="state", state=state, opened=opened)


def _fired(findings: pl.DataFrame) -> dict[str, list[str] | None]:
    by_rule = findings.group_by("rule").agg(pl.col("subject").head(_SUBJECTS_KEPT + 1)).sort("rule")
    return {rule: found if len(found) <= _SUBJECTS_KEPT else None for rule, found in by_rule.rows()}


def _headline(totals: FindingTotals, audited: Audited) -> Headline:
    return Headline(
        status=status_of(totals.unwaived, audited.stale),
        errors=totals.unwaived.error,
        warnings=totals.unwaived.warning,
        waived=totals.waived,
        finding_counts=totals.finding_counts,
        **audited.facts,
    )


def _expiries(waivers: Iterable[Waiver], today: date) -> list[datetime]:
    last_days = {w.expires for w in waivers if w.expires and today <= w.expires < date.max}
    return [datetime.combine(day + timedelta(days=1), time(), UTC) for day in last_days]


def _finding_changes(findings: pl.DataFrame, ended: pl.DataFrame) -> pl.DataFrame:
    """Return history rows for the findings that came, went or were waived, with their `brief`."""
    came = findings.filter(pl.col("state").ne_missing(pl.col("was")))
    came = came.with_columns(before="was", after="state")
    went = ended.with_columns(before="state", after=pl.lit(None, pl.String))
    changes = pl.concat([came, went], how="diagonal")
    changes = changes.sort("file", "line", "rule", "subject", maintain_order=True)
    return as_rows(changes, "finding").with_columns(changes["brief"])


def _shared_causes(
    last: SavedVerdict,
    verdict: SavedVerdict,
    earlier_waivers: str,
    waivers: Sequence[Waiver],
    by_time: str,
) -> dict[str, str]:
    """Return how the waivers, the code and time led to a change. Empty text means they did not."""
    details = {}
    if last.ingredients.get(WAIVERS) != earlier_waivers:
        details[WAIVERS] = f"the waivers changed: {verdict.waived:,} waived, from {last.waived:,}"
    if last.ingredients.get(RULES) != verdict.ingredients.get(RULES):
        details[RULES] = "`[rules]` changed"
    if last.ingredients.get(CODE) != verdict.ingredients[CODE]:
        details[CODE] = "another release of Substrate made this audit"
    then, now = last.at.date(), verdict.at.date()
    expired = [waiver for waiver in waivers if waiver.expired(now) and not waiver.expired(then)]
    more = f", and {len(expired) - 1:,} more" if len(expired) > 1 else ""
    expiry = f"a waiver expired: {expired[0]}{more}" if expired else ""
    silence = None if last.stale else verdict.stale
    return details | {TIME: "; ".join(filter(None, (expiry, by_time, silence)))}


def _verdict_row(
    before: Headline | None, verdict: SavedVerdict, causes: list[Cause]
) -> pl.DataFrame:
    states = {"before": before, "after": verdict.headline}
    row = {
        "level": "verdict",
        "subject": verdict.name,
        **{side: it and it.model_dump_json(exclude_unset=True) for side, it in states.items()},
        "causes": [cause.as_json() for cause in causes],
        "ingredients": [{"ingredient": n, "digest": h} for n, h in verdict.ingredients.items()],
    }
    return History.of([row])

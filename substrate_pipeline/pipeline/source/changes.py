"""Which of a source's calls changed since its last verdict, and why, in its user's terms."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from pydantic import JsonValue

from substrate_pipeline.base.records import Problem
from substrate_pipeline.calls.fixtures import CallFixtures, call_subject
from substrate_pipeline.chain.dispatch_chain import describe_change
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.chain.witnesses.wrong_decisions import MISSED_RETRY
from substrate_pipeline.config import CONFIG_NAME
from substrate_pipeline.findings.totals import counts
from substrate_pipeline.pipeline.history import History, as_rows
from substrate_pipeline.pipeline.source.days import (
    BY_DAY,
    Rows,
    hashes_by_day,
    update_days,
)
from substrate_pipeline.pipeline.source.findings import SourceFindings
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.source.replay import REPLAY
from substrate_pipeline.pipeline.source.replay_changes import ReplayChanges
from substrate_pipeline.pipeline.steps import StepIO
from substrate_pipeline.pipeline.verdict import TIME, Audited
from substrate_pipeline.store.products import WorkTable

CHAIN, CONTRACT, MAPPING = "chain", "contract", "mapping"
_CALL_TYPES = {"call_key": pl.UInt64, "day": pl.Date}
_CALL = list(_CALL_TYPES)
_JUDGED = {
    "decision": pl.String,
    "next_max_tokens": pl.Int64,
    "next_model": pl.String,
    "production": pl.String,
}
_STATE = (*_JUDGED, "rules")
_PLACE = (*_CALL, "call_id", "request_id", "attempt", "file", "line", "file_id")
SEEN_CALLS = WorkTable("seen_calls", {**_CALL_TYPES, **_JUDGED, "rules": pl.String})
"""How the last verdict saw each call: its decisions, and the rules that it failed."""
LATE_CALLS = WorkTable("late_calls", {**_CALL_TYPES, "came_on": pl.Date})
"""Faulty calls that arrived after their day had closed. They are open as if made on `came_on`."""


@dataclass
class CallChanges:
    """How the calls differ from those that the last verdict saw."""

    rows: pl.DataFrame = field(default_factory=History.of)
    """History rows for the calls that are now judged differently."""
    arrivals: Counter[str] = field(default_factory=Counter)
    """How many new calls each log brought."""
    net_growth: int = 0
    overdue: int = 0
    """How many retries were pending, and never came."""
    faulty_arrivals: pl.DataFrame = field(default_factory=pl.Schema(_CALL_TYPES).to_frame)
    """The key and the day of each new call that has a finding."""


def call_changes(io: StepIO, lines_read_before: Mapping[str, int]) -> CallChanges:
    """Compare the days whose tables changed with how they were last seen.

    `lines_read_before` is for logs that were read again in a new way. It has, by file id, how many
    of their lines are old: a call that is newly found in those is no arrival.
    """
    changes = CallChanges()
    old_lines = pl.col("file_id").replace_strict(
        lines_read_before, default=0, return_dtype=pl.Int64
    )

    def of_days(batch: list[str]) -> Rows:
        before, calls = io.read(SEEN_CALLS, batch), io.read(CallFixtures, batch, _PLACE)
        now = _as_seen(io, calls, batch)
        changes.net_growth += now.height - before.height
        new = calls.filter(~pl.col("call_key").is_in(before["call_key"].implode()))
        new = new.filter(pl.col("line") > old_lines)
        # A rewritten line gives its call another key, which makes it no new call.
        gone = before.filter(~pl.col("call_key").is_in(calls["call_key"].implode())).height
        new = new.slice(0 if lines_read_before else gone)
        changes.arrivals.update(counts(new["file"]))
        faulty = now.drop_nulls("rules").join(new, on=_CALL, how="semi").select(_CALL)
        changes.faulty_arrivals.vstack(faulty, in_place=True)

        differs = pl.any_horizontal(pl.col(n).ne_missing(pl.col(f"{n} was")) for n in _STATE)
        changed = now.join(before, on=_CALL, suffix=" was").filter(differs).join(calls, on=_CALL)
        is_missed = pl.col("rules").str.split(", ").list.contains(MISSED_RETRY.name)
        changes.overdue += changed.filter(pl.col("production was") == "pending", is_missed).height
        told = changed.with_columns(subject=call_subject(), before=_told(" was"), after=_told(""))
        changes.rows.vstack(as_rows(told.sort("day", "file", "line"), "call"), in_place=True)
        return {SEEN_CALLS: now}

    hashes = hashes_by_day(io, CallFixtures, ChainVerdicts, SourceFindings)
    # A day that has lost all its calls is compared too.
    days = io.parts(CallFixtures).keys() | io.parts(SEEN_CALLS).keys()
    update_days(io, {day: hashes.get(day) for day in days}, of_days, {SEEN_CALLS: BY_DAY})
    return changes


def late_findings(io: StepIO, arrivals: pl.DataFrame, since: date, open_days: int) -> pl.DataFrame:
    """Return the findings from before `since` that are open because their calls came late."""
    newest_day = since + timedelta(open_days - 1)
    late = pl.concat([io.read(LATE_CALLS), arrivals.with_columns(came_on=newest_day)])
    late = late.filter(pl.col("day") < since, pl.col("came_on") >= since).sort(_CALL)
    io.publish(LATE_CALLS, late)
    days = sorted(io.parts(SourceFindings).keys() & set(map(str, late["day"].unique())))
    return io.read(SourceFindings, days).join(late, on=_CALL, how="semi", maintain_order="left")


def _as_seen(io: StepIO, calls: pl.DataFrame, days: list[str]) -> pl.DataFrame:
    findings = io.read(SourceFindings, days, [*_CALL, "rule"])
    rules = findings.group_by(_CALL).agg(rules=pl.col("rule").sort().str.join(", "))
    judged = io.read(ChainVerdicts, days, [*_CALL, *_JUDGED]).cast(pl.Schema(_JUDGED))
    return (
        calls.select(_CALL)
        .join(judged, on=_CALL, how="left", maintain_order="left")
        .join(rules, on=_CALL, how="left", maintain_order="left")
    )


def _told(suffix: str) -> pl.Expr:
    """Describe a call's state, such as "retry with 96 tokens; production wrong; missed_retry"."""
    decision, budget, model, production, rules = (
        pl.col(name + suffix).cast(pl.String) for name in _STATE
    )
    return pl.concat_str(
        decision.fill_null("no decision"),
        " with " + budget + " tokens",
        " on " + model,
        "; production " + production.str.replace_all("_", " "),
        "; " + rules,
        ignore_nulls=True,
    )


@dataclass
class AuditedSource(Audited):
    """A source's open findings, with what is needed to explain a change in them."""

    reading: Reading
    calls: CallChanges
    replay: ReplayChanges
    is_first: bool
    open_since: date
    chain_before: Mapping[str, JsonValue]
    chain: Mapping[str, JsonValue] | Problem

    def changed_since(self, before: Mapping[str, str]) -> set[str]:
        """Return the ingredients that differ, and the logs that brought calls."""
        # A migrated verdict has no hash of these, and an upgrade is no change of settings.
        unknown = {CONTRACT, MAPPING, CONFIG_NAME} - before.keys()
        return (super().changed_since(before) - unknown) | self.calls.arrivals.keys()

    def explain(self, ingredient: str, items: pl.DataFrame) -> str:
        """Say how a log, the chain, the code, the settings or time led to these history rows."""
        if ingredient == REPLAY:
            return self.replay.explain(items)
        if ingredient not in (CHAIN, CONTRACT, MAPPING, CONFIG_NAME, TIME):
            return self._log(ingredient, items)
        if self.is_first:
            return ""
        if ingredient == TIME:
            return self._time(items)
        differing = self.calls.rows.height
        effect = f"{differing:,} {'call now differs' if differing == 1 else 'calls now differ'}"
        if ingredient == CONTRACT:
            return f"the contract changed; {effect}"
        if ingredient == MAPPING:
            inferred = self.reading.mapping.shown().inferred
            told = ", ".join(f"{name} ← {path}" for name, path in inferred.items())
            return f"the columns are now read in another way{told and f' ({told})'}; {effect}"
        if ingredient == CONFIG_NAME:
            reread = self.calls.net_growth - self.calls.arrivals.total()
            count = f"{abs(reread):,} {'more' if reread > 0 else 'fewer'}"
            more = f", and the same lines give {count}" if reread else ""
            return f"the settings changed; {effect}{more}"
        if isinstance(self.chain, Problem):
            return f"the chain cannot be used: {self.chain.problem}"
        change = describe_change(self.chain_before, self.chain)
        return f"the chain changed: {change or 'it can be read again'}; {effect}"

    def _log(self, file: str, items: pl.DataFrame) -> str:
        name, calls = Path(file).name, self.calls.arrivals[file]
        if calls:
            return f"{calls:,} new call{'s' * (calls != 1)} from `{name}`"
        if self.is_first:
            return f"`{name}` was read"
        # A log that was only rotated is the cause of nothing.
        if file not in items["file"] and self.calls.arrivals:
            return ""
        if problems := [each.problem for each in self.reading.problems if each.file == file]:
            return f"`{name}`: {problems[-1]}"
        is_there = file in self.reading.contents
        return f"`{name}` changed, with no new call" if is_there else f"`{name}` is gone"

    def _time(self, items: pl.DataFrame) -> str:
        late = self.calls.overdue
        closed = items.filter(pl.col("after").is_null(), pl.col("day") < self.open_since).height
        retries = "a pending retry" if late == 1 else f"{late:,} pending retries"
        told = {
            f"{retries} never came": late,
            f"findings from before {self.open_since} are no longer open": closed,
        }
        return "; ".join(text for text, count in told.items() if count)

"""A change of a verdict, and what `substrate why` tells."""

from datetime import date
from typing import Any, Literal

from pydantic import Field

from substrate_pipeline.base.records import Moment, Record
from substrate_pipeline.results.findings import Incident, ListedFinding, Severity

Lane = Literal["source", "plan"]
Status = Literal["error", "stale", "warning", "clean"]
STATUSES: tuple[Status, ...] = ("error", "stale", "warning", "clean")
"""Worst first."""


class Headline(Record):
    """The part of a verdict that the history follows: a difference in it is a change."""

    status: Status
    errors: int
    warnings: int
    waived: int
    finding_counts: dict[str, int]
    # A source's.
    calls: int | None = None
    rejected: int | None = None
    # A plan's.
    version: str | None = None
    risk_band: str | None = None
    fates: dict[str, int] | None = None
    gap: str | None = None
    """In place of a risk band, what is known if the newest version cannot be used."""


class Cause(Record):
    """One ingredient that led to a change, and how it did."""

    ingredient: str
    detail: str


class ChangeItem(Record):
    """A finding, a call or a signal that a change touched. Only a finding has a `rule`."""

    subject: str
    rule: str | None = None
    severity: Severity | None = None
    message: str | None = None
    before: str | None = None
    after: str | None = None
    ending: str | None = None
    request_id: str | None = None
    version: str | None = None
    day: date | None = None
    file: str | None = None
    line: int | None = None
    file_id: str | None = None


class ChangeCounts(Record):
    """How many items of each kind a change has, whether or not they are all listed."""

    new: int
    resolved: int
    closed: int = 0
    waived: int
    changed: int
    new_errors: int
    closed_errors: int = 0
    """How many of the closed findings were unwaived errors."""


class Change(Record):
    """One entry in a source's or a plan's history."""

    change: int
    """Its number, from 1. A failed run has no entry, and its alert has the number 0."""
    at: Moment
    run_id: str | None
    before: Headline | None
    after: Headline
    causes: list[Cause]
    counts: ChangeCounts
    new: list[ChangeItem]
    resolved: list[ChangeItem]
    closed: list[ChangeItem] = Field([])
    """The findings that are no longer open, and were not resolved. Each has an `ending`."""
    waived: list[ChangeItem]
    changed: list[ChangeItem]

    @property
    def groups(self) -> dict[str, tuple[int, list[ChangeItem]]]:
        """For each kind of item, its full count and the items that are listed."""
        return {
            "new": (self.counts.new, self.new),
            "resolved": (self.counts.resolved, self.resolved),
            "closed": (self.counts.closed, self.closed),
            "waived": (self.counts.waived, self.waived),
            "changed": (self.counts.changed, self.changed),
        }


class NamedChange(Change):
    """A change, with the source or plan that it belongs to."""

    lane: Lane
    name: str
    incidents: list[Incident] = Field([])
    """In an alert, the open incidents that its new findings belong to."""


class RuleTrace(Record):
    """What one rule of a chain did with one call."""

    side: str
    name: str
    fired: bool
    wrote: dict[str, Any]


class TracedAttempt(Record):
    """One call of a request, from its log line through each rule to its findings."""

    subject: str
    file: str
    line: int | None
    """None if no log holds the call any more."""
    started_at: str | None
    attempt: int | None
    requested_model: str | None
    model: str | None
    max_tokens: int | None
    finish_reason: str | None
    output_tokens: int | None
    error: str | None
    decision: str | None
    next_max_tokens: int | None
    next_model: str | None
    reference: str | None
    production: str | None
    doubt: str | None
    rules: list[RuleTrace] | None
    """None if the chain has changed since it gave these verdicts."""
    findings: list[ListedFinding]


class WhyResult(Record):
    """What `substrate why --json` prints."""

    source: str | None = None
    plan: str | None = None
    ui_url: str | None
    request: str | None = None
    attempts: list[TracedAttempt] = Field([])
    changes: list[Change]


class OpenFindings(Record):
    """What `substrate findings --json` prints."""

    lane: Lane
    name: str
    at: Moment
    """When they were found."""
    findings: list[ListedFinding]

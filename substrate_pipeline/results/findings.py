"""Findings and waivers, as every command's result lists and counts them."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, JsonValue

from substrate_pipeline.base.records import Moment, Record

Severity = Literal["error", "warning"]


class ListedFinding(Record):
    """One finding after waivers. Its fields are the columns of the findings tables."""

    rule: str
    severity: Severity
    subject: str
    """What it is about. A waiver names this and the rule."""
    message: str
    file: str | None = None
    line: int | None = None
    request_id: str | None = None
    attempt: int | None = None
    before: JsonValue = None
    after: JsonValue = None
    expected: str | None = None
    actual: str | None = None
    day: date | None = None
    version: str | None = None
    gate: str | None = None
    wasted_usd: float | None = None
    waiver_reason: str | None = None
    waived: bool = False
    opened: Moment | None = None
    """In the nightly run, when it became open."""
    new: bool = False
    """Whether it has opened since the last full run began."""
    brief: str | None = Field(None, exclude=True)
    remedy: str | None = Field(None, exclude=True)
    cause: str | None = Field(None, exclude=True)


class Example(Record):
    """The finding that stands for an incident."""

    file: str | None
    line: int | None
    subject: str
    message: str


class Opened(Record):
    """How many of an incident's findings became open at one moment."""

    at: Moment
    errors: int
    warnings: int


class Incident(Record):
    """The findings that have one cause. Waived ones make an incident of their own."""

    rules: list[str]
    count: int
    summary: str
    """Its cause."""
    severity: Severity
    waived: bool
    wasted_usd: float
    example: Example
    began: str | None = None
    """The day or the version of its first finding, open or not."""
    where: str | None = None
    """The model or tag that has more of it than chance explains, as `name:value`."""
    advice: str | None = None
    harm: int = 0
    """That of its most harmful finding. Higher comes first."""
    opened: list[Opened] = Field([])
    """In `run`, when its findings became open."""
    new: int = 0
    """How many of its findings have opened since the last full run began."""
    new_errors: int = 0

    def rank(self) -> tuple[object, ...]:
        """Return a key that sorts unwaived ones first, then by severity, harm, cost and size."""
        return self.waived, self.severity, -self.harm, -self.wasted_usd, -self.count, self.summary


class Unwaived(Record):
    """How many findings of each severity no waiver accepts."""

    error: int
    warning: int


class FindingTotals(Record):
    """Complete counts of some findings, with the first ones of each rule."""

    finding_counts: dict[str, int]
    """The full count of each rule's findings."""
    unwaived: Unwaived
    """The counts that decide the exit status."""
    waived_counts: dict[str, int]
    findings: list[ListedFinding]
    """At most 1,000 of each rule."""
    incidents: list[Incident] = Field([])
    """Worst first. Every finding is in one, whether or not it is listed."""

    @classmethod
    def none(cls) -> Self:
        """Return the totals of no findings."""
        unwaived = Unwaived(error=0, warning=0)
        return cls(
            finding_counts={}, unwaived=unwaived, waived_counts={}, findings=[], incidents=[]
        )

    @property
    def waived(self) -> int:
        """How many findings a waiver accepts."""
        return sum(self.waived_counts.values())


class StaleWaiver(Record):
    """A waiver that has expired or matches no finding. `why` says which."""

    rule: str
    subject: str
    reason: str
    expires: date | None = None
    source: str | None = None
    plan: str | None = None
    after: JsonValue = None
    call: str | None = None
    gate: str | None = None
    why: str

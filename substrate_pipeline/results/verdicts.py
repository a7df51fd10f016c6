"""The verdict of each source and plan, and the overview of them all that reports render."""

from datetime import date
from typing import Literal

from pydantic import Field

from substrate_pipeline.base.records import Moment, Record
from substrate_pipeline.results.calls import SourceTotals
from substrate_pipeline.results.comparison import Comparison, PairTally
from substrate_pipeline.results.findings import FindingTotals, Incident, StaleWaiver, Unwaived
from substrate_pipeline.results.history import Change, Headline, Lane, NamedChange, Status
from substrate_pipeline.results.plans import PairTotals, RiskBand, VersionPair


class Verdict(FindingTotals):
    """The latest result for one source or plan. Its findings are the open ones."""

    lane: Lane
    name: str
    headline: Headline | None
    """None if it has never been audited."""
    stale: str | None
    """Why the verdict may be out of date."""
    failed: bool = False
    """Whether its last run failed. The first of its findings then says why."""
    change: int = 0
    """The number of its latest change."""
    # Stores hold this under the key `news`.
    changes: list[Change] = Field([], alias="news")
    """Its latest changes that are worth showing, newest first."""
    waivers_used: list[str] = Field([])
    rules_off: list[str] = Field([])
    closed_errors: int = 0
    """In a first audit, the errors that were too old ever to be open."""

    @property
    def status(self) -> Status:
        """The worst thing that is true of it."""
        return status_of(self.unwaived, self.stale)

    @property
    def new(self) -> Unwaived:
        """How many of the unwaived findings are new."""
        errors = sum(incident.new_errors for incident in self.incidents)
        return Unwaived(error=errors, warning=sum(it.new for it in self.incidents) - errors)


def status_of(unwaived: Unwaived, stale: str | None) -> Status:
    """Return the status of a verdict with these open findings and this reason to be stale."""
    if unwaived.error:
        return "error"
    if stale:
        return "stale"
    return "warning" if unwaived.warning else "clean"


class DayFinishes(Record):
    """How one day's calls ended, what they cost and how long they took."""

    day: date
    finishes: dict[str, int]
    cost_usd: float | None = None
    """None if no call has a price."""
    wasted_usd: float = 0
    unpriced_calls: int = 0
    typical_latency_ms: int | None = None

    @property
    def calls(self) -> int:
        """How many calls there were."""
        return sum(self.finishes.values())


class DriftedDay(Record):
    """The first day of a spell in which one measure of a model drifted."""

    day: date
    model: str
    measure: str
    calls: int
    before: float
    after: float
    last_day: date | None = None
    """The last day on which the measure was still nearer to `after` than to `before`."""
    ended: date | None = None
    """The first day on which it no longer was."""
    began: date | None = None
    """The first day of the change that it is part of."""
    cause: str | None = None


class Attempt(Record):
    """One call of a request in which production took a wrong decision."""

    attempt: int | None
    model: str | None
    max_tokens: int | None
    finish_reason: str | None
    error: str | None
    file: str
    line: int | None


class SourceVerdict(Verdict):
    """A source's verdict. Until it is first audited, it has none of these fields."""

    lane: Literal["source"]
    # Stores hold this under the key `summary`.
    totals: SourceTotals | None = Field(None, alias="summary")
    """Over all stored days, closed findings included."""
    open_since: date | None = None
    days: list[DayFinishes] = Field([])
    drifted: list[DriftedDay] = Field([])
    attempts: dict[str, list[Attempt]] = Field({})
    """By request id."""


class VersionStep(Record):
    """What one version did with the one before it."""

    prior_version: str
    version: str
    risk_band: RiskBand | None
    fates: dict[str, int]
    successors: dict[str, list[str]]
    """The new names of the signals that it renamed or reworked."""
    changed: dict[str, list[str]]
    """How the value, unit or formula of a surviving signal changed, by its prior name."""


class PlanVerdict(Verdict):
    """A plan's verdict. Until it is first audited, it has none of these fields."""

    lane: Literal["plan"]
    versions: list[str] = Field([])
    audits: list[PairTotals] = Field([])
    latest: VersionPair | None = None
    """The newest pair of readable versions, without its claims."""
    signal_map: dict[str, dict[str, str]] = Field({})
    """For each name and version: `new`, `returned` or its fate. Nothing while it is absent."""
    steps: list[VersionStep] = Field([])
    """Those of its latest versions, oldest first."""
    tally: PairTally | None = None
    """The counts and measures of `latest`."""


class NamedIncident(Incident):
    """An incident, with the source or plan that it belongs to."""

    lane: Lane
    name: str


def named_incidents(verdicts: list[Verdict]) -> list[NamedIncident]:
    """Return the incidents of several verdicts, worst first."""
    named = (
        NamedIncident(lane=verdict.lane, name=verdict.name, **incident.given())
        for verdict in verdicts
        for incident in verdict.incidents
    )
    return sorted(named, key=Incident.rank)


class SinceLastRun(Record):
    """What has happened since the last full run began."""

    new: Unwaived
    """The findings that have opened, and are still open."""
    resolved: int
    closed_errors: int
    """The errors that are no longer open, though nothing repaired them."""
    changed: int
    """The calls and signals that are judged differently."""


class Overview(Record):
    """Every source's and plan's latest verdict, with the sums over them."""

    at: Moment
    scanned_at: Moment
    """When a run last scanned all the inputs."""
    stale_at: Moment
    folder: str
    """The folder that paths are shown relative to."""
    store: str = ""
    """The store, relative to `folder`, for the commands that a report suggests."""
    ui_url: str | None
    status: Status
    statuses: dict[Status, int]
    finding_counts: dict[str, int]
    waived_counts: dict[str, int]
    unwaived: Unwaived
    since_last_run: SinceLastRun
    changes: list[NamedChange]
    """Those since the last night's first scan, newest first."""
    stale_waivers: list[StaleWaiver]
    sources: list[SourceVerdict]
    plans: list[PlanVerdict]
    comparison: Comparison | None = None
    """The two latest versions of the plans, side by side."""

    @property
    def verdicts(self) -> list[Verdict]:
        """The sources, then the plans."""
        return [*self.sources, *self.plans]

    @property
    def incidents(self) -> list[NamedIncident]:
        """Those of all open findings, worst first."""
        return named_incidents(self.verdicts)

    @property
    def rules_off(self) -> list[str]:
        """The checks that were turned off for any verdict."""
        return sorted({name for verdict in self.verdicts for name in verdict.rules_off})

    @property
    def waived(self) -> int:
        """How many open findings a waiver accepts."""
        return sum(self.waived_counts.values())


class OpenCounts(Record):
    """The counts of a source's open findings, on which its status rests."""

    since: date | None
    """The first day whose findings are open."""
    finding_counts: dict[str, int]
    unwaived: Unwaived
    waived_counts: dict[str, int]
    new: Unwaived


class RunSource(SourceTotals):
    """One source in `run --json`. Its totals are over all stored days, apart from `unwaived`."""

    status: Status
    stale: str | None
    open: OpenCounts


class RunPlan(Record):
    """One plan in `run --json`."""

    status: Status
    finding_counts: dict[str, int]


class Materialized(Record):
    """The names of the sources and plans that a run computed again."""

    sources: list[str]
    plans: list[str]


class RunResult(Record):
    """What `substrate run --json` prints."""

    sources: dict[str, RunSource]
    audits: list[PairTotals]
    plans: dict[str, RunPlan]
    materialized: Materialized
    status: Status
    finding_counts: dict[str, int]
    unwaived: Unwaived
    waived_counts: dict[str, int]
    since_last_run: SinceLastRun
    incidents: list[NamedIncident]
    rules_off: list[str]
    stale_waivers: list[StaleWaiver]

"""What `substrate replay` tells."""

from typing import Literal

from substrate_pipeline.base.records import Record
from substrate_pipeline.results.findings import FindingTotals, Incident, StaleWaiver

ScenarioVerdict = Literal["passed", "failed", "not_checked"]


class ReplayTotals(Record):
    """How the scenarios fared, and how much of production they stand for."""

    scenarios: int
    passed: int
    """Those in which every decision was judged, and no finding is unwaived."""
    not_checked: int
    """Those with no unwaived finding, in which some decision could not be judged."""
    explored: int
    """Those that production has not met."""
    requests: int
    """The production requests that the scenarios stand for."""
    requests_affected: int
    """Those of the scenarios that have an unwaived finding."""


class ReplayedCall(Record):
    """One call that the command made to the stand-in."""

    model: str | None
    max_tokens: int | None
    outcome: str
    """What it was served."""
    seconds: float
    """How long after the run's first call it came."""


class ReplayedScenario(Record):
    """One run of the command."""

    id: str
    """The subject of its findings, and the value for `--only`."""
    model: str | None
    max_tokens: int | None
    outcomes: list[str]
    requests: int
    verdict: ScenarioVerdict
    doubt: str | None
    """Why some decision could not be judged."""
    calls: list[ReplayedCall]
    exit_status: int | None
    """Null if it was stopped."""
    stderr: str
    """If it failed, the last lines, with secrets masked."""


class ReplayIncident(Incident):
    """An incident of a replay. Its example is the scenario that production met most often."""

    requests: int
    """How many production requests its scenarios stand for."""
    repeat: str
    """The command that replays that example alone."""


class ReplayResult(FindingTotals):
    """What `substrate replay --json` prints."""

    replay: ReplayTotals
    incidents: list[ReplayIncident]  # type: ignore[assignment]
    """Worst first, and then by the requests that they stand for."""
    runs: list[ReplayedScenario]
    """Commonest first."""
    chain_file: str | None
    """The policy. Without one, decisions are compared with production's."""
    rules_off: list[str]
    stale_waivers: list[StaleWaiver]

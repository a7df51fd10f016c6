"""The results of auditing one version of a plan against the one before it."""

from typing import Literal

from pydantic import Field, JsonValue

from substrate_pipeline.base.records import Record
from substrate_pipeline.results.findings import FindingTotals, StaleWaiver

BANDS = ("doom", "fragile", "marginal", "viable")
"""Worst first."""


def is_better(before: str | None, after: str | None) -> bool:
    """Return whether both bands are known, and the later one is the better."""
    return bool(before and after and BANDS.index(after) > BANDS.index(before))


class Candidate(Record):
    """A current name that shares words with a vanished one."""

    id: str
    jaccard: float


class SignalDetail(Record):
    """What became of one prior signal: `status` by name, and `fate` by meaning."""

    prior_name: str
    prior_kind: str
    prior_section: str
    status: str
    reason: JsonValue = None
    replacement_id: JsonValue = None
    redundant_with_id: JsonValue = None
    cap_kind: JsonValue = None
    candidates: list[Candidate] = Field([])
    fate: str
    successors: list[str]
    evidence: str
    calculations: list[str] = Field([])
    gates: list[str] = Field([])
    lost_at: str | None = None
    """`in extraction` if the digest still states it, `before extraction` if it surely does not."""
    digest_line: int | None = None


class RiskBand(Record):
    """The band of each version's worst gate, and why it changed."""

    before: str | None
    after: str | None
    unearned: bool
    causes: list[str]

    @property
    def earned(self) -> bool:
        """Whether the band improved, with no gate evaded."""
        return is_better(self.before, self.after) and not self.unearned


class GateMove(Record):
    """One gate's pass rate in each version, and what moved it."""

    prior_name: str | None
    name: str | None
    before: float | None
    after: float | None
    outcome: Literal["kept", "rewritten", "removed", "added", "uncompared"]
    cause: str
    failing: bool


class Claim(Record):
    """A threshold that the plan's source text states, and the signals that carry it."""

    id: str
    section: str
    text: str
    line: int
    lines: list[int]
    amount: float
    measure: str
    carried_by: list[str]
    excused: bool


class PairReport(Record):
    """The audit of one pair of versions, without its findings."""

    summary: dict[str, int]
    """`prior_total`, then how many prior signals have each status."""
    details: list[SignalDetail]
    fates: dict[str, int]
    risk_band: RiskBand
    gates: list[GateMove]
    not_checked: list[str]
    claims: list[Claim] | None = None
    source_changed: bool | None = None
    """Whether the two versions were made from different texts. It is given if both have one."""


class VersionPair(PairReport):
    """The audit of two consecutive versions of a stored plan or file."""

    plan: str
    prior_version: str
    current_version: str
    profile: str = "planexe"
    risk_band: RiskBand | None = None  # type: ignore[assignment]
    """A JSON or YAML file has no risk band, and no gates."""
    gates: list[GateMove] = Field([])
    band_not_checked: str | None = None
    """The entry of `not_checked` that is about the risk band, if there is one."""


class PairTotals(Record):
    """The counts by name of one pair of versions, as `run --json` lists them."""

    plan: str
    prior_version: str
    current_version: str
    summary: dict[str, int]


class AuditResult(FindingTotals, PairReport):
    """What `substrate audit --json` prints."""

    rules_off: list[str]
    stale_waivers: list[StaleWaiver]

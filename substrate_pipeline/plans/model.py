"""What every profile reads a plan into: signals, gates and explanations, and the terms for them."""

from dataclasses import dataclass, field

KINDS = ("id", "output_name")
FATES = ("kept", "explained", "renamed", "reworked", "lost")
STATUSES = (
    "preserved_by_id",
    "preserved_by_output_name",
    "preserved_as_formula_dependency",
    "explained_drop",
    "likely_renamed",
    "absent_unexplained",
)
BAND_FLOORS = {"doom": 0.0, "fragile": 0.2, "marginal": 0.5, "viable": 0.8}


@dataclass(frozen=True, slots=True)
class Signal:
    """A name that a version declares, with what its entry says. It is a row of `SignalLedgers`."""

    name: str
    section: str
    kind: str = "id"
    output_name: str | None = None
    label: str | None = None
    notes: str | None = None
    source_text: str | None = None
    value: float | None = None
    value_text: str | None = None
    unit: str | None = None
    formula_hint: str | None = None
    depends_on: list[str] = field(default_factory=list)
    source_claim_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Gate:
    """A test of one output, and how often a simulation passed it. It is a row of `PlanGates`."""

    name: str
    operator: str | None
    threshold: float | None
    pass_rate: float | None
    band: str | None
    varies: bool | None


@dataclass(frozen=True, slots=True)
class Range:
    """The values that a simulation draws an input from. A point that is not given is None."""

    low: float | None
    base: float | None
    high: float | None


@dataclass(frozen=True, slots=True)
class Explanation:
    """A version's own valid account of why it left out a signal of the prior version."""

    reason: str
    rationale: str
    successor: str | None = None


def band_of(pass_rate: float) -> str:
    """Return the risk band that a pass rate falls in."""
    return next(band for band, floor in reversed(BAND_FLOORS.items()) if pass_rate >= floor)


def is_failing(pass_rate: float | None) -> bool:
    """Return whether a gate passes in under half of the runs. An unknown rate is not failing."""
    return pass_rate is not None and pass_rate < BAND_FLOORS["marginal"]

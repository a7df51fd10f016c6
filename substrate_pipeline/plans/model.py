"""What a plan's files are read into: signals, gates and ranges, and the terms for them."""

from dataclasses import dataclass, field

from substrate_pipeline.plans.text import formulas
from substrate_pipeline.results.plans import BANDS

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
BAND_FLOORS = dict(zip(BANDS, (0.0, 0.2, 0.5, 0.8), strict=True))
BAND_SUBJECT = "overall_risk_band"
"""The subject of findings about the band of the whole plan."""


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

    @property
    def is_beside_its_formula(self) -> bool:
        """Whether the entry's formula computes something other than what this name stands for.

        An entry may state a staff count, and also give the formula of the cost that follows.
        """
        if not self.formula_hint or self.kind != "id":
            return False
        is_stated = self.value is not None or self.value_text is not None
        computed = self.output_name or (is_stated and formulas.left_side(self.formula_hint))
        return (computed or self.name) != self.name and (
            is_stated or self.name in formulas.operands(self.formula_hint)
        )

    @property
    def quantity(self) -> str:
        """The name of the quantity that the signal stands for."""
        return self.name if self.is_beside_its_formula else self.output_name or self.name


@dataclass(frozen=True, slots=True)
class Gate:
    """A test of one output, and how often a simulation passed it. It is a row of `PlanGates`."""

    name: str
    operator: str | None
    threshold: float | None
    pass_rate: float | None
    band: str | None
    varies: bool | None
    valid_runs: int | None = None
    runs: int | None = None

    @property
    def direction(self) -> int:
        """1 if a higher output passes, -1 if a lower one does, and 0 if the test is another."""
        return {">": 1, ">=": 1, "<": -1, "<=": -1}.get(self.operator or "", 0)


@dataclass(frozen=True, slots=True)
class Range:
    """The values that a simulation draws an input from. A point that is not given is None."""

    low: float | None
    base: float | None
    high: float | None
    drawn: tuple[float, float] | None = None
    """The least and the greatest value drawn. It is None if the simulation ignores the range."""
    chance: float | None = None
    """If only the two ends are drawn, the probability of `high`."""
    unit: str | None = None
    rationale: str | None = None
    is_from_source: bool = False
    """Whether it claims that its figures are the source's, and no assumption."""

    @property
    def points(self) -> list[float]:
        """Those of `low`, `base` and `high` that are given."""
        return [point for point in (self.low, self.base, self.high) if point is not None]


def band_of(pass_rate: float) -> str:
    """Return the risk band that a pass rate falls in."""
    return next(band for band, floor in reversed(BAND_FLOORS.items()) if pass_rate >= floor)


def is_failing(pass_rate: float | None) -> bool:
    """Return whether a gate passes in under half of the runs. An unknown rate is not failing."""
    return pass_rate is not None and pass_rate < BAND_FLOORS["marginal"]

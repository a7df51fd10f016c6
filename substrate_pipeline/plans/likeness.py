"""The evidence that a prior quantity and a current one are the same."""

from dataclasses import dataclass

from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.units import parse_unit, same_amount
from substrate_pipeline.plans.words import Rarity

# Wording counts from 0 to 1. Every other kind of evidence counts in steps of this size.
_STEP = 0.25
# An unmodelled gate has no value, unit or formula to speak for it, so its wording must suffice.
_GATE_STEPS = 1.25


def may_be_renamed(prior: Quantity, current: Quantity) -> bool:
    """A rename keeps the role: a margin is never a realised value, nor a floor a ceiling."""
    roles = {prior.role, current.role}
    if roles == {"limit"}:
        return {prior.bound, current.bound} != {"floor", "ceiling"}
    return len(roles) == 1 or roles in ({"value", "limit"}, {"value", "realised value"})


@dataclass(frozen=True, slots=True)
class Likeness:
    prior: Quantity
    current: Quantity
    wording: float
    """How alike their names, labels and source texts are, from 0 to 1."""
    same_value: bool
    unit: int
    """0 if they measure the same thing, -1 for `EUR` against `EUR_per_year`, and otherwise -2."""
    position: float = 0.0
    """In steps, once enough of their neighbours are matched to tell."""

    @classmethod
    def of(
        cls, prior: Quantity, current: Quantity, titles: Rarity, descriptions: Rarity
    ) -> "Likeness":
        title = max(
            titles.likeness(prior.called, current.called),
            titles.likeness(prior.title, current.title),
        )
        wording = (title + descriptions.likeness(prior.description, current.description)) / 2
        return cls(prior, current, wording, _same_value(prior, current), _unit(prior, current))

    @property
    def score(self) -> float:
        gate = _GATE_STEPS * (self.prior.role == "gate")
        return self.wording + _STEP * (self.same_value + self.unit + self.position + gate)


def _same_value(prior: Quantity, current: Quantity) -> bool:
    before, after = prior.amount, current.amount
    return before is not None and after is not None and same_amount(before, after)


def _unit(prior: Quantity, current: Quantity) -> int:
    before, after = parse_unit(prior.unit), parse_unit(current.unit)
    if not (prior.unit and current.unit) or (before.of, before.per) == (after.of, after.per):
        return 0
    return -1 if before.measure == after.measure else -2

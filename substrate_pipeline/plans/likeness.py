"""The evidence that a prior quantity and a current one are the same."""

from dataclasses import dataclass, replace

from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.units import parse_unit, same_amount
from substrate_pipeline.plans.words import Rarity

# Wording counts from 0 to 1, and each other kind of evidence moves the score by one step.
_STEP = 0.25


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
    value: int
    """1 for the same amount, -1 for different ones, and 0 unless both state one."""
    unit: float
    """0 if they measure the same thing, down to -2 if they cannot."""
    position: float = 0.0
    """From 1 where formulas use them in the same way, to -1 where they contradict it."""

    @classmethod
    def of(
        cls, prior: Quantity, current: Quantity, titles: Rarity, descriptions: Rarity
    ) -> "Likeness":
        title = titles.likeness(prior.title, current.title)
        description = descriptions.likeness(prior.description, current.description)
        wording = (title + description) / 2
        return cls(prior, current, wording, _value(prior, current), _unit(prior, current))

    @property
    def score(self) -> float:
        value = self.value if self.value > 0 else self.value / 4
        gate = 0.75 * (self.prior.role == "gate")
        return self.wording + _STEP * (value + self.unit + self.position + gate)


def _value(prior: Quantity, current: Quantity) -> int:
    if prior.amount is None or current.amount is None:
        return 0
    return 1 if same_amount(prior.amount, current.amount) else -1


def _unit(prior: Quantity, current: Quantity) -> float:
    before, after = parse_unit(prior.unit), parse_unit(current.unit)
    if not (prior.unit and current.unit) or (before.of, before.per) == (after.of, after.per):
        return 0
    return -0.5 if before.measure == after.measure else -2


@dataclass(frozen=True, slots=True)
class Position:
    """Compares places in two formula graphs, given the counterparts found so far."""

    prior: FormulaGraph
    current: FormulaGraph
    counterparts: dict[str, str]

    def weigh(self, pair: Likeness) -> Likeness:
        before, after = pair.prior.name, pair.current.name
        inputs = self._agreement(self.prior.inputs[before], self.current.inputs[after])
        uses = self._agreement(self.prior.uses.get(before, {}), self.current.uses.get(after, {}))
        if pair.prior.formula and pair.current.formula:
            return replace(pair, position=max(2 * inputs - 1, uses) if uses > 0 else 2 * inputs - 1)
        return replace(pair, position=uses)

    def _agreement(self, before: dict[str, int], after: dict[str, int]) -> float:
        carried = {self.counterparts.get(name): sign for name, sign in before.items()}
        if not before or not after:
            return 0
        if carried.keys() == after.keys() and len(after) > 1:
            return 1
        shared = sum(sign * after.get(name or "", 0) for name, sign in carried.items())
        return 2 * shared / (len(before) + len(after))

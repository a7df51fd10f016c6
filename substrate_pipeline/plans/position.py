"""Whether two quantities hold the same place in their versions' formula graphs."""

from dataclasses import dataclass

from substrate_pipeline.plans.quantities import FormulaGraph, Quantity

Neighbours = dict[str, int]


@dataclass(frozen=True, slots=True)
class Position:
    prior: FormulaGraph
    current: FormulaGraph
    counterparts: dict[str, str]
    """The matches found so far, through which neighbours are compared."""

    def steps(self, before: Quantity, after: Quantity) -> float:
        """Above 0 where the formulas place them alike, and below 0 where they do not."""
        old, new = before.name, after.name
        uses = self._agreement(self.prior.uses.get(old, {}), self.current.uses.get(new, {}))
        if before.formula and after.formula:
            inputs = self._inputs(self.prior.inputs[old], self.current.inputs[new])
            return max(inputs, uses) if uses > 0 else inputs
        # Two companions in common place an input even when its formula has no counterpart.
        companions = min(1, self._shared(self.prior.beside(old), self.current.beside(new)) / 2)
        only_one_is_computed = bool(before.formula or after.formula)
        placed = max(uses, companions) if uses > 0 else uses or companions
        return placed - only_one_is_computed / 2

    def _inputs(self, before: Neighbours, after: Neighbours) -> float:
        # The same inputs settle it whatever the wording. A flipped sign is then a changed formula.
        if len(after) > 1 and {self.counterparts.get(name) for name in before} == after.keys():
            return 2
        return 1.5 * self._agreement(before, after) - 0.5

    def _agreement(self, before: Neighbours, after: Neighbours) -> float:
        return 2 * self._shared(before, after) / (len(before) + len(after) or 1)

    def _shared(self, before: Neighbours, after: Neighbours) -> int:
        """How many neighbours correspond, less those that have changed sides."""
        return sum(sign * after.get(self.counterparts.get(n, ""), 0) for n, sign in before.items())

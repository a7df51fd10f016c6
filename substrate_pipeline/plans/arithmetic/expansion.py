"""A version's quantities as polynomials of its estimates, and where its margins cross 0."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from substrate_pipeline.comparing.text.units import parse_unit
from substrate_pipeline.plans.arithmetic.polynomials import Polynomial, multiplied_out
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity


def expanded(
    graph: FormulaGraph,
    varies: Callable[[Quantity], object] = lambda quantity: False,
    renamed: Mapping[str, str] = MappingProxyType({}),
) -> dict[str, Polynomial]:
    """Return each quantity as a polynomial, in its own unit. Those in a cycle are left out.

    A stated value is a constant, unless it `varies`. Any other input is a variable, on the base
    scale of its unit, so that a correct change of unit leaves a formula as it was. A variable has
    its quantity's name, or the one that `renamed` gives for that.
    """
    found: dict[str, Polynomial] = {}

    def known(name: str) -> Polynomial:
        return found.get(graph.key(name)) or Polynomial.variable(renamed.get(name, name))

    for quantity in graph.in_order:
        if quantity.tree and quantity.value is None:
            found[quantity.name] = multiplied_out(quantity.tree, known)
        elif quantity.value is not None and not varies(quantity):
            found[quantity.name] = Polynomial.constant(quantity.value)
        else:
            name = renamed.get(quantity.name, quantity.name)
            scale = parse_unit(quantity.unit).amount(1)
            found[quantity.name] = Polynomial.variable(name, 1 / scale)
    return found


@dataclass(frozen=True, slots=True)
class Cutoff:
    """The amount of one estimate at which a margin is 0."""

    estimate: Quantity
    amount: float
    is_floor: bool
    """Whether the margin is positive above the amount, and not below it."""


def cutoffs(graph: FormulaGraph) -> dict[str, Cutoff]:
    """Return the cutoff of each margin that is a straight line in one estimate."""
    found = {}
    for name, margin in expanded(graph).items():
        match graph.quantities[name].role, sorted(margin.terms):
            case "margin", [(), ((estimate, 1),) as powers] if estimate in graph.quantities:
                slope = margin.terms[powers]
                found[name] = Cutoff(
                    graph.quantities[estimate], -margin.terms[()] / slope, slope > 0
                )
    return found


def stated_totals(*graphs: FormulaGraph) -> set[tuple[str, str]]:
    """Return the stated amounts that a share could be a share of, for `is_restated`."""
    quantities = (quantity for graph in graphs for quantity in graph.quantities.values())
    return {(q.measure, f"{q.amount:.6g}") for q in quantities if q.amount}


def is_restated(one: Cutoff, other: Cutoff, totals: set[tuple[str, str]]) -> bool:
    """Return whether one cutoff is a share, and the other is that share of a stated total."""
    share, count = sorted((one, other), key=lambda cutoff: cutoff.estimate.measure != "share")
    measure = count.estimate.measure
    if one.is_floor != other.is_floor or share.estimate.measure != "share" or measure == "share":
        return False
    return bool(share.amount) and (measure, f"{count.amount / share.amount:.6g}") in totals

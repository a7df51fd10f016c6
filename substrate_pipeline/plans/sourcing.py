"""Whether a digest still states a lost signal, which tells at which step it was lost."""

from substrate_pipeline.plans.digest import Digest
from substrate_pipeline.plans.mentions import stated
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.words import without_numbers

# The share of a signal's subject that a statement must repeat, with its number and without one.
_WITH_NUMBER = 0.25
_IN_WORDS = 0.75


def line_stating(quantity: Quantity, graph: FormulaGraph, digest: Digest) -> int | None:
    """A digest states numbers, not margins, so a quantity is judged by those that it rests on."""
    lines = [_best_line(basis, digest) for basis in _numbers_behind(quantity, graph) or [quantity]]
    return lines[0] if all(lines) else None


def _numbers_behind(quantity: Quantity, graph: FormulaGraph) -> list[Quantity]:
    """Its own value, the values that it is computed from, or the limit that it is tested by."""
    if quantity.value is not None:
        return [quantity]
    if quantity.formula:
        names = graph.upstream(quantity.name)
    else:
        users = graph.uses.get(quantity.name, {})
        tests = [graph.inputs[name] for name in users if graph.quantities[name].role == "margin"]
        names = [name for sides in tests if len(sides) == 2 for name in sides]
    declared = [graph.quantities[name] for name in names if name in graph.quantities]
    return [basis for basis in declared if basis.value is not None]


def _best_line(quantity: Quantity, digest: Digest) -> int | None:
    if quantity.value is None:
        statements, least = digest.statements, _IN_WORDS
    else:
        statements, least = [*digest.stating(stated(quantity.value, quantity.unit))], _WITH_NUMBER
    covered = (
        (digest.rarity.coverage(about, statement.context), -statement.line)
        for about in map(without_numbers, (quantity.called, quantity.title))
        for statement in statements
    )
    coverage, line = max(covered, default=(0, 0))
    return -line if coverage >= least else None

"""Whether two formulas are one calculation, and if not, in which terms they differ."""

import ast
from collections.abc import Callable, Iterator

from substrate_pipeline.plans.arithmetic.polynomials import Polynomial, multiplied_out
from substrate_pipeline.plans.text.formulas import TOKEN, call_of, parse, right_side

Meaning = Callable[[str], str | ast.expr]
"""Gives the name that a name stands for, or a tree to put in its place."""


def canonical(formula: str, meaning: Meaning) -> str:
    """Return text that is equal for formulas that multiply out the same, or have equal words."""
    if tree := parse(formula):
        return _multiplied_out(tree, meaning)
    return " ".join(_name(token, meaning) for token in TOKEN.findall(right_side(formula)))


def compared_terms(
    before: ast.expr, after: ast.expr, then: Meaning, now: Meaning
) -> list[list[str]]:
    """Return the terms that only `before` has, and those that only `after` has, as written."""
    old, new = _terms_by_meaning(before, then), _terms_by_meaning(after, now)
    return [
        [old[key] for key in old if key not in new],
        [new[key] for key in new if key not in old],
    ]


def _multiplied_out(tree: ast.expr, meaning: Meaning) -> str:
    def variable(name: str) -> Polynomial:
        return Polynomial.variable(_name(name, meaning))

    def opened(name: str) -> Polynomial:
        # Trees go in only one level deep, so that a cycle ends.
        meant = meaning(name)
        return variable(name) if isinstance(meant, str) else multiplied_out(meant, variable)

    return str(multiplied_out(tree, opened))


def _name(name: str, meaning: Meaning) -> str:
    return meant if isinstance(meant := meaning(name), str) else name


def _terms_by_meaning(tree: ast.expr, meaning: Meaning) -> dict[str, str]:
    """Return a formula's terms by their canonical text, with subtotals that `meaning` opens."""
    found = {}
    for part in _parts(tree):
        meant = meaning(part.id) if isinstance(part, ast.Name) else part
        for term in _parts(meant) if isinstance(meant, ast.BinOp) else [part]:
            found[_multiplied_out(term, meaning)] = ast.unparse(term)
    # The 1 of `1 - share` and the 0 of `max(0, x)` are no terms of a plan.
    return {key: text for key, text in found.items() if text not in ("0", "1")}


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """Yield the names, numbers and other parts that sums, products and calls are made of."""
    if isinstance(node, ast.BinOp):
        inner = [node.left, node.right]
    else:
        inner = [node.operand] if isinstance(node, ast.UnaryOp) else call_of(node)[1]
    for part in inner:
        yield from _parts(part)
    if not inner:
        yield node

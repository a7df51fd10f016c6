"""Formulas multiplied out, so that two ways of writing one calculation compare as equal.

A part that is no sum or product, such as `min(a, b)`, becomes a variable named after its content.
"""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.comparing.text.numbers import as_number
from substrate_pipeline.plans.text.formulas import call_of

# Multiplying out can double the terms at each step, so a longer result is left as one variable.
_MAX_TERMS = 40
_ROUNDING = 1e-9

Powers = tuple[tuple[str, int], ...]
"""The variables of one term, sorted, each with its exponent. A constant term has none."""


@dataclass(frozen=True, slots=True)
class Polynomial:
    """A sum of terms, each with a coefficient that is not 0."""

    terms: Mapping[Powers, float]

    @classmethod
    def constant(cls, number: float) -> "Polynomial":
        """Return the polynomial that is always this number."""
        return _collected([((), number)])

    @classmethod
    def variable(cls, name: str, coefficient: float = 1.0) -> "Polynomial":
        """Return a multiple of one variable."""
        return _collected([(((name, 1),), coefficient)])

    @property
    def variables(self) -> frozenset[str]:
        """The names of the variables in it."""
        return frozenset(name for powers in self.terms for name, _ in powers)

    @property
    def number(self) -> float | None:
        """Its value if it has no variable, and otherwise None."""
        return None if self.variables else self.terms.get((), 0.0)

    def __str__(self) -> str:
        return " + ".join(sorted(f"{number:.12g}{powers}" for powers, number in self.terms.items()))

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return _collected([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + other.times(-1)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        return _collected(
            (_multiplied(powers, others), a * b)
            for powers, a in self.terms.items()
            for others, b in other.terms.items()
        )

    def times(self, factor: float) -> "Polynomial":
        """Return it multiplied by a number."""
        return self * Polynomial.constant(factor)

    def ratio_to(self, other: "Polynomial") -> float | None:
        """Return the number that `other` must be multiplied by to give this, if there is one."""
        if not self.terms or self.terms.keys() != other.terms.keys():
            return None
        first, *rest = (number / other.terms[powers] for powers, number in self.terms.items())
        return first if all(math.isclose(first, r, rel_tol=_ROUNDING) for r in rest) else None


def multiplied_out(node: ast.AST, known: Callable[[str], Polynomial]) -> Polynomial:
    """Return a formula's tree as a polynomial. `known` gives what each name stands for."""
    match node:
        case ast.Name(name):
            return known(name)
        case ast.Constant(value):
            number = as_number(value)
            return _opaque(repr(value), []) if number is None else Polynomial.constant(number)
        case ast.UnaryOp(ast.USub(), operand):
            return multiplied_out(operand, known).times(-1)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
            return _combined(multiplied_out(left, known), operator, multiplied_out(right, known))
    function, arguments = call_of(node)
    if not arguments:
        function = type(node).__name__ + getattr(node, "attr", "")
    parts = [multiplied_out(part, known) for part in arguments or ast.iter_child_nodes(node)]
    return _opaque(function, parts)


def _combined(left: Polynomial, operator: ast.operator, right: Polynomial) -> Polynomial:
    match operator:
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Mult():
            return left * right
    if len(right.terms) != 1:
        return left * _opaque("inverse", [right])
    ((powers, number),) = right.terms.items()
    return left * _collected([(tuple((name, -power) for name, power in powers), 1 / number)])


def _multiplied(one: Powers, other: Powers) -> Powers:
    powers = dict(one)
    for name, power in other:
        powers[name] = powers.get(name, 0) + power
    return tuple(sorted((name, power) for name, power in powers.items() if power))


def _collected(terms: Iterable[tuple[Powers, float]]) -> Polynomial:
    """Add up the terms that have the same variables, and leave out those that cancel."""
    sums: dict[Powers, float] = {}
    for powers, number in terms:
        so_far = sums.get(powers, 0.0)
        sums[powers] = 0.0 if math.isclose(so_far, -number, rel_tol=_ROUNDING) else so_far + number
    found = Polynomial({powers: number for powers, number in sums.items() if number})
    is_usable = len(found.terms) <= _MAX_TERMS and all(
        math.isfinite(number) and sum(abs(power) for _, power in powers) <= _MAX_TERMS
        for powers, number in found.terms.items()
    )
    return found if is_usable else _opaque("long", [found])


def _opaque(function: str, parts: list[Polynomial]) -> Polynomial:
    written = [str(part) for part in parts]
    in_order = sorted(written) if function in ("min", "max", "sum") else written
    return Polynomial.variable(f"{function}({hash_of(in_order)})")

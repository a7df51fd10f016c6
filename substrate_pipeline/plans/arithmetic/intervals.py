"""Interval arithmetic: the least and the greatest result that a formula can have.

An interval may be wider than the truth, and is never narrower. What is not understood is `ANY`.
"""

import ast
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from substrate_pipeline.comparing.text.numbers import as_number
from substrate_pipeline.plans.text.formulas import call_of


class Interval(NamedTuple):
    """All numbers from `low` to `high`."""

    low: float
    high: float

    @property
    def point(self) -> float | None:
        """The only number in the interval, or None if it has more."""
        return self.low if self.low == self.high else None


ANY = Interval(-math.inf, math.inf)

_RISING: dict[str, Callable[[float], float]] = {
    "float": float,
    "int": math.trunc,
    "round": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
}


def spanning(numbers: Iterable[float]) -> Interval:
    """Return the narrowest interval that holds all the numbers."""
    ends = list(numbers)
    return ANY if any(map(math.isnan, ends)) else Interval(min(ends), max(ends))


def interval_of(node: ast.AST, known: Callable[[str], Interval]) -> Interval:
    """Return the results that a formula's tree can have. `known` gives each name's interval."""
    try:
        return _interval(node, known)
    except (ArithmeticError, ValueError):
        return ANY


def _interval(node: ast.AST, known: Callable[[str], Interval]) -> Interval:
    match node:
        case ast.Name(name):
            return known(name)
        case ast.Constant(value) if (number := as_number(value)) is not None:
            return Interval(number, number)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            found = interval_of(operand, known)
            return Interval(-found.high, -found.low) if isinstance(sign, ast.USub) else found
        case ast.BinOp(left, operator, right):
            return _combined(interval_of(left, known), operator, interval_of(right, known))
        case ast.IfExp(_, body, otherwise):
            return spanning([*interval_of(body, known), *interval_of(otherwise, known)])
        case ast.Compare():
            return Interval(0, 1)
    function, arguments = call_of(node)
    return _called(function, [interval_of(a, known) for a in arguments]) if arguments else ANY


def _combined(left: Interval, operator: ast.operator, right: Interval) -> Interval:
    match operator:
        case ast.Add():
            return spanning([left.low + right.low, left.high + right.high])
        case ast.Sub():
            return spanning([left.low - right.high, left.high - right.low])
        case ast.Mult():
            return spanning(a * b if a and b else 0 for a in left for b in right)
        case ast.Div() if not right.low <= 0 <= right.high:
            return spanning(a / b for a in left for b in right)
        case ast.Pow() if left.low > 0:
            return spanning(math.pow(a, b) for a in left for b in right)
        case ast.Pow() if right.point is not None and right.point > 0:
            nearest_zero = min(0, left.high)
            return spanning(math.pow(a, right.point) for a in (*left, nearest_zero))
    return ANY


def _called(function: str, arguments: Sequence[Interval]) -> Interval:
    lows, highs = zip(*arguments, strict=True)
    match function, arguments:
        case "min", _:
            return Interval(min(lows), min(highs))
        case "max", _:
            return Interval(max(lows), max(highs))
        case "sum", _:
            return spanning([sum(lows), sum(highs)])
        case "abs", [only]:
            return Interval(max(0, only.low, -only.high), max(map(abs, only)))
        case _, [only] if function in _RISING:
            return spanning(float(_RISING[function](end)) for end in only)
    return ANY

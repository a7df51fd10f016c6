"""The unit of a formula's result, and the terms in it that cannot be added or compared.

Plans are loose about rates and counts: a price per domain is often just `USD`, and a bare 12 turns
months into years. So a product keeps its unit only if the other factors are shares, and otherwise
only its currency is followed.
"""

import ast
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from substrate_pipeline.comparing.text.units import CURRENCIES, Unit, parse_unit
from substrate_pipeline.comparing.text.words import words
from substrate_pipeline.plans.text.formulas import call_of, factors, terms

# These say too little to contradict any other unit.
_VAGUE = frozenset(
    words("unknown none null boolean bool binary flag index score factor multiplier multiple x")
    + words("dimensionless unitless rate currency money time point")
)
_KEEPS_ITS_UNIT = frozenset(words("min max sum abs round int float floor ceil"))


@dataclass(frozen=True, slots=True)
class Measured:
    """A part of a formula, with what is known of its unit."""

    text: str
    spelt: str
    """Its unit, as a message shows it."""
    money: frozenset[tuple[str, int]]
    """Each currency in its unit, with its exponent."""
    unit: Unit | None = None
    """Its whole unit, or None if only the currency is known."""

    def __str__(self) -> str:
        return f"`{self.text}` ({self.spelt})"


def measured(name: str, spelt: str | None) -> Measured | None:
    """Return a name with its declared unit, or None if that unit says too little."""
    unit = parse_unit(spelt)
    if not spelt or not unit.of or (unit.measure == "count" and _VAGUE.intersection(unit.of)):
        return None
    money = {(word, 1) for word in unit.of if word in CURRENCIES}
    money |= {(word, -1) for word in unit.per if word in CURRENCIES}
    return Measured(name, spelt, frozenset(money), unit)


def agree(one: Measured, other: Measured) -> bool:
    """Return whether the two can be added or compared, as far as their units show."""
    a, b = one.unit, other.unit
    if one.money != other.money:
        return False
    if a is None or b is None:
        return True
    if a.measure != b.measure or not math.isclose(a.scale, b.scale):
        return False
    if a.per and b.per:
        is_timed = ("time" in a.per, "time" in b.per)
        return not all(is_timed) or math.isclose(a.per_scale, b.per_scale)
    # One year's cost is rightly taken from a total, but a price per item is not.
    rate, plain = (a, other) if a.per else (b, one)
    return rate.per in ((), ("time",)) or not {"per", *rate.per}.isdisjoint(words(plain.text))


class UnitReader:
    """Works out the unit of a formula, and keeps the pairs of terms that do not agree."""

    def __init__(self, declared: Callable[[str], Measured | None]) -> None:
        self._declared = declared
        self.clashes: list[tuple[Measured, Measured]] = []

    def result(self, node: ast.AST) -> Measured | None:
        """Return what is known of the unit of a tree, or None if it could be any."""
        match node:
            case ast.Name(name):
                return self._declared(name)
            case ast.BinOp(op=ast.Add() | ast.Sub()) | ast.UnaryOp(op=ast.USub()):
                return self._common([term for _, term in terms(node)])
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                return self._product(node)
            case ast.IfExp(test, body, otherwise):
                self.result(test)
                return self._common([body, otherwise])
            case ast.Compare(left, _, others):
                self._common([left, *others])
                return None
        function, arguments = call_of(node)
        if function in _KEEPS_ITS_UNIT:
            return self._common(arguments)
        for child in arguments or ast.iter_child_nodes(node):
            self.result(child)
        return None

    def _common(self, nodes: Sequence[ast.AST]) -> Measured | None:
        # A term whose whole unit is known tells most, so the others are compared with it.
        known = sorted(filter(None, map(self.result, nodes)), key=lambda term: term.unit is None)
        clashes = [(known[0], other) for other in known[1:] if not agree(known[0], other)]
        self.clashes += clashes
        return known[0] if known and not clashes else None

    def _product(self, node: ast.AST) -> Measured | None:
        found = [(power, self.result(factor)) for power, factor in factors(node)]
        known = [(power, factor) for power, factor in found if factor]
        if len(known) < len(found):
            return None  # A bare number may be a price, or convert one unit into another.
        text, fraction = ast.unparse(node), parse_unit("fraction")
        match [(power, factor) for power, factor in known if factor.unit != fraction]:
            case [(1, only)] if only.unit is None or only.unit.measure != "count":
                return Measured(text, only.spelt, only.money, only.unit)
        money: Counter[str] = Counter()
        for power, factor in known:
            money.update({currency: power * exponent for currency, exponent in factor.money})
        left = {currency: power for currency, power in sorted(money.items()) if power}
        if len(left) > 1 or (not left and any(f.unit == fraction for _, f in known)):
            return None  # An exchange rate, or a share, may be declared as a bare ratio.
        spelt = [c.upper() + f"^{power}" * (power != 1) for c, power in left.items()]
        return Measured(text, " ".join(spelt) or "no currency", frozenset(left.items()))

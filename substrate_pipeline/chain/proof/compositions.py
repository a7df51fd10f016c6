"""The chains that `prove` checks: every pair of built-in rules, in each shape that it fits."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import combinations, permutations, product
from typing import Any, Literal

from substrate_pipeline.chain.chain import Chain, Step, type_errors
from substrate_pipeline.chain.fields import WRITABLE
from substrate_pipeline.chain.rules import built_ins
from substrate_pipeline.chain.rules.base import BuiltIn, ChainRule

Shape = Literal["parallel", "sequential", "gated", "bookend"]

_DATED = {"since": date(2026, 3, 1), "until": date(2026, 3, 2)}


@dataclass(frozen=True)
class Composition:
    """A chain to check, and the way in which its rules are combined."""

    shape: Shape
    chain: Chain


def built_in_pairs() -> Iterator[Composition]:
    """Yield every pair of built-in rules, in each shape that passes the type check."""
    rules = [
        rule.model_validate({"name": kind, **rule.example}) for kind, rule in built_ins().items()
    ]
    for one, other in combinations(rules, 2):
        yield from _on_either_side("parallel", (one, other))
    for one, other in permutations(rules, 2):
        for second in (other, _adapted(other)):
            if second and one.writes & (second.reads | second.writes):
                yield from _on_either_side("sequential", (one,), (second,))
    for one, other in permutations(rules, 2):
        # Each pair is gated both ways: `only_if` in one order, `unless` in the other.
        gate = "only_if" if one.name < other.name else "unless"
        yield from _on_either_side("gated", (one,), (_with(other, {gate: one.name}),))
    for one, other in product(rules, rules):
        yield from _if_it_fits("bookend", Chain(((one,),), ((_with(other, _DATED),),)))


def of_chain(chain: Chain) -> Iterator[Composition]:
    """Yield the user's chain if it names a function, and then its built-in rules alone."""
    if chain.function:
        yield Composition(_shape(chain), chain)
    names = {rule.name for rule in chain.rules() if isinstance(rule, BuiltIn)}
    built_in = Chain(_only(names, chain.before), _only(names, chain.after), file=chain.file)
    if built_in.rules():
        yield Composition(_shape(built_in), built_in)


def _on_either_side(shape: Shape, *steps: Step) -> Iterator[Composition]:
    yield from _if_it_fits(shape, Chain(before=steps))
    yield from _if_it_fits(shape, Chain(after=steps))


def _if_it_fits(shape: Shape, chain: Chain) -> Iterator[Composition]:
    if not any(type_errors(chain)):
        yield Composition(shape, chain)


def _adapted(rule: ChainRule) -> ChainRule | None:
    """Adapt a `before` rule to act on the retry that an `after` rule has asked for."""
    adapter = {field: f"next_{field}" for field in rule.writes if field in WRITABLE["before"]}
    return _with(rule, {"adapter": adapter}) if adapter else None


def _with(rule: ChainRule, settings: dict[str, Any]) -> ChainRule:
    return rule.model_copy(update=settings)


def _only(names: set[str], steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Keep the named rules, without the user's SQL or gates on it, which have no Python form."""

    def freed(rule: ChainRule) -> ChainRule:
        gates = [key for key in ("only_if", "unless") if getattr(rule, key) not in names]
        return _with(rule, dict.fromkeys(["when", *gates]))

    kept = (tuple(freed(rule) for rule in step if rule.name in names) for step in steps)
    return tuple(filter(None, kept))


def _shape(chain: Chain) -> Shape:
    """The outermost shape of a whole chain."""
    if chain.before and chain.after:
        return "bookend"
    if any(rule.only_if or rule.unless or rule.when for rule in chain.rules()):
        return "gated"
    return "parallel" if 1 == len(chain.before + chain.after) < len(chain.rules()) else "sequential"

"""The chains that `prove` checks: every pair of built-in rules, in each shape that it fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations, permutations, product
from typing import Literal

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


def built_in_pairs() -> list[Composition]:
    """Return every pair of built-in rules, in each shape that passes the type check."""
    rules = [
        rule.model_validate({"name": kind, **rule.example}) for kind, rule in built_ins().items()
    ]
    pairs = [
        Composition(shape, chain)
        for shape, steps in _on_one_side(rules)
        for chain in (Chain(before=steps), Chain(after=steps))
    ]
    dated = [rule.model_copy(update=_DATED) for rule in rules]
    pairs += [Composition("bookend", Chain(((a,),), ((b,),))) for a, b in product(rules, dated)]
    return [pair for pair in pairs if not any(type_errors(pair.chain))]


def _on_one_side(rules: Sequence[ChainRule]) -> Iterator[tuple[Shape, tuple[Step, ...]]]:
    for one, other in combinations(rules, 2):
        yield "parallel", ((one, other),)
    for one, other in permutations(rules, 2):
        for second in (other, _adapted(other)):
            if second and one.writes & (second.reads | second.writes):
                yield "sequential", ((one,), (second,))
    for one, other in permutations(rules, 2):
        # Each pair is gated both ways: `only_if` in one order, `unless` in the other.
        gate = "only_if" if one.name < other.name else "unless"
        yield "gated", ((one,), (other.model_copy(update={gate: one.name}),))


def of_chain(chain: Chain) -> Iterator[Composition]:
    """Yield the user's chain if it names a function, and then its built-in rules alone."""
    if chain.function:
        yield Composition(_shape(chain), chain)
    names = {rule.name for rule in chain.rules() if isinstance(rule, BuiltIn)}
    built_in = Chain(_only(names, chain.before), _only(names, chain.after), file=chain.file)
    if built_in.rules():
        yield Composition(_shape(built_in), built_in)


def _adapted(rule: ChainRule) -> ChainRule | None:
    """Adapt a `before` rule to act on the retry that an `after` rule has asked for."""
    adapter = {field: f"next_{field}" for field in rule.writes if field in WRITABLE["before"]}
    return rule.model_copy(update={"adapter": adapter}) if adapter else None


def _only(names: set[str], steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Keep the named rules, without the user's SQL or gates on it, which have no Python form."""

    def freed(rule: ChainRule) -> ChainRule:
        gates = [key for key in ("only_if", "unless") if getattr(rule, key) not in names]
        return rule.model_copy(update=dict.fromkeys(["when", *gates]))

    kept = (tuple(freed(rule) for rule in step if rule.name in names) for step in steps)
    return tuple(filter(None, kept))


def _shape(chain: Chain) -> Shape:
    """The outermost shape of a whole chain."""
    if chain.before and chain.after:
        return "bookend"
    if any(rule.only_if or rule.unless or rule.when for rule in chain.rules()):
        return "gated"
    return "parallel" if 1 == len(chain.before + chain.after) < len(chain.rules()) else "sequential"

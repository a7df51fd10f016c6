"""What signals stand for. An entry's id and its output name are two names of one quantity."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from substrate_pipeline.comparing.text.units import parse_unit
from substrate_pipeline.comparing.text.words import (
    CEILING_WORDS,
    FLOOR_WORDS,
    LIMIT_WORDS,
    MARGIN_WORDS,
    REALISED_WORDS,
    Subject,
    subject,
    words,
)
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.planexe.files import QUESTIONS, UNMODELLED_GATES
from substrate_pipeline.plans.text import formulas

Role = Literal["gate", "margin", "limit", "realised value", "value", "question"]

# Appearing in the same long formula says little about two inputs.
_MAX_TELLING_INPUTS = 10


@dataclass(frozen=True, slots=True)
class Quantity:
    """One thing that a version states, estimates or computes, under one or more names."""

    name: str
    """The name that formulas and gates use, which is its output name or else its id."""
    names: tuple[str, ...]
    role: Role
    bound: Literal["floor", "ceiling"] | None
    value: float | None
    value_text: str | None
    unit: str | None
    formula: str | None
    quote: str | None
    called: Subject
    """The subject of its names."""
    title: Subject
    """The subject of its names and its label."""
    description: Subject
    """The subject of its names, label, notes and quote."""

    @property
    def tree(self) -> ast.expr | None:
        """The tree of its formula, if it has one that is not prose."""
        return formulas.parse(self.formula) if self.formula else None

    @property
    def measure(self) -> str:
        """What its unit measures, such as `time`, `share` or a currency."""
        return parse_unit(self.unit).measure

    @property
    def amount(self) -> float | None:
        """The value on its unit's base scale, if it has a value."""
        return None if self.value is None else parse_unit(self.unit).amount(self.value)


class FormulaGraph:
    """One version's quantities, and which of them is computed from which.

    `inputs` maps a quantity to those in its formula, and `uses` maps the other way. Each link is
    -1 where the input is subtracted or divides, and otherwise 1.
    """

    def __init__(self, signals: Iterable[Signal]) -> None:
        groups: dict[str, list[Signal]] = {}
        for signal in signals:
            groups.setdefault(signal.quantity, []).append(signal)
        self.quantities = {name: _quantity(name, groups[name]) for name in sorted(groups)}
        self.named = {n: q for q in self.quantities.values() for n in q.names} | self.quantities
        self.inputs = {name: self._inputs(name, groups[name]) for name in self.quantities}
        self.uses: dict[str, dict[str, int]] = {}
        for name, inputs in self.inputs.items():
            for operand, sign in inputs.items():
                self.uses.setdefault(operand, {})[name] = sign

    def key(self, name: str) -> str:
        """Return the name of the quantity that a signal stands for, or an unknown name as it is."""
        return self.named[name].name if name in self.named else name

    def upstream(self, name: str) -> list[str]:
        """Return everything that `name` is computed from, nearest first."""
        return _reachable(name, self.inputs)

    def downstream(self, name: str) -> list[str]:
        """Return everything that is computed from `name`, nearest first."""
        return _reachable(name, self.uses)

    def signs_from(self, name: str) -> dict[str, int]:
        """Return what is computed from `name`, with 1 if it rises with it and -1 if it falls.

        Where there are several ways from one to the other, the shortest decides.
        """
        signs = {name: 1}
        for source in [name, *self.downstream(name)]:
            for user, sign in self.uses.get(source, {}).items():
                signs.setdefault(user, signs[source] * sign)
        del signs[name]
        return signs

    @cached_property
    def in_order(self) -> list[Quantity]:
        """The quantities, each after its inputs. Those in a cycle or fed by one are left out."""
        waiting = {n: len(self.quantities.keys() & used.keys()) for n, used in self.inputs.items()}
        ready = [name for name, inputs in waiting.items() if not inputs]
        for name in ready:
            for user in self.uses.get(name, ()):
                waiting[user] -= 1
                ready += [user] * (not waiting[user])
        return [self.quantities[name] for name in ready]

    def beside(self, name: str) -> dict[str, int]:
        """Return the other inputs of the formulas that use `name`, with their signs."""
        return {
            other: sign
            for user in self.uses.get(name, ())
            if len(self.inputs[user]) <= _MAX_TELLING_INPUTS
            for other, sign in self.inputs[user].items()
            if other != name
        }

    def _inputs(self, name: str, signals: list[Signal]) -> dict[str, int]:
        formula = self.quantities[name].formula
        declared = {operand: 1 for signal in signals for operand in signal.depends_on}
        used = declared | formulas.operands(formula) if formula else {}
        known = {self.key(operand): used[operand] for operand in sorted(used)}
        return {operand: sign for operand, sign in known.items() if operand != name}


def _reachable(start: str, edges: dict[str, dict[str, int]]) -> list[str]:
    found, seen = [start], {start}
    for name in found:
        fresh = [other for other in edges.get(name, ()) if other not in seen]
        found += fresh
        seen.update(fresh)
    return found[1:]


def _quantity(name: str, signals: list[Signal]) -> Quantity:
    signals = sorted(signals, key=lambda signal: (signal.name != name, signal.name))

    def first(field: Callable[[Signal], Any]) -> Any:
        return next((field(signal) for signal in signals if field(signal) is not None), None)

    names = tuple(dict.fromkeys([name, *(signal.name for signal in signals)]))
    label = first(lambda s: s.label) or ""
    formula = first(lambda s: None if s.is_beside_its_formula else s.formula_hint)
    prose = " ".join(text for s in signals for text in (s.label, s.notes, s.source_text) if text)
    called = subject(" ".join(names))
    return Quantity(
        name=name,
        names=names,
        role=_role(signals[0], formula),
        bound=_bound(name) or _bound(label),
        value=first(lambda s: s.value),
        value_text=first(lambda s: s.value_text),
        unit=first(lambda s: s.unit),
        formula=formula,
        quote=first(lambda s: s.source_text),
        called=called,
        title=called | subject(label),
        description=called | subject(prose),
    )


def _role(signal: Signal, formula: str | None) -> Role:
    if signal.section == UNMODELLED_GATES:
        return "gate"
    if formula and (MARGIN_WORDS & {*words(signal.name)} or formulas.is_difference(formula)):
        return "margin"
    if signal.section == QUESTIONS and not (formula or signal.output_name):
        return "question"
    # The name decides before the label, which often mentions what the value is compared with.
    is_estimate = signal.value is None and not (signal.value_text or formula)
    called = _called_a(signal.name)
    return called or ("realised value" if is_estimate else _called_a(signal.label or "") or "value")


def _called_a(text: str) -> Role | None:
    if REALISED_WORDS.intersection(words(text)):
        return "realised value"
    return "limit" if LIMIT_WORDS.intersection(words(text)) else None


def _bound(text: str) -> Literal["floor", "ceiling"] | None:
    if FLOOR_WORDS.intersection(words(text)):
        return "floor"
    return "ceiling" if CEILING_WORDS.intersection(words(text)) else None

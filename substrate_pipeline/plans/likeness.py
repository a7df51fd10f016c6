"""The evidence that a vanished quantity and a new one are the same, as a few general features."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from substrate_pipeline.comparing.text.units import parse_unit, same_amount
from substrate_pipeline.comparing.text.words import Rarity, letter_triples
from substrate_pipeline.plans.arithmetic.expansion import (
    Cutoff,
    cutoffs,
    is_restated,
    stated_totals,
)
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity

_SHORTLIST = 30
_COMMON_WORD_USES = 100

_Neighbours = dict[str, int]


class Features(NamedTuple):
    """The evidence for and against a rename. A feature of 0 is neutral."""

    wording: float
    """How alike their names, labels, notes and quotes are."""
    amount: float
    """1 if they state the same amount, or are in margins that test for the same amount."""
    unit: float
    """-0.5 for a pair like `EUR` and `EUR_per_year`, and -1 if they measure other things."""
    role: float
    """-1 if they have different roles, and -0.5 if only one of them is computed."""
    gate: float
    """1 for unmodelled gates, which have no amount, unit or formula to speak for them."""
    place: float = 0.0
    """How alike their places in the formulas are, from 0 to 1, or 2 for the same inputs."""
    lead: float = 0.0
    """How much more alike they are than either is with its best other candidate."""


@dataclass(frozen=True, slots=True)
class Likeness:
    """A prior quantity and a current one, with the features of the pair."""

    prior: Quantity
    current: Quantity
    features: Features


def compared(
    prior: FormulaGraph, current: FormulaGraph, gone: list[Quantity], new: list[Quantity]
) -> list[Likeness]:
    """Return the pairs worth scoring, with the features that depend on no other pair."""
    everything = [*prior.quantities.values(), *current.quantities.values()]
    titles = Rarity([quantity.title for quantity in everything])
    descriptions = Rarity([quantity.description for quantity in everything])
    spelling = {q.names: letter_triples(" ".join(q.names)) for q in everything}
    triples = Rarity(spelling.values())
    old_tests, new_tests = _tests(prior), _tests(current)
    totals = stated_totals(prior, current)

    def features(old: Quantity, now: Quantity) -> Features:
        title = max(
            titles.likeness(old.called, now.called),
            titles.likeness(old.title, now.title),
            triples.likeness(spelling[old.names], spelling[now.names]),
        )
        was, test = old_tests.get(old.name), new_tests.get(now.name)
        restated = bool(was and test and is_restated(was, test, totals))
        return Features(
            wording=(title + descriptions.likeness(old.description, now.description)) / 2,
            amount=restated or _same_amount(old, now, was, test),
            unit=0 if restated else _unit(old, now),
            role=_role(old, now),
            gate=old.role == "gate",
        )

    return [Likeness(old, now, features(old, now)) for old, now in _shortlist(gone, new)]


def _shortlist(gone: list[Quantity], new: list[Quantity]) -> list[tuple[Quantity, Quantity]]:
    """Return the pairs to score: all of them, or in a large plan those that share rare words."""
    if len(new) <= _SHORTLIST:
        return [(before, after) for before in gone for after in new]
    users: dict[str, list[int]] = {}
    for index, quantity in enumerate(new):
        for word in quantity.title:
            users.setdefault(word, []).append(index)
    pairs = []
    for before in gone:
        telling = [users.get(word, []) for word in sorted(before.title)]
        shared = Counter(i for found in telling if len(found) <= _COMMON_WORD_USES for i in found)
        pairs += [(before, new[index]) for index, _ in shared.most_common(_SHORTLIST)]
    return pairs


def _tests(graph: FormulaGraph) -> dict[str, Cutoff]:
    """Return, for each margin and each of its inputs, the cutoff that the margin tests for."""
    found = cutoffs(graph)
    return {name: test for margin, test in found.items() for name in graph.inputs[margin]} | found


def _same_amount(old: Quantity, now: Quantity, was: Cutoff | None, test: Cutoff | None) -> bool:
    if old.amount is not None and now.amount is not None:
        return same_amount(old.amount, now.amount)
    if not was or not test or old.value is not None or now.value is not None:
        return False
    return was.is_floor == test.is_floor and math.isclose(was.amount, test.amount)


def _unit(old: Quantity, now: Quantity) -> float:
    before, after = parse_unit(old.unit), parse_unit(now.unit)
    if not (old.unit and now.unit) or (before.of, before.per) == (after.of, after.per):
        return 0
    return -0.5 if before.measure == after.measure else -1


def _role(old: Quantity, now: Quantity) -> float:
    roles = {old.role, now.role}
    is_plain = len(roles) == 1 or roles in ({"value", "limit"}, {"value", "realised value"})
    return -1 if not is_plain else -0.5 * (bool(old.formula) != bool(now.formula))


@dataclass(frozen=True, slots=True)
class FormulaPlaces:
    """Compares the places that two quantities hold in their versions' formulas."""

    prior: FormulaGraph
    current: FormulaGraph
    counterparts: dict[str, str]
    """The matches found so far, through which neighbours are compared."""

    def likeness(self, old: str, new: str) -> float:
        """Return how far they share their inputs, their uses or their fellow inputs."""
        prior, current = self.prior, self.current
        before, after = prior.inputs[old], current.inputs[new]
        # The same inputs settle it whatever their signs. A flipped sign is a changed formula.
        if len(after) > 1 and {self.counterparts.get(name) for name in before} == after.keys():
            return 2
        return max(
            self._agreement(before, after),
            self._agreement(prior.uses.get(old, {}), current.uses.get(new, {})),
            self._agreement(prior.beside(old), current.beside(new)) / 2,
        )

    def _agreement(self, before: _Neighbours, after: _Neighbours) -> float:
        """Return the share of the neighbours that correspond and have the same sign."""
        shared = sum(sign == after.get(self.counterparts.get(n, "")) for n, sign in before.items())
        return 2 * shared / (len(before) + len(after) or 1)

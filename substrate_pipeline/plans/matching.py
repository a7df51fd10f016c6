"""Which current quantity each prior one has become, decided jointly for a pair of versions."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from substrate_pipeline.comparing.text.units import CURRENCIES
from substrate_pipeline.plans.likeness import Features, FormulaPlaces, Likeness, compared
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity


@dataclass(frozen=True, slots=True)
class RenameModel:
    """A logistic regression that gives the probability that a pair is a rename."""

    intercept: float
    weights: Features

    def probability(self, features: Features) -> float:
        """Return the probability of a rename for a pair with these features."""
        score = self.intercept + sum(w * x for w, x in zip(self.weights, features, strict=True))
        return 1 / (1 + math.exp(-score))


# Fitted by `python -m benchmarks.rename_model`. Run that again after changing a feature.
FITTED = RenameModel(
    intercept=-5.1,
    weights=Features(
        wording=6.72, amount=2.2, unit=2.8, role=1.55, gate=1.83, place=1.98, lead=2.74
    ),
)
# A missed rename costs twice: it is a false alarm, and it hides what changed in the signal.
MIN_PROBABILITY = 0.3
RELATIVE_WORDING = 0.3

_ROUNDS = 2
# Matches are first guessed with wording counting from 0 to 1, and all else in steps of this size.
_STEP = 0.25


@dataclass(frozen=True, slots=True)
class Matching:
    """How the quantities of two versions correspond."""

    counterparts: dict[str, str]
    """For each prior quantity that survived, its current name, whether old or new."""
    renames: dict[str, Likeness]
    """The evidence for each counterpart that shares no name with the prior quantity."""
    relatives: dict[str, list[Likeness]]
    """For each quantity that is gone, the new ones on its subject, the unmatched ones first."""


def match(prior: FormulaGraph, current: FormulaGraph, model: RenameModel = FITTED) -> Matching:
    """Match the quantities that share a name, and then the rest by their likeness."""
    kept = _kept(prior, current)
    pairs = _unmatched_pairs(prior, current, kept)
    placed = _in_context(pairs, FormulaPlaces(prior, current, kept))
    renames = _assign(placed, model.probability, MIN_PROBABILITY)

    taken = {pair.current.name for pair in renames.values()}
    relatives: dict[str, list[Likeness]] = {}

    def distance(pair: Likeness) -> tuple[bool, bool, float]:
        is_other_role = pair.prior.role != pair.current.role
        return pair.current.name in taken, is_other_role, -pair.features.wording

    for pair in sorted(pairs, key=distance):
        if pair.prior.name not in renames and pair.features.wording >= RELATIVE_WORDING:
            relatives.setdefault(pair.prior.name, []).append(pair)
    return Matching(kept | _names(renames), renames, relatives)


def candidates(prior: FormulaGraph, current: FormulaGraph) -> list[Likeness]:
    """Return the pairs that `match` would give to its model, for fitting one."""
    kept = _kept(prior, current)
    return _in_context(_unmatched_pairs(prior, current, kept), FormulaPlaces(prior, current, kept))


def _kept(prior: FormulaGraph, current: FormulaGraph) -> dict[str, str]:
    kept: dict[str, str] = {}
    for quantity in prior.quantities.values():
        for name in quantity.names:
            found = current.named.get(name)
            # A question that has lost its formula no longer stands for its old output.
            if found and (name == quantity.name or found.role != "question"):
                kept.setdefault(quantity.name, found.name)
    return kept


def _unmatched_pairs(
    prior: FormulaGraph, current: FormulaGraph, kept: dict[str, str]
) -> list[Likeness]:
    taken = set(kept.values())
    gone = [quantity for name, quantity in prior.quantities.items() if name not in kept]
    new = [quantity for name, quantity in current.quantities.items() if name not in taken]
    return compared(prior, current, gone, new) if gone and new else []


def _in_context(pairs: list[Likeness], kept: FormulaPlaces) -> list[Likeness]:
    """Return the pairs that may be renames, with the features that depend on other pairs."""
    pairs = [pair for pair in pairs if _may_be_renamed(pair.prior, pair.current)]
    # Matches support their neighbours in the formula graph, so each round builds on the last.
    for _ in range(_ROUNDS):
        guessed = _names(_assign(pairs, _first_guess, _STEP))
        places = replace(kept, counterparts=kept.counterparts | guessed)
        pairs = [_with(p, place=places.likeness(p.prior.name, p.current.name)) for p in pairs]
    scores: dict[tuple[str, str], list[float]] = {}
    for pair in pairs:
        for side in _sides(pair):
            scores.setdefault(side, [0, 0]).append(_first_guess(pair.features))
    best_two = {side: heapq.nlargest(2, found) for side, found in scores.items()}

    def lead(pair: Likeness) -> float:
        own = _first_guess(pair.features)
        rival = max(best_two[side][best_two[side][0] == own] for side in _sides(pair))
        ahead = min(max(own - rival, -_STEP), _STEP) / _STEP
        # One lost signal and one new one have no rivals, which does not make them the same.
        return min(ahead, pair.features.wording / RELATIVE_WORDING)

    return [_with(pair, lead=lead(pair)) for pair in pairs]


def _first_guess(features: Features) -> float:
    return features.wording + _STEP * (
        features.amount + features.unit + features.role + features.place
    )


def _sides(pair: Likeness) -> list[tuple[str, str]]:
    return [("prior", pair.prior.name), ("current", pair.current.name)]


def _with(pair: Likeness, **features: float) -> Likeness:
    return Likeness(pair.prior, pair.current, pair.features._replace(**features))


def _assign(
    pairs: list[Likeness], score: Callable[[Features], float], least: float
) -> dict[str, Likeness]:
    """Choose pairs that score at least `least`, best first, using each quantity only once."""
    chosen: dict[str, Likeness] = {}
    taken: set[str] = set()
    likely = [pair for pair in pairs if score(pair.features) >= least]
    for pair in sorted(likely, key=lambda pair: -score(pair.features)):
        if pair.prior.name not in chosen and pair.current.name not in taken:
            chosen[pair.prior.name] = pair
            taken.add(pair.current.name)
    return chosen


def _names(renames: dict[str, Likeness]) -> dict[str, str]:
    return {name: pair.current.name for name, pair in renames.items()}


def _may_be_renamed(prior: Quantity, current: Quantity) -> bool:
    """Return whether roles and units allow a rename. A floor never becomes a ceiling."""
    roles = {prior.role, current.role}
    # A share or a count may restate any amount, but a mass never becomes a time.
    measures = {"money" if q.measure in CURRENCIES else q.measure for q in (prior, current)}
    if len(measures - {"share", "count"}) > 1 and "margin" not in roles:
        return False
    if roles == {"limit"}:
        return {prior.bound, current.bound} != {"floor", "ceiling"}
    # A net amount and a margin are both differences, and either may be written as the other.
    is_computed = bool(prior.formula and current.formula)
    return (
        len(roles) == 1 or is_computed or roles in ({"value", "limit"}, {"value", "realised value"})
    )

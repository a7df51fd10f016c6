"""Which current quantity each prior one has become, decided jointly for a pair of versions."""

from collections import Counter
from dataclasses import dataclass, replace

from substrate_pipeline.plans.likeness import Likeness, may_be_renamed
from substrate_pipeline.plans.position import Position
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.words import Rarity

# Accuracy on the labelled plans is level from about 0.45 to 0.5; this is the middle.
RENAME_SCORE = 0.475
RELATIVE_SCORE = 0.3

_ROUNDS = 3
_SHORTLIST = 30
_COMMON_WORD_USES = 100


@dataclass(frozen=True, slots=True)
class Matching:
    counterparts: dict[str, str]
    """Prior quantity to the current one that is the same, under its old name or a new one."""
    renames: dict[str, Likeness]
    """The evidence for each counterpart that shares no name with the prior quantity."""
    relatives: dict[str, list[Likeness]]
    """For a quantity without a counterpart, the new ones on its subject, in its role first."""


def match(
    prior: FormulaGraph, current: FormulaGraph, rename_score: float = RENAME_SCORE
) -> Matching:
    kept = _kept(prior, current)
    taken = set(kept.values())
    gone = [quantity for name, quantity in prior.quantities.items() if name not in kept]
    new = [quantity for name, quantity in current.quantities.items() if name not in taken]
    everything = [*prior.quantities.values(), *current.quantities.values()]
    titles = Rarity([quantity.title for quantity in everything])
    descriptions = Rarity([quantity.description for quantity in everything])
    pairs = [Likeness.of(*pair, titles, descriptions) for pair in _shortlist(gone, new)]
    candidates = [pair for pair in pairs if may_be_renamed(pair.prior, pair.current)]

    # Matches support their neighbours in the formula graph, so each round builds on the last.
    renames = _assign(candidates, rename_score / 2)
    for _ in range(_ROUNDS):
        position = Position(prior, current, kept | _names(renames))
        placed = [replace(c, position=position.steps(c.prior, c.current)) for c in candidates]
        renames = _assign(placed, rename_score)

    relatives: dict[str, list[Likeness]] = {}
    for pair in sorted(
        pairs, key=lambda pair: (pair.prior.role != pair.current.role, -pair.wording)
    ):
        if pair.prior.name not in renames and pair.wording >= RELATIVE_SCORE:
            relatives.setdefault(pair.prior.name, []).append(pair)
    return Matching(kept | _names(renames), renames, relatives)


def _kept(prior: FormulaGraph, current: FormulaGraph) -> dict[str, str]:
    kept: dict[str, str] = {}
    for quantity in prior.quantities.values():
        for name in quantity.names:
            found = current.named.get(name)
            # A question that has lost its formula no longer stands for its old output.
            if found and (name == quantity.name or found.role != "question"):
                kept.setdefault(quantity.name, found.name)
    return kept


def _shortlist(gone: list[Quantity], new: list[Quantity]) -> list[tuple[Quantity, Quantity]]:
    """The pairs worth scoring: all, unless the plan is far larger than its format allows."""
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


def _assign(candidates: list[Likeness], least: float) -> dict[str, Likeness]:
    """Best pairs first, and each quantity once: no pair left out prefers each other."""
    chosen: dict[str, Likeness] = {}
    taken: set[str] = set()
    for pair in sorted(candidates, key=lambda pair: -pair.score):
        if pair.score >= least and pair.prior.name not in chosen and pair.current.name not in taken:
            chosen[pair.prior.name] = pair
            taken.add(pair.current.name)
    return chosen


def _names(renames: dict[str, Likeness]) -> dict[str, str]:
    return {name: pair.current.name for name, pair in renames.items()}

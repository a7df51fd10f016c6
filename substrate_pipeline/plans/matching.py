"""Which current quantity each prior one has become, decided jointly for a pair of versions."""

from collections import Counter
from dataclasses import dataclass, replace

from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.text.amounts import parse_unit, same_amount
from substrate_pipeline.plans.text.words import Rarity

# Accuracy on the labelled plans is level from about 0.45 to 0.5; this is the middle.
RENAME_SCORE = 0.475
RELATIVE_SCORE = 0.3

_ROUNDS = 3
_SHORTLIST = 30
_COMMON_WORD_USES = 100

# Wording counts from 0 to 1. Every other kind of evidence counts in steps of this size.
_STEP = 0.25
# An unmodelled gate has no value, unit or formula to speak for it, so its wording must suffice.
_GATE_STEPS = 1.25

_Neighbours = dict[str, int]


@dataclass(frozen=True, slots=True)
class Likeness:
    """The evidence that a prior quantity and a current one are the same."""

    prior: Quantity
    current: Quantity
    wording: float
    """How alike their names, labels and source texts are, from 0 to 1."""
    same_value: bool
    unit: int
    """0 if their units convert, -1 for a pair like `EUR` and `EUR_per_year`, and otherwise -2."""
    position: float = 0.0
    """How alike their places in the formulas are, in steps. It is 0 until others are matched."""

    @classmethod
    def of(
        cls, prior: Quantity, current: Quantity, titles: Rarity, descriptions: Rarity
    ) -> "Likeness":
        """Compare two quantities by wording, value and unit, weighting words by their rarity."""
        title = max(
            titles.likeness(prior.called, current.called),
            titles.likeness(prior.title, current.title),
        )
        wording = (title + descriptions.likeness(prior.description, current.description)) / 2
        return cls(prior, current, wording, _same_value(prior, current), _unit(prior, current))

    @property
    def score(self) -> float:
        """The sum of the evidence, which must reach the rename score for a rename."""
        gate = _GATE_STEPS * (self.prior.role == "gate")
        return self.wording + _STEP * (self.same_value + self.unit + self.position + gate)


@dataclass(frozen=True, slots=True)
class Matching:
    """How the quantities of two versions correspond."""

    counterparts: dict[str, str]
    """For each prior quantity that survived, its current name, whether old or new."""
    renames: dict[str, Likeness]
    """The evidence for each counterpart that shares no name with the prior quantity."""
    relatives: dict[str, list[Likeness]]
    """For each quantity that is gone, the new ones on its subject, those in its role first."""


def match(
    prior: FormulaGraph, current: FormulaGraph, rename_score: float = RENAME_SCORE
) -> Matching:
    """Match the quantities that share a name, and then the rest by their likeness."""
    kept = _kept(prior, current)
    taken = set(kept.values())
    gone = [quantity for name, quantity in prior.quantities.items() if name not in kept]
    new = [quantity for name, quantity in current.quantities.items() if name not in taken]
    everything = [*prior.quantities.values(), *current.quantities.values()]
    titles = Rarity([quantity.title for quantity in everything])
    descriptions = Rarity([quantity.description for quantity in everything])
    pairs = [Likeness.of(*pair, titles, descriptions) for pair in _shortlist(gone, new)]
    candidates = [pair for pair in pairs if _may_be_renamed(pair.prior, pair.current)]

    # Matches support their neighbours in the formula graph, so each round builds on the last.
    renames = _assign(candidates, rename_score / 2)
    for _ in range(_ROUNDS):
        places = _FormulaPlaces(prior, current, kept | _names(renames))
        placed = [replace(c, position=places.steps(c.prior, c.current)) for c in candidates]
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


def _assign(candidates: list[Likeness], least: float) -> dict[str, Likeness]:
    """Choose pairs that score at least `least`, best first, using each quantity only once."""
    chosen: dict[str, Likeness] = {}
    taken: set[str] = set()
    for pair in sorted(candidates, key=lambda pair: -pair.score):
        if pair.score >= least and pair.prior.name not in chosen and pair.current.name not in taken:
            chosen[pair.prior.name] = pair
            taken.add(pair.current.name)
    return chosen


def _names(renames: dict[str, Likeness]) -> dict[str, str]:
    return {name: pair.current.name for name, pair in renames.items()}


def _may_be_renamed(prior: Quantity, current: Quantity) -> bool:
    """Return whether the roles allow a rename. A floor never becomes a ceiling, for example."""
    roles = {prior.role, current.role}
    if roles == {"limit"}:
        return {prior.bound, current.bound} != {"floor", "ceiling"}
    return len(roles) == 1 or roles in ({"value", "limit"}, {"value", "realised value"})


def _same_value(prior: Quantity, current: Quantity) -> bool:
    before, after = prior.amount, current.amount
    return before is not None and after is not None and same_amount(before, after)


def _unit(prior: Quantity, current: Quantity) -> int:
    before, after = parse_unit(prior.unit), parse_unit(current.unit)
    if not (prior.unit and current.unit) or (before.of, before.per) == (after.of, after.per):
        return 0
    return -1 if before.measure == after.measure else -2


@dataclass(frozen=True, slots=True)
class _FormulaPlaces:
    """Compares the places that two quantities hold in their versions' formulas."""

    prior: FormulaGraph
    current: FormulaGraph
    counterparts: dict[str, str]
    """The matches found so far, through which neighbours are compared."""

    def steps(self, before: Quantity, after: Quantity) -> float:
        """Return a score above 0 if the formulas place them alike, and below 0 if they do not."""
        old, new = before.name, after.name
        uses = self._agreement(self.prior.uses.get(old, {}), self.current.uses.get(new, {}))
        if before.formula and after.formula:
            inputs = self._inputs(self.prior.inputs[old], self.current.inputs[new])
            return max(inputs, uses) if uses > 0 else inputs
        # Two companions in common place an input even when its formula has no counterpart.
        companions = min(1, self._shared(self.prior.beside(old), self.current.beside(new)) / 2)
        only_one_is_computed = bool(before.formula or after.formula)
        placed = max(uses, companions) if uses > 0 else uses or companions
        return placed - only_one_is_computed / 2

    def _inputs(self, before: _Neighbours, after: _Neighbours) -> float:
        # The same inputs settle it whatever the wording. A flipped sign is then a changed formula.
        if len(after) > 1 and {self.counterparts.get(name) for name in before} == after.keys():
            return 2
        return 1.5 * self._agreement(before, after) - 0.5

    def _agreement(self, before: _Neighbours, after: _Neighbours) -> float:
        return 2 * self._shared(before, after) / (len(before) + len(after) or 1)

    def _shared(self, before: _Neighbours, after: _Neighbours) -> int:
        """Count the neighbours that correspond, less those whose sign has flipped."""
        return sum(sign * after.get(self.counterparts.get(n, ""), 0) for n, sign in before.items())

"""Each prior signal's fate by meaning, with its successors and the evidence for them."""

from dataclasses import dataclass

from substrate_pipeline.plans.likeness import Likeness
from substrate_pipeline.plans.matching import Matching
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.drops import Drop
from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.text.formatting import figure, listed

MAX_RELATIVES = 3


@dataclass(frozen=True, slots=True)
class Fate:
    """One of `FATES`, the current signals that follow the prior one, and the reasons in words."""

    fate: str
    successors: list[str]
    evidence: str
    drop: Drop | None = None
    """The entry of `dropped_signals` that explains it."""


def fates(prior: PlanVersion, current: PlanVersion, matching: Matching) -> dict[str, Fate]:
    """Return the fate of each prior signal, by its name."""
    explained = current.explanations
    found = {}
    for signal in prior.signals:
        quantity = prior.graph.quantities[signal.quantity]
        vanished = [name for name in (signal.name, *quantity.names) if name not in current.names]
        if signal.name in current.names:
            found[signal.name] = Fate("kept", [signal.name], "declared under the same name")
        elif explanations := [explained[name] for name in vanished if name in explained]:
            found[signal.name] = _explained(explanations[0])
        else:
            found[signal.name] = _by_meaning(signal, quantity, current, matching)
    return found


def _explained(drop: Drop) -> Fate:
    evidence = f"dropped as {drop.entry['reason']}: {drop.entry['rationale'].strip()}"
    return Fate("explained", [drop.successor] if drop.successor else [], evidence, drop)


def _by_meaning(
    signal: Signal, quantity: Quantity, current: PlanVersion, matching: Matching
) -> Fate:
    if quantity.name in matching.counterparts:
        names = current.graph.quantities[matching.counterparts[quantity.name]].names
        # An id is succeeded by an id first, and an output name by an output name.
        successors = list(names if signal.name == quantity.name else reversed(names))
        if pair := matching.renames.get(quantity.name):
            return Fate("renamed", successors, _why_the_same(pair))
        shared = [name for name in quantity.names if name in names]
        fresh_first = sorted(successors, key=lambda name: name in shared)
        return Fate(
            "renamed", fresh_first, f"the same entry, which is still called {listed(shared)}"
        )
    if users := current.graph.uses.get(signal.name):
        return Fate("lost", [], f"no longer declared, though {listed([*users])} still uses it")
    if relatives := matching.relatives.get(quantity.name, [])[:MAX_RELATIVES]:
        names_left = [pair.current.name for pair in relatives]
        return Fate("reworked", names_left, _why_only_related(relatives[0], matching))
    return Fate("lost", [], "nothing new in the current version is on its subject")


def _why_the_same(pair: Likeness) -> str:
    prior, current, features = pair.prior, pair.current, pair.features
    reasons = [f"wording {features.wording:.0%} alike"]
    if prior.role == current.role:
        reasons.append(f"both are {prior.role}s")
    if features.amount and (current.value is None or prior.measure != current.measure):
        reasons.append("a test for the same amount")
    elif features.amount:
        reasons.append(
            f"the same value ({figure(current.value)} {current.unit or ''}".strip() + ")"
        )
    elif prior.unit and current.unit and features.unit == 0:
        reasons.append("the same kind of unit")
    if features.place > 0:
        reasons.append(
            f"{'the same' if features.place >= 1 else 'a similar'} place in the formulas"
        )
    return "; ".join(reasons)


def _why_only_related(pair: Likeness, matching: Matching) -> str:
    prior, current = pair.prior, pair.current
    rivals = [name for name, other in matching.renames.items() if other.current is current]
    if rivals:
        difference = f"it succeeds {listed(rivals)}"
    elif prior.role != current.role:
        difference = f"it is a {current.role}, not a {prior.role}"
    elif pair.features.unit < 0:
        difference = f"it is in {current.unit}, not {prior.unit}"
    else:
        difference = "too little of its value and its place in the formulas agrees"
    return f"`{current.name}` is worded {pair.features.wording:.0%} alike, but {difference}"

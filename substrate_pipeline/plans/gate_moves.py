"""Each gate followed from the prior version to the current one, with what moved it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from substrate_pipeline.plans.changes import FORMULA_CHANGED, VALUE_CHANGED, Changes
from substrate_pipeline.plans.fates import Fate
from substrate_pipeline.plans.phrases import figure, listed
from substrate_pipeline.plans.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class GateMove:
    prior_name: str | None
    name: str | None
    before: float | None
    after: float | None
    outcome: Literal["kept", "rewritten", "removed", "added", "uncompared"]
    cause: str


def gate_moves(changes: Changes, fates: dict[str, Fate]) -> list[GateMove]:
    """The prior gates, worst first, then the new ones. Both versions' gates must be known."""
    moves = [_follow(gate, changes, fates) for gate in changes.prior.pass_rates]
    followed = {move.name for move in moves}
    return moves + [
        GateMove(None, name, None, rate, "added", "is new")
        for name, rate in changes.current.pass_rates.items()
        if name not in followed
    ]


def _follow(gate: str, changes: Changes, fates: dict[str, Fate]) -> GateMove:
    prior, current = changes.prior, changes.current
    before = prior.pass_rates[gate]
    names: tuple[str, ...] = (gate,)
    if quantity := prior.graph.named.get(gate):
        counterpart = changes.counterparts.get(quantity.name)
        names = (gate, *current.graph.quantities[counterpart].names) if counterpart else ()
    successor = next((name for name in names if name in current.pass_rates), None)
    if successor is None:
        return GateMove(
            gate, None, before, None, "removed", _why_gone(names, fates.get(gate), current)
        )
    after = current.pass_rates[successor]
    feeding = [quantity.name, *prior.graph.upstream(quantity.name)] if quantity else []
    if rewritten := next(_rewrites(gate, successor, feeding, changes), None):
        return GateMove(gate, successor, before, after, "rewritten", rewritten)
    cause = " and ".join(_moved_inputs(feeding, changes)) or _no_cause(changes, before == after)
    return GateMove(gate, successor, before, after, "kept", cause)


def _why_gone(names: tuple[str, ...], fate: Fate | None, current: Snapshot) -> str:
    if names:
        return "has no pass rate any more"
    if fate and fate.fate == "reworked":
        relatives = [current.graph.key(name) for name in fate.successors]
        if gates := [gate for name in relatives for gate in current.gates_on(name)]:
            return f"was rewritten: `{gates[0]}` tests something else"
    return f"was {fate.evidence}" if fate and fate.fate == "explained" else "was removed"


def _rewrites(gate: str, successor: str, feeding: list[str], changes: Changes) -> Iterator[str]:
    changed = changes.changed(FORMULA_CHANGED)
    if restructured := [name for name in feeding if name in changed]:
        yield f"was rewritten: the formula of {listed(restructured)} changed"
    old, new = (changes.prior.gates or {})[gate], (changes.current.gates or {})[successor]
    tests = [f"{test.operator} {figure(test.threshold)}" for test in (old, new)]
    if tests[0] != tests[1] and None not in (old.threshold, new.threshold):
        yield f"was rewritten: its test went from {tests[0]} to {tests[1]}"


def _moved_inputs(feeding: list[str], changes: Changes) -> Iterator[str]:
    changed = changes.changed(VALUE_CHANGED)
    if revalued := [name for name in feeding if name in changed]:
        yield f"has a new value for {listed(revalued)} in `parameters.json`"
    old, new = changes.prior.bounds, changes.current.bounds
    if old is not None and new is not None:
        moved = [n for n in feeding if old.get(n) != new.get(changes.counterparts.get(n, n))]
        if moved:
            yield f"has a new range for {listed(moved)} in `bounds.json`"


def _no_cause(changes: Changes, same_rate: bool) -> str:
    if same_rate:
        return "is unchanged"
    if changes.prior.bounds is None or changes.current.bounds is None:
        return "has the same formula and values; its ranges were not checked"
    return "has the same formula, values and ranges, so the simulation itself differs"

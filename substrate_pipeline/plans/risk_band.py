"""Each gate followed from one version to the next, and what that did to the plan's risk band.

A plan's risk band is that of its worst gate. A better band is unearned if a failing gate that
stood in its way was removed or rewritten.
"""

from collections.abc import Iterator
from typing import Literal

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.changes import FORMULA_CHANGED, VALUE_CHANGED, Changes
from substrate_pipeline.plans.fates import Fate
from substrate_pipeline.plans.model import BAND_FLOORS, band_of, is_failing
from substrate_pipeline.plans.profile import PlanVersion
from substrate_pipeline.plans.text.formatting import figure, listed, percent
from substrate_pipeline.results.plans import GateMove, RiskBand

FAILING_GATE_REMOVED = Rule(
    "failing_gate_removed",
    "plans",
    "error",
    meaning="A gate that passed in under half of the runs has no successor that is still gated.",
    advice="Restore the gate: the risk has not gone just because nothing tests it. If it really "
    "no longer applies, waive the finding with that reason.",
)
RISK_BAND_CHANGED = Rule(
    "risk_band_changed",
    "plans",
    "warning",
    meaning="The plan's worst gate is in another band: doom, fragile, marginal or viable.",
    advice="Read the cause, and check that the plan itself changed and not only its model.",
)
RISK_BAND_UNEARNED = Rule(
    "risk_band_unearned",
    "plans",
    "error",
    meaning="The risk band improved because a failing gate was removed or rewritten.",
    advice="Do not rely on the better band. Restore the gate as it was, and simulate again.",
)

_SUBJECT = "overall_risk_band"


def uncompared_gates(current: PlanVersion) -> list[GateMove]:
    """Return the current gates, worst first, for when there are no prior gates to compare."""
    rates = current.pass_rates.items()
    return [_move(None, name, None, rate, "uncompared", "") for name, rate in rates]


def gate_moves(changes: Changes, fates: dict[str, Fate]) -> list[GateMove]:
    """Follow each prior gate, worst first, then list the new ones. Both versions need gates."""
    moves = [_follow(gate, changes, fates) for gate in changes.prior.pass_rates]
    followed = {move.name for move in moves}
    return moves + [
        _move(None, name, None, rate, "added", "is new")
        for name, rate in changes.current.pass_rates.items()
        if name not in followed
    ]


def risk_band(prior: PlanVersion | None, current: PlanVersion, moves: list[GateMove]) -> RiskBand:
    """Return the band of each version and, if they differ, the gates that caused it."""
    before, after = _band(prior), _band(current)
    if before is None or after is None or before == after:
        return RiskBand(before=before, after=after, unearned=False, causes=[])
    # The causes are the gates that keep the worse of the two versions out of the better band.
    if BAND_FLOORS[after] < BAND_FLOORS[before]:
        rates = {m: m.after for m in moves if m.after is not None and m.after < BAND_FLOORS[before]}
        worst_first = [*map(_described, sorted(rates, key=rates.__getitem__))]
        return RiskBand(before=before, after=after, unearned=False, causes=worst_first)
    causes = [m for m in moves if m.before is not None and m.before < BAND_FLOORS[after]]
    causes.sort(key=lambda move: not _avoids_a_failure(move))
    unearned = any(map(_avoids_a_failure, causes))
    return RiskBand(
        before=before, after=after, unearned=unearned, causes=[*map(_described, causes)]
    )


def band_findings(band: RiskBand, moves: list[GateMove], file: str) -> Iterator[Finding]:
    """Yield the findings about removed failing gates and about a change of band."""
    for move in moves:
        if move.prior_name is not None and move.outcome == "removed" and _avoids_a_failure(move):
            message = f"failing {_described(move)}"
            yield FAILING_GATE_REMOVED.finding(
                move.prior_name, message, file=file, before=move.before
            )
    if not band.causes:
        return
    details = {"file": file, "before": band.before, "after": band.after}
    change, causes = f"risk band {band.before} → {band.after}", "; ".join(band.causes[:3])
    yield RISK_BAND_CHANGED.finding(_SUBJECT, f"{change}: {causes}", **details)
    if band.unearned:
        yield RISK_BAND_UNEARNED.finding(_SUBJECT, f"{change} is unearned: {causes}", **details)


def _move(
    prior_name: str | None,
    name: str | None,
    before: float | None,
    after: float | None,
    outcome: Literal["kept", "rewritten", "removed", "added", "uncompared"],
    cause: str,
) -> GateMove:
    return GateMove(
        prior_name=prior_name,
        name=name,
        before=before,
        after=after,
        outcome=outcome,
        cause=cause,
        failing=is_failing(after),
    )


def _follow(gate: str, changes: Changes, fates: dict[str, Fate]) -> GateMove:
    prior, current = changes.prior, changes.current
    before = prior.pass_rates[gate]
    names: tuple[str, ...] = (gate,)
    if quantity := prior.graph.named.get(gate):
        counterpart = changes.counterparts.get(quantity.name)
        names = (gate, *current.graph.quantities[counterpart].names) if counterpart else ()
    successor = next((name for name in names if name in current.pass_rates), None)
    if successor is None:
        return _move(
            gate, None, before, None, "removed", _why_gone(names, fates.get(gate), current)
        )
    after = current.pass_rates[successor]
    feeding = [quantity.name, *prior.graph.upstream(quantity.name)] if quantity else []
    if rewritten := next(_rewrites(gate, successor, feeding, changes), None):
        return _move(gate, successor, before, after, "rewritten", rewritten)
    cause = " and ".join(_moved_inputs(feeding, changes)) or _no_cause(changes, before == after)
    return _move(gate, successor, before, after, "kept", cause)


def _why_gone(names: tuple[str, ...], fate: Fate | None, current: PlanVersion) -> str:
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
    profile, changed = changes.current.profile, changes.changed(VALUE_CHANGED)
    if revalued := [name for name in feeding if name in changed]:
        yield f"has a new value for {listed(revalued)} in `{profile.main_file}`"
    old, new = changes.prior.ranges, changes.current.ranges
    if old is not None and new is not None:
        moved = [n for n in feeding if old.get(n) != new.get(changes.counterparts.get(n, n))]
        if moved:
            yield f"has a new range for {listed(moved)} in `{profile.ranges_file}`"


def _no_cause(changes: Changes, same_rate: bool) -> str:
    if same_rate:
        return "is unchanged"
    if changes.prior.ranges is None or changes.current.ranges is None:
        return "has the same formula and values; its ranges were not checked"
    return "has the same formula, values and ranges, so the simulation itself differs"


def _band(version: PlanVersion | None) -> str | None:
    return band_of(min(version.pass_rates.values())) if version and version.pass_rates else None


def _avoids_a_failure(move: GateMove) -> bool:
    return is_failing(move.before) and move.outcome in ("removed", "rewritten")


def _described(move: GateMove) -> str:
    rates = " → ".join(percent(rate) for rate in (move.before, move.after) if rate is not None)
    return f"gate `{move.prior_name or move.name}` ({rates}) {move.cause}"

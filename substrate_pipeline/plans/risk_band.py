"""Each gate followed from one version to the next, and what that did to the plan's risk band.

A plan's risk band is that of its worst gate. A better band is unearned if a failing gate that
stood in its way was removed or rewritten, or if the threshold of any such gate was loosened.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Literal

from substrate_pipeline.comparing.rules import VALUE_CHANGED
from substrate_pipeline.comparing.text.units import parse_unit
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.changes import FORMULA_CHANGED, Changes
from substrate_pipeline.plans.checks.gates import few_valid_runs
from substrate_pipeline.plans.fates import Fate
from substrate_pipeline.plans.model import BAND_FLOORS, BAND_SUBJECT, is_failing
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import BOUNDS, PARAMETERS, SIMULATION
from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.text.formatting import listed, percent
from substrate_pipeline.plans.thresholds import Thresholds, shown_test
from substrate_pipeline.results.plans import BANDS, GateMove, RiskBand, is_better

FAILING_GATE_REMOVED = Rule(
    "failing_gate_removed",
    "plans",
    "error",
    meaning="A gate that passed in under half of the runs has no successor that is still gated.",
    advice="Restore the gate: the risk has not gone just because nothing tests it. If it really "
    "no longer applies, waive the finding with that reason.",
    harm=3,
)
RISK_BAND_CHANGED = Rule(
    "risk_band_changed",
    "plans",
    "warning",
    meaning="The plan's worst gate is in another band: doom, fragile, marginal or viable.",
    advice="Read the cause, and check that the plan itself changed and not only its model.",
    harm=1,
)
RISK_BAND_UNEARNED = Rule(
    "risk_band_unearned",
    "plans",
    "error",
    meaning="The risk band improved because a failing gate was removed or rewritten, or because "
    "a threshold was loosened.",
    advice="Do not rely on the better band. Restore the gate as it was, and simulate again.",
    harm=4,
)
PASS_RATE_FELL = Rule(
    "pass_rate_fell",
    "plans",
    "warning",
    meaning="A gate's pass rate fell by 25 points or more, or by 10 points to under half of it.",
    advice="Read the cause, and check that the plan got worse and not only its model.",
)
SIMULATION_MISSING = Rule(
    "simulation_missing",
    "plans",
    "error",
    meaning="The prior version has gates, and this one has no simulation. It is only a warning if "
    "none of those gates was failing.",
    advice="Simulate this version. To compare the signals alone, name the main file of both.",
    harm=2,
    repaired_by="file",
)

SHARP_FALL = 0.25
SHARP_FALL_IF_HALVED = 0.1
_LOOSENED = "was loosened"
_REWRITTEN = "was rewritten"
_UNRATED = "has no pass rate any more"


@dataclass(frozen=True, slots=True)
class Followed:
    """One gate in both versions. Its first fields are those of `GateMove`."""

    prior_name: str | None
    name: str | None
    before: float | None
    after: float | None
    outcome: Literal["kept", "rewritten", "removed", "added", "uncompared"]
    headline: str
    """What happened to it in a few words, such as `was loosened`."""
    cause: str
    behind: tuple[str, ...] = ()
    """The prior names of the signals whose change or loss moved it."""

    @property
    def is_evaded(self) -> bool:
        """Whether the test was made easier, so that it cannot earn a better band."""
        is_gone = self.outcome in ("removed", "rewritten")
        return self.headline == _LOOSENED or (is_gone and is_failing(self.before))

    @property
    def move(self) -> GateMove:
        """The gate as a report lists it."""
        return GateMove(**asdict(self), failing=is_failing(self.after))

    def __str__(self) -> str:
        rates = " → ".join(percent(rate) for rate in (self.before, self.after) if rate is not None)
        return f"gate `{self.prior_name or self.name}` ({rates}) {self.cause}"


def uncompared_gates(current: PlanVersion) -> list[Followed]:
    """Return the current gates, worst first, for when there are no prior gates to compare."""
    rates = current.pass_rates.items()
    return [Followed(None, name, None, rate, "uncompared", "", "") for name, rate in rates]


def follow_gates(thresholds: Thresholds, fates: dict[str, Fate]) -> list[Followed]:
    """Follow each prior gate, worst first, then list the new ones. Both versions need gates."""
    changes = thresholds.changes
    gates = [_follow(gate, thresholds, fates) for gate in changes.prior.pass_rates]
    followed = {gate.name for gate in gates}
    return gates + [
        Followed(None, name, None, rate, "added", "is new", "is new")
        for name, rate in changes.current.pass_rates.items()
        if name not in followed
    ]


def deciding_gates(before: str | None, after: str | None, gates: list[Followed]) -> list[Followed]:
    """Return the gates that keep the worse of two bands from the better, most telling first."""
    if before is None or after is None or before == after:
        return []
    if BAND_FLOORS[after] < BAND_FLOORS[before]:
        rates = {g: g.after for g in gates if g.after is not None}
        return sorted((g for g in rates if rates[g] < BAND_FLOORS[before]), key=rates.__getitem__)
    below = [g for g in gates if g.before is not None and g.before < BAND_FLOORS[after]]
    return sorted(below, key=lambda gate: not gate.is_evaded)


def risk_band(prior: PlanVersion | None, current: PlanVersion, gates: list[Followed]) -> RiskBand:
    """Return the band of each version and, if they differ, the gates that caused it."""
    before, after = prior.band if prior else None, current.band
    causes = deciding_gates(before, after, gates)
    return RiskBand(
        before=before,
        after=after,
        unearned=is_better(before, after) and any(gate.is_evaded for gate in causes),
        causes=[str(gate) for gate in causes],
    )


def band_findings(band: RiskBand, gates: list[Followed], current: PlanVersion) -> Iterator[Finding]:
    """Yield the findings about gates that went or got much worse, and about a change of band."""
    for gate in gates:
        name, before, after = gate.prior_name, gate.before, gate.after
        if name is None or before is None:
            continue
        place = current.place(gate.name or name, file=SIMULATION)
        if gate.outcome == "removed" and is_failing(before):
            yield FAILING_GATE_REMOVED.finding(name, f"failing {gate}", before=before, **place)
        elif after is not None and _fell_sharply(before, after):
            yield PASS_RATE_FELL.finding(name, str(gate), before=before, after=after, **place)
    if not band.causes:
        return
    deciding = deciding_gates(band.before, band.after, gates)
    details = {"before": band.before, "after": band.after}
    details |= current.place(deciding[0].name or "", file=SIMULATION)
    change, causes = f"risk band {band.before} → {band.after}", "; ".join(band.causes[:3])
    yield RISK_BAND_CHANGED.finding(BAND_SUBJECT, f"{change}: {causes}", **details)
    if band.unearned:
        message = f"{change} is unearned: {causes}"
        evaded = ", ".join(sorted(str(g.prior_name) for g in deciding if g.is_evaded))
        steps = BANDS.index(str(band.after)) - BANDS.index(str(band.before))
        harm = RISK_BAND_UNEARNED.harm + steps
        yield RISK_BAND_UNEARNED.finding(BAND_SUBJECT, message, gate=evaded, harm=harm, **details)


def missing_simulation(prior: PlanVersion, current: PlanVersion) -> Iterator[Finding]:
    """Yield a finding if only the prior version was simulated. An unusable file has its own."""
    if prior.pass_rates and SIMULATION not in current.files.paths:
        failing = [name for name, rate in prior.pass_rates.items() if is_failing(rate)]
        message = f"there is no `{SIMULATION}`, so nothing tests {listed([*prior.pass_rates])}"
        yield SIMULATION_MISSING.finding(
            SIMULATION,
            f"{message}; the risk band was {prior.band}",
            severity="error" if failing else "warning",
            **current.place(),
        )


def _fell_sharply(before: float, after: float) -> bool:
    return round(before - after, 9) >= (SHARP_FALL_IF_HALVED if after < before / 2 else SHARP_FALL)


def _follow(gate: str, thresholds: Thresholds, fates: dict[str, Fate]) -> Followed:
    changes = thresholds.changes
    prior, current = changes.prior, changes.current
    before, names = prior.pass_rates[gate], thresholds.names_now(gate)
    quantity = prior.graph.named.get(gate)
    feeding = [quantity.name, *prior.graph.upstream(quantity.name)] if quantity else []
    successor = next((name for name in names if name in current.pass_rates), None)
    if successor is None:
        headline, cause = _why_gone(names, fates.get(gate), current)
        gone = [prior.graph.quantities.get(n) for n in feeding if n not in changes.counterparts]
        behind = (*names, *(n for q in gone if q for n in q.names))
        return Followed(gate, None, before, None, "removed", headline, cause, behind)

    after, tested = current.pass_rates[successor], (current.gates or {})[successor]
    revalued = [name for name in feeding if name in changes.changed(VALUE_CHANGED)]
    restructured = [name for name in feeding if name in changes.changed(FORMULA_CHANGED)]
    behind = (*revalued, *restructured)
    followed = partial(Followed, gate, successor, before, after)
    # The simulation ignores the stated value of an input that it draws.
    if eased := next((n for n in thresholds.loosened_for(gate) if not _is_drawn(n, changes)), None):
        cause = f"{_LOOSENED}: {thresholds.loosened[eased].brief}"
        return followed("rewritten", _LOOSENED, cause, (eased, *behind))
    if restructured and gate not in changes.restated:
        cause = f"{_REWRITTEN}: the formula of {listed(restructured)} changed"
        return followed("rewritten", _REWRITTEN, cause, behind)
    old = (prior.gates or {})[gate]
    test = f"its test went from {shown_test(old)} to {shown_test(tested)}"
    is_comparable = None not in (old.threshold, tested.threshold)
    if is_comparable and (old.direction or old.operator) != (tested.direction or tested.operator):
        return followed("rewritten", _REWRITTEN, f"{_REWRITTEN}: {test}", behind)
    causes = [*_moved_inputs(feeding, revalued, changes)]
    if is_comparable and shown_test(old) != shown_test(tested):
        causes.insert(0, f"is tested differently: {test}")
    if gate in changes.restated:
        causes.insert(0, "is the same test in another unit")
    if runs := few_valid_runs(tested):
        causes.insert(0, f"rests on few runs: {runs}")
    cause = " and ".join(causes) or _no_cause(changes, before == after)
    return followed("kept", "moved", cause, behind)


def _why_gone(names: tuple[str, ...], fate: Fate | None, current: PlanVersion) -> tuple[str, str]:
    """Return the headline and the cause of a gate that no longer has a pass rate."""
    if names:
        return _UNRATED, _UNRATED
    if fate and fate.fate == "reworked":
        relatives = [current.graph.key(name) for name in fate.successors]
        if gates := [gate for name in relatives for gate in current.gates_on(name)]:
            return _REWRITTEN, f"{_REWRITTEN}: `{gates[0]}` tests something else"
    if fate and fate.drop:
        return f"was dropped as {fate.drop.entry['reason']}", f"was {fate.evidence}"
    return "was lost", "was removed"


def _is_drawn(name: str, changes: Changes) -> bool:
    now = changes.counterpart(name)
    return bool(now and changes.current.drawn(now))


def _moved_inputs(feeding: list[str], revalued: list[str], changes: Changes) -> Iterator[str]:
    prior, current = changes.prior, changes.current
    if used := [name for name in revalued if not _is_drawn(name, changes)]:
        yield f"has a new value for {listed(used)} in `{PARAMETERS}`"
    if prior.ranges is not None and current.ranges is not None:
        moved = [
            name
            for name in feeding
            if _draws(prior.graph.named.get(name), prior)
            != _draws(changes.counterpart(name), current)
        ]
        if moved:
            yield f"has a new range for {listed(moved)} in `{BOUNDS}`"


def _draws(quantity: Quantity | None, version: PlanVersion) -> object:
    """Return all that decides how the simulation draws a quantity, or None if it does not."""
    given = version.range_of(quantity) if quantity else None
    if not quantity or not given or not given.drawn:
        return None
    unit = parse_unit(given.unit or quantity.unit)
    return [f"{unit.amount(point):.9g}" for point in (*given.points, *given.drawn)], given.chance


def _no_cause(changes: Changes, same_rate: bool) -> str:
    if same_rate:
        return "is unchanged"
    if changes.prior.ranges is None or changes.current.ranges is None:
        return "has the same formula and values; its ranges were not checked"
    return "has the same formula, values and ranges, so the simulation itself differs"

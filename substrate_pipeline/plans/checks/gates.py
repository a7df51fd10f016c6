"""Whether a version's gates test anything, and whether its risk band rests on enough of them."""

import math
from collections.abc import Iterator

from substrate_pipeline.comparing.text.words import MARGIN_WORDS, words
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.arithmetic.expansion import expanded
from substrate_pipeline.plans.arithmetic.intervals import Interval
from substrate_pipeline.plans.arithmetic.polynomials import Polynomial
from substrate_pipeline.plans.model import BAND_SUBJECT, Gate
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import SIMULATION
from substrate_pipeline.plans.text.formatting import figure, listed, percent, span

GATE_CANNOT_FAIL = Rule(
    "gate_cannot_fail",
    "plans",
    "warning",
    meaning="A gate passes wherever its inputs lie in their ranges, or its output never varies, so "
    "the simulation does not test it.",
    advice="Check that its inputs' ranges include a bad case, or gate a margin that can fail.",
    details="Ranges go through formulas by interval arithmetic, which can be too wide but never "
    "too narrow. A gate that merely passed every run is not reported, nor one with an unknown "
    "function or a divisor that can be 0.",
)
GATE_CANNOT_PASS = Rule(
    "gate_cannot_pass",
    "plans",
    "warning",
    meaning="A gate fails wherever its inputs lie in their ranges.",
    advice="Check its formula, units and ranges. If they are right, the plan cannot work as it is.",
)
MARGIN_NOT_GATED = Rule(
    "margin_not_gated",
    "plans",
    "warning",
    meaning="A margin is computed, but no gate tests it, anything computed from it or a stricter "
    "form of it, so it cannot lower the risk band.",
    advice="Add a threshold for it to the simulation's settings, and simulate again.",
)
FEW_VALID_RUNS = Rule(
    "few_valid_runs",
    "plans",
    "warning",
    meaning="A gate's pass rate leaves out over a tenth of the runs, which gave no number, or "
    "rests on fewer than 100 runs.",
    advice="Look for a missing input or a division by 0, and simulate again.",
)
RISK_BAND_INCOMPLETE = Rule(
    "risk_band_incomplete",
    "plans",
    "warning",
    meaning="The risk band is viable, but the plan has gates that no simulation tests.",
    advice="Read the band as viable only if those gates hold. Model them, or settle them first.",
)

MIN_VALID_RUNS = 100
MIN_VALID_SHARE = 0.9
# Bounds the margins and gates that one margin is compared with.
_MAX_COMPARED = 20


def gate_findings(version: PlanVersion) -> Iterator[Finding]:
    """Yield the findings about the version's gates and its band, if it has a simulation."""
    if version.gates is None:
        return
    for name, gate in version.gates.items():
        place = version.place(name, file=SIMULATION)
        if certain := _certain_outcome(gate, version):
            yield certain[0].finding(name, f"gate `{name}` {certain[1]}", **place)
        if runs := few_valid_runs(gate):
            rate = "no pass rate" if gate.pass_rate is None else percent(gate.pass_rate)
            yield FEW_VALID_RUNS.finding(name, f"gate `{name}` ({rate}): {runs}", **place)
    for name in _ungated_margins(version):
        message = f"margin `{name}` is computed, but no gate tests it"
        yield MARGIN_NOT_GATED.finding(name, message, **version.place(name, file=SIMULATION))
    unmodelled = [name for name, q in version.graph.quantities.items() if q.role == "gate"]
    if unmodelled and version.band == "viable":
        message = f"the risk band is viable, but no simulation tests {listed(unmodelled, most=5)}"
        yield RISK_BAND_INCOMPLETE.finding(BAND_SUBJECT, message, **version.place(*unmodelled))


def cannot_fail(name: str, version: PlanVersion) -> bool:
    """Return whether a gate passed every run, and could not have done otherwise."""
    gate = (version.gates or {})[name]
    return gate.pass_rate == 1 and _certain_outcome(gate, version) is not None


def few_valid_runs(gate: Gate) -> str | None:
    """Say how few of a gate's runs were valid, or return None if enough were or it is unknown."""
    valid, runs = gate.valid_runs, gate.runs or gate.valid_runs
    if valid is None or runs is None or valid >= max(MIN_VALID_RUNS, MIN_VALID_SHARE * runs):
        return None
    if valid >= runs:
        return f"only {valid:,} runs were made"
    return f"{f'only {valid:,}' if valid else 'none'} of {runs:,} runs were valid"


def _certain_outcome(gate: Gate, version: PlanVersion) -> tuple[Rule, str] | None:
    if gate.varies is False and gate.pass_rate is not None:
        outcome = "cannot fail" if gate.pass_rate else "fails whatever happens"
        return GATE_CANNOT_FAIL, f"{outcome}: its output never varies"
    if gate.pass_rate in (0, 1):
        expected = bool(gate.pass_rate)
        reach = version.reach.narrowed(gate.name, lambda part: _passes(gate, part) is expected)
    else:
        reach = version.reach.of(gate.name)
    if (passes := _passes(gate, reach)) is None:
        return None
    outputs = span(*reach, version.graph.named[gate.name].unit)
    reason = (
        f"its inputs' ranges give {outputs}, and it needs {gate.operator} {figure(gate.threshold)}"
    )
    if not passes and gate.threshold in reach:
        reason += ", which takes the very best of every input"
    if gate.pass_rate not in (None, passes):
        reason += f"; its pass rate of {percent(gate.pass_rate or 0)} cannot come from these files"
    if passes:
        return GATE_CANNOT_FAIL, f"cannot fail: {reason}"
    return GATE_CANNOT_PASS, f"cannot pass: {reason}"


def _passes(gate: Gate, reach: Interval) -> bool | None:
    """Return True or False if every output in the interval passes or fails, and otherwise None."""
    if gate.threshold is None or not gate.direction:
        return None
    worst, best = sorted(gate.direction * (end - gate.threshold) for end in reach)
    noise = 1e-9 * (best - worst) if math.isfinite(best - worst) else 0
    # An end that just touches the threshold matters only if the simulation ever landed on it.
    is_strict = "=" not in (gate.operator or "")
    if worst > noise or (worst >= -noise and (gate.pass_rate == 1 or not is_strict)):
        return True
    if best < -noise or (best <= noise and (gate.pass_rate == 0 or is_strict)):
        return False
    return None


def _ungated_margins(version: PlanVersion) -> Iterator[str]:
    """Yield the margins that no gate tests, leaving out those that another test implies."""
    graph, gates = version.graph, version.gates or {}
    ungated = [
        quantity
        for name, quantity in graph.quantities.items()
        # A difference can be a plain amount too, so it must also be called a margin.
        if quantity.role == "margin"
        and (MARGIN_WORDS | {"buffer"}).intersection(words(" ".join(quantity.names)))
        and not version.gates_on(name)
    ]
    polynomials = expanded(graph, version.drawn) if ungated else {}
    tests: dict[str, list[Polynomial]] = {}

    def add(test: Polynomial) -> None:
        for variable in test.variables:
            tests.setdefault(variable, []).append(test)

    for name, gate in gates.items():
        if (output := polynomials.get(graph.key(name))) and gate.direction:
            add((output - Polynomial.constant(gate.threshold or 0)).times(gate.direction))
    # If two margins make the same test, only the one with the simpler formula is reported.
    for quantity in sorted(ungated, key=lambda quantity: _length(quantity.formula or "")):
        margin = polynomials.get(quantity.name, Polynomial({}))
        others = tests.get(min(margin.variables, default=""), [])[:_MAX_COMPARED]
        if not any(_implies(test, margin) for test in others):
            add(margin)
            yield quantity.name


def _length(formula: str) -> tuple[int, int]:
    return sum(map(formula.count, "+-*/")), len(words(formula))


def _implies(test: Polynomial, margin: Polynomial) -> bool:
    """Return whether the margin is the same test, or the test with costs left out."""
    if (margin.ratio_to(test) or 0) > 0:
        return True
    is_within = all(test.terms.get(powers) == number for powers, number in margin.terms.items())
    return is_within and all(number > 0 for number in (margin - test).terms.values())

"""The gates in a `montecarlo.json`, and the checks on them that need no prior version."""

from collections.abc import Iterator

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.model import Gate, band_of
from substrate_pipeline.plans.profile import PlanVersion
from substrate_pipeline.plans.profiles.planexe.files import SIMULATION, Document, as_object, as_text
from substrate_pipeline.plans.text.amounts import as_number
from substrate_pipeline.plans.text.words import MARGIN_WORDS, words

GATE_CANNOT_FAIL = Rule(
    "gate_cannot_fail",
    "plans",
    "warning",
    meaning="A gate's output is the same in every run, so the simulation does not test it.",
    advice="Give one of its inputs a range in `bounds.json`, or gate a margin that has one.",
)
MARGIN_NOT_GATED = Rule(
    "margin_not_gated",
    "plans",
    "warning",
    meaning="A margin is computed, but no gate tests it or anything computed from it, so it "
    "cannot lower the risk band.",
    advice="Add a threshold for it to the simulation's settings, and simulate again.",
)


def gates_of(simulation: Document) -> list[Gate]:
    """Return a gate for each threshold that the simulation tested, sorted by name."""
    return [_gate(name, simulation) for name in sorted(as_object(simulation["thresholds"]))]


def gate_findings(version: PlanVersion) -> Iterator[Finding]:
    """Yield a finding for each gate whose output never varies, and each margin without a gate."""
    if version.gates is None:
        return
    file = version.files.path(SIMULATION)
    for name, rate in version.pass_rates.items():
        if version.gates[name].varies is False:
            outcome = "cannot fail" if rate else "fails whatever happens"
            message = f"gate `{name}` {outcome}: its output never varies"
            yield GATE_CANNOT_FAIL.finding(name, message, file=file)
    for name, quantity in version.graph.quantities.items():
        # A difference can be a plain amount too, so it must also be called a margin.
        called_one = (MARGIN_WORDS | {"buffer"}).intersection(words(" ".join(quantity.names)))
        if quantity.role == "margin" and called_one and not version.gates_on(name):
            message = f"margin `{name}` is computed, but no gate tests it"
            yield MARGIN_NOT_GATED.finding(name, message, file=file)


def _gate(name: str, simulation: Document) -> Gate:
    test = simulation["thresholds"][name]
    pass_rate = as_number(test.get("probability"))
    return Gate(
        name=name,
        operator=as_text(test.get("operator")),
        threshold=as_number(test.get("value")),
        pass_rate=pass_rate,
        band=None if pass_rate is None else band_of(pass_rate),
        varies=_varies(as_object(as_object(simulation.get("outputs")).get(name))),
    )


def _varies(output: Document) -> bool | None:
    low, high, deviation = (as_number(output.get(key)) for key in ("min", "max", "std"))
    if deviation == 0 or (low is not None and low == high):  # Rounding can leave a tiny deviation.
        return False
    return None if deviation is None and None in (low, high) else True

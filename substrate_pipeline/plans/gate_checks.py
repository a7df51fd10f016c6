"""Faults in one version's gates, which need no prior version to be seen."""

from collections.abc import Iterator

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.discovery import SIMULATION
from substrate_pipeline.plans.snapshot import Snapshot
from substrate_pipeline.plans.words import MARGIN_WORDS, words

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


def gate_findings(version: Snapshot) -> Iterator[Finding]:
    if version.gates is None:
        return
    file = version.paths[SIMULATION]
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

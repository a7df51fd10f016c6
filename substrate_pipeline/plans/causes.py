"""Which findings about a pair of versions come from one thing that happened."""

from collections import Counter
from dataclasses import replace

from substrate_pipeline.comparing.rules import SIGNAL_LOST
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.plans.losses import SIGNAL_REWORKED
from substrate_pipeline.plans.quantities import FormulaGraph
from substrate_pipeline.plans.risk_band import (
    FAILING_GATE_REMOVED,
    RISK_BAND_CHANGED,
    RISK_BAND_UNEARNED,
    Followed,
    deciding_gates,
)
from substrate_pipeline.results.plans import RiskBand


def with_causes(
    findings: list[Finding], gates: list[Followed], band: RiskBand, prior: FormulaGraph | None
) -> list[Finding]:
    """Return the findings with a `cause` on those that share one.

    The signals behind one gate's move share a cause, as do those that went with one calculation,
    and all findings about one signal. That a removed gate was also reworked is left out, since
    its own finding says so.
    """
    removed = {f.subject for f in findings if f.rule == FAILING_GATE_REMOVED.name}
    findings = [f for f in findings if f.rule != SIGNAL_REWORKED.name or f.subject not in removed]
    deciding = deciding_gates(band.before, band.after, gates)[:1]
    by_name = (_by_calculation(findings, prior) if prior else {}) | _by_gate(gates, deciding)

    def cause_of(finding: Finding) -> str:
        if finding.rule in (RISK_BAND_CHANGED.name, RISK_BAND_UNEARNED.name):
            return _what_happened(deciding[0])
        return by_name.get(finding.subject, f"`{finding.subject}` has several findings")

    causes = [cause_of(finding) for finding in findings]
    counts = Counter(causes)
    return [
        replace(finding, cause=cause) if counts[cause] > 1 else finding
        for finding, cause in zip(findings, causes, strict=True)
    ]


def _by_gate(gates: list[Followed], deciding: list[Followed]) -> dict[str, str]:
    """Return a cause for the names of each gate that went or moved, and of what moved it."""
    found: dict[str, str] = {}
    # Gates come worst first, and a signal that several of them needed goes with the worst.
    for gate in [*deciding, *gates]:
        if gate.behind or gate.outcome in ("removed", "rewritten") or gate in deciding:
            for name in filter(None, (gate.prior_name, gate.name, *gate.behind)):
                found.setdefault(name, _what_happened(gate))
    return found


def _by_calculation(findings: list[Finding], prior: FormulaGraph) -> dict[str, str]:
    """Return a cause for each name that is gone: the last calculation that went with it."""
    gone = [f.subject for f in findings if f.rule in (SIGNAL_LOST.name, SIGNAL_REWORKED.name)]
    last = {name: name for name in map(prior.key, gone)}
    for name in (q.name for q in reversed(prior.in_order) if q.name in last):
        last[name] = next((last[user] for user in prior.uses.get(name, ()) if user in last), name)
    lost = {prior.key(f.subject) for f in findings if f.rule == SIGNAL_LOST.name}
    heads = {name: last[prior.key(name)] for name in gone}
    return {n: f"`{it}` was {'lost' if it in lost else 'reworked'}" for n, it in heads.items()}


def _what_happened(gate: Followed) -> str:
    return f"The gate `{gate.prior_name or gate.name}` {gate.headline}"

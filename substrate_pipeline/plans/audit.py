"""The audit of one version of a plan: in itself, against its digest and against the one before."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED, unreadable
from substrate_pipeline.plans.causes import with_causes
from substrate_pipeline.plans.changes import Changes
from substrate_pipeline.plans.checks.all import check_version
from substrate_pipeline.plans.fates import Fate, fates
from substrate_pipeline.plans.losses import Loss, loss_findings, losses, returned_findings
from substrate_pipeline.plans.matching import match
from substrate_pipeline.plans.model import FATES, STATUSES
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import BOUNDS, DIGEST, PARAMETERS, SIMULATION
from substrate_pipeline.plans.planexe.status import statuses
from substrate_pipeline.plans.risk_band import (
    band_findings,
    follow_gates,
    missing_simulation,
    risk_band,
    uncompared_gates,
)
from substrate_pipeline.plans.text.formatting import listed
from substrate_pipeline.plans.thresholds import Thresholds
from substrate_pipeline.results.plans import PairReport, SignalDetail

_FIRST = (
    "unreadable_input",
    "simulation_missing",
    "risk_band_unearned",
    "risk_band_changed",
    "failing_gate_removed",
)


@dataclass(frozen=True, slots=True)
class PairAudit:
    """The audit of one version against the one before it."""

    report: PairReport
    findings: list[Finding]
    """The findings, most important first."""


def audit_pair(
    prior: PlanVersion | None, current: PlanVersion, earlier: Sequence[PlanVersion] = ()
) -> PairAudit:
    """Audit `current` against `prior`. Without a prior version, check only `current` itself.

    `earlier` holds the versions before `prior`, oldest first, and shows which names came back.
    """
    findings: list[Finding] = []
    details: list[SignalDetail] = []
    gates = uncompared_gates(current)
    if prior:
        matching = match(prior.graph, current.graph)
        fated = fates(prior, current, matching)
        ranked = losses(prior, current, fated)
        changes = Changes(prior, current, matching.counterparts)
        thresholds = Thresholds(changes)
        if prior.gates is not None and current.gates is not None:
            gates = follow_gates(thresholds, fated)
        details = _details(prior, current, fated, ranked)
        findings += loss_findings(changes, fated, ranked)
        findings += [*thresholds.loosened.values(), *changes.findings]
        findings += returned_findings(earlier, prior, current)
        findings += missing_simulation(prior, current)
    band = risk_band(prior, current, gates)
    findings += band_findings(band, gates, current)
    findings += [*_reading_findings(prior, current), *check_version(current, prior)]
    findings = with_causes(findings, gates, band, prior.graph if prior else None)
    report = counted_details(details) | {
        "risk_band": band,
        "gates": [gate.move for gate in gates],
        "not_checked": list(_not_checked(prior, current)),
        "claims": current.claims,
        "source_changed": _source_changed(prior, current),
    }
    known = {field: value for field, value in report.items() if value is not None}
    return PairAudit(PairReport(**known), sorted(findings, key=_importance))


def counted_details(details: list[SignalDetail]) -> dict[str, Any]:
    """Return a report's `details`, with their counts by status and by fate."""
    by_status = Counter(detail.status for detail in details)
    by_fate = Counter(detail.fate for detail in details)
    return {
        "summary": {"prior_total": len(details)} | {name: by_status[name] for name in STATUSES},
        "details": details,
        "fates": {name: by_fate[name] for name in FATES},
    }


def band_not_checked(prior: PlanVersion | None, current: PlanVersion) -> str | None:
    """Say why the risk band was not checked, if it was not."""
    if current.gates is None:
        return f"gates and risk band (no readable {SIMULATION})"
    if prior and prior.gates is None:
        return f"changes of gates and risk band (no readable prior {SIMULATION})"
    return None


def _details(
    prior: PlanVersion, current: PlanVersion, fated: dict[str, Fate], ranked: dict[str, Loss]
) -> list[SignalDetail]:
    by_name = statuses(prior.names, current.signals, current.parameters)
    return [
        SignalDetail(
            prior_name=signal.name,
            prior_kind=signal.kind,
            prior_section=signal.section,
            **by_name[signal.name],
            fate=fated[signal.name].fate,
            successors=fated[signal.name].successors,
            evidence=fated[signal.name].evidence,
            **(asdict(ranked[signal.name]) if signal.name in ranked else {}),
        )
        for signal in prior.signals
    ]


def _reading_findings(prior: PlanVersion | None, current: PlanVersion) -> Iterator[Finding]:
    yield from (unreadable(error, name) for name, error in current.files.errors.items())
    for name, error in prior.files.errors.items() if prior else ():
        if name != DIGEST:  # The audit can do without the prior's digest.
            yield unreadable(error, f"prior {name}")
    if not current.signals and not (prior and prior.signals):
        yield NOTHING_CHECKED.finding(PARAMETERS, "the plan declares no signal", **current.place())


def _importance(finding: Finding) -> tuple[int, str]:
    return _FIRST.index(finding.rule) if finding.rule in _FIRST else len(_FIRST), finding.severity


def _not_checked(prior: PlanVersion | None, current: PlanVersion) -> Iterator[str]:
    if prior is None:
        yield "losses and changes (no prior version)"
    if _source_changed(prior, current):
        yield "the extraction alone (the digest itself changed, which may explain any difference)"
    if band := band_not_checked(prior, current):
        yield band
    gates = (current.gates or {}).values()
    if unrated := [gate.name for gate in gates if gate.pass_rate is None]:
        yield f"{listed(unrated)} (no pass rate)"
    if unmeasured := [g.name for g in gates if g.pass_rate is not None and g.varies is None]:
        yield f"whether {listed(unmeasured)} can fail (not among the simulation's outputs)"
    if current.ranges is None and current.gates:
        yield f"ranges, and what the gates can come to (no readable {BOUNDS})"
    if current.claims is None:
        yield "source claims (no readable digest)"


def _source_changed(prior: PlanVersion | None, current: PlanVersion) -> bool | None:
    """Compare what the two sources say, so that layout and a ledger at the end do not count."""
    if not (prior and prior.source and current.source):
        return None
    before, after = (
        [s.text for s in source.statements] for source in (prior.source, current.source)
    )
    return before != after

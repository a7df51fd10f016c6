"""The audit of one version of a plan against the one before it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED, unreadable
from substrate_pipeline.plans.changes import Changes
from substrate_pipeline.plans.claims import Claim, claim_findings, source_claims
from substrate_pipeline.plans.discovery import DIGEST, PARAMETERS, SIMULATION
from substrate_pipeline.plans.drops import drop_findings
from substrate_pipeline.plans.fates import FATES, fates
from substrate_pipeline.plans.gate_checks import gate_findings
from substrate_pipeline.plans.gate_moves import GateMove, gate_moves
from substrate_pipeline.plans.gates import is_failing, plan_gates
from substrate_pipeline.plans.ledger import signal_ledgers
from substrate_pipeline.plans.losses import loss_findings, losses, returned_findings
from substrate_pipeline.plans.matching import match
from substrate_pipeline.plans.phrases import listed
from substrate_pipeline.plans.plan_files import PlanFiles, files_at, problems, read_plan_file
from substrate_pipeline.plans.risk_band import RiskBand, band_findings, risk_band
from substrate_pipeline.plans.snapshot import Snapshot, snapshot
from substrate_pipeline.plans.status import statuses, summary

_FIRST = ("unreadable_input", "risk_band_unearned", "risk_band_changed", "failing_gate_removed")


@dataclass(frozen=True, slots=True)
class PairAudit:
    findings: list[Finding]
    """Most important first."""
    risk_band: RiskBand
    claims: list[Claim] | None
    not_checked: list[str]
    details: list[dict[str, Any]] = field(default_factory=list)
    gates: list[GateMove] = field(default_factory=list)

    def report(self) -> dict[str, Any]:
        """PlanExe's `summary` and `details`, and what is known beyond the names."""
        counts = Counter(detail["fate"] for detail in self.details)
        report = {
            "summary": summary(self.details),
            "details": self.details,
            "fates": {fate: counts[fate] for fate in FATES},
            "risk_band": asdict(self.risk_band),
            "gates": [asdict(move) | {"failing": is_failing(move.after)} for move in self.gates],
            "not_checked": self.not_checked,
        }
        return report | ({} if self.claims is None else {"claims": [*map(asdict, self.claims)]})


def audit_files(prior: Path | None, current: Path, digest: Path | None = None) -> PairAudit:
    """Audit one pair. Each is a `parameters.json`, or its folder, which brings the sibling files.

    Without `prior`, only the checks that need no earlier version are made.
    """
    paths = {"current": files_at(current) | ({DIGEST: digest} if digest else {})}
    if prior:
        paths["prior"] = {name: path for name, path in files_at(prior).items() if name != DIGEST}
    files = PlanFiles.of(
        read_plan_file("plan", version, name, path)
        for version, named in paths.items()
        for name, path in named.items()
    )
    if digest and (error := problems(files).get(DIGEST)):
        raise error
    tables = files, signal_ledgers(files), plan_gates(files), source_claims(files)
    return audit_pair(snapshot("prior", *tables) if prior else None, snapshot("current", *tables))


def audit_pair(
    prior: Snapshot | None, current: Snapshot, earlier: Sequence[Snapshot] = ()
) -> PairAudit:
    """`earlier` holds the versions before `prior`, oldest first."""
    findings: list[Finding] = []
    details: list[dict[str, Any]] = []
    moves = [GateMove(None, n, None, r, "uncompared", "") for n, r in current.pass_rates.items()]
    if prior:
        matching = match(prior.graph, current.graph)
        fated = fates(prior, current, matching)
        ranked = losses(prior, current, fated)
        changes = Changes(prior, current, matching.counterparts)
        if prior.gates is not None and current.gates is not None:
            moves = gate_moves(changes, fated)
        details = statuses(prior.signals, current.signals, current.parameters, current.drops)
        for detail in details:
            name = detail["prior_name"]
            detail |= asdict(fated[name]) | (asdict(ranked[name]) if name in ranked else {})
        findings += loss_findings(prior, current, fated, ranked)
        findings += changes.findings
        findings += returned_findings(earlier, prior, current)
    band = risk_band(prior, current, moves)
    if current.gates is not None:
        findings += band_findings(band, moves, current.paths[SIMULATION])
    findings += [*_reading_findings(prior, current), *_own_findings(current)]
    findings.sort(key=_importance)
    not_checked = list(_not_checked(prior, current))
    return PairAudit(findings, band, current.claims, not_checked, details, moves)


def _own_findings(current: Snapshot) -> Iterator[Finding]:
    yield from drop_findings(current.parameters, current.drops, current.paths[PARAMETERS])
    yield from gate_findings(current)
    if current.claims is not None:
        yield from claim_findings(current.claims, current.paths[DIGEST])


def _reading_findings(prior: Snapshot | None, current: Snapshot) -> Iterator[Finding]:
    yield from (unreadable(error, name) for name, error in current.problems.items())
    if prior:
        needed = {name: error for name, error in prior.problems.items() if name != DIGEST}
        yield from (unreadable(error, f"prior {name}") for name, error in needed.items())
    if not current.signals and not (prior and prior.signals):
        file = current.paths[PARAMETERS]
        yield NOTHING_CHECKED.finding(PARAMETERS, "the plan declares no signal", file=file)


def _importance(finding: Finding) -> tuple[int, str]:
    return _FIRST.index(finding.rule) if finding.rule in _FIRST else len(_FIRST), finding.severity


def _not_checked(prior: Snapshot | None, current: Snapshot) -> Iterator[str]:
    if prior is None:
        yield "losses and changes (no prior version)"
    if current.gates is None:
        yield f"gates and risk band (no readable {SIMULATION})"
    elif prior and prior.gates is None:
        yield f"changes of gates and risk band (no readable prior {SIMULATION})"
    gates = (current.gates or {}).values()
    if unrated := [gate.name for gate in gates if gate.pass_rate is None]:
        yield f"{listed(unrated)} (no pass rate)"
    if unmeasured := [g.name for g in gates if g.pass_rate is not None and g.varies is None]:
        yield f"whether {listed(unmeasured)} can fail (not among the simulation's outputs)"
    if current.claims is None:
        yield "source claims (no readable digest)"

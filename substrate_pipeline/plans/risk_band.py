"""A plan's risk band is that of its worst gate. Why did it change, and was a better one earned?"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.gate_moves import GateMove
from substrate_pipeline.plans.gates import BAND_FLOORS, band_of, is_failing
from substrate_pipeline.plans.phrases import percent
from substrate_pipeline.plans.snapshot import Snapshot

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


@dataclass(frozen=True, slots=True)
class RiskBand:
    before: str | None
    after: str | None
    unearned: bool = False
    causes: list[str] = field(default_factory=list)


def risk_band(prior: Snapshot | None, current: Snapshot, moves: list[GateMove]) -> RiskBand:
    before, after = _band(prior), _band(current)
    if before is None or after is None or before == after:
        return RiskBand(before, after)
    # The causes are the gates that keep the worse of the two versions out of the better band.
    if BAND_FLOORS[after] < BAND_FLOORS[before]:
        rates = {m: m.after for m in moves if m.after is not None and m.after < BAND_FLOORS[before]}
        return RiskBand(before, after, False, [*map(_told, sorted(rates, key=rates.__getitem__))])
    causes = [m for m in moves if m.before is not None and m.before < BAND_FLOORS[after]]
    causes.sort(key=lambda move: not _dodged(move))
    return RiskBand(before, after, any(map(_dodged, causes)), [*map(_told, causes)])


def band_findings(band: RiskBand, moves: list[GateMove], file: str) -> Iterator[Finding]:
    for move in moves:
        if move.prior_name is not None and move.outcome == "removed" and _dodged(move):
            message = f"failing {_told(move)}"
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


def _band(version: Snapshot | None) -> str | None:
    return band_of(min(version.pass_rates.values())) if version and version.pass_rates else None


def _dodged(move: GateMove) -> bool:
    return is_failing(move.before) and move.outcome in ("removed", "rewritten")


def _told(move: GateMove) -> str:
    rates = " → ".join(percent(rate) for rate in (move.before, move.after) if rate is not None)
    return f"gate `{move.prior_name or move.name}` ({rates}) {move.cause}"

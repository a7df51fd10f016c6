"""Signals that are gone, ranked by what depended on them, and signals that came back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.discovery import PARAMETERS
from substrate_pipeline.plans.fates import Fate
from substrate_pipeline.plans.phrases import listed, plain
from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.snapshot import Snapshot
from substrate_pipeline.plans.sourcing import line_stating

SIGNAL_LOST = Rule(
    "signal_lost",
    "plans",
    "error",
    meaning="A prior signal has no successor and no valid explanation. It is only a warning where "
    "the plan's gates are known and the signal neither was nor fed one.",
    advice="Restore it, or record why it went in `dropped_signals`. If it was lost in extraction, "
    "extract again with the Prior Signal Ledger; if before, repair the digest.",
)
SIGNAL_REWORKED = Rule(
    "signal_reworked",
    "plans",
    "warning",
    meaning="A prior signal is gone, and only a relative is left: the same subject, but another "
    "quantity or role.",
    advice="Check that the relative answers the same question. If so, record the drop as "
    "`replaced_by`; if not, restore the signal.",
)
SIGNAL_RETURNED = Rule(
    "signal_returned",
    "plans",
    "warning",
    meaning="A name that an earlier version had, and the prior one lacked, is back.",
    advice="Extraction is unstable here. Give it the Prior Signal Ledger, and check that the name "
    "still means what it did.",
)


@dataclass(frozen=True, slots=True)
class Loss:
    """What depended on a lost or reworked signal, and where it went missing."""

    calculations: list[str]
    gates: list[str]
    lost_at: str | None
    """`in extraction` or `before extraction`; None if only reworked, or without a digest."""
    digest_line: int | None


def losses(prior: Snapshot, current: Snapshot, fates: dict[str, Fate]) -> dict[str, Loss]:
    """The lost and the reworked signals, those that most gates and calculations needed first."""
    found = {}
    for signal in prior.signals:
        if (fate := fates[signal.name].fate) not in ("lost", "reworked"):
            continue
        name, line, lost_at = signal.output_name or signal.name, None, None
        if fate == "lost" and current.digest:
            line = line_stating(prior.graph.quantities[name], prior.graph, current.digest)
            lost_at = "in extraction" if line else "before extraction"
        found[signal.name] = Loss(prior.graph.downstream(name), prior.gates_on(name), lost_at, line)
    ranked = sorted(found, key=lambda n: (-len(found[n].gates), -len(found[n].calculations)))
    return {name: found[name] for name in ranked}


def loss_findings(
    prior: Snapshot, current: Snapshot, fates: dict[str, Fate], ranked: dict[str, Loss]
) -> Iterator[Finding]:
    for name, loss in ranked.items():
        quantity, fate = prior.graph.named[name], fates[name]
        details = {"file": current.paths[PARAMETERS], "before": plain(quantity.value)}
        described = f"`{name}`{_dependents(quantity, loss)}"
        if fate.fate == "reworked":
            message = f"reworked {described}; the nearest left is {listed(fate.successors[:1])}"
            yield SIGNAL_REWORKED.finding(name, message, **details)
            continue
        matters = prior.gates is None or loss.gates or quantity.role == "gate"
        severity = "error" if matters else "warning"
        message = f"lost {described}{_where_lost(name, loss, current)}"
        yield SIGNAL_LOST.finding(name, message, severity=severity, **details)


def returned_findings(
    earlier: Sequence[Snapshot], prior: Snapshot, current: Snapshot
) -> Iterator[Finding]:
    last_seen = {name: version.version for version in earlier for name in version.names}
    for name in sorted((current.names - prior.names) & last_seen.keys()):
        message = f"`{name}` is back after a gap; version {last_seen[name]} last had it"
        yield SIGNAL_RETURNED.finding(name, message, file=current.paths[PARAMETERS])


def _dependents(quantity: Quantity, loss: Loss) -> str:
    if quantity.role == "gate":
        return ", which was an unmodelled gate"
    if loss.gates and loss.gates[0] in quantity.names:
        return ", which was a gate"
    if loss.gates:
        return f", which fed gate{'s' * (len(loss.gates) > 1)} {listed(loss.gates)}"
    return f", which fed {listed(loss.calculations)}" if loss.calculations else ""


def _where_lost(name: str, loss: Loss, current: Snapshot) -> str:
    dangling = "; a formula still uses it" if name in current.graph.uses else ""
    if loss.digest_line:
        return f"{dangling}; lost in extraction (digest line {loss.digest_line} states it)"
    return dangling + ("; lost before extraction (not in the digest)" if loss.lost_at else "")

"""Comparing versions: one against the one before it, and all versions of a plan in turn."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from substrate_pipeline.comparing.files import natural_order
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED, unreadable
from substrate_pipeline.plans.causes import with_causes
from substrate_pipeline.plans.changes import Changes
from substrate_pipeline.plans.checks.version import check_version
from substrate_pipeline.plans.fates import Fate, fates
from substrate_pipeline.plans.losses import Loss, loss_findings, losses, returned_findings
from substrate_pipeline.plans.matching import match
from substrate_pipeline.plans.measures import pair_measures
from substrate_pipeline.plans.model import FATES, STATUSES, Signal
from substrate_pipeline.plans.profile import Compared, PlanVersion, Profile
from substrate_pipeline.plans.risk_band import (
    band_findings,
    follow_gates,
    missing_simulation,
    risk_band,
    uncompared_gates,
)
from substrate_pipeline.plans.tables import PreservationAudits
from substrate_pipeline.plans.text.formatting import listed
from substrate_pipeline.plans.thresholds import Thresholds
from substrate_pipeline.results.comparison import PairTally
from substrate_pipeline.results.plans import PairReport, RiskBand, SignalDetail, VersionPair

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
    own: Compared | None = None
    """What the profile gave, if it compared the versions itself."""


@dataclass(frozen=True, slots=True)
class PlanAudit:
    """The audit of each readable version of a plan against the readable one before it."""

    table: pl.DataFrame
    """The rows of `PreservationAudits`."""
    findings: list[Finding]
    """The findings of all pairs, oldest first. Each names the version that brought it."""
    pairs: list[VersionPair]
    signal_map: dict[str, dict[str, str]]
    """For each name and version, `new`, `returned` or the name's fate in that version.

    A version has no entry if neither it nor the one before it declares the name.
    """
    tally: PairTally | None = None
    """The counts and measures of the last pair."""
    newest: PlanVersion | None = None
    """The last readable version."""


def audit_pair(
    prior: PlanVersion | None, current: PlanVersion, earlier: Sequence[PlanVersion] = ()
) -> PairAudit:
    """Audit `current` against `prior`. Without a prior version, check only `current` itself.

    `earlier` holds the versions before `prior`, oldest first, and shows which names came back.
    """
    if own := current.profile.compare(prior.files if prior else None, current.files):
        return _own_audit(own, current.profile)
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
        findings += [
            *returned_findings(earlier, prior, current),
            *missing_simulation(prior, current),
        ]
    band = risk_band(prior, current, gates)
    findings += band_findings(band, gates, current)
    findings += [*_reading_findings(prior, current), *check_version(current, prior)]
    findings = with_causes(findings, gates, band, prior.graph if prior else None)

    build = partial(
        _report,
        details,
        risk_band=band,
        gates=[gate.move for gate in gates],
        not_checked=list(_not_checked(prior, current)),
    )
    known: dict[str, Any] = {
        "claims": current.claims,
        "source_changed": _source_changed(prior, current),
    }
    report = build(**{field: value for field, value in known.items() if value is not None})
    return PairAudit(report, sorted(findings, key=_importance))


def audit_plan(
    plan: str, versions: Sequence[PlanVersion], unreadable_versions: Sequence[Finding] = ()
) -> PlanAudit:
    """Audit each of a plan's readable versions, given oldest first, against the one before it.

    `unreadable_versions` are the findings about the versions that had to be left out.
    """
    findings = list(unreadable_versions)
    pairs: list[VersionPair] = []
    tally = None
    # A first version is only a baseline, unless there is nothing to compare it with.
    for index in range(len(versions) > 1, len(versions)):
        prior, current = versions[index - 1] if index else None, versions[index]
        audit = audit_pair(prior, current, versions[: max(0, index - 1)])
        findings += [replace(finding, version=current.version) for finding in audit.findings]
        if prior:
            pairs.append(_version_pair(plan, prior, current, audit.report))
        if prior and current is versions[-1]:
            tally = as_compared(audit, prior, current).tally(plan, current.profile.name)
    findings.sort(key=lambda finding: natural_order(finding.version or ""))
    table = PreservationAudits.of(_row(pair, detail) for pair in pairs for detail in pair.details)
    newest = versions[-1] if versions else None
    return PlanAudit(table, findings, pairs, _signal_map(versions, pairs), tally, newest)


def as_compared(audit: PairAudit, prior: PlanVersion, current: PlanVersion) -> Compared:
    """Return the audit of a pair with its measures, as a comparison of batches needs it."""
    report = audit.report
    return audit.own or Compared(
        audit.findings,
        list(report.not_checked),
        report.summary,
        pair_measures(prior, current),
        report.source_changed,
    )


def _own_audit(own: Compared, profile: Profile) -> PairAudit:
    report = _report(
        list(own.details),
        risk_band=RiskBand(before=None, after=None, unearned=False, causes=[]),
        gates=[],
        not_checked=own.not_checked,
        source_changed=own.source_changed,
    )
    return PairAudit(report, profile.with_causes(own.findings), own)


def _report(details: list[SignalDetail], **fields: Any) -> PairReport:
    status_counts = Counter(detail.status for detail in details)
    fate_counts = Counter(detail.fate for detail in details)
    return PairReport(
        summary={"prior_total": len(details)} | {name: status_counts[name] for name in STATUSES},
        details=details,
        fates={name: fate_counts[name] for name in FATES},
        **fields,
    )


def _details(
    prior: PlanVersion, current: PlanVersion, fated: dict[str, Fate], ranked: dict[str, Loss]
) -> list[SignalDetail]:
    kinds = {signal.name: signal.kind for signal in current.signals}
    details = [
        _detail(s, kinds.get(s.name), fated[s.name], ranked.get(s.name)) for s in prior.signals
    ]
    return current.profile.with_statuses(details, current)


def _detail(signal: Signal, kind_now: str | None, fate: Fate, loss: Loss | None) -> SignalDetail:
    build = partial(
        SignalDetail,
        prior_name=signal.name,
        prior_kind=signal.kind,
        prior_section=signal.section,
        status=f"preserved_by_{kind_now}" if kind_now else "absent_unexplained",
        fate=fate.fate,
        successors=fate.successors,
        evidence=fate.evidence,
    )
    if loss is None:
        return build()
    return build(
        calculations=loss.calculations,
        gates=loss.gates,
        lost_at=loss.lost_at,
        digest_line=loss.source_line,
    )


def _reading_findings(prior: PlanVersion | None, current: PlanVersion) -> Iterator[Finding]:
    yield from (unreadable(error, name) for name, error in current.files.errors.items())
    if prior:
        for name, error in prior.files.errors.items():
            if name != prior.profile.source_file:  # The audit can do without the prior's source.
                yield unreadable(error, f"prior {name}")
    if not current.signals and not (prior and prior.signals):
        subject = current.profile.main_file
        yield NOTHING_CHECKED.finding(subject, "the plan declares no signal", **current.place())


def _importance(finding: Finding) -> tuple[int, str]:
    return _FIRST.index(finding.rule) if finding.rule in _FIRST else len(_FIRST), finding.severity


def _not_checked(prior: PlanVersion | None, current: PlanVersion) -> Iterator[str]:
    if prior is None:
        yield "losses and changes (no prior version)"
    if _source_changed(prior, current):
        noun = current.profile.source_noun
        yield f"the extraction alone (the {noun} itself changed, which may explain any difference)"
    if band := _band_not_checked(prior, current):
        yield band
    gates = (current.gates or {}).values()
    if unrated := [gate.name for gate in gates if gate.pass_rate is None]:
        yield f"{listed(unrated)} (no pass rate)"
    if unmeasured := [g.name for g in gates if g.pass_rate is not None and g.varies is None]:
        yield f"whether {listed(unmeasured)} can fail (not among the simulation's outputs)"
    if current.ranges is None and current.gates and current.profile.ranges_file:
        yield f"ranges, and what the gates can come to (no readable {current.profile.ranges_file})"
    if current.claims is None and current.profile.source_file:
        yield f"source claims (no readable {current.profile.source_noun})"


def _source_changed(prior: PlanVersion | None, current: PlanVersion) -> bool | None:
    """Compare what the two sources say, so that layout and a ledger at the end do not count."""
    if not (prior and prior.source and current.source):
        return None
    before, after = (
        [s.text for s in source.statements] for source in (prior.source, current.source)
    )
    return before != after


def _band_not_checked(prior: PlanVersion | None, current: PlanVersion) -> str | None:
    """Say why the risk band was not checked. A layout without gates has no band to check."""
    if not (file := current.profile.gates_file):
        return None
    if current.gates is None:
        return f"gates and risk band (no readable {file})"
    if prior and prior.gates is None:
        return f"changes of gates and risk band (no readable prior {file})"
    return None


def _version_pair(
    plan: str, prior: PlanVersion, current: PlanVersion, report: PairReport
) -> VersionPair:
    build = partial(
        VersionPair,
        plan=plan,
        prior_version=prior.version,
        current_version=current.version,
        profile=current.profile.name,
        **{field: getattr(report, field) for field in report.model_fields_set},
    )
    reason = _band_not_checked(prior, current)
    return build(band_not_checked=reason) if reason else build()


def _row(pair: VersionPair, detail: SignalDetail) -> dict[str, object]:
    return {
        **dict(detail),
        "plan": pair.plan,
        "prior_version": pair.prior_version,
        "current_version": pair.current_version,
        "candidates": [candidate.id for candidate in detail.candidates],
        "jaccard": detail.candidates[0].jaccard if detail.candidates else None,
    }


def _signal_map(
    versions: Sequence[PlanVersion], pairs: list[VersionPair]
) -> dict[str, dict[str, str]]:
    fates_in = {p.current_version: {d.prior_name: d.fate for d in p.details} for p in pairs}
    states: dict[str, dict[str, str]] = {}
    for version in versions:
        arrivals = {s.name: "returned" if s.name in states else "new" for s in version.signals}
        for name, state in (arrivals | fates_in.get(version.version, {})).items():
            states.setdefault(name, {})[version.version] = state
    return dict(sorted(states.items()))

"""The tables of one plan or file, each made from those before it.

plan_files ─► signal_ledgers, plan_gates, source_claims ─► preservation_audits

A table, or a JSON or YAML file, has no gates or claims.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeVar

import polars as pl

from substrate_pipeline.comparing.causes import with_causes
from substrate_pipeline.comparing.files import (
    MISSING,
    File,
    VersionFiles,
    file_missing,
    natural_order,
)
from substrate_pipeline.comparing.findings import DocumentPair
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.profile import Profile
from substrate_pipeline.comparing.tables import TableProfile
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import unreadable
from substrate_pipeline.pipeline.plan.documents import value_fates, value_signals
from substrate_pipeline.pipeline.plan.tables import StoredTable
from substrate_pipeline.plans.audit import audit_pair, band_not_checked, counted_details
from substrate_pipeline.plans.model import Gate, Signal
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import PARAMETERS, SIMULATION, parse_simulation
from substrate_pipeline.plans.planexe.gates import gates_of
from substrate_pipeline.plans.profile import PLANEXE, with_measures
from substrate_pipeline.plans.tables import (
    PlanGates,
    PreservationAudits,
    SignalLedgers,
    SourceClaims,
)
from substrate_pipeline.results.comparison import PairTally
from substrate_pipeline.results.plans import Claim, SignalDetail, VersionPair

_Row = TypeVar("_Row")


@dataclass
class PlanAudit:
    """The audit of each readable version against the readable one before it."""

    plan: str
    findings: list[Finding] = field(default_factory=list)
    """The findings of all pairs, oldest first. Each names the version that brought it."""
    pairs: list[VersionPair] = field(default_factory=list)
    signal_map: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each name and version, `new`, `returned` or the name's fate in that version.

    A version has no entry if neither it nor the one before it declares the name.
    """
    tally: PairTally | None = None
    """The counts and measures of the last pair."""
    last_readable: str | None = None
    newest: PlanVersion | None = None
    """The last readable version, if this is a plan."""

    @property
    def table(self) -> pl.DataFrame:
        """The rows of `PreservationAudits`."""
        return PreservationAudits.of(_row(pair, it) for pair in self.pairs for it in pair.details)

    def add(self, version: str, findings: Iterable[Finding]) -> None:
        """Add the findings that a version brought."""
        self.findings += [replace(finding, version=version) for finding in findings]

    def add_pair(self, prior: str, current: str, profile: str, **report: Any) -> None:
        """Add the report on two versions."""
        names = {"prior_version": prior, "current_version": current, "profile": profile}
        self.pairs.append(VersionPair(plan=self.plan, **names, **report))


def signal_ledgers(files: pl.DataFrame, profile: Profile = PLANEXE) -> pl.DataFrame:
    """Return the rows of `SignalLedgers` for one plan's rows of `PlanFiles`."""
    return SignalLedgers.of(
        {"plan": files["plan"][0], "version": version.version, **asdict(signal)}
        for version in _versions_with(profile.main_file, files)
        for signal in _signals(version, profile)
    )


def _signals(version: VersionFiles, profile: Profile) -> Iterable[Signal]:
    if isinstance(profile, TableProfile):
        return StoredTable.of(version, profile).signals()
    if isinstance(profile, Generic):
        return value_signals(profile.document(version))
    return PlanVersion(version).signals


def plan_gates(files: pl.DataFrame, profile: Profile = PLANEXE) -> pl.DataFrame:
    """Return the rows of `PlanGates` for one plan's rows of `PlanFiles`."""
    return PlanGates.of(
        {"plan": files["plan"][0], "version": version.version, **asdict(gate)}
        for version in (_versions_with(SIMULATION, files) if profile is PLANEXE else ())
        for gate in gates_of(parse_simulation(version.texts[SIMULATION], SIMULATION))
    )


def source_claims(files: pl.DataFrame, profile: Profile = PLANEXE) -> pl.DataFrame:
    """Return the rows of `SourceClaims` for one plan's rows of `PlanFiles`."""
    return SourceClaims.of(
        {"plan": files["plan"][0], "version": version.version, **dict(claim)}
        for version in (_versions_with(PARAMETERS, files) if profile is PLANEXE else ())
        for claim in PlanVersion(version).claims or ()
    )


def audit_versions(
    files: pl.DataFrame,
    ledgers: pl.DataFrame,
    gates: pl.DataFrame,
    claims: pl.DataFrame,
    profile: Profile = PLANEXE,
) -> PlanAudit:
    """Audit one plan from its four tables. A version with an unusable main file is a finding."""
    audit = PlanAudit(files["plan"][0] if files.height else "")
    signals, versions = _by_version(Signal, ledgers), _by_version(File, files)
    readable: dict[str, VersionFiles] = {}
    for name in sorted(versions, key=natural_order):
        version = VersionFiles(name, versions[name])
        if not (error := version.errors.get(profile.main_file)):
            readable[name], audit.last_readable = version, name
        elif error.problem == MISSING:
            audit.add(name, [file_missing(audit.plan, error.file)])
        else:
            audit.add(name, [unreadable(error, f"{name}/{profile.main_file}")])
    if isinstance(profile, Generic):
        _audit_documents(audit, list(readable.values()), profile)
    elif isinstance(profile, TableProfile):
        _audit_tables(audit, list(readable.values()), profile)
    else:
        gates_in, claims_in = _by_version(Gate, gates), _by_version(Claim, claims)
        plans = [
            PlanVersion.stored(it, signals[n], gates_in[n], claims_in[n])
            for n, it in readable.items()
        ]
        _audit_plans(audit, plans)
    audit.findings.sort(key=lambda finding: natural_order(finding.version or ""))
    audit.signal_map = _signal_map({name: signals[name] for name in readable}, audit.pairs)
    return audit


def audit_table(files: pl.DataFrame, profile: Profile = PLANEXE) -> PlanAudit:
    """Audit one plan from its rows of `PlanFiles` alone."""
    ledgers, gates, claims = (
        make(files, profile) for make in (signal_ledgers, plan_gates, source_claims)
    )
    return audit_versions(files, ledgers, gates, claims, profile)


def _audit_plans(audit: PlanAudit, versions: Sequence[PlanVersion]) -> None:
    audit.newest = versions[-1] if versions else None
    # A first version is only a baseline, unless there is nothing to compare it with.
    if len(versions) == 1:
        audit.add(versions[0].version, audit_pair(None, versions[0]).findings)
    for index, (prior, current) in enumerate(pairwise(versions)):
        made = audit_pair(prior, current, earlier=versions[:index])
        report = made.report.given()
        if reason := band_not_checked(prior, current):
            report["band_not_checked"] = reason
        audit.add(current.version, made.findings)
        audit.add_pair(prior.version, current.version, PLANEXE.name, **report)
        if current is audit.newest:
            audit.tally = with_measures(made, prior, current).tally(audit.plan)


def _audit_documents(audit: PlanAudit, versions: Sequence[VersionFiles], profile: Generic) -> None:
    def add(version: VersionFiles, findings: list[Finding]) -> None:
        audit.add(version.version, with_causes([("", it) for it in findings], named=False))

    if len(versions) == 1:
        add(versions[0], profile.check(versions[0], profile.document(versions[0])))
    for old, new in pairwise(versions):
        pair = DocumentPair(profile.document(old), profile.document(new))
        made, report = profile.judge(pair, old, new), counted_details(list(value_fates(pair)))
        report |= {"not_checked": made.not_checked, "source_changed": made.source_changed}
        add(new, made.findings)
        audit.add_pair(old.version, new.version, profile.name, **report)
        audit.tally = made.tally(audit.plan)


def _audit_tables(
    audit: PlanAudit, versions: Sequence[VersionFiles], profile: TableProfile
) -> None:
    for old, new in pairwise(versions):
        before, after = (StoredTable.of(it, profile) for it in (old, new))
        made = after.compared_with(before, new.paths[profile.main_file])
        report = counted_details(list(after.fates(before, made)))
        audit.add(new.version, made.findings)
        audit.add_pair(
            old.version, new.version, profile.name, **report, not_checked=made.not_checked
        )
        audit.tally = made.tally(audit.plan)


def _signal_map(
    signals: dict[str, list[Signal]], pairs: list[VersionPair]
) -> dict[str, dict[str, str]]:
    fates_in = {p.current_version: {d.prior_name: d.fate for d in p.details} for p in pairs}
    states: dict[str, dict[str, str]] = {}
    for version, declared in signals.items():
        arrivals = {s.name: "returned" if s.name in states else "new" for s in declared}
        for name, state in (arrivals | fates_in.get(version, {})).items():
            states.setdefault(name, {})[version] = state
    return dict(sorted(states.items()))


def _row(pair: VersionPair, detail: SignalDetail) -> dict[str, object]:
    return {
        **dict(detail),
        "plan": pair.plan,
        "prior_version": pair.prior_version,
        "current_version": pair.current_version,
        "candidates": [candidate.id for candidate in detail.candidates],
        "jaccard": detail.candidates[0].jaccard if detail.candidates else None,
    }


def _versions_with(name: str, files: pl.DataFrame) -> Iterator[VersionFiles]:
    """Yield each version in which the file of this name is usable."""
    versions = (VersionFiles(*it) for it in _by_version(File, files).items())
    return (version for version in versions if name in version.texts)


def _by_version(record: Callable[..., _Row], table: pl.DataFrame) -> dict[str, list[_Row]]:
    """Return the rows of one plan's table as records, grouped by version."""
    grouped: dict[str, list[_Row]] = defaultdict(list)
    for row in table.drop("plan").iter_rows(named=True):
        grouped[row.pop("version")].append(record(**row))
    return grouped

"""What the pipeline and the commands use of the plan lane, whatever the plan's layout.

Each table is made from the tables above it:

    plan_files ─► signal_ledgers, plan_gates, source_claims ─► audit_versions

Each function takes a `profile`, which is PlanExe's by default.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

import polars as pl

from substrate_pipeline.comparing.files import (
    MISSING,
    PlanFile,
    VersionFiles,
    file_missing,
    natural_order,
    paths_at,
    read_file,
)
from substrate_pipeline.errors import InputError
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import unreadable
from substrate_pipeline.plans.compare import PairAudit, PlanAudit, audit_pair, audit_plan
from substrate_pipeline.plans.discovery import PLANEXE
from substrate_pipeline.plans.model import Gate, Signal
from substrate_pipeline.plans.profile import Extracted, PlanVersion, Profile
from substrate_pipeline.plans.tables import (
    PlanFiles,
    PlanGates,
    PreservationAudits,
    SignalLedgers,
    SourceClaims,
)
from substrate_pipeline.plans.versions import sealed_versions
from substrate_pipeline.results.plans import Claim

__all__ = [
    "DEFAULT_PROFILE",
    "PairAudit",
    "PlanAudit",
    "PlanFiles",
    "PlanGates",
    "PreservationAudits",
    "Profile",
    "SignalLedgers",
    "SourceClaims",
    "audit_files",
    "audit_table",
    "audit_versions",
    "ledger_claims",
    "ledger_records",
    "natural_order",
    "plan_gates",
    "read_version",
    "signal_ledgers",
    "source_claims",
]

DEFAULT_PROFILE: Profile = PLANEXE
"""Its `file_names` are the files to watch, and its `main_file` declares the signals."""

_Row = TypeVar("_Row")


def signal_ledgers(files: pl.DataFrame, *, profile: Profile = DEFAULT_PROFILE) -> pl.DataFrame:
    """Return the rows of `SignalLedgers` for the rows of `PlanFiles`."""
    return SignalLedgers.of(
        {"plan": plan, "version": version.version, **asdict(signal)}
        for plan, version in _versions_with(files, profile.main_file)
        for signal in profile.signals(version)
    )


def plan_gates(files: pl.DataFrame, *, profile: Profile = DEFAULT_PROFILE) -> pl.DataFrame:
    """Return the rows of `PlanGates` for the rows of `PlanFiles`."""
    return PlanGates.of(
        {"plan": plan, "version": version.version, **asdict(gate)}
        for plan, version in _versions_with(files, profile.gates_file)
        for gate in profile.gates(version)
    )


def source_claims(files: pl.DataFrame, *, profile: Profile = DEFAULT_PROFILE) -> pl.DataFrame:
    """Return the rows of `SourceClaims` for the rows of `PlanFiles`."""
    return SourceClaims.of(
        {"plan": plan, "version": version.version, **dict(claim)}
        for plan, version in _versions_with(files, profile.main_file, profile.source_file)
        for claim in profile.claims(version)
    )


def audit_versions(
    files: pl.DataFrame,
    ledgers: pl.DataFrame,
    gates: pl.DataFrame,
    claims: pl.DataFrame,
    *,
    profile: Profile = DEFAULT_PROFILE,
) -> PlanAudit:
    """Audit one plan from its four tables. A version with an unusable main file is a finding."""
    signals_in = _by_version(Signal, ledgers)
    gates_in, claims_in = _by_version(Gate, gates), _by_version(Claim, claims)
    files_in = _by_version(PlanFile, files)
    readable: list[PlanVersion] = []
    left_out: list[Finding] = []
    plan = files["plan"][0] if files.height else ""
    for name in sorted(files_in, key=natural_order):
        stored = Extracted(
            signals_in.get(name, []), gates_in.get(name, []), claims_in.get(name, [])
        )
        try:
            readable.append(profile.read(VersionFiles(name, files_in[name]), stored))
        except InputError as error:
            left_out.append(
                file_missing(plan, error.file, name)
                if error.problem == MISSING
                else unreadable(error, f"{name}/{profile.main_file}", name)
            )
    return audit_plan(plan, readable, left_out)


def audit_table(files: pl.DataFrame, *, profile: Profile = DEFAULT_PROFILE) -> PlanAudit:
    """Audit one plan from its rows of `PlanFiles` alone."""
    tables = (make(files, profile=profile) for make in (signal_ledgers, plan_gates, source_claims))
    return audit_versions(files, *tables, profile=profile)


def read_version(path: Path, *, profile: Profile = DEFAULT_PROFILE) -> PlanVersion:
    """Read the version in a folder, or in a main file alone. Raise `InputError` if unusable."""
    files = _read_files(paths_at(path, profile.file_names), profile)
    return profile.read(VersionFiles(path.parent.name, files))


def audit_files(
    prior: Path | None,
    current: Path,
    source: Path | None = None,
    *,
    profile: Profile = DEFAULT_PROFILE,
) -> PairAudit:
    """Audit one pair. Each path is a main file alone, or a folder with all of a version's files.

    Without `prior`, only the checks that need no earlier version are made. `source` is read in
    place of the current version's source text. An unusable main file or `source` raises
    `InputError`.
    """
    paths = paths_at(current, profile.file_names)
    if source and not profile.source_file:
        raise InputError("a plan of this layout has no source text", source)
    if source and profile.source_file:
        paths[profile.source_file] = source
    sides = [paths_at(prior, profile.file_names), paths] if prior else [paths]
    *before, files = sealed_versions([_read_files(side, profile) for side in sides], profile)
    if source and profile.source_file in files.errors:
        raise files.errors[profile.source_file]
    return audit_pair(profile.read(before[0]) if before else None, profile.read(files))


def ledger_records(prior: Path, *, profile: Profile = DEFAULT_PROFILE) -> list[Signal]:
    """Return the signals of a version, sorted by name, for a ledger to list."""
    files = _read_files(paths_at(prior, [profile.main_file]), profile)
    return profile.read(sealed_versions([files], profile)[0]).signals


def ledger_claims(source: Path, *, profile: Profile = DEFAULT_PROFILE) -> list[Claim]:
    """Return the claims of a source text, for a ledger to list. Raise `InputError` if unusable."""
    name = profile.source_file
    if not name:
        raise InputError("a plan of this layout has no source text", source)
    return profile.claims(VersionFiles("next", _read_files({name: source}, profile)))


def _read_files(paths: Mapping[str, Path], profile: Profile) -> list[PlanFile]:
    return [read_file(name, path, profile.parsers[name]) for name, path in paths.items()]


def _versions_with(files: pl.DataFrame, *names: str | None) -> Iterator[tuple[str, VersionFiles]]:
    """Yield the plan and the files of each version in which all the named files are readable."""
    for (plan,), rows in files.group_by("plan", maintain_order=True):
        for name, found in _by_version(PlanFile, rows).items():
            version = VersionFiles(name, found)
            if all(map(version.is_readable, names)):
                yield plan, version


def _by_version(record: Callable[..., _Row], table: pl.DataFrame) -> dict[str, list[_Row]]:
    """Return the rows of one plan's table as records, grouped by version."""
    grouped: dict[str, list[_Row]] = {}
    for row in table.drop("plan").iter_rows(named=True):
        grouped.setdefault(row.pop("version"), []).append(record(**row))
    return grouped

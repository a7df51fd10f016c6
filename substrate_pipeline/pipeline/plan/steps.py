"""The steps from a plan's files to its audits and findings."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from substrate_pipeline.errors import InputError
from substrate_pipeline.files import file_signature, path_text
from substrate_pipeline.findings.finding import Findings, as_table
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.pipeline.steps import Step, StepIO, need, no_settings
from substrate_pipeline.plans.api import (
    DEFAULT_PROFILE,
    PlanFiles,
    PlanGates,
    PreservationAudits,
    SignalLedgers,
    SourceClaims,
    audit_versions,
    natural_order,
    plan_folders,
    plan_gates,
    read_plan_files,
    signal_ledgers,
    source_claims,
)
from substrate_pipeline.results.plans import VersionPair
from substrate_pipeline.store.products import AnyTable, Readable, Saved, WorkTable
from substrate_pipeline.tables import Table

AUDIT_FINDINGS = WorkTable("audit_findings", Findings.dtypes())
"""What auditing each pair of versions found."""


class PlanFindings(Findings):
    """One row per finding about a plan's versions, open or not, before any waiver."""


class ListedFiles(Saved):
    """The files that `plan_files` read, so that a quiet night need not read them."""

    saved_as = "files"
    signature: str
    hashes: dict[str, str]
    """By `<version>/<plan>/<name>`."""


class Audits(Saved):
    """What reports show of a plan's audits."""

    saved_as = "audits"
    hashes: dict[str, str]
    """Those of the files that were audited, as in `ListedFiles`."""
    versions: list[str]
    pairs: list[VersionPair]
    signal_map: dict[str, dict[str, str]]

    @property
    def latest(self) -> VersionPair | None:
        """The newest pair of readable versions."""
        return self.pairs[-1] if self.pairs else None


def edited_files(plan: str, root: Path | None, last: ListedFiles) -> list[str]:
    """Return the files that are new, gone or different since they were listed."""
    folders = _folders(plan, root)
    if _signature(folders) == last.signature:
        return []
    now = _hashes(read_plan_files(plan, folders))
    return sorted(name for name in now | last.hashes if now.get(name) != last.hashes.get(name))


def open_findings(place: Readable, table: AnyTable) -> pl.DataFrame:
    """Return the findings of the latest pair, and of any unreadable version in it or after it."""
    audits = need(place, Audits)
    first = audits.versions.index(audits.latest.prior_version) + 1 if audits.latest else 0
    return place.read(table).filter(pl.col("version").is_in(audits.versions[first:]))


def _read_files(io: StepIO, root: Path | None) -> None:
    folders = _folders(io.name, root)
    # Taken first, so that an edit made while they are read shows on the next night.
    signature = _signature(folders)
    files = read_plan_files(io.name, folders)
    io.publish(PlanFiles, files)
    io.save(ListedFiles(signature=signature, hashes=_hashes(files)))


def _files_changed(io: StepIO, root: Path | None) -> bool:
    return bool(edited_files(io.name, root, need(io, ListedFiles)))


def _folders(plan: str, root: Path | None) -> list[Path]:
    if folders := plan_folders(root, plan) if root else []:
        return folders
    raise InputError(f"no version has a plan called `{plan}`", root)


def _signature(folders: list[Path]) -> str:
    names = DEFAULT_PROFILE.file_names
    return hash_of([(path_text(f), [file_signature(f / name) for name in names]) for f in folders])


def _hashes(files: pl.DataFrame) -> dict[str, str]:
    return dict(files.select(pl.format("{}/{}/{}", "version", "plan", "name"), "digest").rows())


def _extraction(
    table: type[Table], extract: Callable[[pl.DataFrame], pl.DataFrame], version: int
) -> Step[None]:
    return Step(
        outputs=(table,),
        inputs=(PlanFiles,),
        version=version,
        function=lambda io, _: io.publish(table, extract(io.read(PlanFiles))),
        settings=no_settings,
        copied=((PlanFiles, "plan version"),),
    )


def _audit(io: StepIO, _: None) -> None:
    files = io.read(PlanFiles)
    made = audit_versions(files, io.read(SignalLedgers), io.read(PlanGates), io.read(SourceClaims))
    io.publish(PreservationAudits, made.table)
    io.publish(AUDIT_FINDINGS, as_table(made.findings))
    pairs = [pair.model_copy(update={"claims": None}) for pair in made.pairs]
    versions = sorted(set(files["version"]), key=natural_order)
    io.save(
        Audits(hashes=_hashes(files), versions=versions, pairs=pairs, signal_map=made.signal_map)
    )


PLAN_FILES_STEP = Step(
    outputs=(PlanFiles, ListedFiles),
    inputs=(),
    version=1,
    function=_read_files,
    settings=lambda subject: subject.config.plans,
    outside_changed=_files_changed,
)
SIGNAL_LEDGERS = _extraction(SignalLedgers, signal_ledgers, version=2)
PLAN_GATES = _extraction(PlanGates, plan_gates, version=2)
SOURCE_CLAIMS = _extraction(SourceClaims, source_claims, version=2)
PRESERVATION_AUDITS = Step(
    outputs=(PreservationAudits, AUDIT_FINDINGS, Audits),
    inputs=(PlanFiles, SignalLedgers, PlanGates, SourceClaims),
    version=3,
    function=_audit,
    settings=no_settings,
    copied=((PlanFiles, "plan"),),
)
PLAN_FINDINGS = Step(
    outputs=(PlanFindings,),
    inputs=(AUDIT_FINDINGS,),
    version=1,
    function=lambda io, _: io.publish(PlanFindings, io.read(AUDIT_FINDINGS)),
    settings=no_settings,
)

"""The steps from a plan's files to its audits and findings."""

from collections.abc import Callable
from posixpath import basename, dirname, join

import polars as pl

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.tables import Table
from substrate_pipeline.comparing.files import natural_order
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.tables import TableProfile
from substrate_pipeline.findings.finding import Findings, as_table
from substrate_pipeline.pipeline.plan.audits import (
    audit_versions,
    plan_gates,
    signal_ledgers,
    source_claims,
)
from substrate_pipeline.pipeline.plan.tables import table_files
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, need, no_settings
from substrate_pipeline.plans.tables import (
    PlanFiles,
    PlanGates,
    PreservationAudits,
    SignalLedgers,
    SourceClaims,
)
from substrate_pipeline.plans.versions import Plans, Version, files_table, profile_of, signature
from substrate_pipeline.project import plans_of
from substrate_pipeline.results.comparison import PairTally
from substrate_pipeline.results.plans import VersionPair
from substrate_pipeline.store.products import Saved, WorkTable

PROFILE = "profile"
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
    """Those of the files that were audited, as in `ListedFiles`, and that of any profile."""
    versions: list[str]
    pairs: list[VersionPair]
    signal_map: dict[str, dict[str, str]]
    tally: PairTally | None = None
    last_readable: str | None = None
    band: str | None = None
    """The risk band of that version."""

    @property
    def latest(self) -> VersionPair | None:
        """The newest pair of readable versions."""
        return self.pairs[-1] if self.pairs else None


def edited_files(plan: str, plans: Plans, last: ListedFiles) -> list[str]:
    """Return the files that are new, gone or different since they were listed."""
    versions = plans.versions(plan, was_there=True)
    if signature(versions) == last.signature:
        return []
    now = _by_file(_files(plan, plans, versions, compares=False), "digest")
    return sorted(name for name in now | last.hashes if now.get(name) != last.hashes.get(name))


def _files(plan: str, plans: Plans, versions: list[Version], *, compares: bool) -> pl.DataFrame:
    if isinstance(versions[0][1].profile, TableProfile):
        return table_files(plan, versions, plans.choice.layout, compares=compares)
    return files_table(plan, versions)


def _read_files(io: StepIO, plans: Plans) -> None:
    versions = plans.versions(io.name, was_there=bool(io.parts(PlanFiles)))
    # Taken first, so that an edit made while they are read shows on the next night.
    listed = signature(versions)
    files = _files(io.name, plans, versions, compares=True)
    io.publish(PlanFiles, files)
    io.save(ListedFiles(signature=listed, hashes=_by_file(files, "digest")))


def _files_changed(io: StepIO, plans: Plans) -> bool:
    return bool(edited_files(io.name, plans, need(io, ListedFiles)))


def _by_file(files: pl.DataFrame, column: str) -> dict[str, str]:
    """Return a column by each file's path from the plans folder."""
    is_a_file = not files.is_empty() and basename(files["plan"][0]) in files["name"]
    return {
        join(version, dirname(plan) if is_a_file else plan, name): value
        for version, plan, name, value in files.select("version", "plan", "name", column).rows()
    }


def layout_of(subject: Subject) -> Layout:
    """Return the layout that the user's profile gives."""
    return plans_of(subject.config).choice.layout


def _extraction(
    table: type[Table], extract: Callable[..., pl.DataFrame], version: int
) -> Step[Layout]:
    def function(io: StepIO, layout: Layout) -> None:
        files = io.read(PlanFiles)
        io.publish(table, extract(files, profile=profile_of(files, layout)))

    return Step(
        outputs=(table,),
        inputs=(PlanFiles,),
        version=version,
        function=function,
        settings=layout_of,
        copied=((PlanFiles, "plan version"),),
    )


def _audit(io: StepIO, layout: Layout) -> None:
    files = io.read(PlanFiles)
    extracted = io.read(SignalLedgers), io.read(PlanGates), io.read(SourceClaims)
    made = audit_versions(files, *extracted, profile=profile_of(files, layout))
    io.publish(PreservationAudits, made.table)
    io.publish(AUDIT_FINDINGS, as_table(made.findings))
    written = {PROFILE: hash_of(layout)} if layout.model_fields_set else {}
    io.save(
        Audits(
            hashes=_by_file(files, "digest") | written,
            versions=sorted(set(files["version"]), key=natural_order),
            pairs=[pair.model_copy(update={"claims": None}) for pair in made.pairs],
            signal_map=made.signal_map,
            tally=made.tally,
            last_readable=made.last_readable,
            band=made.newest and made.newest.band,
        )
    )


PLAN_FILES_STEP = Step(
    outputs=(PlanFiles, ListedFiles),
    inputs=(),
    version=4,
    function=_read_files,
    settings=lambda subject: plans_of(subject.config),
    outside_changed=_files_changed,
)
SIGNAL_LEDGERS = _extraction(SignalLedgers, signal_ledgers, version=3)
PLAN_GATES = _extraction(PlanGates, plan_gates, version=2)
SOURCE_CLAIMS = _extraction(SourceClaims, source_claims, version=3)
PRESERVATION_AUDITS = Step(
    outputs=(PreservationAudits, AUDIT_FINDINGS, Audits),
    inputs=(PlanFiles, SignalLedgers, PlanGates, SourceClaims),
    version=6,
    function=_audit,
    settings=layout_of,
    copied=((PlanFiles, "plan"),),
)
PLAN_FINDINGS = Step(
    outputs=(PlanFindings,),
    inputs=(AUDIT_FINDINGS,),
    version=1,
    function=lambda io, _: io.publish(PlanFindings, io.read(AUDIT_FINDINGS)),
    settings=no_settings,
)

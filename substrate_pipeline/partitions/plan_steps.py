"""A plan's tables. Each is made again only if the plan's files or the code have changed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from substrate_pipeline.errors import InputError
from substrate_pipeline.files import file_signature
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.partitions.findings import PlanFindings
from substrate_pipeline.partitions.ingredients import changed, code_version
from substrate_pipeline.plans.claims import SourceClaims, source_claims
from substrate_pipeline.plans.discovery import PLAN_FILES, natural_order, plan_folders
from substrate_pipeline.plans.gates import PlanGates, plan_gates
from substrate_pipeline.plans.ledger import SignalLedgers, signal_ledgers
from substrate_pipeline.plans.plan_files import PlanFiles, read_plan_files
from substrate_pipeline.plans.versions import PreservationAudits, audit_versions
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import WHOLE, Partition
from substrate_pipeline.tables import Table

FROM_FILES: dict[type[Table], Callable[[pl.DataFrame], pl.DataFrame]] = {
    SignalLedgers: signal_ledgers,
    PlanGates: plan_gates,
    SourceClaims: source_claims,
}


def folders_of(project: Project, plan: str) -> list[Path]:
    folders = plan_folders(project.config.plans, plan) if project.config.plans else []
    if not folders:
        raise InputError(f"no version has a plan called `{plan}`", project.config.plans)
    return folders


def signature_of(folders: list[Path]) -> str:
    return hash_of([(f, [file_signature(f / name) for name in PLAN_FILES]) for f in folders])


def file_digests(files: pl.DataFrame) -> dict[str, str]:
    return dict(files.select(pl.format("{}/{}/{}", "version", "plan", "name"), "digest").rows())


def observe_plan(project: Project, partition: Partition) -> None:
    folders = folders_of(project, partition.name)
    signature = signature_of(folders)
    partition.publish(PlanFiles, read_plan_files(partition.name, folders), signature=signature)


def changed_since_read(project: Project, partition: Partition) -> list[str]:
    now = read_plan_files(partition.name, folders_of(project, partition.name))
    return changed(file_digests(partition.read(PlanFiles)), file_digests(now))


def extract(partition: Partition, table: type[Table]) -> None:
    stamp = _stamp(partition)
    if _stamp_on(partition, table) != stamp:
        partition.publish(table, FROM_FILES[table](partition.read(PlanFiles)), stamp=stamp)


def audit_plan(partition: Partition) -> dict[str, Any]:
    """Audit the files as `plan_files` last read them, and return what reports show of it."""
    stamp, audit = _stamp(partition), partition.state.load("audit")
    stamps = {_stamp_on(partition, table) for table in (PreservationAudits, PlanFindings)}
    for table in FROM_FILES:
        extract(partition, table)
    if audit is None or stamps | {audit["stamp"]} != {stamp}:
        files = partition.read(PlanFiles)
        made = audit_versions(files, *(partition.read(table) for table in FROM_FILES))
        partition.publish(PlanFindings, as_table(made.findings), stamp=stamp)
        partition.publish(PreservationAudits, made.table, stamp=stamp)
        versions = sorted(set(files["version"]), key=natural_order)
        audit = {"versions": versions, "pairs": made.pairs, "signal_map": made.signal_map}
        partition.state.save("audit", audit | {"stamp": stamp})
    result: dict[str, Any] = partition.state.load("audit")
    return result


def open_findings(partition: Partition, audit: dict[str, Any]) -> pl.DataFrame:
    """Those of the latest pair, and of any unreadable version within it or after it."""
    versions = audit["versions"]
    first = versions.index(audit["pairs"][-1]["prior_version"]) + 1 if audit["pairs"] else 0
    return partition.read(PlanFindings).filter(pl.col("version").is_in(versions[first:]))


def _stamp(partition: Partition) -> str:
    if not partition.parts(PlanFiles):
        raise InputError(f"`{partition.name}` has not been read yet; launch the audit_plan job")
    return hash_of(partition.version(PlanFiles), code_version("plan"))


def _stamp_on(partition: Partition, table: type[Table]) -> str | None:
    return partition.notes(table).get(WHOLE, {}).get("stamp")

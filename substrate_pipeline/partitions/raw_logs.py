"""The `raw_logs` table: a source's files as they are now."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.calls.log_paths import LogFiles, find_logs
from substrate_pipeline.files import describe_os_error, file_signature, path_text
from substrate_pipeline.partitions.ingredients import file_digest
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.tables import Table, holds


class RawLogs(Table):
    """One row per file of a source, and per path that matches no file."""

    file: str = pa.Field(unique=True, description="Its path.")
    size_bytes: int = pa.Field(nullable=True, ge=0, description="Its size.")
    digest: str = pa.Field(nullable=True, str_matches="^[0-9a-f]{32}$", description="Of its bytes.")
    problem: str = pa.Field(nullable=True, description="Why it cannot be read.")

    @pa.dataframe_check
    @classmethod
    def has_a_digest_or_a_problem(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("digest").is_null() != pl.col("problem").is_null())


@dataclass(frozen=True)
class Listing:
    found: LogFiles
    table: pl.DataFrame
    signatures: dict[str, str]

    @property
    def digests(self) -> dict[str, str]:
        return dict(self.table.select("file", pl.coalesce("digest", "problem")).rows())


def source_files(project: Project, name: str) -> tuple[LogFiles, dict[str, str]]:
    """The source's files and their signatures."""
    patterns = map(Path, project.source(name).logs)
    found = find_logs(patterns, with_rotated=True, outside=project.store.root)
    absent = {str(error.file): error.problem for error in found.missing}
    return found, absent | {path_text(path): file_signature(path) for path in found.paths}


def list_logs(project: Project, partition: Partition) -> Listing:
    """Only files whose signature is new are read for their digest."""
    found, signatures = source_files(project, partition.name)
    known = partition.state.load("listing") or {}
    rows: dict[str | None, Any] = {
        e.file: {"file": e.file, "problem": e.problem} for e in found.missing
    }
    for path in found.paths:
        file = path_text(path)
        rows[file] = known.get(f"{file} {signatures[file]}") or {"file": file} | _measured(path)
    return Listing(found, RawLogs.of(rows.values()), signatures)


def observe_logs(project: Project, partition: Partition) -> Listing:
    listing = list_logs(project, partition)
    partition.publish(RawLogs, listing.table)
    readable = listing.table.drop_nulls("digest").to_dicts()
    by_signature = {f"{row['file']} {listing.signatures[row['file']]}": row for row in readable}
    partition.state.save("listing", by_signature)
    return listing


def _measured(path: Path) -> dict[str, object]:
    try:
        return {"size_bytes": path.stat().st_size, "digest": file_digest(path)}
    except OSError as error:
        return {"problem": describe_os_error(error)}

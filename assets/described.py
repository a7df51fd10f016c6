"""What Dagster is told of a table, all of it read from the table's model and its files."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import dagster as dg
import polars as pl

from substrate_assets.lineage import PARENTS, column_lineage
from substrate_assets.workspace import PARTITIONS
from substrate_pipeline.findings.tally import tally
from substrate_pipeline.findings.waivers import waive
from substrate_pipeline.partitions.history import changes, describe
from substrate_pipeline.partitions.ingredients import code_version
from substrate_pipeline.project import Project
from substrate_pipeline.reports.findings_text import place, totals
from substrate_pipeline.reports.markdown import change_markdown
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Lane
from substrate_pipeline.tables import Table

# Dagster takes the subscripted form for the type of one output, and refuses it beside checks.
if TYPE_CHECKING:
    Result = dg.MaterializeResult[None]
else:
    Result = dg.MaterializeResult
_FINDINGS_SHOWN = 20


@cache
def spec(table: type[Table], lane: Lane | None) -> dg.AssetSpec:
    columns = [
        dg.TableColumn(
            name,
            str(dtype),
            column.description,
            dg.TableColumnConstraints(column.nullable, column.unique),
        )
        for (name, dtype), column in zip(
            table.dtypes().items(), table.to_schema().columns.values(), strict=True
        )
    ]
    return dg.AssetSpec(
        table.table_name(),
        description=table.__doc__,
        deps=[parent.table_name() for parent in PARENTS[table]],
        group_name={"source": "calls", "plan": "plans", None: "report"}[lane],
        partitions_def=lane and PARTITIONS[lane],
        code_version=code_version(lane or "source"),
        kinds={"parquet"},
        metadata={
            "dagster/column_schema": dg.TableSchema(columns),
            "dagster/column_lineage": column_lineage(table),
        },
    )


def check(table: type[Table], lane: Lane | None, name: str, description: str) -> dg.AssetCheckSpec:
    partitions = lane and PARTITIONS[lane]
    return dg.AssetCheckSpec(
        name, asset=table.table_name(), description=description, partitions_def=partitions
    )


def materialized(
    partition: Partition,
    table: type[Table],
    checks: Sequence[dg.AssetCheckResult] = (),
    **metadata: Any,
) -> Result:
    described = spec(table, partition.lane).metadata
    rows = sum(notes["rows"] for notes in partition.notes(table).values())
    return dg.MaterializeResult(
        asset_key=table.table_name(),
        data_version=dg.DataVersion(partition.version(table)),
        check_results=list(checks),
        metadata={
            **metadata,
            "dagster/row_count": rows,
            "path": dg.MetadataValue.path(partition.path(table).parent),
            **described,
        },
    )


def tallied(
    project: Project, partition: Partition, findings: pl.DataFrame, now: datetime
) -> dict[str, Any]:
    return tally(waive(findings, project.waivers.within(partition.scope), now.date()))


def judged(
    spec: dg.AssetCheckSpec, result: Mapping[str, Any], fails_on: str = "error"
) -> dg.AssetCheckResult:
    """A check that fails on an open, unwaived finding. `result` is a tally."""
    first = [
        dg.TableRecord(
            {key: f[key] for key in ("severity", "rule", "subject", "message")}
            | {"where": place(f)}
        )
        for f in result.get("findings", ())
        if not f.get("waived")
    ][:_FINDINGS_SHOWN]
    return dg.AssetCheckResult(
        asset_key=spec.asset_key,
        check_name=spec.name,
        passed=not result["unwaived"][fails_on],
        severity=dg.AssetCheckSeverity.ERROR if fails_on == "error" else dg.AssetCheckSeverity.WARN,
        description=totals(result),
        metadata={"errors": result["unwaived"]["error"], "warnings": result["unwaived"]["warning"]}
        | ({"findings": dg.MetadataValue.table(first)} if first else {}),
    )


def why(partition: Partition) -> dict[str, Any]:
    """Metadata on the last change of the partition's verdict."""
    change = describe(next(changes(partition)), _FINDINGS_SHOWN)
    return {
        "cause": "; ".join(cause["detail"] for cause in change["causes"]),
        "last change": dg.MetadataValue.md(change_markdown(change, None)),
    } | (
        {"changed in run": dg.MetadataValue.dagster_run(change["run_id"])}
        if change["run_id"]
        else {}
    )

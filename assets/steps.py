"""Makes an asset of each step, and the check results and metadata that the assets share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

import dagster as dg
import polars as pl

from substrate_assets.workspace import PARTITIONS, Workspace, as_of
from substrate_pipeline.base.errors import InputError, StoreError, describe_error
from substrate_pipeline.base.tables import Table
from substrate_pipeline.findings.totals import totals_of
from substrate_pipeline.pipeline.history import changes, describe
from substrate_pipeline.pipeline.lanes import GRAPHS, after_step, unfinished
from substrate_pipeline.pipeline.overview import with_new_marked
from substrate_pipeline.pipeline.scan import last_scan
from substrate_pipeline.pipeline.steps import AnyStep
from substrate_pipeline.project import Project
from substrate_pipeline.reports.formatting import IN_BACKTICKS
from substrate_pipeline.reports.markdown import change_markdown, prose
from substrate_pipeline.reports.selection import one_each_first
from substrate_pipeline.reports.wording import incident_facts, newness, place, totals
from substrate_pipeline.results.findings import FindingTotals, Incident, Severity
from substrate_pipeline.results.history import Lane
from substrate_pipeline.results.verdicts import Verdict
from substrate_pipeline.store.partition import Partition

# mypy needs the type's argument, but with it Dagster refuses an asset that has checks.
if TYPE_CHECKING:
    Result = dg.MaterializeResult[None]
else:
    Result = dg.MaterializeResult
NOT_RECORDED = (
    "No verdict was recorded: the assets above it are not all up to date. Launch the job."
)
_FINDINGS_SHOWN = 20
_FILES_SHOWN = 50
_MOST_ROWS = 500
GROUPS: dict[Lane, str] = {"source": "calls", "plan": "plans"}


@dataclass(frozen=True)
class Made:
    """A partition just after one of its steps, for the checks and the metadata to read."""

    context: dg.AssetExecutionContext
    project: Project
    partition: Partition
    as_of: datetime

    def totals(self, *findings: pl.DataFrame) -> FindingTotals:
        """Return the totals of some of its findings, after the project's waivers."""
        policy = self.project.policy(self.partition, self.as_of.date())
        return totals_of(policy.applied(pl.concat(findings)))


@dataclass(frozen=True)
class Shown:
    """What the UI shows of one materialization."""

    checks: Sequence[dg.AssetCheckResult] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Display:
    """What one step's asset shows beyond its table."""

    step: AnyStep
    describe: Callable[[Made], Shown] = lambda _: Shown()
    checks: Mapping[str, str] = field(default_factory=dict)


def display(step: AnyStep, **checks: str) -> Callable[[Callable[[Made], Shown]], Display]:
    """Let a function describe a step's asset. `checks` says what each of its checks is for."""
    return lambda describe: Display(step, describe, checks)


def lane_assets(lane: Lane, displays: Sequence[Display]) -> list[dg.AssetsDefinition]:
    """Return an asset for each of a lane's steps, whether or not it has a display."""
    by_step = {it.step: it for it in displays}
    return [_asset(lane, by_step.get(step, Display(step))) for step in GRAPHS[lane].steps]


def column_schema(table: type[Table]) -> dg.TableSchema:
    """Return a table's columns, as its model declares them."""
    return dg.TableSchema(
        [
            dg.TableColumn(
                name,
                str(table.dtypes()[name]),
                column.description,
                dg.TableColumnConstraints(column.nullable, column.unique),
            )
            for name, column in table.to_schema().columns.items()
        ]
    )


def finding_check(
    name: str, result: FindingTotals, fails_on: Severity = "error"
) -> dg.AssetCheckResult:
    """Return the result of a check that fails on an open finding that no waiver accepts."""
    first = [
        _record(
            f.model_dump(include={"severity", "rule", "subject", "message"}) | {"where": place(f)}
        )
        for f in [finding for finding in result.findings if not finding.waived][:_FINDINGS_SHOWN]
    ]
    incidents = [incident for incident in result.incidents if not incident.waived]
    errors, warnings = result.unwaived.error, result.unwaived.warning
    return dg.AssetCheckResult(
        check_name=name,
        passed=not (errors if fails_on == "error" else warnings),
        severity=dg.AssetCheckSeverity.ERROR if fails_on == "error" else dg.AssetCheckSeverity.WARN,
        description=totals(result)
        + "".join(f". Worst: {prose(it.summary)}" for it in incidents[:1]),
        metadata={"errors": errors, "warnings": warnings}
        | incident_table(incidents)
        | ({"findings": dg.MetadataValue.table(first)} if first else {}),
    )


def verdict_check(made: Made, verdict: Verdict | None) -> dg.AssetCheckResult:
    """Return the result of `no_open_error` for one source or plan."""
    if verdict is None or unfinished(made.partition):
        return dg.AssetCheckResult(
            check_name="no_open_error", passed=False, description=NOT_RECORDED
        )
    scan = last_scan(made.project.store)
    since = scan.at if scan else made.as_of
    return finding_check("no_open_error", with_new_marked(verdict, since, made.as_of))


def problem_check(name: str, problems: Sequence[str]) -> dg.AssetCheckResult:
    """Return the result of a check that fails if an input has a problem, and names the first."""
    described = "; ".join(map(prose, problems[:_FINDINGS_SHOWN]))
    return dg.AssetCheckResult(check_name=name, passed=not problems, description=described or None)


def incident_table(incidents: Sequence[Incident]) -> dict[str, Any]:
    """Return the first unwaived incidents as metadata, if there are any."""
    unwaived = [incident for incident in incidents if not incident.waived]
    shown = one_each_first(unwaived, _FINDINGS_SHOWN)[:_MOST_ROWS]
    table = {"incidents": dg.MetadataValue.table([*map(_as_record, shown)])} if shown else {}
    left_out = f"{len(unwaived) - len(shown):,} more are in the report."
    return table | ({"further incidents": left_out} if len(shown) < len(unwaived) else {})


def file_table(files: pl.DataFrame) -> dict[str, Any]:
    """Return the first rows of a table of files as metadata, if there are any."""
    rows = [_record(row) for row in files.head(_FILES_SHOWN).to_dicts()]
    return {"files": dg.MetadataValue.table(rows)} if rows else {}


def _as_record(incident: Incident) -> dg.TableRecord:
    named = incident.model_dump(include={"severity", "name", "summary"})
    facts = {"size": incident_facts(incident), "example": place(incident.example)}
    return _record({"new": newness(incident)} | named | facts)


def _record(cells: Mapping[str, Any]) -> dg.TableRecord:
    """Return a row without its backticks, since the UI shows a table's cells as plain text."""
    return dg.TableRecord(
        {
            name: IN_BACKTICKS.sub(r"\1", it) if isinstance(it, str) else it
            for name, it in cells.items()
        }
    )


def verdict_metadata(partition: Partition, verdict: Verdict | None) -> dict[str, Any]:
    """Return metadata on a partition's verdict and the last change in it."""
    if verdict is None or unfinished(partition):
        return {"verdict": "stale", "cause": NOT_RECORDED}
    if not verdict.change or (rows := next(changes(partition), None)) is None:
        return {"verdict": verdict.status}
    change = describe(rows, _FINDINGS_SHOWN)
    return {
        "verdict": verdict.status,
        "cause": "; ".join(cause.detail for cause in change.causes),
        "last change": dg.MetadataValue.md(change_markdown(change, None)),
        **(
            {"changed in run": dg.MetadataValue.dagster_run(change.run_id)} if change.run_id else {}
        ),
    }


def _asset(lane: Lane, display: Display) -> dg.AssetsDefinition:
    step, columns = display.step, _column_metadata(display.step)

    @dg.asset(
        name=step.name,
        description=step.table.__doc__,
        deps=[parent.name for parent in GRAPHS[lane].parents[step]],
        group_name=GROUPS[lane],
        partitions_def=PARTITIONS[lane],
        code_version=step.code_version,
        kinds={"parquet"},
        metadata=columns,
        check_specs=[
            dg.AssetCheckSpec(
                name, asset=step.name, description=text, partitions_def=PARTITIONS[lane]
            )
            for name, text in display.checks.items()
        ],
    )
    def materialize(context: dg.AssetExecutionContext, substrate: Workspace) -> Result:
        project, now, run_id = substrate.project(), as_of(context), context.run.run_id
        try:
            with after_step(project, lane, context.partition_key, step, now, run_id) as partition:
                shown = display.describe(Made(context, project, partition, now))
                rows = sum(part.rows for part in partition.parts(step.table).values())
                path = dg.MetadataValue.path(partition.path(step.table).parent)
                return dg.MaterializeResult(
                    data_version=dg.DataVersion(partition.version(step.table)),
                    check_results=shown.checks,
                    metadata={**shown.metadata, "dagster/row_count": rows, "path": path, **columns},
                )
        except (InputError, StoreError, OSError) as error:
            raise dg.Failure(describe_error(error)) from None

    return materialize


def _column_metadata(step: AnyStep) -> dict[str, Any]:
    """Return the columns of a step's table, and the tables that any of them are copied from."""
    copied = {
        column: [dg.TableColumnDep(dg.AssetKey(parent.table_name()), column)]
        for parent, columns in step.copied
        for column in columns.split()
    }
    lineage = {"dagster/column_lineage": dg.TableColumnLineage(copied)} if copied else {}
    return {"dagster/column_schema": column_schema(step.table), **lineage}

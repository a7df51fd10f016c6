"""The assets of job `audit_plan`."""

import dagster as dg

from substrate_assets.described import Result, check, judged, materialized, spec, tallied, why
from substrate_assets.workspace import Workspace, as_of
from substrate_pipeline.partitions import plan_steps
from substrate_pipeline.partitions.history import PlanHistory
from substrate_pipeline.partitions.plan_verdict import record_plan
from substrate_pipeline.plans.plan_files import PlanFiles
from substrate_pipeline.plans.versions import PreservationAudits
from substrate_pipeline.reports.markdown import plan_markdown
from substrate_pipeline.tables import Table

Context = dg.AssetExecutionContext

PRESERVED = check(
    PreservationAudits, "plan", "signals_are_preserved", "The latest version brought no error."
)
CURRENT = check(
    PreservationAudits, "plan", "files_are_current", "The files are still as they were read."
)


@dg.multi_asset(specs=[spec(PlanFiles, "plan")])
def plan_files(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "plan") as (project, partition):
        plan_steps.observe_plan(project, partition)
        return materialized(partition, PlanFiles)


def _extracted(table: type[Table]) -> dg.AssetsDefinition:
    @dg.multi_asset(name=table.table_name(), specs=[spec(table, "plan")])
    def extracted(context: Context, substrate: Workspace) -> Result:
        with substrate.step(context, "plan") as (_, partition):
            plan_steps.extract(partition, table)
            return materialized(partition, table)

    return extracted


@dg.multi_asset(specs=[spec(PreservationAudits, "plan")], check_specs=[PRESERVED, CURRENT])
def preservation_audits(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "plan") as (project, partition):
        audit = plan_steps.audit_plan(partition)
        findings = plan_steps.open_findings(partition, audit)
        result = tallied(project, partition, findings, as_of(context))
        edited = plan_steps.changed_since_read(project, partition)
        advice = f"Changed since read: {', '.join(edited)}. Launch the job audit_plan."
        current = dg.AssetCheckResult(
            check_name=CURRENT.name, passed=not edited, description=advice if edited else None
        )
        counts = audit["pairs"][-1]["fates"] if audit["pairs"] else {}
        return materialized(
            partition,
            PreservationAudits,
            [judged(PRESERVED, result), current],
            audit=dg.MetadataValue.md(plan_markdown(audit, result["findings"])),
            errors=result["unwaived"]["error"],
            warnings=result["unwaived"]["warning"],
            **counts,
        )


@dg.multi_asset(specs=[spec(PlanHistory, "plan")])
def plan_history(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "plan") as (project, partition):
        verdict = record_plan(project, partition, as_of(context), context.run.run_id)
        told = {"verdict": verdict["headline"]["status"], **why(partition)}
        # People look for the cause on the audit's own page.
        audit = PreservationAudits.table_name()
        context.log_event(dg.AssetObservation(audit, partition=partition.name, metadata=told))
        return materialized(partition, PlanHistory, **told)


ASSETS = [plan_files, *map(_extracted, plan_steps.FROM_FILES), preservation_audits, plan_history]

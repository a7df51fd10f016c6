"""The checks and metadata of the assets in job `audit_plan`."""

import dagster as dg

from substrate_assets.tables import (
    Display,
    Made,
    Told,
    finding_check,
    lane_assets,
    verdict_metadata,
)
from substrate_pipeline.pipeline.plan import steps
from substrate_pipeline.pipeline.plan.verdict import PLAN_HISTORY, SavedPlanVerdict
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.project import plans_of
from substrate_pipeline.reports.markdown import plan_markdown


def _audits(made: Made) -> Told:
    partition = made.partition
    latest = need(partition, steps.Audits).latest
    found = made.totals(steps.open_findings(partition, steps.AUDIT_FINDINGS))
    listed = need(partition, steps.ListedFiles)
    edited = steps.edited_files(partition.name, plans_of(made.project.config), listed)
    advice = f"Changed since read: {', '.join(edited)}. Launch the job audit_plan."
    current = dg.AssetCheckResult(
        check_name="files_are_current", passed=not edited, description=advice if edited else None
    )
    metadata = {
        "audit": dg.MetadataValue.md(plan_markdown(latest, found)),
        "errors": found.unwaived.error,
        "warnings": found.unwaived.warning,
        **(latest.fates if latest else {}),
    }
    return Told([finding_check("signals_are_preserved", found), current], metadata)


def _history(made: Made) -> Told:
    metadata = verdict_metadata(made.partition, made.partition.load(SavedPlanVerdict))
    # People look for the cause on the audit's own page.
    audit, plan = steps.PRESERVATION_AUDITS.name, made.partition.name
    made.context.log_event(dg.AssetObservation(audit, partition=plan, metadata=metadata))
    return Told(metadata=metadata)


_CHECKS = {
    "signals_are_preserved": "The latest version brought no error.",
    "files_are_current": "The files are still as they were read.",
}
ASSETS = lane_assets(
    "plan",
    {steps.PRESERVATION_AUDITS: Display(_audits, _CHECKS), PLAN_HISTORY: Display(_history)},
    together=(steps.SIGNAL_LEDGERS, steps.PLAN_GATES, steps.SOURCE_CLAIMS),
)

"""The checks and metadata of the assets in job `audit_plan`."""

import dagster as dg

from substrate_assets.steps import (
    Made,
    Shown,
    display,
    file_table,
    finding_check,
    lane_assets,
    problem_check,
    verdict_check,
    verdict_metadata,
)
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.files import MISSING, natural_order
from substrate_pipeline.pipeline.lanes import subject_of
from substrate_pipeline.pipeline.plan import steps
from substrate_pipeline.pipeline.plan.verdict import PLAN_HISTORY, SavedPlanVerdict, open_findings
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.plans.tables import PlanFiles
from substrate_pipeline.project import plans_of
from substrate_pipeline.reports.markdown import plan_markdown


@display(
    steps.PLAN_FILES_STEP,
    newest_files_can_be_read="Fails if a file of the newest version cannot be used.",
)
def _files(made: Made) -> Shown:
    files = made.partition.read(PlanFiles).select("version", "file", "problem", "problem_line")
    # A broken version that a readable one has replaced is listed, but is no longer a failure.
    newest = files.filter(version=max(files["version"], key=natural_order))
    problems = [
        str(InputError(problem, file, line))
        for _, file, problem, line in newest.drop_nulls("problem").rows()
        # A missing file is a finding instead, which a waiver may accept.
        if problem != MISSING
    ]
    listed = file_table(files.reverse().sort("problem", nulls_last=True, maintain_order=True))
    return Shown([problem_check("newest_files_can_be_read", problems)], listed)


@display(
    steps.PRESERVATION_AUDITS,
    signals_are_preserved="Fails if the latest version has an open error.",
    files_are_current="Fails if the files have changed since they were read.",
)
def _audits(made: Made) -> Shown:
    partition = made.partition
    latest = need(partition, steps.Audits).latest
    # This asset can be materialized alone, so it cannot wait for the verdict to say what is open.
    found = made.totals(open_findings(partition, subject_of(made.project, partition.name)))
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
    return Shown([finding_check("signals_are_preserved", found), current], metadata)


@display(PLAN_HISTORY, no_open_error="Fails on an open error of any kind.")
def _history(made: Made) -> Shown:
    verdict = made.partition.load(SavedPlanVerdict)
    metadata = verdict_metadata(made.partition, verdict)
    # People look for the cause on the audit's own page.
    audit, plan = steps.PRESERVATION_AUDITS.name, made.partition.name
    made.context.log_event(dg.AssetObservation(audit, partition=plan, metadata=metadata))
    return Shown([verdict_check(made, verdict)], metadata)


ASSETS = lane_assets("plan", [_files, _audits, _history])

"""All of Substrate's definitions, for one workspace."""

import warnings

import dagster as dg

from substrate_assets.workspace import Workspace
from substrate_pipeline.errors import InputError

with warnings.catch_warnings():
    # Checks with partitions are a preview, on which the pinned range of Dagster is tested.
    warnings.simplefilter("ignore", dg.PreviewWarning)
    warnings.simplefilter("ignore", dg.BetaWarning)
    from substrate_assets import calls, nightly, plans, report


def build_definitions(workspace: Workspace) -> dg.Definitions:
    schedule = workspace.project().config.schedule
    # A step takes less time than starting a process for it would.
    executor = dg.in_process_executor
    selections = {
        nightly.JOBS["source"]: (calls.ASSETS, "Audit one source's logs as they are now."),
        nightly.JOBS["plan"]: (plans.ASSETS, "Audit one plan's files as they are now."),
        nightly.REPORT_JOB: ([report.audit_report], "Write the report and send alerts."),
    }
    try:
        schedules = [nightly.nightly(lane, schedule) for lane in nightly.JOBS]
    except dg.DagsterInvalidDefinitionError:
        raise InputError(f"schedule.cron: `{schedule.cron}` is not a cron expression") from None
    return dg.Definitions(
        assets=[asset for assets, _ in selections.values() for asset in assets],
        jobs=[
            dg.define_asset_job(name, assets, description=description, executor_def=executor)
            for name, (assets, description) in selections.items()
        ],
        schedules=schedules,
        sensors=[nightly.report_when_done],
        resources={"substrate": workspace},
    )

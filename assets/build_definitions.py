"""Builds all of Substrate's Dagster definitions for one workspace."""

import warnings

import dagster as dg

from substrate_assets.launch.run_records import JOBS, REPORT_JOB
from substrate_assets.workspace import Workspace
from substrate_pipeline.base.errors import InputError

with warnings.catch_warnings():
    # Checks with partitions are a preview, on which the pinned range of Dagster is tested.
    warnings.simplefilter("ignore", dg.PreviewWarning)
    warnings.simplefilter("ignore", dg.BetaWarning)
    from substrate_assets import automation, calls, plans, report


def build_definitions(workspace: Workspace) -> dg.Definitions:
    """Return the assets, jobs, schedules and sensor that the workspace's config asks for.

    They load even if it is broken, since it takes a run to report that.
    """
    schedule = workspace.project().config_to_report_with.schedule
    # A step takes less time than starting a process for it would.
    executor = dg.in_process_executor
    selections = {
        JOBS["source"]: (calls.ASSETS, "Audit one source's logs as they are now."),
        JOBS["plan"]: (plans.ASSETS, "Audit one plan's files as they are now."),
        REPORT_JOB: ([report.report_assets], "Write the report and send alerts."),
    }
    try:
        schedules = [automation.nightly(lane, schedule) for lane in JOBS]
    except dg.DagsterInvalidDefinitionError:
        raise InputError(f"schedule.cron: `{schedule.cron}` is not a cron expression") from None
    return dg.Definitions(
        assets=[asset for assets, _ in selections.values() for asset in assets],
        jobs=[
            dg.define_asset_job(name, assets, description=description, executor_def=executor)
            for name, (assets, description) in selections.items()
        ],
        schedules=schedules,
        sensors=[automation.report_when_done],
        resources={"substrate": workspace},
    )

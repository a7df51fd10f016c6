"""All of Substrate's definitions, for one workspace."""

import warnings

import dagster as dg

from substrate_assets.workspace import Workspace
from substrate_pipeline.errors import InputError

with warnings.catch_warnings():
    # Checks with partitions are a preview, on which the pinned range of Dagster is tested.
    warnings.simplefilter("ignore", dg.PreviewWarning)
    warnings.simplefilter("ignore", dg.BetaWarning)
    from substrate_assets import calls, lost_runs, nightly, plans, report


def build_definitions(workspace: Workspace) -> dg.Definitions:
    config = workspace.project().config
    schedule = config.schedule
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
        sensors=[nightly.report_when_done, *([lost_runs.watch_workers] if config.cluster else [])],
        resources={"substrate": workspace},
    )


def build_job(store: str, name: str) -> dg.JobDefinition:
    """One job, from arguments that can be sent to a worker."""
    return build_definitions(Workspace(store=store)).resolve_job_def(name)

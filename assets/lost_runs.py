"""Failing the runs whose worker died, which Celery would list as started for ever."""

import dagster as dg

from substrate_assets.nightly import JOBS
from substrate_assets.presence import Presence
from substrate_assets.workspace import Workspace
from substrate_pipeline.pipeline.lanes import mark_unfinished
from substrate_pipeline.project import Project

PARTITION_TAG = "dagster/partition"


def fail_lost_runs(project: Project, instance: dg.DagsterInstance) -> int:
    presence, lost = Presence(project.store), 0
    for run_id in presence.abandoned():
        # Read after the lock: a run that ended well did so before its worker let go.
        run = instance.get_run_by_id(run_id)
        if run and not run.is_finished:
            problem = f"worker {presence.claimant(run_id)} stopped in the middle of it; run again"
            for lane, job in JOBS.items():
                if run.job_name == job:
                    mark_unfinished(project.partition(lane, run.tags[PARTITION_TAG]), problem)
            instance.report_run_failed(run, problem)
            lost += 1
        presence.forget(run_id)
    return lost


@dg.sensor(
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Fails the runs whose worker died, so that the report does not wait for them.",
)
def watch_workers(context: dg.SensorEvaluationContext, substrate: Workspace) -> dg.SkipReason:
    lost = fail_lost_runs(substrate.project(), context.instance)
    return dg.SkipReason(f"Runs that lost their worker: {lost}.")

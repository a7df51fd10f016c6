"""The jobs' steps without Dagster, for tests that need many runs."""

from datetime import UTC, datetime

from substrate_pipeline.partitions.plan_steps import observe_plan
from substrate_pipeline.partitions.plan_verdict import record_plan
from substrate_pipeline.partitions.source_steps import observe_chain
from substrate_pipeline.partitions.source_verdict import record_source
from substrate_pipeline.partitions.survey import record_look, survey
from substrate_pipeline.pipeline.overview import overview
from substrate_pipeline.pipeline.source.ingest import ingest


def run_steps(project, as_of=None):
    """Bring the store up to date. Returns the overview, with `ran` naming what was due."""
    as_of = as_of or datetime.now(UTC)
    project.remember()
    ran = {lane: survey(project, lane, as_of).due for lane in ("source", "plan")}
    for name in ran["source"]:
        with project.partition("source", name).locked() as partition:
            ingest(project, partition, as_of)
            observe_chain(project, partition)
            record_source(project, partition, as_of)
    for name in ran["plan"]:
        with project.partition("plan", name).locked() as partition:
            observe_plan(project, partition)
            record_plan(project, partition, as_of)
    record_look(project, as_of)
    return overview(project.store, as_of) | {"ran": ran}

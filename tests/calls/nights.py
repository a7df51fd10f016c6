"""Reading a folder of logs into a store, without the steps that check the calls."""

from substrate_pipeline.pipeline.source.ingest import CALL_FIXTURES
from substrate_pipeline.pipeline.source.raw_logs import RAW_LOGS
from tests.support.logs import after, log_project, table
from tests.support.steps import run_step


def stored_after(folder, night, settings=""):
    """The stored calls, once the logs in `folder/logs` have been read on that night."""
    project = log_project(folder, settings)
    for step in (RAW_LOGS, CALL_FIXTURES):
        run_step(project, "source", "app", step, after(days=20 + night))
    return table(folder / "store", "call_fixtures")

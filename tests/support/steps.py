"""The jobs' steps without Dagster, for tests that need many runs."""

from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.config import Config, Source
from substrate_pipeline.logs.storage.finding import find_logs
from substrate_pipeline.pipeline.lanes import GRAPHS, after_step
from substrate_pipeline.pipeline.overview import overview
from substrate_pipeline.pipeline.scan import record_scan, scan
from substrate_pipeline.pipeline.source.ingest import CALL_FIXTURES, Reading, ingest
from substrate_pipeline.pipeline.source.raw_logs import listed
from substrate_pipeline.pipeline.steps import Occasion, StepIO, Subject
from substrate_pipeline.pipeline.verify import in_memory


def due(project, as_of):
    """The names of the sources and plans that a run would take."""
    return [name for lane in GRAPHS for name in scan(project, lane, as_of).due]


def run_step(project, lane, name, step, as_of):
    with after_step(project, lane, name, step, as_of):
        pass


def run_steps(project, as_of=None):
    """Bring the store up to date, and return the overview."""
    as_of = as_of or datetime.now(UTC)
    project.remember()
    for lane, graph in GRAPHS.items():
        for name in scan(project, lane, as_of).due:
            for step in graph.steps:
                run_step(project, lane, name, step, as_of)
    record_scan(project, as_of)
    return overview(project.store, as_of)


class Read(NamedTuple):
    calls: pl.DataFrame
    files: list


def read_logs(paths, formats=None, provider=None, request_key=None):
    """The calls in some files, and how each file read."""
    return _ingested(paths, formats, provider, request_key)[0]


def read_source(*paths, formats=None):
    """The calls in some files, and the record of that reading, which has its mapping."""
    read, reading = _ingested(paths, formats, None, None)
    return read.calls, reading


def _ingested(paths, formats, provider, request_key):
    source = Source(logs=tuple(map(str, paths)), provider=provider, request_key=request_key)
    config = Config(sources={"app": source}).model_copy(update={"formats": formats or {}})
    settings, now = CALL_FIXTURES.settings(Subject("app", config)), datetime.now(UTC)
    with in_memory("app") as place:
        place.save(listed(find_logs(source.logs), now))
        files = ingest(StepIO(CALL_FIXTURES, place, settings, Occasion(now)), settings)
        calls = place.read(CallFixtures).sort("file", "line", maintain_order=True)
        return Read(calls, files), place.load(Reading)

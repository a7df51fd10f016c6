"""The two lanes' graphs, and running their steps on a project's store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from substrate_pipeline.base.errors import InputError, describe_error
from substrate_pipeline.base.records import Record
from substrate_pipeline.pipeline.plan import steps as plan
from substrate_pipeline.pipeline.plan.verdict import PLAN_HISTORY
from substrate_pipeline.pipeline.receipts import outdated_steps, run_step
from substrate_pipeline.pipeline.source.findings import UP_TO_FINDINGS
from substrate_pipeline.pipeline.source.ingest import error_words
from substrate_pipeline.pipeline.source.replay import REPLAY_SCENARIOS, REPLAY_VERDICTS
from substrate_pipeline.pipeline.source.verdict import SOURCE_HISTORY
from substrate_pipeline.pipeline.steps import AnyStep, Graph, Subject
from substrate_pipeline.project import Project
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store.migrations import upgrade, upgraded_copy
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Store

GRAPHS: dict[Lane, Graph] = {
    "source": Graph((*UP_TO_FINDINGS.declared, REPLAY_SCENARIOS, REPLAY_VERDICTS, SOURCE_HISTORY)),
    "plan": Graph(
        (
            *(plan.PLAN_FILES_STEP, plan.SIGNAL_LEDGERS, plan.PLAN_GATES, plan.SOURCE_CLAIMS),
            *(plan.PRESERVATION_AUDITS, plan.PLAN_FINDINGS, PLAN_HISTORY),
        )
    ),
}
_UNFINISHED = "unfinished"


class Unfinished(Record):
    """The mark of a partition whose run has begun, and has not recorded a verdict."""

    problem: str | None
    """Why it failed, if it has."""


def subject_of(project: Project, name: str) -> Subject:
    """Return a source or a plan as steps see it."""
    return Subject(name, project.config, project.store.root)


def open_for_writing(store: Store) -> None:
    """Make the store, or bring an older one up to this release."""
    tables = {lane: [step.table for step in graph.steps] for lane, graph in GRAPHS.items()}
    upgrade(store, tables, partial(_error_words, store))


@contextmanager
def open_for_reading(store: Path | None, config: Path | None) -> Iterator[Project]:
    """Yield the project of a store's last run. A store of an older release is not changed."""
    project = Project.open(store, config, resume=True)
    with upgraded_copy(project.store, partial(_error_words, project.store)) as readable:
        yield Project(readable, project.inputs)


def _error_words(store: Store) -> tuple[str, ...]:
    with suppress(InputError):
        config = Project.open(store.root, resume=True).config
        return error_words(config, [source.chain for source in config.sources.values()])
    return ()


@contextmanager
def after_step(
    project: Project,
    lane: Lane,
    name: str,
    step: AnyStep,
    as_of: datetime,
    run_id: str | None = None,
) -> Iterator[Partition]:
    """Run one step, and yield the partition while it is still locked, to describe the result.

    If anything fails, reports say so until a verdict is recorded.
    """
    open_for_writing(project.store)
    with project.partition(lane, name).locked() as partition:
        try:
            graph, subject = GRAPHS[lane], subject_of(project, name)
            # Whoever launched this run may end it before it reaches the verdict.
            if not unfinished(partition) and any(outdated_steps(graph, partition, subject, as_of)):
                mark_unfinished(partition)
            has_run = run_step(graph, step, partition, subject, as_of, run_id)
            if has_run and step is graph.verdict_step:
                partition.state.forget(_UNFINISHED)
            yield partition
        except Exception as error:
            mark_unfinished(partition, describe_error(error))
            raise


def mark_unfinished(partition: Partition, problem: str | None = None) -> None:
    """Until a verdict is recorded, the last one is not shown as current."""
    partition.state.save(_UNFINISHED, Unfinished(problem=problem).as_json())


def unfinished(partition: Partition) -> Unfinished | None:
    """Return the partition's mark, if its last run did not finish."""
    return partition.state.read(_UNFINISHED, Unfinished)

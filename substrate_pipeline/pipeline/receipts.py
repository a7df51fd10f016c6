"""Running a step on the store, and the receipt by which it is later known to be outdated."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pydantic import Field

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.records import Moment, Record
from substrate_pipeline.pipeline.steps import AnyStep, Graph, Occasion, StepIO, Subject
from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.products import Saved

_CLOCK_SKEW = timedelta(minutes=1)


class Receipt(Record):
    """What a step last ran on, and what it made of that."""

    setup: str
    """A hash of its version and settings."""
    inputs: str
    outputs: str
    days: dict[str, str]
    """The fingerprint of each day that it has computed."""
    at: Moment
    due_at: Moment | None


class Receipts(Saved):
    """The latest receipt of each of a partition's steps."""

    saved_as = "receipts"
    steps: dict[str, Receipt] = Field({})


def outdated_steps(
    graph: Graph, partition: Partition, subject: Subject, as_of: datetime
) -> Iterator[AnyStep]:
    """Yield the steps that would change something if they ran now. Opens no table."""
    receipts = (partition.load(Receipts) or Receipts()).steps
    for step in graph.steps:
        if any(map(partition.is_touched, step.outputs)):
            yield step
            continue
        settings = step.settings(subject)
        io = StepIO(step, partition, settings, Occasion(as_of))
        if not _is_current(step, partition, receipts.get(step.name), io) or (
            step.outside_changed and step.outside_changed(io, settings)
        ):
            yield step


def run_step(
    graph: Graph,
    step: AnyStep,
    partition: Partition,
    subject: Subject,
    as_of: datetime,
    run_id: str | None = None,
) -> bool:
    """Bring one step's outputs up to date, all at once or not at all. Needs the lock.

    Returns False, and does nothing, for a verdict whose tables do not follow from each other,
    as when one asset above it was materialized alone.
    """
    receipts = (partition.load(Receipts) or Receipts()).steps
    if absent := [parent.name for parent in graph.parents[step] if parent.name not in receipts]:
        problem = f"{step.name} needs {absent[0]}, which has not been made for `{subject.name}`"
        raise InputError(f"{problem}; launch the job audit_{partition.lane}")
    if step is graph.verdict_step:
        for earlier in graph.steps[:-1]:
            setup = earlier.setup(earlier.settings(subject))
            if not _follows(earlier, partition, receipts.get(earlier.name), setup):
                return False
    settings, last = step.settings(subject), receipts.get(step.name)
    with partition.transaction():
        is_intact = last and last.outputs == _hash_outputs(step, partition)
        done = last.days if last and is_intact else {}
        io = StepIO(step, partition, settings, Occasion(as_of, run_id, graph.code_version), done)
        if step.outside_changed or not _is_current(step, partition, last, io):
            step.function(io, settings)
            receipt = Receipt(
                setup=io.setup,
                inputs=_hash_inputs(step, partition),
                outputs=_hash_outputs(step, partition),
                days=io.done,
                at=as_of,
                due_at=io.due_at,
            )
            partition.save(Receipts(steps=receipts | {step.name: receipt}))
    return True


def _is_current(step: AnyStep, partition: Partition, last: Receipt | None, io: StepIO) -> bool:
    return (
        last is not None
        and not (last.due_at and last.due_at <= io.as_of)
        and last.at <= io.as_of + _CLOCK_SKEW
        and _follows(step, partition, last, io.setup)
    )


def _follows(step: AnyStep, partition: Partition, last: Receipt | None, setup: str) -> bool:
    """Return whether the step made its outputs from its present inputs, version and settings."""
    now = setup, _hash_inputs(step, partition), _hash_outputs(step, partition)
    return last is not None and (last.setup, last.inputs, last.outputs) == now


def _hash_inputs(step: AnyStep, partition: Partition) -> str:
    return hash_of([partition.version(product) for product in step.inputs])


def _hash_outputs(step: AnyStep, partition: Partition) -> str:
    return hash_of([partition.version(product) for product in step.outputs])

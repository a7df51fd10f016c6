"""Checking every file of a store, where a run checks only those that it reads or that changed."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.pipeline.lanes import GRAPHS, unfinished
from substrate_pipeline.pipeline.receipts import Receipts
from substrate_pipeline.pipeline.report import alerts_sent
from substrate_pipeline.pipeline.scan import last_scan
from substrate_pipeline.store import parquet
from substrate_pipeline.store.partition import WORK_SUFFIX, Partition, stored_partitions
from substrate_pipeline.store.products import Saved
from substrate_pipeline.store.store import State, Store


def check_every_file(store: Store) -> tuple[int, list[str]]:
    """Return how many files were read, and a message for each that is damaged or missing."""
    # The files are read where they lie, since an upgraded copy leaves out what it cannot read.
    state = store.root / "state"
    tables = [*store.root.glob("*/*.parquet"), *store.root.glob("*/*/*.parquet")]
    tables += state.glob(f"*/*/*/*{WORK_SUFFIX}")
    files = sorted([*tables, *state.glob("*.json"), *state.glob("*/*/*.json")])
    problems = [problem for path in files for problem in _problem(partial(_open, path))]
    problems += [*_problem(partial(last_scan, store)), *_problem(partial(alerts_sent, store))]
    for partition in stored_partitions(store):
        problems += _problems_of(partition)
    return len(files), list(dict.fromkeys(problems))


def _open(path: Path) -> None:
    try:
        State(path.parent).load(path.stem) if path.suffix == ".json" else parquet.read(path)
    except StoreError:
        # A run may have replaced or removed it since it was listed.
        if path.exists():
            raise


def _problems_of(partition: Partition) -> Iterator[str]:
    """Yield the records that do not hold what they should, and the files that were deleted."""
    outputs = [Receipts, *(it for step in GRAPHS[partition.lane].steps for it in step.outputs)]
    yield from _problem(partial(unfinished, partition))
    for record in outputs:
        if isinstance(record, type) and issubclass(record, Saved):
            yield from _problem(partial(partition.load, record))
    try:
        deleted = [path for product in outputs for path in partition.deleted(product)]
    except StoreError as error:
        yield str(error)
        return
    for path in deleted:
        named = partition.store.root / path.relative_to(partition.store.files)
        yield f"{named}: missing. Restore it from a backup, or run again to make what can be made"


def _problem(read: Callable[[], object]) -> list[str]:
    try:
        read()
    except StoreError as error:
        return [str(error)]
    return []

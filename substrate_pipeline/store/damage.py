"""Checking every file of a store, where a run checks only those that it reads or that changed."""

from substrate_pipeline.errors import StoreError
from substrate_pipeline.store import parquet
from substrate_pipeline.store.partition import WORK_SUFFIX
from substrate_pipeline.store.store import State, Store


def check_every_file(store: Store) -> tuple[int, list[StoreError]]:
    """Return how many files were read, and an error for each that is damaged."""
    state = store.state.folder
    tables = [*store.root.glob("*/*.parquet"), *store.root.glob("*/*/*.parquet")]
    tables += state.glob(f"*/*/*/*{WORK_SUFFIX}")
    records = [*state.glob("*.json"), *state.glob("*/*/*.json")]
    damaged = []
    for path in sorted([*tables, *records]):
        try:
            if path.suffix == ".json":
                State(path.parent).load(path.stem)
            else:
                parquet.read(path)
        except StoreError as error:
            # A run may have replaced or removed it since it was listed.
            damaged += [error] if path.exists() else []
    return len(tables) + len(records), damaged

"""Bringing a store that an earlier release wrote up to this one, so that no other code knows of it.

Each change to a partition is one transaction, and `format.json` says that the work is done only
when all of them are. A kill at any moment therefore costs only the work that is left.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.tables import Table, with_all_columns
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store import parquet
from substrate_pipeline.store.atomic import Transaction
from substrate_pipeline.store.migrations import format_1, format_2
from substrate_pipeline.store.partition import Partition, stored_partitions
from substrate_pipeline.store.store import FORMAT, State, Store

Tables = Mapping[Lane, Sequence[type[Table]]]
OwnWords = Callable[[], tuple[str, ...]]
"""Gives the words that the user's rules look for in errors, which must survive."""


def upgrade(store: Store, tables: Tables, own_words: OwnWords = tuple) -> None:
    """Make the store if there is none, and give an older one this release's layout and columns."""
    columns = hash_of(
        {t.table_name(): t.dtypes().names() for each in tables.values() for t in each}
    )
    current, marker = {"format": FORMAT, "columns": columns}, State(store.files)
    if marker.load("format") == current:
        return
    store.create()
    with store.state.lock("format"):
        if marker.load("format") == current:
            return
        oldest = store.oldest_format
        # From here on, an earlier release refuses the store, which it could no longer keep whole.
        marker.save("format", {"format": FORMAT, "migrating_from": oldest})
        # Each of these may be run twice.
        changes: list[Callable[[Partition, Transaction], None]] = []
        if oldest <= 1:
            changes.append(format_1.convert_state)
        if oldest <= 2:
            format_2.scrub_shared_files(store)
            changes.append(format_1.convert_the_rest)
            changes.append(partial(format_2.scrub_partition, own_words=own_words()))
        changes.append(partial(_add_columns, tables=tables))
        for partition in stored_partitions(store):
            with partition.locked():
                for change in changes:
                    with partition.transaction() as transaction:
                        change(partition, transaction)
        marker.save("format", current)


@contextmanager
def upgraded_copy(store: Store, own_words: OwnWords = tuple) -> Iterator[Store]:
    """Yield the store in this release's format, and leave its folder as it is.

    The copy starts as links to the files. A migration replaces a file, and never writes into it.
    """
    if store.oldest_format == FORMAT:
        yield store
        return
    with TemporaryDirectory(prefix="substrate-") as folder:
        for file in filter(Path.is_file, store.root.rglob("*")):
            # Only the locks and Dagster's databases are written in place.
            if file.suffix != ".lock" and not file.is_relative_to(store.root / "dagster"):
                link = folder / file.relative_to(store.root)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
        upgrade(copy := Store(store.root, Path(folder)), {}, own_words)
        yield copy


def _add_columns(partition: Partition, transaction: Transaction, tables: Tables) -> None:
    """Give every part its table's newer columns, since other readers want all files alike."""
    for table in tables.get(partition.lane, ()):
        wanted = pl.Schema({partition.lane: pl.String(), **table.dtypes()})
        for part in partition.part_names(table):
            # A damaged file is named by the step that reads it, and stops nothing else.
            with suppress(StoreError):
                path = partition.path(table, part)
                if wanted.keys() - parquet.column_names(path):
                    complete = with_all_columns(parquet.read(path), wanted)
                    transaction.write(path, parquet.encode(complete)[0])

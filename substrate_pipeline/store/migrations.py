"""Bringing a store that an earlier release wrote up to this one.

Each partition is changed in one transaction, and `format.json` says that the work is done only
when all of them are. A kill at any moment therefore costs only the work that is left.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.errors import StoreError
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store import parquet
from substrate_pipeline.store.atomic import Transaction
from substrate_pipeline.store.partition import WORK_SUFFIX, Partition, stored_partitions
from substrate_pipeline.store.scrubbing import CLEAN_FORMAT, scrub_partition, scrub_shared_files
from substrate_pipeline.store.store import FORMAT, State, Store
from substrate_pipeline.tables import Table, with_all_columns

Tables = Mapping[Lane, Sequence[type[Table]]]


def upgrade(store: Store, tables: Tables, own_words: Callable[[], tuple[str, ...]] = tuple) -> None:
    """Make the store if there is none, and give an older one this release's layout and columns.

    `own_words` gives the words that the user's rules look for in errors, which must survive.
    """
    columns = hash_of(
        {t.table_name(): t.dtypes().names() for each in tables.values() for t in each}
    )
    current, marker = {"format": FORMAT, "columns": columns}, State(store.root)
    if marker.load("format") == current:
        return
    store.create()
    with store.state.lock("format"):
        if marker.load("format") == current:
            return
        oldest = store.oldest_format
        # From here on, an earlier release refuses the store, which it could no longer keep whole.
        marker.save("format", {"format": FORMAT, "migrating_from": oldest})
        # For each format, what turns a partition into the next one. Each may be run twice.
        migrations: dict[int, Callable[[Partition, Transaction], None]] = {1: _from_format_1}
        if oldest < CLEAN_FORMAT:
            migrations[2] = partial(scrub_partition, own_words=own_words())
            scrub_shared_files(store)
        for partition in stored_partitions(store):
            with partition.locked():
                for format_ in range(oldest, FORMAT):
                    with partition.transaction() as transaction:
                        migrations[format_](partition, transaction)
                with partition.transaction() as transaction:
                    _add_columns(partition, transaction, tables[partition.lane])
        marker.save("format", current)


def _add_columns(
    partition: Partition, transaction: Transaction, tables: Sequence[type[Table]]
) -> None:
    """Give every part its table's newer columns, since other readers want all files alike."""
    for table in tables:
        wanted = pl.Schema({partition.lane: pl.String(), **table.dtypes()})
        for part in partition.part_names(table):
            # A damaged file is named by the step that reads it, and stops nothing else.
            with suppress(StoreError):
                path = partition.path(table, part)
                if wanted.keys() - parquet.column_names(path):
                    complete = with_all_columns(parquet.read(path), wanted)
                    transaction.write(path, parquet.encode(complete)[0])


def _from_format_1(partition: Partition, transaction: Transaction) -> None:
    """Turn the state of format 1 into working tables and records. Its tables stay as they are.

    This names files and keys as format 2 does, and must not follow later changes to them.
    """
    state = partition.state
    verdict, reading = _loaded(state, "verdict"), _loaded(state, "reading")
    if verdict and "snapshots" in verdict:
        _keep_snapshots(partition, transaction, verdict.pop("snapshots"))
        _drop_unfinished_change(partition, transaction, verdict["change"])
        # These covered Substrate's own defaults too, so they cannot be compared with new hashes.
        for name in ("contract", "substrate.toml"):
            verdict["ingredients"].pop(name, None)
        logs = reading["files"] if reading else []
        verdict["lines_read"] = {log["lineage"]: sum(log["lines"].values()) for log in logs}
        transaction.write(state.path("verdict"), orjson.dumps(verdict))
    if reading:
        _keep_chain_findings(partition, transaction)
        transaction.write(state.path("read"), orjson.dumps(_reading_of(partition, reading)))
    for path in [
        *map(state.path, ("reading", "listing", "audit")),
        *state.folder.glob("snapshots/*"),
    ]:
        transaction.remove(path)


def _loaded(state: State, name: str) -> Any:
    with suppress(StoreError):
        return state.load(name)


def _keep_snapshots(partition: Partition, transaction: Transaction, stamps: dict[str, str]) -> None:
    """Keep what the last verdict saw, so that the next one finds nothing new in the same data."""
    for name, stamp in stamps.items():
        with suppress(StoreError):
            seen = parquet.read(partition.state.folder / "snapshots" / f"{name}.{stamp}")
            table, part = f"seen_{name}", "all"
            if name not in ("findings", "signals"):
                table, part = "seen_calls", name
                seen = seen.cast({pl.selectors.enum(): pl.String})
                seen = seen.with_columns(day=pl.lit(name).str.to_date())
            path = partition.state.folder / table / f"{part}{WORK_SUFFIX}"
            transaction.write(path, parquet.encode(seen)[0])


def _drop_unfinished_change(partition: Partition, transaction: Transaction, last: int) -> None:
    """In format 1, a crash could leave a change that no verdict followed."""
    folder = partition.store.root / f"{partition.lane}_history" / partition.state.folder.name
    transaction.remove(folder / f"{last + 1:06}.parquet")


def _keep_chain_findings(partition: Partition, transaction: Transaction) -> None:
    """While a chain cannot be used, its earlier findings stay, and they cannot be made again."""
    folder = partition.store.root / "source_findings" / partition.state.folder.name
    for path in folder.glob("chain-*.parquet"):
        with suppress(StoreError):
            if (findings := parquet.read(path).drop("source")).height:
                part = path.stem.removeprefix("chain-") + WORK_SUFFIX
                kept = partition.state.folder / "chain_findings" / part
                transaction.write(kept, parquet.encode(findings)[0])


def _reading_of(partition: Partition, old: dict[str, Any]) -> dict[str, Any]:
    """Return the record of what was read. With no `setup`, the logs that remain are read again."""
    names = {hash_: name for name, hash_ in old["digests"].items()}
    logs = {
        log["lineage"]: {
            "name": names.get(log["digest"], ""),
            "file_id": log["lineage"],
            "hash": log["digest"],
            "lines": log["lines"],
            "first_reject": next(iter(log["rejects"]), None),
            "others": {"keys": log["other_keys"]},
            "checkpoint": (checkpoint := log["checkpoint"])
            and checkpoint
            | {"file_id": log["lineage"], "hash": checkpoint["digest"], "is_resumable": True},
        }
        for log in old["files"]
    }
    # A day's hash is left empty, so that the rest is worked out from its file.
    unknown = {"hash": "", "sampled": 0, "untimed": 0, "indexed": 0, "newest": None}
    return {
        "at": old["at"],
        "setup": None,
        "logs": list(logs.values()),
        "lines": old["lines"],
        "problems": [
            dict(zip(("problem", "file", "line"), p, strict=True)) for p in old["problems"]
        ],
        "days": {d: {**unknown, "rows": n, "first_numbers": {}} for d, n in old["days"].items()},
        "lost": old["lost"],
        "untimed_came_at": old["grew_at"]
        if _has_untimed_calls(partition, old["grew_at"])
        else None,
    }


def _has_untimed_calls(partition: Partition, at: str | None) -> bool:
    folder = partition.store.root / "call_fixtures" / partition.state.folder.name
    with suppress(StoreError):
        if at:
            day = folder / f"{datetime.fromisoformat(at).date()}.parquet"
            return parquet.read(day, ["started_at"])["started_at"].has_nulls()
    return False

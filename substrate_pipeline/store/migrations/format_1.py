"""Migrating from format 1. This names files and keys as they were, and follows no later change."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.calls.error_classes import with_error_class
from substrate_pipeline.store import parquet
from substrate_pipeline.store.atomic import Transaction
from substrate_pipeline.store.partition import WORK_SUFFIX, Partition
from substrate_pipeline.store.store import State


def convert_state(partition: Partition, transaction: Transaction) -> None:
    """Turn the state of format 1 into the working tables and records of format 2."""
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


def convert_the_rest(partition: Partition, transaction: Transaction) -> None:
    """Change what format 1 wrote, and what a store of format 2 may therefore still hold."""
    if partition.lane == "source":
        _class_errors(partition, transaction)
        _join_findings(partition, transaction)
    elif (verdict := _loaded(partition.state, "verdict")) and verdict.get("latest") == {}:
        transaction.write(partition.state.path("verdict"), orjson.dumps(verdict | {"latest": None}))


def _class_errors(partition: Partition, transaction: Transaction) -> None:
    """Give each failed call its `status` and `error_class`, since its log may be gone."""
    added = {"status": pl.lit(None, pl.Int64), "error_class": pl.lit(None, pl.String)}
    for path in _folder(partition, "call_fixtures").glob("*.parquet"):
        with suppress(StoreError):
            calls = parquet.read(path)
            calls = calls.with_columns(**{n: added[n] for n in added if n not in calls.columns})
            if not (classed := with_error_class(calls, pl.lit(None))).equals(calls):
                transaction.write(path, parquet.encode(classed)[0])


def _join_findings(partition: Partition, transaction: Transaction) -> None:
    """A day had a part for each kind of check, such as `chain-2026-03-10`. Now it has one."""
    folder, parts = _folder(partition, "source_findings"), defaultdict(list)
    for kind in ("contract", "chain", "drift"):
        for path in folder.glob(f"{kind}-*.parquet"):
            name = kind if kind == "drift" else path.stem.removeprefix(f"{kind}-")
            with suppress(StoreError):
                findings = parquet.read(path)
                parts[name].append(findings)
                transaction.remove(path)
    for name, frames in parts.items():
        joined = pl.concat(frames, how="diagonal")
        transaction.write(folder / f"{name}.parquet", parquet.encode(joined)[0])


def _folder(partition: Partition, table: str) -> Path:
    return partition.store.files / table / partition.state.folder.name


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
    folder = _folder(partition, f"{partition.lane}_history")
    transaction.remove(folder / f"{last + 1:06}.parquet")


def _keep_chain_findings(partition: Partition, transaction: Transaction) -> None:
    """While a chain cannot be used, its earlier findings stay, and they cannot be made again."""
    folder = _folder(partition, "source_findings")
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
    folder = _folder(partition, "call_fixtures")
    with suppress(StoreError):
        if at:
            day = folder / f"{datetime.fromisoformat(at).date()}.parquet"
            return parquet.read(day, ["started_at"])["started_at"].has_nulls()
    return False

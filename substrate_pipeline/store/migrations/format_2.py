"""Migrating from format 2, which takes private text out of a store.

Format 2 holds errors whole, and the secrets in compared files. Messages quote both, so the history,
the verdicts and Dagster's record of runs have copies.
"""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.base.errors import StoreError
from substrate_pipeline.base.masking import MASK, masked
from substrate_pipeline.calls import values
from substrate_pipeline.calls.error_text import GAP, cleaned
from substrate_pipeline.comparing.secrets import is_secret
from substrate_pipeline.plans.versions import sealed_table
from substrate_pipeline.store import parquet
from substrate_pipeline.store.atomic import Transaction
from substrate_pipeline.store.partition import WORK_SUFFIX, Partition, stored_partitions
from substrate_pipeline.store.store import Store

_ERROR_AS_INPUT = re.compile(r'(, given \\?\{.*?error":)".*')
_UNREAD_VALUE = re.compile(r"(?<= is `)[^`]*(?=`, which is no count)|(?<=the time `)[^`]*")
_QUOTATION = re.compile(r"“([^”\n]*)”?")
_MAY_QUOTE = "[`“]|, given "
_HOLDS_A_VALUE = ("before", "after", "value", "value_text")
# A message cuts a long value, so a quotation may hold only a piece of a secret.
_PIECE = 8


def scrub_shared_files(store: Store) -> None:
    """Clean what belongs to no partition. This comes first, while they still tell the secrets."""
    (store.files / "report.html").unlink(missing_ok=True)
    scrubber = _Scrubber(it for each in stored_partitions(store) for it in _secrets_of(each))
    for path in store.files.glob("dagster/**/*.db"):
        try:
            _scrub_database(path, scrubber)
        except sqlite3.Error as error:
            raise StoreError(f"{path}: {error}. Stop `substrate ui`, or delete {path}") from None
    for path in store.state.folder.glob("*.json"):
        with suppress(StoreError):
            if (now := scrubber.value(was := store.state.load(path.stem))) != was:
                store.state.save(path.stem, now)


def scrub_partition(
    partition: Partition, transaction: Transaction, own_words: tuple[str, ...]
) -> None:
    """Clean one source's or plan's files. Errors keep `own_words`, which the user's rules test."""
    scrubber = _Scrubber(_secrets_of(partition), own_words)
    # A damaged file is named by the step that reads it, and stops nothing else.
    for path in [*_tables(partition, "*"), *partition.state.folder.glob(f"*/*{WORK_SUFFIX}")]:
        with suppress(StoreError):
            was = now = parquet.read(path)
            if (table := path.parent.parent.name) == "plan_files":
                now = sealed_table(was)[0]
            elif table == "call_fixtures" and "error_hash" not in was.columns:
                now = was.with_columns(error_hash=values.HASH.parse(was["error"])[0])
            if not (now := pl.DataFrame(map(scrubber.column, now))).equals(was):
                transaction.write(path, parquet.encode(now)[0])
    for path in partition.state.folder.glob("*.json"):
        with suppress(StoreError):
            if (record := scrubber.value(saved := partition.state.load(path.stem))) != saved:
                transaction.write(path, orjson.dumps(record))


class _Scrubber:
    """Takes errors' private parts and some known secrets out of stored values."""

    def __init__(self, secrets: Iterable[str], own_words: tuple[str, ...] = ()) -> None:
        self._secrets, self._own_words = set(secrets), own_words
        self._whole = self._secrets | {json.dumps(it, ensure_ascii=False) for it in self._secrets}
        self._pieces = {piece for secret in self._secrets for piece in _pieces(secret)}
        # A plain word, such as `postgres`, may also be the name of a plan or a folder.
        distinct = (
            it for it in self._secrets if len(it) >= _PIECE and not re.fullmatch("[a-z]+", it)
        )
        escaped = (
            r"\\*".join(map(re.escape, it)) for it in sorted(distinct, key=len, reverse=True)
        )
        self._anywhere = re.compile("|".join(escaped) or "(?!)")

    def column(self, column: pl.Series) -> pl.Series:
        """Return a column with each of its values cleaned."""
        if column.dtype.is_nested() and (self._secrets or column.name == "causes"):
            return pl.Series(column.name, self.value(column.to_list()), column.dtype)
        if column.dtype != pl.String or column.name == "content":
            return column
        is_suspect = self._secrets or column.name == "error"
        texts = (
            column.drop_nulls() if is_suspect else column.filter(column.str.contains(_MAY_QUOTE))
        )
        changed = {it: now for it in texts.unique() if (now := self.value(it, column.name)) != it}
        return column.replace(changed) if changed else column

    def value(self, value: Any, name: str = "") -> Any:
        """Return any JSON value cleaned. `name` is its key or column."""
        if isinstance(value, dict):
            return {self._text(key): self.value(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.value(inner) for inner in value]
        if not isinstance(value, str):
            return value
        if name == "error":
            return cleaned(value, self._own_words)
        if name not in _HOLDS_A_VALUE:
            return self._text(value)
        if value in self._whole:
            return MASK if value in self._secrets else json.dumps(MASK)
        return masked(self._text(value))

    def cell(self, text: Any) -> Any:
        """Return one of Dagster's cells cleaned, and as it is if it holds no JSON object."""
        with suppress(ValueError):
            if isinstance(text, str) and text.startswith("{"):
                was = json.loads(text)
                return text if (now := self.value(was)) == was else json.dumps(now)
        return text

    def _text(self, text: str) -> str:
        text = _ERROR_AS_INPUT.sub(rf'\1"{GAP}"}}', text)
        text = _UNREAD_VALUE.sub(lambda found: values.shown_value(found[0]), text)
        return self._anywhere.sub(MASK, _QUOTATION.sub(self._quotation, text))

    def _quotation(self, quoted: re.Match[str]) -> str:
        readings = (quoted[1], re.sub(r"\\(\W|_)", r"\1", quoted[1]))
        is_private = any(
            it in self._secrets or masked(it) != it or not self._pieces.isdisjoint(_pieces(it))
            for it in readings
        )
        return f"“{MASK}”" if is_private else quoted[0]


def _pieces(text: str) -> Iterator[str]:
    text = " ".join(text.split())
    return (text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1))


def _tables(partition: Partition, table: str) -> Iterator[Path]:
    """Yield a partition's public files. A source and a plan may share a name."""
    for folder in partition.store.files.glob(table):
        for path in (folder / partition.state.folder.name).glob("*.parquet"):
            with suppress(StoreError):
                if partition.lane in parquet.column_names(path):
                    yield path


def _secrets_of(partition: Partition) -> Iterator[str]:
    """Yield those in a plan's files, and those of earlier files that its history quotes."""
    for path in _tables(partition, "plan_files"):
        with suppress(StoreError):
            yield from sealed_table(parquet.read(path))[1]
    for path in _tables(partition, "plan_history"):
        with suppress(StoreError):
            for subject, message in parquet.read(path, ["subject", "message"]).drop_nulls().rows():
                quoted = (each.strip(GAP) for each in _QUOTATION.findall(message))
                yield from (each for each in quoted if is_secret(subject, each))


def _scrub_database(path: Path, scrubber: _Scrubber) -> None:
    with closing(sqlite3.connect(path, timeout=60)) as database:
        database.create_function("scrubbed", 1, scrubber.cell, deterministic=True)
        texts = database.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND c.type = 'TEXT'"
        )
        for table, column in texts.fetchall():
            scrubbed = f'scrubbed("{column}")'
            database.execute(
                f'UPDATE "{table}" SET "{column}" = {scrubbed} WHERE "{column}" != {scrubbed}'
            )
        database.commit()
        # What was overwritten stays in free pages and in the log until then.
        database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

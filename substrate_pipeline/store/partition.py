"""One source's or one plan's share of the store."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import orjson
import polars as pl
import pydantic
import xxhash

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.tables import Table, with_all_columns
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store import parquet
from substrate_pipeline.store.atomic import Transaction, finish_commit, is_committing
from substrate_pipeline.store.parquet import Part
from substrate_pipeline.store.products import WHOLE, AnyTable, Product, R, Saved, WorkTable, name_of
from substrate_pipeline.store.store import State, Store, damaged

# Not `.parquet`, so that a glob over the whole store finds only the public tables.
WORK_SUFFIX = ".work"


class _Entry(NamedTuple):
    """A file as the catalog knows it. While its size and time stay, so does the rest."""

    size_and_time: str
    hash: str
    rows: int


class Partition:
    """Its tables and records, with a catalog of their files so that most need not be opened.

    A file is checked against its hash whenever it is read, and whenever its size or time is not
    the one in the catalog. Writing needs `transaction`.
    """

    def __init__(self, store: Store, lane: Lane, name: str, folder: str | None = None) -> None:
        self.store, self.lane, self.name = store, lane, name
        self.scope = {str(lane): name}
        self._folder_name = folder or _folder_name(name)
        self.state = State(store.state.folder / f"{lane}s" / self._folder_name)
        self.scratch = self.state.folder / "scratch"
        self._listed: dict[str, dict[str, _Entry]] = {}
        self._transaction: Transaction | None = None

    @contextmanager
    def locked(self) -> Iterator["Partition"]:
        """Keep other writers out, and first complete any commit that a crash interrupted."""
        self.store.create()
        with self.state.lock("partition"):
            finish_commit(self.store.files, self.scratch)
            self._forget_files()
            yield self

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Make all that is written within take effect at its end, or none. Needs the lock."""
        self._transaction = transaction = Transaction(self.store.files, self.scratch)
        try:
            yield transaction
            if (catalog := self._catalog | self._listed) != self._catalog:
                transaction.write(self.state.path("catalog"), orjson.dumps(catalog, list))
            transaction.commit()
            self._catalog = {name: dict(entries) for name, entries in catalog.items()}
        except BaseException:
            self._forget_files()
            raise
        finally:
            self._transaction = None
            transaction.close()

    def path(self, table: Product, part: str = WHOLE) -> Path:
        """Return the file of one part of a table, or of a saved record."""
        if isinstance(table, WorkTable):
            return self.state.folder / table.name / f"{part}{WORK_SUFFIX}"
        if issubclass(table, Table):
            return self.store.files / table.table_name() / self._folder_name / f"{part}.parquet"
        return self.state.path(table.saved_as)

    def part_names(self, table: AnyTable) -> list[str]:
        """Return the names of a table's parts, in order, without checking any."""
        return sorted(self._listed.get(name_of(table)) or self._on_disk(table))

    def parts(self, table: AnyTable) -> dict[str, Part]:
        """Return a table's parts in order. Raises StoreError if one has been damaged."""
        return {part: Part(*entry[1:]) for part, entry in sorted(self._entries(table).items())}

    def version(self, product: Product) -> str:
        """Return a hash of a product's content."""
        return hash_of({part: entry.hash for part, entry in self._entries(product).items()})

    def is_touched(self, product: Product) -> bool:
        """Return whether something other than a step has changed its files. Opens none of them."""
        known = self._catalog.get(name_of(product), {})
        return self._on_disk(product) != {part: e.size_and_time for part, e in known.items()}

    def deleted(self, product: Product) -> list[Path]:
        """Return the files of a product that a step wrote, and that are no longer there."""
        if is_committing(self.scratch):
            return []
        gone = self._catalog.get(name_of(product), {}).keys() - self._on_disk(product).keys()
        return [self.path(product, part) for part in sorted(gone)]

    def read(
        self,
        table: AnyTable,
        parts: Iterable[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """Return the rows of these parts, or of all. A column that a part lacks is null."""
        dtypes = table.dtypes()
        wanted = pl.Schema({name: dtypes[name] for name in columns or dtypes})
        present = self._entries(table) if self._transaction else self._on_disk(table)
        frames = [
            with_all_columns(parquet.read(self._current(table, part), wanted.names()), wanted)
            for part in (sorted(present) if parts is None else parts)
            if part in present
        ]
        return pl.concat(frames) if frames else wanted.to_frame()

    def load(self, record: type[R]) -> R | None:
        """Return a saved record, or None if it was never saved."""
        try:
            return record.model_validate_json(self._current(record).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except pydantic.ValidationError:
            raise damaged(self.path(record)) from None

    def write(self, table: AnyTable, part: str, frame: pl.DataFrame) -> None:
        """Replace one part. A public table gains a column that names the source or plan."""
        if not isinstance(table, WorkTable) and self.lane not in frame.columns:
            frame = frame.select(pl.lit(self.name).alias(self.lane), pl.all())
        self._put(table, part, *parquet.encode(frame))

    def save(self, record: Saved) -> None:
        """Replace a saved record."""
        data = record.model_dump_json(exclude_unset=True, by_alias=True).encode()
        self._put(type(record), WHOLE, data, _as_part(data))

    def remove(self, table: AnyTable, part: str) -> None:
        """Delete one part, if it exists."""
        if self._entries(table).pop(part, None):
            self._open_transaction().remove(self.path(table, part))

    def _put(self, product: Product, part: str, data: bytes, described: Part) -> None:
        path, transaction = self.path(product, part), self._open_transaction()
        entries = self._entries(product)
        if path.exists() and path.stat().st_size == len(data) and path.read_bytes() == data:
            transaction.keep(path)
        else:
            transaction.write(path, data)
        entries[part] = _Entry(_size_and_time(transaction.current(path).stat()), *described)

    def _open_transaction(self) -> Transaction:
        if self._transaction is None:
            raise RuntimeError("a partition is written only within its transaction")
        return self._transaction

    def _current(self, product: Product, part: str = WHOLE) -> Path:
        path = self.path(product, part)
        return self._transaction.current(path) if self._transaction else path

    @cached_property
    def _catalog(self) -> dict[str, dict[str, _Entry]]:
        return self.state.read("catalog", dict[str, dict[str, _Entry]]) or {}

    def _forget_files(self) -> None:
        self._listed.clear()
        self.__dict__.pop("_catalog", None)

    def _entries(self, product: Product) -> dict[str, _Entry]:
        if (name := name_of(product)) not in self._listed:
            known, entries = self._catalog.get(name, {}), {}
            for part, size_and_time in self._on_disk(product).items():
                if part in known and known[part].size_and_time == size_and_time:
                    entries[part] = known[part]
                elif (path := self.path(product, part)).suffix == ".json":
                    entries[part] = _Entry(size_and_time, *_as_part(path.read_bytes()))
                else:
                    entries[part] = _Entry(size_and_time, *parquet.check(path))
            self._listed[name] = entries
        return self._listed[name]

    def _on_disk(self, product: Product) -> dict[str, str]:
        """Return the size and time of each part's file."""
        path = self.path(product)
        with suppress(FileNotFoundError, NotADirectoryError):
            if (suffix := path.suffix) == ".json":
                return {WHOLE: _size_and_time(path.stat())}
            with os.scandir(path.parent) as files:
                return {
                    file.name.removesuffix(suffix): _size_and_time(file.stat())
                    for file in files
                    if file.name.endswith(suffix)
                }
        return {}


def stored_partitions(store: Store) -> Iterator[Partition]:
    """Yield every partition that has state, audited lately or not, named after its folder."""
    lanes: tuple[Lane, ...] = ("source", "plan")
    for lane in lanes:
        for folder in sorted((store.state.folder / f"{lane}s").glob("*/")):
            yield Partition(store, lane, folder.name, folder.name)


def _as_part(record: bytes) -> Part:
    return Part(xxhash.xxh3_128_hexdigest(record), 1)


def _size_and_time(stat: os.stat_result) -> str:
    return f"{stat.st_size} {stat.st_mtime_ns}"


def _folder_name(name: str) -> str:
    # Readers pass over folders that start with a dot or an underscore.
    plain = quote(name, safe="")
    if plain[0] in "._":
        plain = f"%{ord(plain[0]):02X}{plain[1:]}"
    return plain if len(plain) <= 120 else f"{plain[:80]}-{hash_of(name)}"

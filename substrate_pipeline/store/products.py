"""What a step can make: a public table, a working table or a saved record."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

import polars as pl

from substrate_pipeline.base.records import Record
from substrate_pipeline.base.tables import Table
from substrate_pipeline.store.parquet import Part

WHOLE = "all"
"""The name of the only part of a table that is not split by day."""


@dataclass(frozen=True, eq=False)
class WorkTable:
    """A table that only steps read. It lies under `state/`, and its columns are not public."""

    name: str
    columns: Mapping[str, pl.DataType | type[pl.DataType]]

    def table_name(self) -> str:
        """Return the name of its folder."""
        return self.name

    def dtypes(self) -> pl.Schema:
        """Return its columns and their types."""
        return pl.Schema(self.columns)

    def of(self) -> pl.DataFrame:
        """Return it with no rows."""
        return self.dtypes().to_frame()


class Saved(Record):
    """A record of which a partition keeps one, as `<saved_as>.json` under `state/`."""

    saved_as: ClassVar[str]


AnyTable = type[Table] | WorkTable
Product = AnyTable | type[Saved]
R = TypeVar("R", bound=Saved)


def name_of(product: Product) -> str:
    """Return the name that a product is stored under."""
    if isinstance(product, WorkTable) or issubclass(product, Table):
        return product.table_name()
    return product.saved_as


class Readable(Protocol):
    """The tables and records of one source or plan."""

    @property
    def name(self) -> str:
        """The name of the source or plan."""

    def parts(self, table: AnyTable) -> dict[str, Part]:
        """Return a table's parts in the order of their names, which are mostly days."""

    def read(
        self,
        table: AnyTable,
        parts: Iterable[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """Return the rows of these parts, or of all. A part that does not exist has none."""

    def load(self, record: type[R]) -> R | None:
        """Return a saved record, or None if it was never saved."""


class Writable(Readable, Protocol):
    """A place to keep them: a partition of the store, or memory."""

    @property
    def scratch(self) -> Path:
        """A folder for temporary files."""

    def path(self, table: AnyTable, part: str = WHOLE) -> Path:
        """Return where a part lies, for a message about it."""

    def write(self, table: AnyTable, part: str, frame: pl.DataFrame) -> None:
        """Replace one part with rows that are known to be valid."""

    def remove(self, table: AnyTable, part: str) -> None:
        """Delete one part, if it exists."""

    def save(self, record: Saved) -> None:
        """Replace a saved record."""

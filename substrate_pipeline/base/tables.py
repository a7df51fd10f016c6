"""The base of every table's pandera model: its one source for validation, the UI and the docs."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError

Timestamp = Annotated[pl.Datetime, "us", "UTC"]


class InvalidTableError(Exception):
    """A table broke its own model. That is a bug in Substrate, never a finding."""


class Table(pa.DataFrameModel):
    """A subclass's docstring says what one row is; each field has a description."""

    class Config:
        strict = True

    @classmethod
    def table_name(cls) -> str:
        """Its asset's name, and its folder in the store."""
        return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def dtypes(cls) -> pl.Schema:
        return _dtypes(cls)

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]] = ()) -> pl.DataFrame:
        """A frame with this table's columns. A key that a row lacks is null."""
        given = list(rows)
        return pl.DataFrame(given, schema=cls.dtypes()) if given else _empty(cls).clone()

    @classmethod
    def checked(cls, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame, once every value has passed, whatever the environment tells pandera."""
        if not isinstance(frame, pl.DataFrame):
            raise TypeError("collect first: pandera skips value checks on a LazyFrame")
        if frame.is_empty() and frame.schema == cls.dtypes():
            return frame
        depth = ValidationDepth.SCHEMA_AND_DATA
        try:
            with config_context(validation_enabled=True, validation_depth=depth):
                _schema(cls).validate(frame)
        except (SchemaError, pa.errors.SchemaErrors) as error:
            raise InvalidTableError(f"{cls.__name__}: {str(error)[:500]}") from None
        return frame.select(cls.dtypes().names())


@cache
def _schema(table: type[Table]) -> pa.DataFrameSchema:
    """pandera would build it anew for each thread."""
    return table.to_schema()


@cache
def _empty(table: type[Table]) -> pl.DataFrame:
    return pl.DataFrame(schema=table.dtypes())


@cache
def _dtypes(table: type[Table]) -> pl.Schema:
    return pl.Schema({name: c.dtype.type for name, c in _schema(table).columns.items()})


def null_literals(frame: pl.DataFrame) -> dict[str, pl.Expr]:
    """Return a literal for each column that is all null. A literal takes no memory."""
    return {c.name: pl.lit(None, c.dtype) for c in frame if c.null_count() == frame.height}


def holds(data: pa.PolarsData, rule: pl.Expr) -> pl.LazyFrame:
    """The result of a cross-column rule, which passes where a value it needs is null."""
    return data.lazyframe.select(rule.fill_null(True))


def with_all_columns(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Return exactly the columns of `schema`, with nulls for those that the frame lacks.

    An enumeration gains the values that it has been given since the frame was stored.
    """
    stored = frame.schema
    changed = [
        (pl.col(name).cast(pl.String) if name in stored else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in schema.items()
        if name not in stored or (isinstance(dtype, pl.Enum) and stored[name] != dtype)
    ]
    return (frame.with_columns(changed) if changed else frame)[schema.names()]

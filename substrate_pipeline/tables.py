"""The base of every table's pandera model: its one source for validation, the UI and the docs."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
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
                _schema_for(cls, frame).validate(frame)
        except (SchemaError, pa.errors.SchemaErrors) as error:
            raise InvalidTableError(f"{cls.__name__}: {str(error)[:500]}") from None
        return frame.select(cls.dtypes().names())


@cache
def _schema(table: type[Table]) -> pa.DataFrameSchema:
    """pandera would build it anew for each thread."""
    return table.to_schema()


def _schema_for(table: type[Table], frame: pl.DataFrame) -> pa.DataFrameSchema:
    """Leave out the columns that cannot fail, since each costs pandera a millisecond or more."""
    if dict(frame.schema) != dict(table.dtypes()):
        return _schema(table)
    columns = _schema(table).columns
    return _schema_of(
        table, tuple(name for name in columns if _may_fail(frame[name], columns[name]))
    )


def _may_fail(values: pl.Series, column: pa.Column) -> bool:
    # pandera takes NaN for null.
    if not column.nullable and (values.has_nulls() or values.dtype.is_float()):
        return True
    # pandera's own test of this takes several times as long.
    if column.unique and values.n_unique() < len(values):
        return True
    has_values = values.null_count() < len(values)
    return has_values and not all(_surely_passes(values, check) for check in column.checks)


def _surely_passes(values: pl.Series, check: pa.Check) -> bool:
    """Look only at a column's ends or its distinct values, where those decide one of its checks."""
    if values.dtype.is_float() and values.is_nan().any():
        return False
    match check.name, check.statistics:
        case "greater_than_or_equal_to", {"min_value": least}:
            return bool(values.min() >= least)
        case "less_than_or_equal_to", {"max_value": most}:
            return bool(values.max() <= most)
        case "isin", {"allowed_values": allowed}:
            return {*values.unique()} <= {None, *allowed}
    return False


@lru_cache(maxsize=2**8)
def _schema_of(table: type[Table], names: tuple[str, ...]) -> pa.DataFrameSchema:
    whole = _schema(table)
    columns = {name: whole.columns[name] for name in names}
    return pa.DataFrameSchema(columns, whole.checks, unique=whole.unique, name=whole.name)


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

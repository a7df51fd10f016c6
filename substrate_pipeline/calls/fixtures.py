"""The `call_fixtures` table: each call reduced to what the checks need, and none of its text."""

from typing import TYPE_CHECKING, Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.calls.fields import STORED, Field


def _column(field: Field) -> Any:
    return pa.Field(
        nullable=field.nullable,
        unique=field.unique,
        ge=field.kind.least,
        le=field.kind.most,
        isin=field.kind.allowed or None,
        description=field.stored,
    )


# A type checker cannot follow a class that is made at run time.
if TYPE_CHECKING:
    _StoredFields = Table
else:
    _StoredFields = type(
        "_StoredFields",
        (Table,),
        {
            "__annotations__": {name: field.kind.dtype for name, field in STORED.items()},
            **{name: _column(field) for name, field in STORED.items()},
        },
    )


class CallFixtures(_StoredFields):
    """One row per call to a model."""

    @pa.dataframe_check
    @classmethod
    def filed_under_its_own_day(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require a call that has a time to be filed under that time's day."""
        return holds(data, pl.col("started_at").dt.date() == pl.col("day"))

    @pa.dataframe_check
    @classmethod
    def every_reason_has_a_meaning(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require `finish` to be set exactly where `finish_reason` is."""
        return holds(data, pl.col("finish_reason").is_null() == pl.col("finish").is_null())


def call_subject() -> pl.Expr:
    """Return the name by which findings and waivers refer to a call.

    It is something that a person can search the log for, if the call has such a thing.
    """
    return pl.coalesce(
        pl.concat_str("request_id", "attempt", separator="#"),
        pl.col("call_id"),
        pl.lit("call-") + pl.col("call_key").cast(pl.String),
    )

"""A rule that the user writes in the chain file, as a condition and assignments."""

from collections.abc import Iterable
from typing import Any, Self

import polars as pl
import pydantic

from substrate_pipeline.base.errors import did_you_mean
from substrate_pipeline.chain.fields import DECISIONS, FIELDS
from substrate_pipeline.chain.rules.base import Attempts, Boundaries, ChainRule, Name, retry_if
from substrate_pipeline.chain.rules.sql import Sql, parse_sql

NO_BOUND = "a retry with no bound: add `max_attempts`"


class CustomRule(ChainRule):
    """Sets fields where `when` holds."""

    kind = "custom"

    set: dict[Name, str] = pydantic.Field(
        min_length=1, description="For each field to write, a SQL expression or a number."
    )
    max_attempts: Attempts | None = pydantic.Field(
        None, description="Needed to retry: from this attempt on, it gives up instead."
    )

    @pydantic.field_validator("set", mode="before")
    @classmethod
    def _numbers_as_sql(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {key: str(value) if type(value) is int else value for key, value in table.items()}

    @pydantic.field_validator("set")
    @classmethod
    def _values_fit(cls, table: dict[str, str]) -> dict[str, str]:
        return {field: _checked_source(field, source.strip()) for field, source in table.items()}

    @pydantic.model_validator(mode="after")
    def _retries_are_bounded(self) -> Self:
        retries = self.set.get("decision") == "retry"
        if retries and self.max_attempts is None:
            raise ValueError(NO_BOUND)
        if self.max_attempts is not None and not retries:
            raise ValueError('`max_attempts` means nothing unless it sets decision = "retry"')
        return self

    def inputs(self) -> Iterable[str]:
        bound = ["attempt"] if self.max_attempts else []
        return [*bound, *(field for sql in self._values().values() for field in sql.reads)]

    def fires(self) -> pl.Expr:
        return pl.lit(True)

    def assignments(self) -> dict[str, pl.Expr]:
        values = {field: _typed(field, sql) for field, sql in self._values().items()}
        if self.max_attempts:
            values["decision"] = retry_if(pl.col("attempt") < self.max_attempts)
        elif "decision" in self.set:
            values["decision"] = pl.lit(self.set["decision"])
        return values

    def boundaries(self) -> Boundaries:
        return {"attempt": [self.max_attempts]} if self.max_attempts else {}

    def expressions(self) -> list[Sql]:
        return [*super().expressions(), *self._values().values()]

    def _values(self) -> dict[str, Sql]:
        return {key: parse_sql(source) for key, source in self.set.items() if key != "decision"}


def _checked_source(field: str, source: str) -> str:
    if field not in FIELDS:
        raise ValueError(f"unknown field `{field}`{did_you_mean(field, FIELDS)}")
    if field == "decision":
        # A word, not an expression, so that whether a rule can retry is plain from the file.
        word = source.strip("'").lower()
        if word not in DECISIONS:
            raise ValueError(f"`{source}` is not a decision{did_you_mean(word, DECISIONS)}")
        return word
    found, wanted = parse_sql(source).dtype, FIELDS[field].dtype
    if not (found in (wanted, pl.Null) or (found.is_numeric() and wanted.is_numeric())):
        kind = FIELDS[field].kind.name
        raise ValueError(f"`{field}` is a {kind}, but `{source}` is of type {found}")
    return source


def _typed(field: str, sql: Sql) -> pl.Expr:
    is_fraction = sql.dtype.is_numeric() and not sql.dtype.is_integer()
    return (sql.expr.floor() if is_fraction else sql.expr).cast(FIELDS[field].dtype)

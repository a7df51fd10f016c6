"""`[[checks]]`: the user's own checks, each a SQL condition on one call."""

from typing import Literal

import polars as pl
import pydantic

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.settings import Settings
from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.fields import STORED
from substrate_pipeline.chain.rules.base import Name, Text
from substrate_pipeline.chain.rules.sql import first_line, parse_sql
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.symptoms.symptom import Observed, observed


class OwnCheck(Settings):
    """A check that the user has written."""

    name: Name = pydantic.Field(pattern=r"^\w+$", description="The rule's name in findings.")
    when: Text = pydantic.Field(description="A SQL condition that holds for a faulty call.")
    message: Text = pydantic.Field(description="What is wrong with such a call.")
    severity: Literal["error", "warning"] = pydantic.Field(
        "warning", description="`error` or `warning`."
    )

    @pydantic.field_validator("when")
    @classmethod
    def _is_a_condition_on_one_call(cls, source: str) -> str:
        sql = parse_sql(source)
        if sql.dtype != pl.Boolean or not sql.reads:
            raise ValueError(f"`{source}` is no condition on a call")
        for field in sorted(sql.reads - {*STORED, "failed"}):
            raise ValueError(f"`{field}` is known only within a chain")
        return source

    def observe(self, calls: pl.DataFrame) -> Observed:
        """Check calls that have been through `with_costs`. Raises InputError if the SQL fails."""
        priced = calls.with_columns(cost_usd="usd", failed=HAS_FAILED)
        try:
            holds = priced.select(parse_sql(self.when).expr).to_series()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"the check `{self.name}` failed: {first_line(error)}") from None
        return observed(
            Rule(self.name, "symptoms", self.severity, self.message, ""),
            pl.col("call_key").is_in(calls["call_key"].filter(holds.is_not_null()).implode()),
            calls.filter(holds),
            message=pl.lit(self.message),
            cause=pl.lit(self.message),
            wasted_usd=pl.lit(None),
        )

from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import (
    Boundaries,
    Budget,
    BuiltIn,
)


class DefaultBudget(BuiltIn):
    """Gives a budget to a request that has none."""

    kind = "default_budget"
    example: ClassVar[dict[str, Any]] = {"max_tokens": 128}

    max_tokens: Budget = pydantic.Field(description="The budget to use.")

    def inputs(self) -> Iterable[str]:
        return ["max_tokens"]

    def fires(self) -> pl.Expr:
        return pl.col("max_tokens").is_null()

    def assignments(self) -> dict[str, pl.Expr]:
        return {"max_tokens": pl.lit(self.max_tokens)}

    def boundaries(self) -> Boundaries:
        return {"max_tokens": [self.max_tokens]}

    def reference(self, call: Call) -> Call | None:
        return {"max_tokens": self.max_tokens} if call["max_tokens"] is None else None

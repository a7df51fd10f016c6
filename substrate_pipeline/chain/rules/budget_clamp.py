from collections.abc import Iterable
from typing import Any, ClassVar, Self

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import MAX_BUDGET, Call
from substrate_pipeline.chain.rules.base import (
    Boundaries,
    Budget,
    BuiltIn,
)


class BudgetClamp(BuiltIn):
    """Keeps the budget within limits."""

    kind = "budget_clamp"
    example: ClassVar[dict[str, Any]] = {"floor": 256, "ceiling": 4096}

    floor: Budget | None = pydantic.Field(None, description="The smallest budget to send.")
    ceiling: Budget | None = pydantic.Field(None, description="The largest budget to send.")

    @pydantic.model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.floor is None and self.ceiling is None:
            raise ValueError("give a `floor`, a `ceiling` or both")
        if self.floor and self.ceiling and self.floor > self.ceiling:
            raise ValueError("`floor` is above `ceiling`")
        return self

    def inputs(self) -> Iterable[str]:
        return ["max_tokens"]

    def fires(self) -> pl.Expr:
        return ~pl.col("max_tokens").is_between(self.floor or 0, self.ceiling or MAX_BUDGET)

    def assignments(self) -> dict[str, pl.Expr]:
        return {"max_tokens": pl.col("max_tokens").clip(self.floor, self.ceiling)}

    def boundaries(self) -> Boundaries:
        return {"max_tokens": [limit for limit in (self.floor, self.ceiling) if limit]}

    def reference(self, call: Call) -> Call | None:
        budget = call["max_tokens"]
        if budget is None:
            return None
        if self.floor is not None and budget < self.floor:
            return {"max_tokens": self.floor}
        if self.ceiling is not None and budget > self.ceiling:
            return {"max_tokens": self.ceiling}
        return None

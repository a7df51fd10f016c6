from collections.abc import Iterable
from typing import Annotated, Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import MAX_BUDGET, Call
from substrate_pipeline.chain.rules.base import (
    Attempts,
    Boundaries,
    Budget,
    BuiltIn,
    Numeric,
    retry_below,
)


class LengthEscalation(BuiltIn):
    """Retries a truncated answer with a larger budget."""

    kind = "length_escalation"
    example: ClassVar[dict[str, Any]] = {"factor": 2.5, "max_attempts": 3, "ceiling": 8192}

    factor: Annotated[float, Numeric] = pydantic.Field(
        ge=1, le=1000, description="What the budget is multiplied by, rounding down."
    )
    max_attempts: Attempts = pydantic.Field(description="From this attempt on, it gives up.")
    ceiling: Budget | None = pydantic.Field(None, description="The largest budget for a retry.")

    def inputs(self) -> Iterable[str]:
        return ["finish", "attempt", "max_tokens"]

    def fires(self) -> pl.Expr:
        return pl.col("finish") == "length"

    def assignments(self) -> dict[str, pl.Expr]:
        larger = (pl.col("max_tokens") * self.factor).clip(upper_bound=self.ceiling or MAX_BUDGET)
        return {
            "decision": retry_below(self.max_attempts),
            "next_max_tokens": larger.floor().cast(pl.Int64),
        }

    def boundaries(self) -> Boundaries:
        budgets = [self.ceiling, int(self.ceiling / self.factor)] if self.ceiling else []
        return {"attempt": [self.max_attempts], "max_tokens": budgets}

    def reference(self, call: Call) -> Call | None:
        if call["finish"] != "length":
            return None
        budget = call["max_tokens"]
        if budget is not None:
            budget = min(int(budget * self.factor), self.ceiling or MAX_BUDGET)
        exhausted = call["attempt"] >= self.max_attempts
        return {"decision": "give_up" if exhausted else "retry", "next_max_tokens": budget}

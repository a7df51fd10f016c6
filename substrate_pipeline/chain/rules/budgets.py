"""The rules that set a call's budget of output tokens."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Self

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import MAX_BUDGET, Call
from substrate_pipeline.chain.rules.base import Attempts, Boundaries, BuiltIn, Numeric, retry_if

Budget = Annotated[int, pydantic.Field(ge=1, le=10**9), Numeric]


class DefaultBudget(BuiltIn):
    """Gives a budget to a request that has none."""

    kind = "default_budget"
    example: ClassVar = {"max_tokens": 128}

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


class BudgetClamp(BuiltIn):
    """Keeps the budget within limits."""

    kind = "budget_clamp"
    example: ClassVar = {"floor": 256, "ceiling": 4096}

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


class LengthEscalation(BuiltIn):
    """Retries a truncated answer with a larger budget."""

    kind = "length_escalation"
    example: ClassVar = {"factor": 2.5, "max_attempts": 3, "ceiling": 8192}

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
            "decision": retry_if(pl.col("attempt") < self.max_attempts),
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

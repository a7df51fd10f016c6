from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import (
    Attempts,
    Boundaries,
    BuiltIn,
    Text,
)


class FallbackModel(BuiltIn):
    """Sends the retry of a failed call, and any later attempt, to another model."""

    kind = "fallback_model"
    example: ClassVar[dict[str, Any]] = {"model": "fast", "after_attempt": 2}

    model: Text = pydantic.Field(description="The model, or alias, to fall back to.")
    after_attempt: Attempts = pydantic.Field(
        1, description="The first attempt whose failure causes it. Default: 1."
    )

    def inputs(self) -> Iterable[str]:
        return ["failed", "attempt"]

    def fires(self) -> pl.Expr:
        return pl.col("failed") & (pl.col("attempt") >= self.after_attempt)

    def assignments(self) -> dict[str, pl.Expr]:
        return {"next_model": pl.lit(self.model)}

    def boundaries(self) -> Boundaries:
        return {"attempt": [self.after_attempt], "model": [self.model]}

    def reference(self, call: Call) -> Call | None:
        if not call["failed"] or call["attempt"] < self.after_attempt:
            return None
        return {"next_model": self.model}

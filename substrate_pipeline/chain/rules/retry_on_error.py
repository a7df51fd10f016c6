from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import (
    Attempts,
    Boundaries,
    BuiltIn,
    retry_below,
)


class RetryOnError(BuiltIn):
    """Retries a call that failed."""

    kind = "retry_on_error"
    example: ClassVar[dict[str, Any]] = {"max_attempts": 4}

    max_attempts: Attempts = pydantic.Field(description="From this attempt on, it gives up.")

    def inputs(self) -> Iterable[str]:
        return ["failed", "attempt"]

    def fires(self) -> pl.Expr:
        return pl.col("failed")

    def assignments(self) -> dict[str, pl.Expr]:
        return {"decision": retry_below(self.max_attempts)}

    def boundaries(self) -> Boundaries:
        return {"attempt": [self.max_attempts]}

    def reference(self, call: Call) -> Call | None:
        if not call["failed"]:
            return None
        return {"decision": "give_up" if call["attempt"] >= self.max_attempts else "retry"}

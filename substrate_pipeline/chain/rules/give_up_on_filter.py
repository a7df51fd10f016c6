from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import (
    BuiltIn,
)


class GiveUpOnFilter(BuiltIn):
    """Gives up on an answer that a content filter stopped."""

    kind = "give_up_on_filter"
    example: ClassVar[dict[str, Any]] = {}

    def inputs(self) -> Iterable[str]:
        return ["finish"]

    def fires(self) -> pl.Expr:
        return pl.col("finish") == "filtered"

    def assignments(self) -> dict[str, pl.Expr]:
        return {"decision": pl.lit("give_up")}

    def reference(self, call: Call) -> Call | None:
        return {"decision": "give_up"} if call["finish"] == "filtered" else None

"""The rules that say which model a call goes to."""

from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import Attempts, Boundaries, BuiltIn, Text


class ModelAlias(BuiltIn):
    """Replaces a model's alias with its real name."""

    kind = "model_alias"
    example: ClassVar = {"aliases": {"fast": "small", "small": "small-v2"}}

    aliases: dict[Text, Text] = pydantic.Field(
        min_length=1, description="The model to send for each alias. It is looked up once."
    )

    @pydantic.field_validator("aliases", mode="before")
    @classmethod
    def _no_dotted_keys(cls, aliases: Any) -> Any:
        if isinstance(aliases, dict) and dict in map(type, aliases.values()):
            raise ValueError('put an alias that has a dot in quotes, as in "gpt-4.1" = "..."')
        return aliases

    def inputs(self) -> Iterable[str]:
        return ["model"]

    def fires(self) -> pl.Expr:
        return pl.col("model").is_in(list(self.aliases))

    def assignments(self) -> dict[str, pl.Expr]:
        return {"model": pl.col("model").replace(self.aliases)}

    def boundaries(self) -> Boundaries:
        return {"model": [*self.aliases, *self.aliases.values()]}

    def reference(self, call: Call) -> Call | None:
        if call["model"] in self.aliases:
            return {"model": self.aliases[call["model"]]}
        return None


class FallbackModel(BuiltIn):
    """Sends the retry of a failed call, and any later attempt, to another model."""

    kind = "fallback_model"
    example: ClassVar = {"model": "fast", "after_attempt": 2}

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

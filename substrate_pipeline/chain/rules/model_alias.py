from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import (
    Boundaries,
    BuiltIn,
    Text,
)


class ModelAlias(BuiltIn):
    """Replaces a model's alias with its real name."""

    kind = "model_alias"
    example: ClassVar[dict[str, Any]] = {"aliases": {"fast": "small", "small": "small-v2"}}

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

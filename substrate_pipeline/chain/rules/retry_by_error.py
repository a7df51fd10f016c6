from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.groups import fits, is_among
from substrate_pipeline.chain.rules.base import Attempts, Boundaries, BuiltIn, ErrorName, Texts


class RetryByError(BuiltIn):
    """Retries a failure on the same model or group, as often as its error allows."""

    kind = "retry_by_error"
    example: ClassVar[dict[str, Any]] = {
        "max_tries": 2,
        "on": ["server", "409"],
        "by_first_error": {"auth": 3, "403": 1},
    }

    max_tries: Attempts = pydantic.Field(description="From this try on the group on, it gives up.")
    on: tuple[ErrorName, ...] = pydantic.Field(
        description="The error classes and HTTP statuses that are retried."
    )
    by_first_error: dict[ErrorName, Attempts] = pydantic.Field(
        default_factory=dict,
        description="For a class or a status, the tries that a group gets if its first one ends "
        "so, whatever errors follow. A status counts before its class.",
    )
    groups: Texts = pydantic.Field((), description="The only groups that it applies to.")

    def inputs(self) -> Iterable[str]:
        optional = {"first_error": self.by_first_error, "model_group": self.groups}
        return ["decision", "error_class", "status", "tries", *filter(optional.get, optional)]

    def fires(self) -> pl.Expr:
        has_failed = (pl.col("decision") != "accept") & pl.col("error_class").is_not_null()
        return has_failed & is_among(self.groups) if self.groups else has_failed

    def assignments(self) -> dict[str, pl.Expr]:
        names = pl.col("error_class"), pl.col("status").cast(pl.String)
        is_retried = pl.any_horizontal(name.is_in(list(self.on)) for name in names)
        limits = [pl.when(is_retried).then(self.max_tries).otherwise(1)]
        if self.by_first_error:
            words = pl.col("first_error").str.split(" ")
            limits[:0] = (
                word.replace_strict(self.by_first_error, default=None, return_dtype=pl.Int64)
                for word in (words.list.last(), words.list.first())
            )
        may_retry = pl.col("tries") < pl.coalesce(limits)
        return {"decision": pl.when(may_retry).then(pl.lit("retry")).otherwise(pl.lit("give_up"))}

    def boundaries(self) -> Boundaries:
        classes = [name for name in self.by_first_error if not name.isdigit()] or ["other"]
        return {
            "tries": [self.max_tries, *self.by_first_error.values()],
            "error_class": [name for name in self.on if not name.isdigit()],
            "status": [int(name) for name in self.on if name.isdigit()],
            "first_error": [f"{classes[0]} {n}" if n.isdigit() else n for n in self.by_first_error],
            "model_group": self.groups,
        }

    def reference(self, call: Call) -> Call | None:
        if call["decision"] in ("accept", None) or call["error_class"] is None:
            return None
        if self.groups and not any(fits(call["model_group"], name) for name in self.groups):
            return None
        return {"decision": "retry" if call["tries"] < self.tries_allowed(call) else "give_up"}

    def tries_allowed(self, call: Call) -> int:
        """Return how many tries the group of a failed call gets."""
        is_retried = call["error_class"] in self.on or str(call["status"]) in self.on
        limit = self.max_tries if is_retried else 1
        for word in (call.get("first_error") or "").split():
            limit = self.by_first_error.get(word, limit)
        return limit

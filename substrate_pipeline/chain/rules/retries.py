"""The rules that say whether a failed call is tried again, or that the log cannot show it."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

import polars as pl
import pydantic

from substrate_pipeline.calls.contracts import Finish
from substrate_pipeline.calls.model_names import fits, fits_any
from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import (
    Attempts,
    Boundaries,
    BuiltIn,
    Texts,
    known_error_class,
    retry_if,
)


def _class_or_status(value: Any) -> str:
    name = str(value).strip().lower()
    return name if re.fullmatch(r"[45][0-9][0-9]", name) else known_error_class(name)


ErrorName = Annotated[str, pydantic.BeforeValidator(_class_or_status)]


class RetryOnError(BuiltIn):
    """Retries a call that failed."""

    kind = "retry_on_error"
    example: ClassVar = {"max_attempts": 4}

    max_attempts: Attempts = pydantic.Field(description="From this attempt on, it gives up.")

    def inputs(self) -> Iterable[str]:
        return ["failed", "attempt"]

    def fires(self) -> pl.Expr:
        return pl.col("failed")

    def assignments(self) -> dict[str, pl.Expr]:
        return {"decision": retry_if(pl.col("attempt") < self.max_attempts)}

    def boundaries(self) -> Boundaries:
        return {"attempt": [self.max_attempts]}

    def reference(self, call: Call) -> Call | None:
        if not call["failed"]:
            return None
        return {"decision": "give_up" if call["attempt"] >= self.max_attempts else "retry"}


class RetryByError(BuiltIn):
    """Retries a failure on the same model or group, as often as its error allows."""

    kind = "retry_by_error"
    example: ClassVar = {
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
        return has_failed & fits_any("model_group", self.groups) if self.groups else has_failed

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
        return {"decision": retry_if(pl.col("tries") < pl.coalesce(limits))}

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


class CannotTell(BuiltIn):
    """Says that something outside the log, which its `name` names, also decides after a call."""

    kind = "cannot_tell"
    example: ClassVar = {"allows": "skips", "groups": ["b"], "only_streams": True}

    allows: Literal["skips", "anything"] = pydantic.Field(
        description="With `skips`, a try or a fallback may be left out, and the rest is judged. "
        "With `anything`, nothing is."
    )
    groups: Texts = pydantic.Field((), description="The only groups that it applies to.")
    finish: Finish | None = pydantic.Field(
        None, description="If given, it applies to answers that ended so, and not to failures."
    )
    only_streams: bool | None = pydantic.Field(
        None, description="If true, it applies only once a stream has begun."
    )

    def inputs(self) -> Iterable[str]:
        optional = {"model_group": self.groups, "stream_began": self.only_streams}
        return ["finish" if self.finish else "error_class", *filter(optional.get, optional)]

    def fires(self) -> pl.Expr:
        has_failed = pl.col("error_class").is_not_null()
        applies = pl.col("finish") == self.finish if self.finish else has_failed
        if self.only_streams:
            applies &= pl.col("stream_began")
        return applies & fits_any("model_group", self.groups) if self.groups else applies

    def assignments(self) -> dict[str, pl.Expr]:
        return {}

    def boundaries(self) -> Boundaries:
        return {"model_group": self.groups}

    def reference(self, call: Call) -> Call | None:
        if self.only_streams and not call["stream_began"]:
            return None
        is_meant = not self.groups or any(fits(call["model_group"], g) for g in self.groups)
        applies = call["finish"] == self.finish if self.finish else call["error_class"] is not None
        return {} if is_meant and applies else None

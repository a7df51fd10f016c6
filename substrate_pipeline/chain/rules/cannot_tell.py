from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import polars as pl
import pydantic

from substrate_pipeline.calls.contracts import Finish
from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.groups import fits, is_among
from substrate_pipeline.chain.rules.base import Boundaries, BuiltIn, Texts


class CannotTell(BuiltIn):
    """Says that something outside the log, which its `name` names, also decides after a call."""

    kind = "cannot_tell"
    example: ClassVar[dict[str, Any]] = {"allows": "skips", "groups": ["b"], "only_streams": True}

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
        return applies & is_among(self.groups) if self.groups else applies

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

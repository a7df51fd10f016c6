from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.routes import ROUTE_SEPARATOR, Stop, by_route, list_for
from substrate_pipeline.chain.rules.base import Boundaries, BuiltIn, Text, Texts


class GiveUpOnFilter(BuiltIn):
    """Gives up on an answer that a content filter stopped."""

    kind = "give_up_on_filter"
    example: ClassVar[dict[str, Any]] = {}

    lists: dict[Text, Texts] = pydantic.Field(
        default_factory=dict,
        description="Lists, as in `fallbacks`. If given, it applies only to a group that has one, "
        "and after a fallback only while that list has a group not yet tried.",
    )

    def inputs(self) -> Iterable[str]:
        return ["finish", *(["model_group", "error_class", "route"] if self.lists else [])]

    def fires(self) -> pl.Expr:
        is_filtered = pl.col("finish") == "filtered"
        return is_filtered & by_route(self._can_go_on, pl.Boolean()) if self.lists else is_filtered

    def _can_go_on(self, stops: list[Stop]) -> bool:
        groups = [group for group, _ in stops]
        listed = set(list_for(self.lists, groups[-1], groups[0]) or ())
        return bool(listed if len(groups) == 1 else listed - set(groups))

    def assignments(self) -> dict[str, pl.Expr]:
        return {"decision": pl.lit("give_up")}

    def boundaries(self) -> Boundaries:
        groups = sorted({*self.lists, *(name for each in self.lists.values() for name in each)})
        return {"model_group": groups, "route": [f"{group}:other" for group in self.lists]}

    def reference(self, call: Call) -> Call | None:
        if call["finish"] != "filtered":
            return None
        if self.lists:
            left = [stop.rsplit(":", 1)[0] for stop in call["route"].split(ROUTE_SEPARATOR) if stop]
            tried = [*left, call["model_group"] or ""]
            keys = [key for key in (tried[-1], tried[0], "*") if key in self.lists]
            if not keys or all(left and name in tried for name in self.lists[keys[0]]):
                return None
        return {"decision": "give_up"}

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.routes import (
    ANY_GROUP,
    ROUTE_SEPARATOR,
    Stop,
    by_route,
    list_for,
    stops_of,
)
from substrate_pipeline.chain.rules.base import Boundaries, BuiltIn, Depth, ErrorClass, Text, Texts

Lists = dict[Text, Texts]
_ROUTES_TO_PROVE = 24


class Fallbacks(BuiltIn):
    """Where the rules before it give up on a failure, moves on to the next group not yet tried."""

    kind = "fallbacks"
    example: ClassVar[dict[str, Any]] = {
        "lists": {"a": ["b", "c"], "b": ["a", "d"]},
        "by_error": {"auth": {"*": ["c"]}},
        "max_depth": 2,
    }

    lists: Lists = pydantic.Field(
        default_factory=dict,
        description="For each group or model, those to try after it, in order. `*` is any other.",
    )
    by_error: dict[ErrorClass, Lists] = pydantic.Field(
        default_factory=dict, description="For an error class, the lists to look in first."
    )
    max_depth: Depth = pydantic.Field(
        5, description="A fallback this deep does not use its own list. Default: 5."
    )

    def inputs(self) -> Iterable[str]:
        return ["decision", "error_class", "model_group", "route"]

    def fires(self) -> pl.Expr:
        return (pl.col("decision") == "give_up") & self._compiled().is_not_null()

    def assignments(self) -> dict[str, pl.Expr]:
        return {"decision": pl.lit("retry"), "next_model": self._compiled()}

    def targets(self) -> set[str]:
        """Return every group that some list names."""
        tables = (self.lists, *self.by_error.values())
        return {group for lists in tables for groups in lists.values() for group in groups}

    def next_after(self, stops: list[Stop]) -> str | None:
        """Return the group to try once all those in a route have failed, or None."""
        first, tried, depth = stops[0][0], set[str](), 0
        # Each open list, with the depth of the group that was last taken from it.
        stack: list[tuple[list[str], int]] = []
        upcoming = None
        for group, error in stops:
            tried.add(group)
            if depth < self.max_depth:
                stack.append((self._list_for(group, first, error), depth))
            upcoming = None
            while stack and upcoming is None:
                waiting, depth = stack.pop()
                if waiting := [name for name in waiting if name not in tried]:
                    upcoming, depth = waiting[0], depth + 1
                    tried.add(upcoming)
                    stack.append((waiting, depth))
            if upcoming is None:
                break
        return upcoming

    def _list_for(self, group: str, first: str, error: str) -> list[str]:
        own = list_for(self.by_error.get(error, {}), group, first)
        return list(list_for(self.lists, group, first) or () if own is None else own)

    def _compiled(self) -> pl.Expr:
        is_known = pl.all_horizontal(pl.col("model_group", "error_class").is_not_null())
        return pl.when(is_known).then(by_route(self.next_after, pl.String()))

    def boundaries(self) -> Boundaries:
        keys = [key for lists in (self.lists, *self.by_error.values()) for key in lists]
        errors = [*self.by_error, "other"]
        routes = [f"{key}:{error}" for key in dict.fromkeys(keys) for error in errors]
        for route in routes:
            if len(routes) < _ROUTES_TO_PROVE and (upcoming := self.next_after(stops_of(route))):
                routes.append(f"{route}{ROUTE_SEPARATOR}{upcoming}:other")
        groups = sorted({*keys, *self.targets()} - {ANY_GROUP})
        return {"route": routes, "model_group": groups, "error_class": list(self.by_error)}

    def reference(self, call: Call) -> Call | None:
        if call["decision"] != "give_up" or None in (call["error_class"], call["model_group"]):
            return None
        failures = [s.rsplit(":", 1) for s in call["route"].split(ROUTE_SEPARATOR) if s]
        failures.append([call["model_group"], call["error_class"]])
        first, seen = failures[0][0], set[str]()

        def visit(depth: int) -> Iterator[str]:
            """Let the next group in the log fail, and yield the fallback that finds none left."""
            group, error = failures.pop(0)
            seen.add(group)
            tables = self.by_error.get(error, {}), self.lists
            choices = [t[key] for t in tables for key in (group, first, "*") if key in t]
            for name in choices[0] if choices and depth < self.max_depth else ():
                if name not in seen:
                    seen.add(name)
                    yield from visit(depth := depth + 1) if failures else [name]

        upcoming = next(visit(0), None)
        return None if upcoming is None else {"decision": "retry", "next_model": upcoming}

"""The rules that go by a request's route: the groups that it has tried, and how each failed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, ClassVar

import polars as pl
import pydantic

from substrate_pipeline.calls.distinct_rows import map_rows
from substrate_pipeline.chain.fields import Call
from substrate_pipeline.chain.rules.base import (
    Boundaries,
    BuiltIn,
    Name,
    Numeric,
    Text,
    Texts,
    known_error_class,
)

ANY_GROUP, DEEPEST = "*", 100
Depth = Annotated[int, pydantic.Field(ge=0, le=DEEPEST), Numeric]
Lists = dict[Text, Texts]
ErrorClass = Annotated[Name, pydantic.AfterValidator(known_error_class)]
Stop = tuple[str, str]
"""A group that a request has been on, and the class of the error that ended its stay."""

ROUTE_SEPARATOR = " > "
THIS_STOP = pl.format(
    "{}:{}", pl.col("model_group").fill_null(""), pl.col("error_class").fill_null("")
)
ROUTE_SO_FAR = pl.concat_str(
    pl.col("route").replace("", None), THIS_STOP, separator=ROUTE_SEPARATOR, ignore_nulls=True
)
"""A call's `route`, with its own group and error at the end."""
_ROUTES_TO_PROVE = 24


class Fallbacks(BuiltIn):
    """Where the rules before it give up on a failure, moves on to the next group not yet tried."""

    kind = "fallbacks"
    example: ClassVar = {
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
        return (pl.col("decision") == "give_up") & self._next_group().is_not_null()

    def assignments(self) -> dict[str, pl.Expr]:
        return {"decision": pl.lit("retry"), "next_model": self._next_group()}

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
        own = _own_list(self.by_error.get(error, {}), group, first)
        return list(_own_list(self.lists, group, first) or () if own is None else own)

    def _next_group(self) -> pl.Expr:
        is_known = pl.all_horizontal(pl.col("model_group", "error_class").is_not_null())
        return pl.when(is_known).then(_by_route(self.next_after, pl.String()))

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


class GiveUpOnFilter(BuiltIn):
    """Gives up on an answer that a content filter stopped."""

    kind = "give_up_on_filter"
    example: ClassVar = {}

    lists: Lists = pydantic.Field(
        default_factory=dict,
        description="Lists, as in `fallbacks`. If given, it applies only to a group that has one, "
        "and after a fallback only while that list has a group not yet tried.",
    )

    def inputs(self) -> Iterable[str]:
        return ["finish", *(["model_group", "error_class", "route"] if self.lists else [])]

    def fires(self) -> pl.Expr:
        is_filtered = pl.col("finish") == "filtered"
        return is_filtered & _by_route(self._can_go_on, pl.Boolean()) if self.lists else is_filtered

    def _can_go_on(self, stops: list[Stop]) -> bool:
        groups = [group for group, _ in stops]
        listed = set(_own_list(self.lists, groups[-1], groups[0]) or ())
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


def stops_of(route: str) -> list[Stop]:
    """Return the stops in a route that is not empty."""
    return [stop.rpartition(":")[::2] for stop in route.split(ROUTE_SEPARATOR)]


def _by_route(answer: Callable[[list[Stop]], object], dtype: pl.DataType) -> pl.Expr:
    """Return the answer for each call's route so far, asking once for each distinct route."""

    def answers(routes: pl.Series) -> pl.Series:
        return map_rows(routes.to_frame(), lambda route: answer(stops_of(route)), dtype)

    return ROUTE_SO_FAR.map_batches(answers, dtype, is_elementwise=True)


def _own_list(lists: Lists, group: str, first: str) -> tuple[str, ...] | None:
    """Return a group's own list, or else that of its request's first group, or else that of `*`."""
    return next((lists[key] for key in (group, first, ANY_GROUP) if key in lists), None)

"""A request's route: the groups that it has been on, each with the error that ended its stay."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

ANY_GROUP = "*"
ROUTE_SEPARATOR = " > "
THIS_STOP = pl.format(
    "{}:{}", pl.col("model_group").fill_null(""), pl.col("error_class").fill_null("")
)
ROUTE_SO_FAR = pl.concat_str(
    pl.col("route").replace("", None), THIS_STOP, separator=ROUTE_SEPARATOR, ignore_nulls=True
)
"""A call's `route`, with its own group and error at the end."""

Stop = tuple[str, str]
"""A group and an error class."""


def stops_of(route: str) -> list[Stop]:
    """Return the stops in a route that is not empty."""
    return [stop.rpartition(":")[::2] for stop in route.split(ROUTE_SEPARATOR)]


def by_route(answer: Callable[[list[Stop]], object], dtype: pl.DataType) -> pl.Expr:
    """Return the answer for each call's route so far, asking once for each distinct route."""

    def answers(routes: pl.Series) -> pl.Series:
        found = {route: answer(stops_of(route)) for route in routes.unique()}
        return routes.replace_strict(found, default=None, return_dtype=dtype)

    return ROUTE_SO_FAR.map_batches(answers, dtype, is_elementwise=True)


def list_for(lists: Mapping[str, Sequence[str]], group: str, first: str) -> Sequence[str] | None:
    """Return a group's own list, or else that of its request's first group, or else that of `*`."""
    return next((lists[key] for key in (group, first, ANY_GROUP) if key in lists), None)

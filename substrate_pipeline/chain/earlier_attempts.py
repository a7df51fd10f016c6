"""What a rule may know of a call's earlier attempts: its group, its tries and its route."""

from collections.abc import Mapping

import polars as pl

from substrate_pipeline.calls.distinct_rows import map_rows
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.linking import at
from substrate_pipeline.chain.rules.fallbacks import ROUTE_SEPARATOR, ROUTE_SO_FAR, THIS_STOP

LONGEST_ROUTE = 100
_GROUP = pl.col("model_group")
_ERROR = pl.concat_str("error_class", "status", separator=" ", ignore_nulls=True)
_THIS_ERROR = pl.when(pl.col("error_class").is_not_null()).then(_ERROR)


def with_earlier_attempts(chain: Chain, linked: pl.DataFrame) -> pl.DataFrame:
    """Complete `model_group` and `error_class`, and add `tries`, `first_error` and `route`."""
    calls = linked.with_columns(
        pl.col("error_class").fill_null(
            pl.when(pl.col("finish") == "filtered").then(pl.lit("content_policy"))
        ),
        model_group=_groups(chain, linked),
    )
    return _with_tries(calls)


def _with_tries(calls: pl.DataFrame) -> pl.DataFrame:
    """Add `tries`, `first_error` and `route` to linked calls that have their `model_group`."""
    arrives = pl.col("previous").is_null() | _GROUP.ne_missing(at("previous", _GROUP))
    order = calls.select(pl.arg_sort_by("first", "ordinal")).to_series()
    facts = calls.select(
        "first", arrives=arrives, error=_THIS_ERROR, left=at("previous", THIS_STOP)
    )[order]
    place = pl.int_range(pl.len())
    arrival = pl.when("arrives").then(place).forward_fill()
    facts = facts.with_columns(
        tries=place - arrival + 1, first_error=pl.col("error").gather(arrival), arrival=arrival
    )
    stops = facts.with_row_index("place").filter("arrives", pl.col("left").is_not_null())
    routes = pl.repeat("", facts.height, eager=True).scatter(stops["place"], _routes(stops))
    found = facts.select("tries", "first_error", route=pl.lit(routes).gather("arrival"))
    return calls.with_columns(found[order.arg_sort()])


def _routes(stops: pl.DataFrame) -> pl.Series:
    """Return, for each change of group, all the groups that its request has left by then."""
    routes: list[str] = []
    last_request, left = None, list[str]()
    for request, stop in stops.select("first", "left").iter_rows():
        # No policy looks further back, and a looping request must not take quadratic memory.
        left = [*left[:LONGEST_ROUTE], stop] if request == last_request else [stop]
        last_request = request
        routes.append(ROUTE_SEPARATOR.join(left))
    return pl.Series(routes, dtype=pl.String)


def as_retries(decided: pl.DataFrame) -> pl.DataFrame:
    """Turn calls that `run_chain` has decided to retry into the inputs of those retries."""
    moves = (pl.col("next_model") != _GROUP).fill_null(False)
    return decided.with_columns(
        attempt=pl.col("attempt") + 1,
        model=pl.coalesce("next_model", "model"),
        max_tokens="next_max_tokens",
        sent_model=pl.lit(None, pl.String),
        sent_max_tokens=pl.lit(None, pl.Int64),
        model_group=pl.coalesce("next_model", _GROUP),
        tries=pl.when(moves).then(1).otherwise(pl.col("tries") + 1),
        first_error=pl.when(~moves).then("first_error"),
        route=pl.when(moves).then(ROUTE_SO_FAR).otherwise("route"),
    )


def ended(retries: pl.DataFrame, ending: Mapping[str, object]) -> pl.DataFrame:
    """Give the result of `as_retries` an ending, whose error is the first on a new group."""
    values = {name: pl.lit(value, retries.schema[name]) for name, value in ending.items()}
    return retries.with_columns(**values).with_columns(pl.col("first_error").fill_null(_THIS_ERROR))


def _groups(chain: Chain, calls: pl.DataFrame) -> pl.Expr:
    if not chain.groups.members or not calls["model_group"].has_nulls():
        return pl.coalesce(_GROUP, "model")
    names = calls.select("requested_model", MODEL)
    return _GROUP.fill_null(pl.lit(map_rows(names, chain.groups.group_of, pl.String())))

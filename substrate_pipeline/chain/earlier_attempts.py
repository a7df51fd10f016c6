"""What a rule may know of a call's earlier attempts: its group, its tries and its route."""

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.groups import by_pair
from substrate_pipeline.chain.linking import at
from substrate_pipeline.chain.routes import ROUTE_SEPARATOR, ROUTE_SO_FAR, THIS_STOP

LONGEST_ROUTE = 100
_GROUP = pl.col("model_group")
_ERROR = pl.concat_str("error_class", "status", separator=" ", ignore_nulls=True)
_THIS_ERROR = pl.when(pl.col("error_class").is_not_null()).then(_ERROR)


def with_earlier_attempts(chain: Chain, linked: pl.DataFrame) -> pl.DataFrame:
    """Complete `model_group` and `error_class`, and add `tries`, `first_error` and `route`.

    The last three are added only if the chain needs them.
    """
    calls = linked.with_columns(
        pl.col("error_class").fill_null(
            pl.when(pl.col("finish") == "filtered").then(pl.lit("content_policy"))
        ),
        model_group=_groups(chain, linked),
    )
    return with_tries(calls) if chain.counts_tries else calls


def with_tries(calls: pl.DataFrame) -> pl.DataFrame:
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


def after_retry(decided: pl.DataFrame) -> dict[str, pl.Expr]:
    """Return how those of these fields that a frame has would read on the retry it asks for."""
    moves = (pl.col("next_model") != _GROUP).fill_null(False)
    fields = {
        "model_group": pl.coalesce("next_model", _GROUP),
        "tries": pl.when(moves).then(1).otherwise(pl.col("tries") + 1),
        "first_error": pl.when(~moves).then("first_error"),
        "route": pl.when(moves).then(ROUTE_SO_FAR).otherwise("route"),
    }
    return {name: value for name, value in fields.items() if name in decided.columns}


def with_first_error(retries: pl.DataFrame) -> pl.DataFrame:
    """Give those of `after_retry`'s calls that came to a new group their own error as its first."""
    if "first_error" not in retries:
        return retries
    return retries.with_columns(pl.col("first_error").fill_null(_THIS_ERROR))


def _groups(chain: Chain, calls: pl.DataFrame) -> pl.Expr:
    if not chain.groups.members or not calls["model_group"].has_nulls():
        return pl.coalesce(_GROUP, "model")
    names = calls.select("requested_model", model=pl.coalesce("model", "served_model"))
    return _GROUP.fill_null(pl.lit(by_pair(names, chain.groups.group_of, pl.String())))

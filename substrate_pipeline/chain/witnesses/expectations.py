"""What each attempt should have been sent with, given the chain and the attempts before it."""

import polars as pl

from substrate_pipeline.calls.distinct_rows import map_rows, per_distinct_row
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import FIELDS
from substrate_pipeline.chain.linking import at
from substrate_pipeline.chain.witnesses.replay import in_force, rounded_time, run_before

_GROUP = pl.col("model_group")


def expect(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Add `expected_model`, `expected_max_tokens`, `misrouted` and `outside_its_group`.

    Each is null where the log cannot tell. The expected model may be a group. `calls` are linked,
    and carry the decision's fields, `named_model` and `unsure`.
    """
    retries = (pl.col("decision") == "retry") & ~pl.col("unsure")
    calls = _with_fallback(
        chain, calls.with_columns(is_retry=at("previous", retries).fill_null(False))
    )
    planned = _planned(chain, calls)
    is_group = pl.col("requested_model").is_in(list(chain.groups.members))
    is_routed = pl.any_horizontal(is_group, *map(in_force, chain.writers("model")))
    is_named = pl.col("fallback").is_not_null() | (
        pl.col("requested_model").is_not_null() & is_routed
    )
    keeps_model = pl.col("is_retry") & _sends_one_model(chain)
    is_first = (pl.col("ordinal") == 1) & _budget_can_be_rechecked(chain)
    is_sure = pl.col("linked") & ~planned["unsure"]
    expected = pl.col("expected_model")
    is_in_group = map_rows(calls.select("model_group", "model"), chain.groups.has, pl.Boolean())
    return calls.with_columns(
        expected_model=pl.when(is_sure & pl.col("model_is_known")).then(
            pl.when(is_named).then(planned["model"]).when(keeps_model).then(at("first", _GROUP))
        ),
        expected_max_tokens=pl.when(is_sure & (pl.col("is_retry") | is_first)).then(
            planned["max_tokens"]
        ),
    ).with_columns(
        misrouted=(expected != _GROUP) & pl.coalesce("model", _GROUP).ne(expected),
        outside_its_group=pl.when("linked").then(~is_in_group),
    )


def _planned(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Return what the `before` rules would send. They run ahead of a retry too."""
    request = {
        "model": pl.coalesce("fallback", "requested_model", "model", "served_model"),
        "max_tokens": pl.when("is_retry")
        .then(at("previous", "next_max_tokens"))
        .otherwise("max_tokens"),
        "attempt": pl.col("ordinal"),
    }
    for name in sorted(chain.reads - request.keys()):
        if FIELDS[name].stage == "request":
            request[name] = pl.col(name)
    if chain.changes_at:
        request["started_at"] = rounded_time(chain)
    sent = ["model", "max_tokens", "unsure"]
    return per_distinct_row(calls.select(**request), lambda rows: run_before(chain, rows)[sent])


def _with_fallback(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Add `fallback`, the model that an earlier attempt switched to, and `model_is_known`."""
    is_retry = pl.col("is_retry")
    if chain.counts_tries:
        # Such a chain goes on from where the last attempt really went.
        fallback = at("previous", pl.coalesce("next_model", _GROUP))
        return calls.with_columns(
            fallback=pl.when(is_retry).then(fallback),
            model_is_known=is_retry | (pl.col("ordinal") == 1),
        )
    if not chain.writers("next_model"):
        return calls.with_columns(fallback=pl.lit(None, pl.String), model_is_known=True)
    retries_so_far = is_retry.cum_sum().over("first", order_by="ordinal")
    # A fallback that should not have been made at all can still have gone to the wrong model.
    has_moved = at("previous", _GROUP) != _GROUP
    is_named = is_retry | (has_moved & ~at("previous", "unsure"))
    named = pl.when(is_named).then(at("previous", "named_model"))
    return calls.with_columns(named=named).with_columns(
        fallback=pl.col("named").forward_fill().over("first", order_by="ordinal"),
        model_is_known=(retries_so_far == pl.col("ordinal") - 1)
        | (~is_retry & pl.col("named").is_not_null()),
    )


def _sends_one_model(chain: Chain) -> bool:
    """Whether a request's attempts all go where its first went, unless a rule falls back."""
    return not any(
        rule.since or rule.until or rule.only_if or rule.unless or rule.reads != {"model"}
        for rule in chain.writers("model")
    )


def _budget_can_be_rechecked(chain: Chain) -> bool:
    """Return whether the `before` rules leave a right budget unchanged when run on it again.

    A log holds the budget sent, not the one asked for. A clamp can be checked on that, but the
    user's own `max_tokens * 2` cannot.
    """
    return all(rule.has_reference for rule in chain.rules("before") if "max_tokens" in rule.reads)

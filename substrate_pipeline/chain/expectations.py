"""What each attempt should have been sent with, given the attempts before it."""

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.compiled import in_force, run_before
from substrate_pipeline.chain.linking import at
from substrate_pipeline.chain.replay import Distinct, rounded_time
from substrate_pipeline.chain.rule import BuiltIn


def expect(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Adds `expected_model` and `expected_max_tokens`, null where the log cannot tell.

    `calls` are linked, and carry the chain's outcome fields and `unsure`.
    """
    retries = (pl.col("decision") == "retry") & ~pl.col("unsure")
    calls = _with_fallback(
        chain, calls.with_columns(is_retry=at("previous", retries).fill_null(False))
    )
    planned = _planned(chain, calls)
    is_routed = pl.any_horizontal(False, *map(in_force, chain.writers("model")))
    is_named = pl.col("fallback").is_not_null() | (
        pl.col("requested_model").is_not_null() & is_routed
    )
    keeps_model = pl.col("is_retry") & _sends_one_model(chain)
    is_first = (pl.col("ordinal") == 1) & _budget_can_be_rechecked(chain)
    is_sure = pl.col("linked") & ~planned["unsure"]
    return calls.with_columns(
        expected_model=pl.when(is_sure & pl.col("model_is_known")).then(
            pl.when(is_named).then(planned["model"]).when(keeps_model).then(at("first", "model"))
        ),
        expected_max_tokens=pl.when(is_sure & (pl.col("is_retry") | is_first)).then(
            planned["max_tokens"]
        ),
    )


def _planned(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """The `before` rules run ahead of every call, a retry included."""
    request = {
        "model": pl.coalesce("fallback", "requested_model", "model", "served_model"),
        "max_tokens": pl.when("is_retry")
        .then(at("previous", "next_max_tokens"))
        .otherwise("max_tokens"),
        "attempt": pl.col("ordinal"),
    }
    if "requested_model" in chain.reads:
        request["requested_model"] = pl.col("requested_model")
    if chain.changes_at:
        request["started_at"] = rounded_time(chain)
    requests = Distinct.of(calls.select(**request))
    return requests.spread(run_before(chain, requests.rows), ["model", "max_tokens", "unsure"])


def _with_fallback(chain: Chain, calls: pl.DataFrame) -> pl.DataFrame:
    """Adds the model that an earlier attempt switched to, and whether that can be known."""
    if not chain.writers("next_model"):
        return calls.with_columns(fallback=pl.lit(None, pl.String), model_is_known=True)
    retries_so_far = pl.col("is_retry").cum_sum().over("first", order_by="ordinal")
    return calls.with_columns(fallback=at("previous", "next_model")).with_columns(
        pl.col("fallback").forward_fill().over("first", order_by="ordinal"),
        model_is_known=retries_so_far == pl.col("ordinal") - 1,
    )


def _sends_one_model(chain: Chain) -> bool:
    """Whether a request's attempts all go where its first went, unless a rule falls back."""
    return not any(
        rule.since or rule.until or rule.only_if or rule.unless or rule.reads != {"model"}
        for rule in chain.writers("model")
    )


def _budget_can_be_rechecked(chain: Chain) -> bool:
    """A log holds the budget sent, not the one asked for. A clamp leaves a right one as it is;
    the user's own `max_tokens * 2` would not."""
    return not any(
        "max_tokens" in rule.reads and (rule.when or not isinstance(rule, BuiltIn))
        for rule in chain.rules("before")
    )

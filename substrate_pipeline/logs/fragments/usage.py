"""Converts each provider's token counts to one convention, and checks that they add up."""

import polars as pl

from substrate_pipeline.calls.contracts import Contract, Counted
from substrate_pipeline.calls.values import MAX_COUNT
from substrate_pipeline.logs.fragments.listed_counts import STEP_SUMS

COUNTS = (
    "input_tokens",
    "output_tokens",
    "total_tokens",
    "reasoning_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "tool_input_tokens",
)
_INPUT, _OUTPUT, _TOTAL, _REASONING, _CACHED, _WRITTEN, _TOOL_INPUT = map(pl.col, COUNTS)
IS_CLAUDE = pl.coalesce("served_model", "model").str.contains("claude", literal=True)
_THINKS_APART = pl.coalesce("served_model", "model").str.contains(r"gemini-(2\.5|[3-9]|.*latest)")


def with_usage(rows: pl.LazyFrame, contract: Contract, *, loosely: bool) -> pl.LazyFrame:
    """Convert the counts so that input includes cached tokens and output includes reasoning.

    Pass `loosely` for rows whose logger may already have converted the provider's counts.
    """
    cache = _CACHED.fill_null(0) + _WRITTEN.fill_null(0)
    if loosely:
        rows = _with_the_rest_of_the_total(rows, cache)
    reasoning = _REASONING.fill_null(0)
    surplus = _TOTAL - _INPUT - _TOOL_INPUT.fill_null(0) - _OUTPUT.fill_null(0)
    cache_added = _is_added(
        contract.cached, loosely, cache, _INPUT, surplus, reasoning, "cache_apart"
    )
    reasoning_added = _is_added(
        contract.reasoning, loosely, reasoning, _OUTPUT, surplus, cache, "reasoning_apart"
    )
    with_reasoning = _OUTPUT.fill_null(0) + reasoning
    output = pl.when(reasoning_added & (reasoning > 0)).then(with_reasoning).otherwise(_OUTPUT)
    may_pass_budget = pl.col("unbudgeted").is_not_null() | (pl.col("choices").fill_null(1) > 1)
    may_pass_budget |= _TOOL_INPUT.fill_null(0) > 0
    # Loggers write zeros for a failed call, and some SDKs for any count they were not given.
    is_usage = pl.sum_horizontal(*COUNTS, *STEP_SUMS.values()) > 0
    is_free = pl.col("reasoning_is_unbudgeted") & (reasoning <= output)
    budgeted = output if contract.added_reasoning_uses_budget else _OUTPUT
    added_input = _TOOL_INPUT.fill_null(0) + cache * cache_added.cast(pl.Int64)
    # Anthropic gives no total, and loggers make one of its two main counts.
    leaves_out_cache = (pl.lit(loosely) & (cache > 0) & (surplus == 0) & IS_CLAUDE).fill_null(False)
    counted = {
        "input_tokens": _INPUT + added_input,
        "output_tokens": output,
        "budgeted_tokens": pl.when(~may_pass_budget).then(
            pl.when(is_free).then(output - reasoning).otherwise(budgeted)
        ),
        "total_tokens": pl.when(_TOTAL > 0, ~(cache_added & leaves_out_cache)).then(_TOTAL),
        "reasoning_tokens": _REASONING,
        "cached_tokens": _CACHED,
        "cache_write_tokens": _WRITTEN,
        "cache_write_1h_tokens": pl.col("cache_write_1h_tokens"),
    }
    # The main counts leave out some of the server's steps, such as a compaction.
    counted |= {name: pl.max_horizontal(counted[name], of) for name, of in STEP_SUMS.items()}
    counted["total_tokens"] = pl.when(pl.col("steps").is_null()).then(counted["total_tokens"])
    return rows.with_columns(
        pl.when(is_usage).then(count.clip(upper_bound=MAX_COUNT)).alias(name)
        for name, count in counted.items()
    )


def _with_the_rest_of_the_total(rows: pl.LazyFrame, cache: pl.Expr) -> pl.LazyFrame:
    """Loggers may leave out the output, or Gemini's thoughts, which its total always has."""
    rest = _TOTAL - _INPUT - _OUTPUT.fill_null(0)
    rest = pl.when(rest > 0, _INPUT > 0, cache == 0).then(rest)
    thoughts = pl.when(_OUTPUT.is_not_null(), _THINKS_APART).then(rest)
    return rows.with_columns(_OUTPUT.fill_null(rest), _REASONING.fill_null(thoughts))


def _is_added(
    counted: Counted,
    loosely: bool,
    count: pl.Expr,
    whole: pl.Expr,
    surplus: pl.Expr,
    other: pl.Expr,
    is_apart: str,
) -> pl.Expr:
    """Return whether `count` was logged on top of `whole`, and not as a share of it."""
    usually = pl.lit(counted in ("added", "usually_added"))
    # A logger may fold a separate count into the whole, but never takes one out.
    if counted == "inside" or (counted == "added" and not loosely):
        return usually
    return (
        pl.when((surplus == count) | (surplus == count + other) | (count > whole.fill_null(0)))
        .then(True)
        .when((surplus == 0) | (surplus == other))
        .then(False)
        .otherwise(usually | pl.col(is_apart))
    )


def with_usage_problem(rows: pl.DataFrame) -> pl.DataFrame:
    """Where `usage_problem` is null, fill in the first way in which the counts do not add up."""
    identities = [
        (
            _TOTAL != _INPUT + _OUTPUT,
            pl.format("{} input + {} output tokens is not the total, {}", _INPUT, _OUTPUT, _TOTAL),
        ),
        (
            _REASONING > _OUTPUT,
            pl.format("{} reasoning tokens exceed the {} output tokens", _REASONING, _OUTPUT),
        ),
        (
            _CACHED > _INPUT,
            pl.format("{} cached tokens exceed the {} input tokens", _CACHED, _INPUT),
        ),
    ]
    for broken, problem in identities:
        if rows.select(broken.any()).item():
            rows = rows.with_columns(
                pl.col("usage_problem").fill_null(pl.when(broken).then(problem))
            )
    return rows

"""The `usage_samples` table, and the traffic and hot spots that are read from it."""

from typing import Annotated, Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.calls.samples import MODEL_OR_UNNAMED, log_sums
from substrate_pipeline.findings.concentration import Traffic, by_facet, concentration
from substrate_pipeline.results.calls import HotSpot

BIN = ("day", "model", "tags", "finish_reason", "ending")
COST_UNIT = 10**-6
"""Drift compares costs in millionths of a dollar, so that ln(1 + x) follows their ratio."""
_LENGTHS = pl.Struct({"tokens": pl.Int64, "answers": pl.Int64})
_LATENCIES = pl.Struct({"ms": pl.Float64, "answers": pl.Int64})
# Answer lengths are rounded up to one of this many steps per doubling.
_STEPS = 8


def _sum(description: str) -> Any:
    return pa.Field(ge=0, description=description)


class UsageSamples(Table):
    """One row per day, model, set of tags and finish reason: what the calls used and cost."""

    day: pl.Date = pa.Field(description="The day that the calls are filed under.")
    model: str = pa.Field(description="The model sent, else the one served.")
    tags: str = pa.Field(nullable=True, description="Their tags, as a JSON object.")
    finish_reason: str = pa.Field(nullable=True, description="Why the answers ended.")
    ending: str = pa.Field(nullable=True, description="What that means, or `error` if they failed.")
    calls: int = pa.Field(ge=1, description="The number of calls in this row.")
    failed_requests: int = _sum("If they failed, how many requests they were attempts at.")
    input_tokens: int = _sum("The sum of their input tokens.")
    output_tokens: int = _sum("The sum of their output tokens.")
    cached_tokens: int = _sum("How many of their input tokens were read from a cache.")
    reasoning_tokens: int = _sum("How many of their output tokens were reasoning.")
    cost_usd: float = _sum("What they cost: as logged, or else by price.")
    unpriced_calls: int = _sum("How many of them have no logged cost and no price.")
    cost_calls: int = _sum("How many of them cost more than nothing.")
    cost_log_sum: float = _sum("The sum of ln(1 + millionths of a dollar) over those, for drift.")
    cost_log_squares: float = _sum("The sum of its squares.")
    latency_calls: int = _sum("How many of them were answered and have a duration.")
    latency_log_sum: float = _sum("The sum of ln(1 + milliseconds) over those.")
    latency_log_squares: float = _sum("The sum of its squares.")
    cache_calls: int = _sum("How many of them have a count of cached tokens.")
    cache_hits: int = _sum("How many of those read any from a cache.")
    lengths: Annotated[pl.List, _LENGTHS] = pa.Field(
        nullable=True, description="How many answers had each length, rounded up by at most 9%."
    )
    latencies: Annotated[pl.List, _LATENCIES] = pa.Field(
        nullable=True, description="How many answers took each time, to two significant digits."
    )
    errors: int = pa.Field(nullable=True, ge=0, description="How many of them logged an error.")

    class Config:
        unique = BIN

    @pa.dataframe_check
    @classmethod
    def no_subset_exceeds_the_calls(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require each count of some of a row's calls to be at most `calls`."""
        subsets = ("failed_requests", "unpriced_calls", "latency_calls", "cache_calls")
        return holds(data, pl.max_horizontal(subsets) <= pl.col("calls"))


def usage_samples(priced: pl.DataFrame, *further_bins: str) -> pl.DataFrame:
    """Group calls that have been through `with_costs` into the rows of `UsageSamples`."""
    bins = (*BIN, *further_bins)
    has_failed, usd = pl.col("ending") == "error", pl.col("usd")
    step = 2 ** ((pl.col("output_tokens").log(2) * _STEPS).round(6).ceil() / _STEPS)
    calls = priced.lazy().with_columns(
        model=MODEL_OR_UNNAMED,
        ending=pl.when(pl.col("error").is_not_null()).then(pl.lit("error")).otherwise("finish"),
    )
    sums = {
        "calls": pl.len(),
        **{name: pl.col(name).sum() for name in UsageSamples.dtypes() if name.endswith("_tokens")},
        "cost_usd": usd.sum().round(9),
        "errors": pl.col("error").count(),
        "unpriced_calls": usd.null_count(),
        "cache_calls": pl.col("cached_tokens").count(),
        "cache_hits": (pl.col("cached_tokens") > 0).sum(),
        **log_sums("cost", pl.when(usd > 0).then(usd / COST_UNIT)),
        **log_sums("latency", pl.when(~has_failed.fill_null(False)).then("duration_ms")),
    }
    request = pl.coalesce("request_id", pl.col("call_key").cast(pl.String))
    failed = calls.filter(has_failed).group_by(bins).agg(failed_requests=request.n_unique())

    def histogram(column: str, rounded: pl.Expr, name: str) -> pl.LazyFrame:
        unit, answered = rounded.meta.output_name(), ~has_failed.fill_null(False)
        exact = calls.filter(answered, pl.col(column) > 0).group_by(*bins, column).len("answers")
        steps = exact.group_by(*bins, rounded).agg(pl.col("answers").sum()).sort(unit)
        return steps.group_by(bins).agg(pl.struct(unit, "answers").alias(name))

    lengths = histogram("output_tokens", step.floor().cast(pl.Int64).alias("tokens"), "lengths")
    milliseconds = pl.col("duration_ms").round_sig_figs(2).alias("ms")
    samples = calls.group_by(bins).agg(**sums)
    for more in (failed, lengths, histogram("duration_ms", milliseconds, "latencies")):
        samples = samples.join(more, on=bins, how="left", nulls_equal=True)
    samples = samples.with_columns(pl.col("failed_requests").fill_null(0))
    return (
        samples.select(*UsageSamples.dtypes().names(), *further_bins)
        .cast(UsageSamples.dtypes())
        .sort(bins)
        .collect(engine="streaming")
    )


def traffic_of(samples: pl.DataFrame) -> Traffic:
    """Return how many calls each model and each tag's value has."""
    return by_facet(samples.group_by("model", "tags").agg(pl.col("calls").sum()).rows())


def hot_spots(samples: pl.DataFrame) -> list[HotSpot]:
    """Return where truncations, and failures, are more concentrated than chance explains."""
    answered, spots = samples.filter(pl.col("ending") != "error"), []
    for what, among, ending, trials in (
        ("truncations", answered, "length", "calls"),
        # Failures count by request, since one request's attempts tend to fail together.
        ("failures", samples, "error", "failed_requests"),
    ):
        cases = samples.filter(ending=ending)
        evidence = traffic_of(cases.with_columns(calls=trials))
        if facet := concentration(evidence, traffic := traffic_of(among)):
            counts = traffic_of(cases)
            spots.append(
                HotSpot(
                    what=what,
                    where=":".join(facet),
                    count=counts.of[facet],
                    total=counts.total,
                    share_of_calls=round(traffic.of[facet] / traffic.total, 4),
                )
            )
    return spots

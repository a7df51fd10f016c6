"""The `usage_samples` table, and the spend, breakdowns and hot spots that are read from it."""

import math
from collections import Counter, defaultdict
from typing import Annotated, Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.calls.distinct_rows import map_rows
from substrate_pipeline.calls.samples import MODEL_OR_UNNAMED, log_sums
from substrate_pipeline.findings.concentration import Traffic, by_facet, concentration, facets
from substrate_pipeline.findings.totals import commonest_first
from substrate_pipeline.results.calls import Breakdown, HotSpot

BIN = ("day", "model", "tags", "finish_reason", "ending")
UNTAGGED = "(none)"
COST_UNIT = 10**-6
"""Drift compares costs in millionths of a dollar, so that ln(1 + x) follows their ratio."""
_LENGTHS = pl.Struct({"tokens": pl.Int64, "answers": pl.Int64})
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

    class Config:
        unique = BIN

    @pa.dataframe_check
    @classmethod
    def no_subset_exceeds_the_calls(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require each count of some of a row's calls to be at most `calls`."""
        subsets = ("failed_requests", "unpriced_calls", "latency_calls", "cache_calls")
        return holds(data, pl.max_horizontal(subsets) <= pl.col("calls"))


def usage_samples(priced: pl.DataFrame) -> pl.DataFrame:
    """Group calls that have been through `with_costs` into the rows of `UsageSamples`."""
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
        "unpriced_calls": usd.null_count(),
        "cache_calls": pl.col("cached_tokens").count(),
        "cache_hits": (pl.col("cached_tokens") > 0).sum(),
        **log_sums("cost", pl.when(usd > 0).then(usd / COST_UNIT)),
        **log_sums("latency", pl.when(~has_failed.fill_null(False)).then("duration_ms")),
    }
    request = pl.coalesce("request_id", pl.col("call_key").cast(pl.String))
    failed = calls.filter(has_failed).group_by(BIN).agg(failed_requests=request.n_unique())
    lengths = (
        calls.filter(~has_failed, pl.col("output_tokens") > 0)
        .group_by(*BIN, "output_tokens")
        .agg(answers=pl.len())
        .group_by(*BIN, tokens=step.floor().cast(pl.Int64))
        .agg(pl.col("answers").sum())
        .sort("tokens")
        .group_by(BIN)
        .agg(lengths=pl.struct("tokens", "answers"))
    )
    samples = calls.group_by(BIN).agg(**sums)
    for more in (failed, lengths):
        samples = samples.join(more, on=BIN, how="left", nulls_equal=True)
    samples = samples.with_columns(pl.col("failed_requests").fill_null(0))
    return (
        samples.select(UsageSamples.dtypes().names())
        .cast(UsageSamples.dtypes())
        .sort(BIN)
        .collect(engine="streaming")
    )


def with_value_of(samples: pl.DataFrame, name: str) -> pl.DataFrame:
    """Add `value`: each row's model, or its value of the tag with this name."""
    pairs = samples.select("model", "tags")
    values = map_rows(pairs, lambda *pair: facets(*pair).get(name, UNTAGGED), pl.String())
    return samples.with_columns(value=values)


def breakdown(samples: pl.DataFrame, name: str) -> dict[str, Breakdown]:
    """Return the totals for each model, or for each value of a tag, the costliest first."""
    samples = with_value_of(samples, name)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for value, reason, calls in samples["value", "finish_reason", "calls"].drop_nulls().rows():
        reasons[value][reason] += calls
    totals = samples.group_by("value").agg(
        pl.col("calls", "^.*_tokens$", "unpriced_calls", "latency_calls", "latency_log_sum").sum(),
        pl.col("cost_usd").sum().round(9),
        failed=pl.col("calls").filter(ending="error").sum(),
    )
    return {
        row["value"]: Breakdown(
            **row,
            finish_reasons=commonest_first(reasons[row["value"]]),
            typical_latency_ms=round(math.expm1(row["latency_log_sum"] / row["latency_calls"]))
            if row["latency_calls"]
            else None,
        )
        for row in totals.sort(
            "cost_usd", "calls", "value", descending=[True, True, False]
        ).to_dicts()
    }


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

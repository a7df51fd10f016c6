"""A source's totals for each model, tag, day, hour or session."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl

from substrate_pipeline.base.masking import masked
from substrate_pipeline.calls.distinct_rows import map_rows
from substrate_pipeline.calls.samples import MODEL_OR_UNNAMED
from substrate_pipeline.calls.tags import name_of
from substrate_pipeline.findings.concentration import facets
from substrate_pipeline.findings.totals import commonest_first
from substrate_pipeline.results.calls import Breakdown, Spender

UNTAGGED, UNTIMED = "(none)", "(no time)"
_TIMES = {"day": "%F", "hour": "%F %H:00"}
NO_TAGS = ("model", "session", *_TIMES)
"""What the totals can be broken down by, besides a tag."""
_SPENDERS_SHOWN = 3


def with_value(rows: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Add `value`: what each call has for these names. Rows of `UsageSamples` have only some."""

    def value_of(name: str) -> pl.Expr:
        if name in _TIMES:
            return pl.col("started_at").dt.strftime(_TIMES[name]).fill_null(UNTIMED)
        if name == "model":
            return MODEL_OR_UNNAMED if "served_model" in rows.columns else pl.col("model")
        column, of = "tags", lambda tags: tags and facets(None, tags).get(name_of(name))
        if name == "session":
            column, of = "session_id", lambda session: session and masked(session)
        return pl.lit(map_rows(rows.select(column), of, pl.String())).fill_null(UNTAGGED)

    return rows.with_columns(value=pl.concat_str(map(value_of, by), separator=" / "))


def breakdown(samples: pl.DataFrame, by: Sequence[str]) -> dict[str, Breakdown]:
    """Return the totals of each `value`: in the order of time, or else the costliest first."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for value, reason, calls in samples["value", "finish_reason", "calls"].drop_nulls().rows():
        reasons[value][reason] += calls
    totals = samples.group_by("value").agg(
        pl.col("calls", "^.*_tokens$", "unpriced_calls", "latency_calls", "latency_log_sum").sum(),
        pl.col("cost_usd").sum().round(9),
        failed=pl.col("errors").sum(),
    )
    totals = totals.join(_latencies(samples), on="value", how="left")
    order = (
        ["value"] if by[0] in _TIMES else [-pl.col("cost_usd"), -pl.col("calls").cast(int), "value"]
    )
    return {
        row["value"]: Breakdown(
            **row,
            finish_reasons=commonest_first(reasons[row["value"]]),
            typical_latency_ms=round(math.expm1(row["latency_log_sum"] / row["latency_calls"]))
            if row["latency_calls"]
            else None,
        )
        for row in totals.sort(order).to_dicts()
    }


def _latencies(samples: pl.DataFrame) -> pl.DataFrame:
    counts = samples.select("value", "latencies").drop_nulls()
    counts = counts.explode("latencies", empty_as_null=False).unnest("latencies").sort("ms")
    share = pl.col("answers").cum_sum() / pl.col("answers").sum()
    return counts.group_by("value").agg(
        median_latency_ms=pl.col("ms").filter(share >= 0.5).first(),
        p95_latency_ms=pl.col("ms").filter(share >= 0.95).first(),
    )


def dearest_tags(samples: pl.DataFrame) -> list[Spender]:
    """Return the values of tags that cost the most, of those that not all calls have."""
    calls, costs = Counter[tuple[str, str]](), dict[tuple[str, str], float]()
    for tags, count, usd in samples.group_by("tags").agg(pl.col("calls", "cost_usd").sum()).rows():
        for facet in facets(None, tags).items():
            calls[facet] += count
            costs[facet] = costs.get(facet, 0) + usd
    total = samples["calls"].sum()
    spenders = [
        Spender(by=name, value=value, calls=calls[name, value], cost_usd=round(usd, 9))
        for (name, value), usd in sorted(costs.items())
        if usd and calls[name, value] < total
    ]
    return sorted(spenders, key=lambda it: -it.cost_usd)[:_SPENDERS_SHOWN]

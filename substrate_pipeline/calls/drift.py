"""The `contract_drift` table, which compares each model's day with the four weeks before it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.findings.finding import Rule
from substrate_pipeline.results.calls import DriftCounts

BASELINE = timedelta(days=28)
LONGEST_PAUSE = timedelta(days=7)
FALSE_ALARMS_PER_DAY = 0.001
NEW_BELOW_SHARE = 0.02
FEWEST_CALLS = 30
SMALLEST_SHIFT = 0.05
SMALLEST_RATIO = 1.5
OUTCOMES = ("steady", "drift", "too_few_calls")

DRIFT = Rule(
    "drift",
    "contract",
    "warning",
    meaning="A model's day differs from its last four weeks, by more than chance and by enough "
    "to matter: in finish reasons, errors, prompt or output length, latency, cost, the cache's "
    "hit rate or the model served.",
    advice="Look for a release, a prompt change or a provider's change on that day.",
    details="Shares are compared by a likelihood-ratio test, and must differ by 5 points and 1.5 "
    "times in their odds. Lengths, latency and cost are compared by Welch's test on logarithms, "
    "and must differ 1.5 times. The p-value, multiplied by that day's number of tests, must be at "
    "most 0.001, with 30 calls on each side. A change that returns after over 7 days is another "
    "incident.",
)
_SHARE_OF_CALLS, _SERVED_BY = "this model's share of calls", "calls served by "
_SHARES = {
    "length": "truncated calls",
    "filtered": "filtered calls",
    "tool_call": "tool calls",
    "other": "calls that end in another way",
    "error": "failed calls",
}
_SIZES = {
    "input": "typical prompt length",
    "output": "typical output length",
    "latency": "typical latency",
    "cost": "typical cost per call",
}
UNITS = dict(
    zip(_SIZES.values(), ("tokens", "tokens", "ms", "millionths of a dollar"), strict=True)
)
"""The measures whose `before` and `after` have a unit. All others are shares."""
_LOG_SUMS = pl.selectors.matches(f"^({'|'.join(_SIZES)})_(calls|log_sum|log_squares)$")
_Sums = dict[str, Counter[str]]
"""What each model's calls add up to, by the name of an ending, a served model or a column."""


class ContractDrift(Table):
    """One row per day, model and measure, compared with the four weeks before."""

    day: pl.Date = pa.Field(description="The day compared.")
    model: str = pa.Field(description="The model sent, else the one served.")
    measure: str = pa.Field(description="What is compared, such as the share of truncated calls.")
    calls: int = pa.Field(ge=0, description="How many calls on that day have the measure.")
    baseline_calls: int = pa.Field(
        ge=0, description="How many calls in the 28 days before have the measure."
    )
    before: float = pa.Field(
        nullable=True,
        ge=0,
        description="The measure in those 28 days: a share, or a geometric mean.",
    )
    after: float = pa.Field(nullable=True, ge=0, description="The measure on that day.")
    p_value: float = pa.Field(
        nullable=True,
        ge=0,
        le=1,
        description="The p-value, Bonferroni-corrected for the number of tests run that day.",
    )
    outcome: str = pa.Field(isin=OUTCOMES, description="`steady`, `drift` or `too_few_calls`.")

    class Config:
        unique = ("day", "model", "measure")

    @pa.dataframe_check
    @classmethod
    def drift_is_significant(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require every drift to have a p-value within the limit."""
        significant = (pl.col("p_value") <= FALSE_ALARMS_PER_DAY).fill_null(False)
        return holds(data, (pl.col("outcome") != "drift") | significant)


class _Comparison(NamedTuple):
    """One measure on a day against its baseline. With too few calls, it has only their counts."""

    calls: int
    baseline_calls: int
    before: float | None = None
    after: float | None = None
    p_value: float | None = None
    is_large: bool = False

    def as_row(self, tests: int) -> dict[str, Any]:
        """Return its columns, with a p-value that allows for the number of tests on its day."""
        if self.p_value is None:
            return self._asdict() | {"outcome": "too_few_calls"}
        p_value = min(1.0, self.p_value * tests)
        if_large = "drift" if p_value <= FALSE_ALARMS_PER_DAY else "too_few_calls"
        outcome = if_large if self.is_large else "steady"
        return self._asdict() | {"p_value": p_value, "outcome": outcome}


def contract_drift(
    samples: pl.DataFrame, days: Iterable[date] | None = None, usage: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Compare each day in `samples` with its baseline, or only those that are among `days`.

    A day's rows depend only on its own samples and on those of the `BASELINE` before it. `usage`
    is what `usage_by_model` gives.
    """
    sums = _sums_by_day(samples)
    for row in usage.to_dicts() if usage is not None else ():
        sums[row.pop("day")][row.pop("model")].update(row)
    rows = []
    for day in set(samples["day"]).intersection(samples["day"] if days is None else days):
        past: _Sums = defaultdict(Counter)
        for back in range(1, BASELINE.days + 1):
            for model, earlier in sums[day - timedelta(back)].items():
                past[model].update(earlier)
        tests = list(_tests(sums[day], past))
        made = sum(test.p_value is not None for *_, test in tests)
        for model, measure, test in tests:
            rows.append({"day": day, "model": model, "measure": measure, **test.as_row(made)})
    return ContractDrift.of(rows).sort("day", "model", "measure")


def usage_by_model(usage: pl.DataFrame) -> pl.DataFrame:
    """Return what drift needs of `UsageSamples`, for each day and model."""
    sums = (_LOG_SUMS | pl.selectors.by_name("cache_calls", "cache_hits")).sum().round(3)
    return usage.group_by("day", "model").agg(sums).sort("day", "model")


def drift_summary(drift: pl.DataFrame) -> DriftCounts:
    """Count the comparisons that had each outcome."""
    return DriftCounts(**{name: int((drift["outcome"] == name).sum()) for name in OUTCOMES})


def drift_spells(drift: pl.DataFrame) -> pl.DataFrame:
    """Return the rows that drifted, with the change that each belongs to.

    A spell is one measure that keeps drifting the same way, and runs from `first_day` to
    `last_day`. A model's spells that start on neighbouring days are one change, which `began` with
    the first of them and is described by `cause`.
    """
    day, measure = pl.col("day"), pl.col("measure")
    way = pl.when(pl.col("after") > pl.col("before")).then(pl.lit("rose")).otherwise(pl.lit("fell"))
    drifted = drift.filter(outcome="drift").sort("day", maintain_order=True)
    drifted = drifted.with_columns(what=pl.format("{} {}", measure, way))

    def start(days: pl.Expr, gap: timedelta) -> pl.Expr:
        return pl.when((days.diff() > gap).fill_null(True)).then(days).forward_fill()

    drifted = drifted.with_columns(first_day=start(day, LONGEST_PAUSE).over("model", "what"))
    drifted = drifted.sort("first_day", maintain_order=True).with_columns(
        last_day=day.max().over("model", "what", "first_day"),
        began=start(pl.col("first_day"), timedelta(days=1)).over("model"),
    )
    # A change of model is named first, since it explains the other changes.
    is_swap = measure.str.starts_with(_SERVED_BY) | (measure == _SHARE_OF_CALLS)
    moved = pl.col("what").sort_by(~is_swap, "what").unique(maintain_order=True).str.join(", ")
    cause = pl.format("On `{}`, from {}, {}", "model", "began", moved.over("model", "began"))
    return drifted.with_columns(cause=cause).sort("day", "model", "measure")


def followed_spells(drift: pl.DataFrame, samples: pl.DataFrame, most: int) -> list[dict[str, Any]]:
    """Return the first row of each of the latest spells, with its `last_day` and when it `ended`.

    A change that lasts becomes part of the baseline, and stops drifting. So each is followed for
    as long as its measure stays nearer to its new value than to its old one.
    """
    spells = drift_spells(drift).filter(day=pl.col("first_day")).tail(most).to_dicts()
    for spell in spells:
        later = _values(drift, samples, spell["model"], spell["measure"])
        for day, value in later.filter(pl.col("day") > spell["last_day"]).sort("day").rows():
            if abs(value - spell["before"]) < abs(value - spell["after"]):
                spell["ended"] = day
                break
            spell["last_day"] = day
    return spells


def _values(drift: pl.DataFrame, samples: pl.DataFrame, model: str, measure: str) -> pl.DataFrame:
    """Return a measure on each day with enough calls. A model's share is tested only while new."""
    if measure == _SHARE_OF_CALLS:
        is_counted = pl.col("model") == model
    elif measure.startswith(_SERVED_BY):
        samples = samples.filter(model=model).drop_nulls("served_model")
        is_counted = pl.col("served_model") == measure.removeprefix(_SERVED_BY)
    else:
        return drift.filter(model=model, measure=measure).select("day", "after").drop_nulls()
    calls = pl.col("calls")
    days = samples.group_by("day").agg(
        calls.sum(), share=calls.filter(is_counted).sum() / calls.sum()
    )
    return days.filter(calls >= FEWEST_CALLS).select("day", "share")


def drift_findings(drift: pl.DataFrame) -> pl.DataFrame:
    """Return a finding for each comparison whose outcome is `drift`."""

    def shown(side: str) -> pl.Expr:
        unit = pl.col("measure").replace_strict(UNITS, default=None)
        amount = pl.format("{} {}", pl.col(side).round().cast(pl.Int64), unit)
        return amount.fill_null(pl.format("{}%", (pl.col(side) * 100).round(1)))

    change = pl.format("{} went from {} to {}", "measure", shown("before"), shown("after"))
    return DRIFT.rows(
        drift_spells(drift),
        subject=pl.format("{}: {}, {}", "model", "measure", "day"),
        message=pl.format("{} ({} calls, against {} before)", change, "calls", "baseline_calls"),
    )


def _sums_by_day(samples: pl.DataFrame) -> dict[date, _Sums]:
    days: dict[date, _Sums] = defaultdict(lambda: defaultdict(Counter))
    sizes = samples.select(_LOG_SUMS).columns
    for row in samples.drop("checks").iter_rows(named=True):
        sums, calls = days[row["day"]][row["model"]], row["calls"]
        ending = "error" if row["failed"] else row["finish"] or "other"
        sums.update({"calls": calls, ending: calls} | {name: row[name] for name in sizes})
        if row["served_model"]:
            sums.update({"served": calls, _SERVED_BY + row["served_model"]: calls})
    return days


def _tests(today: _Sums, past: _Sums) -> Iterator[tuple[str, str, _Comparison]]:
    """Yield each model and measure that the day has, with its comparison."""
    all_today, all_past = (sum(it["calls"] for it in sums.values()) for sums in (today, past))
    for model, now in today.items():
        then = past[model]
        shares = {measure: (ending, "calls") for ending, measure in _SHARES.items()}
        if now["cache_calls"]:
            shares["calls that read the cache"] = "cache_hits", "cache_calls"
        for served in now:
            if served.startswith(_SERVED_BY) and _is_new(then[served], then["served"]):
                shares[served] = served, "served"
        for measure, (some, among) in shares.items():
            yield model, measure, _compare_shares(then[some], then[among], now[some], now[among])
        for size, measure in _SIZES.items():
            if size in ("input", "output") or now[f"{size}_calls"]:
                yield model, measure, _compare_sizes(size, then, now)
        if _is_new(then["calls"], all_past):
            share = _compare_shares(then["calls"], all_past, now["calls"], all_today)
            yield model, _SHARE_OF_CALLS, share


def _is_new(had: int, past: int) -> bool:
    """Return whether a model was rare before, so that a small trial does not hide its takeover."""
    return had < past * NEW_BELOW_SHARE


def _compare_shares(had: int, past: int, has: int, calls: int) -> _Comparison:
    """Compare `had` of `past` calls with `has` of `calls`.

    This is a likelihood-ratio test, which stays accurate when one of the shares is small.
    """
    if min(past, calls) < FEWEST_CALLS:
        return _Comparison(calls, past)
    before, after, pooled = had / past, has / calls, (had + has) / (past + calls)
    cells = [
        (had, past * pooled),
        (past - had, past * (1 - pooled)),
        (has, calls * pooled),
        (calls - has, calls * (1 - pooled)),
    ]
    g = 2 * sum(seen * math.log(seen / expected) for seen, expected in cells if seen)
    low, high = sorted((before, after))
    odds_grew = high * (1 - low) >= SMALLEST_RATIO * low * (1 - high)
    is_large = high - low >= SMALLEST_SHIFT and odds_grew
    p_value = math.erfc(math.sqrt(max(g, 0) / 2))
    return _Comparison(calls, past, round(before, 4), round(after, 4), p_value, is_large)


def _compare_sizes(name: str, then: Counter[str], now: Counter[str]) -> _Comparison:
    """Compare one of the `_SIZES` of a baseline with that of a day.

    This is Welch's test on logarithms, since a few huge prompts would swamp a plain mean.
    """
    past, calls = then[f"{name}_calls"], now[f"{name}_calls"]
    if min(past, calls) < FEWEST_CALLS:
        return _Comparison(calls, past)
    means, variance = [], 1e-12
    for sums, size in ((then, past), (now, calls)):
        means.append(sums[f"{name}_log_sum"] / size)
        variance += max(sums[f"{name}_log_squares"] / size - means[-1] ** 2, 0) / (size - 1)
    shift = abs(means[1] - means[0])
    before, after = (round(math.expm1(mean), 1) for mean in means)
    p_value = math.erfc(shift / math.sqrt(2 * variance))
    return _Comparison(calls, past, before, after, p_value, shift >= math.log(SMALLEST_RATIO))

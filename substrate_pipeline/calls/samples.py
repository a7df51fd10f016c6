"""The `contract_samples` table, and the totals that are read from it."""

import math
from typing import Annotated

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, Timestamp, holds
from substrate_pipeline.calls.checks import CHECKS
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.calls.values import FINISHES
from substrate_pipeline.findings.totals import commonest_first
from substrate_pipeline.results.calls import CallTotals, CheckCounts, ContractCounts

MODEL_OR_UNNAMED = MODEL.fill_null("(unnamed)")
BIN = ("day", "model", "served_model", "contract", "finish_reason", "finish", "failed")
_ONE_SIDED_95 = 1.6449
_CHECK_COUNTS = pl.Struct({"rule": pl.String, "checked": pl.Int64, "failed": pl.Int64})


class ContractSamples(Table):
    """One row per day, model and finish reason: how many calls, and how each check went."""

    day: pl.Date = pa.Field(description="The day that the calls are filed under.")
    model: str = pa.Field(description="The model sent, else the one served.")
    served_model: str = pa.Field(nullable=True, description="The model that the response names.")
    contract: str = pa.Field(description="The API whose contract they were checked against.")
    finish_reason: str = pa.Field(
        nullable=True, description="Why the answers ended, in the provider's own word."
    )
    finish: str = pa.Field(
        nullable=True, isin=FINISHES, description="What that finish reason means."
    )
    failed: bool = pa.Field(description="Whether the calls logged an error.")
    calls: int = pa.Field(ge=1, description="The number of calls in this row.")
    undocumented: int = pa.Field(
        ge=0, description="How many of them have a finish reason that is not documented."
    )
    violated: int = pa.Field(
        ge=0, description="How many of them failed a check whose severity is error."
    )
    untimed: int = pa.Field(ge=0, description="How many of them have no time.")
    newest: Timestamp = pa.Field(nullable=True, description="When the last of them started.")
    input_tokens: int = pa.Field(ge=0, description="The sum of their input tokens.")
    input_calls: int = pa.Field(ge=0, description="How many of them have an input count.")
    input_log_sum: float = pa.Field(ge=0, description="The sum of ln(1 + input tokens), for drift.")
    input_log_squares: float = pa.Field(ge=0, description="The sum of ln(1 + input tokens)².")
    output_tokens: int = pa.Field(ge=0, description="The sum of their output tokens.")
    output_calls: int = pa.Field(ge=0, description="How many of them have an output count.")
    output_log_sum: float = pa.Field(
        ge=0, description="The sum of ln(1 + output tokens), for drift."
    )
    output_log_squares: float = pa.Field(ge=0, description="The sum of ln(1 + output tokens)².")
    checks: Annotated[pl.List, _CHECK_COUNTS] = pa.Field(
        description="For each check, how many calls had the fields for it, and how many failed it."
    )
    cached_tokens: int = pa.Field(
        nullable=True, ge=0, description="How many of their input tokens were read from a cache."
    )
    reasoning_tokens: int = pa.Field(
        nullable=True, ge=0, description="How many of their output tokens were reasoning."
    )

    class Config:
        unique = BIN

    @pa.dataframe_check
    @classmethod
    def no_subset_exceeds_the_calls(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require each count of some of a row's calls to be at most `calls`."""
        subsets = pl.max_horizontal("violated", "untimed", "input_calls", "output_calls")
        return holds(data, subsets <= pl.col("calls"))

    @pa.dataframe_check
    @classmethod
    def an_undocumented_reason_is_a_violation(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """Require the calls with an undocumented reason to be counted in `violated`."""
        return holds(data, pl.col("undocumented") <= pl.col("violated"))


def contract_samples(checked: pl.DataFrame) -> pl.DataFrame:
    """Group the result of `check_calls` into the rows of `ContractSamples`."""
    errors = [check.name for check in CHECKS if check.severity == "error"]
    sums = {
        "calls": pl.len(),
        "undocumented": pl.col("undocumented_finish_reason").sum(),
        "violated": pl.col("violated").sum(),
        "untimed": pl.col("started_at").null_count(),
        "newest": pl.col("started_at").max(),
        "cached_tokens": pl.col("cached_tokens").sum(),
        "reasoning_tokens": pl.col("reasoning_tokens").sum(),
    }
    for side in ("input", "output"):
        tokens = pl.col(f"{side}_tokens")
        sums |= {f"{side}_tokens": tokens.sum(), **log_sums(side, tokens)}
    results = []
    for name in (check.name for check in CHECKS):
        sums[f"{name} checked"], sums[f"{name} failed"] = pl.col(name).count(), pl.col(name).sum()
        results.append(
            pl.struct(rule=pl.lit(name), checked=f"{name} checked", failed=f"{name} failed")
        )
    return (
        checked.lazy()
        .with_columns(
            model=MODEL_OR_UNNAMED,
            failed=pl.col("error").is_not_null(),
            violated=pl.any_horizontal(errors),
        )
        .group_by(BIN)
        .agg(**sums)
        .with_columns(checks=pl.concat_list(results))
        .select(ContractSamples.dtypes().names())
        .cast(ContractSamples.dtypes())
        .sort(BIN)
        .collect(engine="streaming")
    )


def log_sums(name: str, size: pl.Expr) -> dict[str, pl.Expr]:
    """Return the three sums from which drift finds the mean and variance of a size's logarithm."""
    # Rounded, because the order of addition must not change a stored hash.
    return {
        f"{name}_calls": size.count(),
        f"{name}_log_sum": size.log1p().sum().round(3),
        f"{name}_log_squares": size.log1p().pow(2).sum().round(3),
    }


def summarize(samples: pl.DataFrame) -> CallTotals:
    """Add up rows of `ContractSamples`."""
    sampled = samples.filter(pl.col("finish_reason").is_not_null())
    size, violated = int(sampled["calls"].sum()), int(sampled["violated"].sum())
    results = pl.DataFrame(samples["checks"].explode(empty_as_null=False).struct.unnest())
    by_check = results.group_by("rule", maintain_order=True).sum()
    return CallTotals(
        calls=int(samples["calls"].sum()),
        sampled=size,
        failed=int(samples.filter("failed")["calls"].sum()),
        untimed=int(samples["untimed"].sum()),
        finish_reasons=_calls_by(sampled, "finish_reason"),
        input_tokens=_tokens(samples, "input", "input"),
        output_tokens=_tokens(samples, "output", "output"),
        cached_tokens=_tokens(samples, "cached", "input"),
        reasoning_tokens=_tokens(samples, "reasoning", "output"),
        contract=ContractCounts(passed=size - violated, violated=violated),
        pass_rate_at_least=pass_rate_at_least(size - violated, size),
        held_to=_calls_by(sampled, "contract"),
        checks={name: CheckCounts(checked=n, failed=failed) for name, n, failed in by_check.rows()},
    )


def _tokens(samples: pl.DataFrame, kind: str, side: str) -> int | None:
    """Return the sum of a count, or None if answered calls count nothing on its side."""
    total = int(samples[f"{kind}_tokens"].sum())
    is_logged = total or samples[f"{side}_calls"].sum() or samples["failed"].all()
    return total if is_logged else None


def _calls_by(samples: pl.DataFrame, column: str) -> dict[str, int]:
    return commonest_first(dict(samples.group_by(column).agg(pl.col("calls").sum()).rows()))


def pass_rate_at_least(passed: int, size: int) -> float | None:
    """Return Wilson's one-sided 95% lower bound on the pass rate, rounded down."""
    if not size:
        return None
    z2 = _ONE_SIDED_95**2
    spread = _ONE_SIDED_95 * math.sqrt(passed * (size - passed) / size + z2 / 4)
    return max(math.floor((passed + z2 / 2 - spread) / (size + z2) * 10**6) / 10**6, 0.0)

"""Chain-diff: the chain replayed over recorded calls, against its reference and production."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, cast

import polars as pl

from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.diff import REFERENCE_DISAGREES, diff, disagreements
from substrate_pipeline.chain.faults import fault_findings
from substrate_pipeline.chain.linking import link
from substrate_pipeline.chain.production import judge_production
from substrate_pipeline.chain.replay import Distinct, chain_inputs
from substrate_pipeline.chain.verdict_table import COMPARISONS, OUTCOMES, ChainVerdicts
from substrate_pipeline.findings.finding import Findings

__all__ = ["ChainVerdicts", "Judgement", "judge", "summarize"]

_DECIDED = ("decision", "next_max_tokens", "next_model", "reference_decision", "reference")


@dataclass(frozen=True)
class Judgement:
    verdicts: pl.DataFrame
    """`ChainVerdicts`, in the order of the calls."""
    findings: pl.DataFrame


def judge(
    calls: pl.DataFrame,
    chain: Chain,
    *,
    as_of: datetime,
    pending: timedelta,
    link_by_order: bool = False,
) -> Judgement:
    """Raises InputError if one of the user's SQL expressions fails on a call."""
    dtypes = ChainVerdicts.dtypes()
    linked = link(calls, link_by_order=link_by_order)
    inputs = Distinct.of(chain_inputs(chain, linked))
    compared = diff(chain, inputs.rows).with_columns(reference=_comparison())
    compared = compared.cast({name: dtypes[name] for name in _DECIDED})
    decided = linked.hstack(inputs.spread(compared, [*_DECIDED, "unsure"]))
    judged = judge_production(chain, decided, as_of, pending).with_columns(
        sampled=pl.col("finish").is_not_null()
    )
    findings = [Findings.of()]
    if (compared["reference"] == "mismatched").any():
        findings.append(_reference_findings(chain, calls, inputs, compared))
    if chain.given:
        findings += fault_findings(judged.filter(pl.col("production") == "wrong"))
    return Judgement(
        judged.select(dtypes.names()).cast(dtypes), pl.concat(findings).sort("file", "line", "rule")
    )


def summarize(verdicts: pl.DataFrame) -> dict[str, Any]:
    """Counts that add up across days. `chain` counts sampled calls; `production` counts all."""
    sampled = verdicts.select("reference", "decision").filter(verdicts["sampled"])
    doubts = verdicts["doubt"].filter(verdicts["production"] == "cannot_tell")
    return {
        "chain": {
            **dict.fromkeys(COMPARISONS, 0),
            **_counts(sampled["reference"]),
            "decisions": _counts(sampled["decision"]),
        },
        "production": {
            **dict.fromkeys(OUTCOMES, 0),
            **_counts(verdicts["production"]),
            "models_checked": verdicts["wrong_model"].count(),
            "wasted_tokens": int(verdicts["wasted_tokens"].sum()),
            "doubts": _counts(doubts),
        },
    }


def _counts(values: pl.Series) -> dict[str, int]:
    """The members of an Enum that occur, in their own order."""
    totals = {name: int((values == name).sum()) for name in cast(pl.Enum, values.dtype).categories}
    return {name: total for name, total in totals.items() if total}


def _comparison() -> pl.Expr:
    # Two witnesses that both have nothing to say have not checked anything.
    is_silent = pl.col("agrees").is_null() | (pl.col("agrees") & pl.col("decision").is_null())
    return (
        pl.when(is_silent)
        .then(pl.lit("not_checked"))
        .when("agrees")
        .then(pl.lit("matched"))
        .otherwise(pl.lit("mismatched"))
    )


def _reference_findings(
    chain: Chain, calls: pl.DataFrame, inputs: Distinct, compared: pl.DataFrame
) -> pl.DataFrame:
    mismatched = compared.with_row_index("input_row").filter(pl.col("reference") == "mismatched")
    described = disagreements(chain, mismatched).select(
        "input_row", "expected", "actual", "message"
    )
    faulty = calls.with_columns(input_row=inputs.index).join(described, on="input_row")
    return REFERENCE_DISAGREES.rows(faulty, subject=call_subject())

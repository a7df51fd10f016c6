"""Chain-diff: the chain replayed over recorded calls, against its reference and production."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.fields import DECISIONS
from substrate_pipeline.chain.verdict_table import COMPARISONS, DOUBTS, OUTCOMES, ChainVerdicts
from substrate_pipeline.chain.witnesses.disagreements import (
    REFERENCE_DISAGREES,
    diff,
    disagreements,
)
from substrate_pipeline.chain.witnesses.production import judge_production, production_findings
from substrate_pipeline.chain.witnesses.replay import Distinct, chain_inputs
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.results.calls import DecisionTotals, ProductionCounts, ReferenceCounts

_DECIDED = ("decision", "next_max_tokens", "next_model", "reference_decision", "reference")


@dataclass(frozen=True)
class Judged:
    """What the chain makes of some calls."""

    verdicts: pl.DataFrame
    """`ChainVerdicts`, in the order of the calls."""
    findings: pl.DataFrame


def judge(linked: pl.DataFrame, chain: Chain, *, as_of: datetime, pending: timedelta) -> Judged:
    """Judge the own calls among `linked`, which have been through `link`.

    Raises InputError if one of the user's SQL expressions fails on a call.
    """
    dtypes = ChainVerdicts.dtypes()
    inputs = Distinct.of(chain_inputs(chain, linked))
    compared = diff(chain, inputs.rows).with_columns(reference=_comparison())
    compared = compared.cast({name: dtypes[name] for name in _DECIDED})
    decided = linked.hstack(inputs.spread(compared, [*_DECIDED, "unsure"]))
    judged = judge_production(chain, decided, as_of, pending).with_columns(
        sampled=pl.col("finish").is_not_null()
    )
    findings = [Findings.of()]
    if (compared["reference"] == "mismatched").any():
        findings.append(_reference_findings(chain, linked, inputs, compared))
    if chain.given:
        findings += production_findings(judged.filter("is_own", pl.col("production") == "wrong"))
    verdicts = judged.select(dtypes.names()).filter(judged["is_own"]).cast(dtypes)
    return Judged(verdicts, pl.concat(findings).sort("file", "line", "rule", maintain_order=True))


def summarize(verdicts: pl.DataFrame) -> dict[date, DecisionTotals]:
    """Count each day's verdicts. `chain` counts the sampled calls, and `production` counts all."""
    doubt = pl.when(pl.col("production") == "cannot_tell").then("doubt")
    kinds = verdicts.group_by("day", "sampled", "reference", "decision", "production", doubt).agg(
        calls=pl.len(),
        models_checked=pl.col("wrong_model").count(),
        wasted=pl.col("wasted_tokens").sum(),
    )
    days: dict[date, Counter[str]] = defaultdict(Counter)
    for (
        day,
        sampled,
        reference,
        decision,
        production,
        doubt_,
        calls,
        models,
        wasted,
    ) in kinds.rows():
        names = [production, doubt_, *((reference, decision) if sampled else ())]
        days[day].update(dict.fromkeys(filter(None, names), calls))
        days[day].update(models_checked=models, wasted_tokens=wasted)
    return {day: _totals(counts) for day, counts in sorted(days.items())}


def add_up(totals: Iterable[DecisionTotals]) -> DecisionTotals:
    """Return the totals of several days together."""
    counts = Counter[str]()
    for each in totals:
        for name, value in (*each.chain, *each.production):
            counts.update(value if isinstance(value, dict) else {name: value})
    return _totals(counts)


def _totals(counts: Counter[str]) -> DecisionTotals:
    """Sort counts into their records. No name stands for two things."""

    def of(names: Iterable[str], *, zeros: bool = True) -> dict[str, int]:
        return {name: counts[name] for name in names if zeros or counts[name]}

    return DecisionTotals(
        chain=ReferenceCounts(**of(COMPARISONS), decisions=of(DECISIONS, zeros=False)),
        production=ProductionCounts(
            **of((*OUTCOMES, "models_checked", "wasted_tokens")), doubts=of(DOUBTS, zeros=False)
        ),
    )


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
    own = calls.with_columns(input_row=inputs.index).filter("is_own")
    faulty = own.join(described, on="input_row")
    return REFERENCE_DISAGREES.rows(faulty, subject=call_subject())

"""Chain-diff: the chain replayed over recorded calls, against its reference and production."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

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
from substrate_pipeline.records import Record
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


def summarize(verdicts: pl.DataFrame) -> DecisionTotals:
    """Count some verdicts. `chain` counts the sampled calls, and `production` counts all."""
    sampled = verdicts.select("reference", "decision").filter(verdicts["sampled"])
    doubts = verdicts["doubt"].filter(verdicts["production"] == "cannot_tell")
    return DecisionTotals(
        chain=ReferenceCounts(
            **dict.fromkeys(COMPARISONS, 0) | _counts(sampled["reference"]),
            decisions=_counts(sampled["decision"]),
        ),
        production=ProductionCounts(
            **dict.fromkeys(OUTCOMES, 0) | _counts(verdicts["production"]),
            models_checked=verdicts["wrong_model"].count(),
            wasted_tokens=int(verdicts["wasted_tokens"].sum()),
            doubts=_counts(doubts),
        ),
    )


def add_up(totals: Sequence[DecisionTotals]) -> DecisionTotals:
    """Return the totals of several days as `summarize` would give them for all their calls."""
    chains, productions = [t.chain for t in totals], [t.production for t in totals]

    def numbers(records: Sequence[Record], names: Iterable[str]) -> dict[str, int]:
        return {name: sum(getattr(record, name) for record in records) for name in names}

    def counts(several: Iterable[dict[str, int]], names: Iterable[str]) -> dict[str, int]:
        total = sum(map(Counter[str], several), Counter[str]())
        return {name: total[name] for name in names if total[name]}

    return DecisionTotals(
        chain=ReferenceCounts(
            **numbers(chains, COMPARISONS),
            decisions=counts((c.decisions for c in chains), DECISIONS),
        ),
        production=ProductionCounts(
            **numbers(productions, (*OUTCOMES, "models_checked", "wasted_tokens")),
            doubts=counts((p.doubts for p in productions), DOUBTS),
        ),
    )


def _counts(values: pl.Series) -> dict[str, int]:
    """Count the members of an Enum that occur, in their own order."""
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
    own = calls.with_columns(input_row=inputs.index).filter("is_own")
    faulty = own.join(described, on="input_row")
    return REFERENCE_DISAGREES.rows(faulty, subject=call_subject())

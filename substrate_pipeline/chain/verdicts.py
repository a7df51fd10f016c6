"""Chain-diff: the chain replayed over recorded calls, against its reference and production."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.prices import Price
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.earlier_attempts import with_earlier_attempts
from substrate_pipeline.chain.fields import DECISIONS
from substrate_pipeline.chain.linking import ANY_ATTEMPT, HAS_FAILED
from substrate_pipeline.chain.verdict_table import COMPARISONS, OUTCOMES, ChainVerdicts
from substrate_pipeline.chain.witnesses.disagreements import (
    REFERENCE_DISAGREES,
    diff,
    disagreements,
)
from substrate_pipeline.chain.witnesses.production import judge_production
from substrate_pipeline.chain.witnesses.replay import Distinct, chain_inputs
from substrate_pipeline.chain.witnesses.wrong_decisions import production_findings
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.findings.totals import commonest_first
from substrate_pipeline.results.calls import (
    DecisionTotals,
    ProductionCounts,
    ReferenceCounts,
    RequestCounts,
)

_DECIDED = ("decision", "next_max_tokens", "next_model", "reference_decision", "reference")
_SUMS = ("models_checked", "wasted_tokens", "total", "unanswered")
_FOR_PRODUCTION = ("unsure", "named_model", "skips_allowed_by", "anything_allowed_by")


@dataclass(frozen=True)
class Judged:
    """What the chain makes of some calls."""

    verdicts: pl.DataFrame
    """`ChainVerdicts`, in the order of the calls."""
    findings: pl.DataFrame


def judge(
    linked: pl.DataFrame,
    chain: Chain,
    *,
    as_of: datetime,
    pending: timedelta | None,
    prices: Sequence[Price] = (),
) -> Judged:
    """Judge the own calls among `linked`, which have been through `link`.

    `pending` is how long a retry may take to come, or None if the log is finished.
    Raises InputError if one of the user's SQL expressions fails on a call.
    """
    dtypes = ChainVerdicts.dtypes()
    linked = with_earlier_attempts(chain, linked)
    inputs = Distinct.of(chain_inputs(chain, linked))
    compared = diff(chain, inputs.rows).with_columns(reference=_comparison())
    compared = compared.cast({name: dtypes[name] for name in _DECIDED})
    decided = linked.hstack(inputs.spread(compared, [*_DECIDED, *_FOR_PRODUCTION]))
    judged = judge_production(chain, decided, as_of, pending).with_columns(
        sampled=pl.col("finish").is_not_null(), unanswered=pl.when("is_last").then(HAS_FAILED)
    )
    findings = [Findings.of()]
    if (compared["reference"] == "mismatched").any():
        findings.append(_reference_findings(chain, linked, inputs, compared))
    if chain.given:
        findings += production_findings(judged, prices)
    verdicts = (
        judged.with_columns(attempt=ANY_ATTEMPT)
        .select(dtypes.names())
        .filter(judged["is_own"])
        .cast(dtypes)
    )
    return Judged(verdicts, pl.concat(findings).sort("file", "line", "rule", maintain_order=True))


def summarize(verdicts: pl.DataFrame) -> dict[date, DecisionTotals]:
    """Count each day's verdicts. The reference is counted on the sampled calls only."""
    kinds = verdicts.group_by(
        "day",
        "decision",
        "production",
        reference=pl.when("sampled").then("reference"),
        doubt=pl.when(pl.col("production") == "cannot_tell").then("doubt"),
        setting=pl.when(pl.col("production") == "cannot_tell").then("setting"),
    ).agg(
        calls=pl.len(),
        models_checked=pl.col("wrong_model").count(),
        wasted_tokens=pl.col("wasted_tokens").sum(),
        total=pl.col("unanswered").count(),
        unanswered=pl.col("unanswered").sum(),
    )
    days: dict[date, tuple[Counter[str], Counter[str]]] = defaultdict(_no_counts)
    for kind in kinds.iter_rows(named=True):
        counts, doubts = days[kind["day"]]
        names = filter(None, (kind[key] for key in ("decision", "production", "reference")))
        counts.update(dict.fromkeys(names, kind["calls"]) | {key: kind[key] for key in _SUMS})
        if kind["doubt"]:
            doubts[kind["setting"] or kind["doubt"]] += kind["calls"]
    return {day: _totals(*counts) for day, counts in sorted(days.items())}


def add_up(totals: Iterable[DecisionTotals]) -> DecisionTotals:
    """Return the totals of several days together."""
    counts, doubts = _no_counts()
    for each in totals:
        doubts.update(each.production.doubts)
        counts.update(each.chain.decisions)
        counts.update({k: n for _, record in each for k, n in record if isinstance(n, int)})
    return _totals(counts, doubts)


def _no_counts() -> tuple[Counter[str], Counter[str]]:
    return Counter(), Counter()


def _totals(counts: Counter[str], doubts: Counter[str]) -> DecisionTotals:
    """Sort counts into their records. No name stands for two things."""

    def of(*names: str) -> dict[str, int]:
        return {name: counts[name] for name in names}

    decisions = {name: count for name, count in of(*DECISIONS).items() if count}
    return DecisionTotals(
        chain=ReferenceCounts(**of(*COMPARISONS), decisions=decisions),
        production=ProductionCounts(
            **of(*OUTCOMES, "models_checked", "wasted_tokens"), doubts=commonest_first(doubts)
        ),
        requests=RequestCounts(**of("total", "unanswered")),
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
    return REFERENCE_DISAGREES.rows(faulty, subject=call_subject(), attempt=ANY_ATTEMPT)

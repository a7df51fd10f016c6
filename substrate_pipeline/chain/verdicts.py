"""Replays a chain over recorded calls, and compares it with its reference and with production."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial

import polars as pl

from substrate_pipeline.calls.distinct_rows import per_distinct_row
from substrate_pipeline.calls.error_classes import HAS_FAILED
from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.prices import Price
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.earlier_attempts import with_earlier_attempts
from substrate_pipeline.chain.fields import DECISIONS
from substrate_pipeline.chain.linking import ANY_ATTEMPT
from substrate_pipeline.chain.verdict_table import COMPARISONS, OUTCOMES, ChainVerdicts
from substrate_pipeline.chain.witnesses.disagreements import (
    REFERENCE_DISAGREES,
    diff,
    disagreements,
)
from substrate_pipeline.chain.witnesses.production import first_of, judge_production
from substrate_pipeline.chain.witnesses.replay import chain_inputs
from substrate_pipeline.chain.witnesses.wrong_decisions import production_findings
from substrate_pipeline.findings.totals import commonest_first, counts
from substrate_pipeline.results.calls import (
    DecisionTotals,
    ProductionCounts,
    ReferenceCounts,
    RequestCounts,
)

_DECIDED = ("decision", "next_max_tokens", "next_model", "reference_decision", "reference")
_IN_WORDS = ("expected", "actual", "message")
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
    calls = with_earlier_attempts(chain, linked)
    decided = per_distinct_row(chain_inputs(chain, calls), partial(_decided, chain))
    judged = judge_production(chain, calls.hstack(decided), as_of, pending)
    mismatched = judged.filter("is_own", reference="mismatched")
    findings = [
        REFERENCE_DISAGREES.rows(mismatched, subject=call_subject(), attempt=ANY_ATTEMPT),
        *production_findings(judged, prices),
    ]
    verdicts = judged.with_columns(
        attempt=ANY_ATTEMPT,
        sampled=pl.col("finish").is_not_null(),
        unanswered=pl.when("is_last").then(HAS_FAILED),
    )
    dtypes = ChainVerdicts.dtypes()
    return Judged(
        verdicts.select(dtypes.names()).filter(judged["is_own"]).cast(dtypes),
        pl.concat(findings).sort("file", "line", "rule", maintain_order=True),
    )


def _decided(chain: Chain, inputs: pl.DataFrame) -> pl.DataFrame:
    """Return what the chain and its reference decide for each input, and how they differ."""
    agrees, dtypes = pl.col("agrees"), ChainVerdicts.dtypes()
    # Two witnesses that both have nothing to say have not checked anything.
    is_silent = agrees.is_null() | (agrees & pl.col("decision").is_null())
    reference = first_of(COMPARISONS, not_checked=is_silent, matched=agrees, mismatched=~agrees)
    compared = diff(chain, inputs).with_columns(reference=reference).with_row_index("row")
    described = disagreements(chain, compared.filter(~agrees)).select("row", *_IN_WORDS)
    return compared.join(described, on="row", how="left", maintain_order="left").select(
        *(pl.col(name).cast(dtypes[name]) for name in _DECIDED), *_FOR_PRODUCTION, *_IN_WORDS
    )


def summarize(verdicts: pl.DataFrame) -> dict[date, DecisionTotals]:
    """Count each day's verdicts. The reference is counted on the sampled calls only."""
    totals = {}
    for (day,), own in sorted(verdicts.partition_by("day", as_dict=True).items()):
        sums = Counter(
            models_checked=own["wrong_model"].count(),
            wasted_tokens=int(own["wasted_tokens"].sum()),
            total=own["unanswered"].count(),
            unanswered=int(own["unanswered"].sum()),
        )
        for words in (own["decision"], own["production"], own["reference"].filter(own["sampled"])):
            sums.update(counts(words))
        doubts = own.filter(production="cannot_tell").select(pl.coalesce("setting", "doubt"))
        totals[day] = _totals(sums, counts(doubts.to_series()))
    return totals


def add_up(totals: Iterable[DecisionTotals]) -> DecisionTotals:
    """Return the totals of several days together."""
    sums, doubts = Counter[str](), Counter[str]()
    for each in totals:
        doubts.update(each.production.doubts)
        sums.update(each.chain.decisions)
        sums.update({k: n for _, record in each for k, n in record if isinstance(n, int)})
    return _totals(sums, doubts)


def _totals(sums: Counter[str], doubts: Mapping[str, int]) -> DecisionTotals:
    """Put each sum into the record that has a field of its name."""

    def of(*names: str) -> dict[str, int]:
        return {name: sums[name] for name in names}

    decisions = {name: count for name, count in of(*DECISIONS).items() if count}
    return DecisionTotals(
        chain=ReferenceCounts(**of(*COMPARISONS), decisions=decisions),
        production=ProductionCounts(
            **of(*OUTCOMES, "models_checked", "wasted_tokens"), doubts=commonest_first(doubts)
        ),
        requests=RequestCounts(**of("total", "unanswered")),
    )

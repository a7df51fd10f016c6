"""All that is counted about one source."""

from collections.abc import Sequence

import polars as pl

from substrate_pipeline.calls import samples, spending
from substrate_pipeline.calls.breakdowns import breakdown, dearest_tags, with_value
from substrate_pipeline.calls.budgets import budget_advice
from substrate_pipeline.calls.drift import ContractDrift, drift_summary
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.usage_samples import UsageSamples, hot_spots, usage_samples
from substrate_pipeline.logs.rejects import RejectedLines
from substrate_pipeline.pipeline.source.days import batches_of
from substrate_pipeline.pipeline.source.decisions import ChainFile, Decisions
from substrate_pipeline.pipeline.source.findings import Waste, calls_by_day
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.source.symptoms import FAILURES, SPENDING, Pricing
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.results.calls import Breakdown, CheckCounts, Cost, SourceTotals
from substrate_pipeline.results.findings import FindingTotals
from substrate_pipeline.store.products import Readable
from substrate_pipeline.symptoms.failures import failure_counts
from substrate_pipeline.symptoms.symptom import CallSymptoms

_MODELS_KEPT = 20


def source_totals(place: Readable, findings: FindingTotals) -> SourceTotals:
    """Return all that is counted about a source, given the totals of its findings."""
    reading = need(place, Reading)
    lines, mapping = reading.lines, reading.mapping
    gone = place.read(RejectedLines, columns=["present"])["present"].not_().sum()
    calls, spent = samples.summarize(place.read(samples.ContractSamples)), place.read(SPENDING)
    usage = with_value(place.read(UsageSamples), ["model"])
    symptoms = place.read(CallSymptoms).drop("day").group_by("rule", maintain_order=True).sum()
    checks = {name: CheckCounts(checked=n, failed=failed) for name, n, failed in symptoms.rows()}
    failed = calls.failed if calls.failed or mapping.shows_failures else None
    usd, unpriced = round(float(usage["cost_usd"].sum()), 9), int(usage["unpriced_calls"].sum())
    totals = SourceTotals(
        **dict(calls) | {"checks": calls.checks | checks, "failed": failed},
        **dict(need(place, Decisions).totals),
        **dict(findings),
        drift=drift_summary(place.read(ContractDrift)),
        rejected=lines.rejected + int(gone),
        lines=lines,
        witness=need(place, ChainFile).witness,
        cost=Cost(
            usd=None if unpriced and not usd else usd,
            wasted_usd=round(sum(need(place, Waste).usd.values()), 9),
            unpriced_calls=unpriced,
        ),
        mapping=mapping.shown(),
        hot_spots=hot_spots(usage),
        budgets=budget_advice(usage),
        period=spending.period_of(spent),
        timeline=spending.timeline_of(spent),
        failures=failure_counts(place.read(FAILURES), calls_by_day(place)),
        dearest=[*spending.dearest_sessions(spent), *dearest_tags(usage)],
        savings=spending.savings_of(spent, usd),
    )
    models = dict(list(_breakdown(usage, ["model"], totals).items())[:_MODELS_KEPT])
    not_logged = _not_logged(totals, spending.fields_logged(spent))
    return totals.model_copy(update={"models": models, "not_logged": not_logged})


def broken_down(
    totals: SourceTotals, place: Readable, by: Sequence[str], pricing: Pricing
) -> SourceTotals:
    """Return a source's totals with the fields that `--by` sets."""
    batches = [[], *batches_of(place, place.parts(CallFixtures), CallFixtures)]
    priced = (pricing.priced(place.read(CallFixtures, days)) for days in batches)
    usage = pl.concat(usage_samples(with_value(calls, by), "value") for calls in priced)
    update = {"by": _breakdown(usage, by, totals), "budgets": budget_advice(usage)}
    return totals.model_copy(update=update)


def _breakdown(usage: pl.DataFrame, by: Sequence[str], whole: SourceTotals) -> dict[str, Breakdown]:
    """What the whole log cannot show is null in each part too."""
    wholes = dict(whole) | {"cost_usd": whole.cost and whole.cost.usd}
    unknown = {name: None for name in Breakdown.model_fields if wholes.get(name, 0) is None}
    return {value: it.model_copy(update=unknown) for value, it in breakdown(usage, by).items()}


def _not_logged(totals: SourceTotals, logged: set[str]) -> list[str]:
    is_answered = totals.calls > (totals.failed or 0)
    is_missing = {
        "error": totals.failed is None,
        "input_tokens": totals.input_tokens is None,
        "output_tokens": totals.output_tokens is None,
        "finish_reason": is_answered and not totals.sampled,
        "model": logged.isdisjoint(("model", "served_model")),
        "time": "started_at" not in logged,
        "attempt": bool(totals.failed) and not totals.requests.total,
        "duration_ms": "duration_ms" not in logged,
        "max_tokens": "max_tokens" not in logged,
        "cached_tokens": is_answered and "cached_tokens" not in logged,
        "session_id": "session_id" not in logged,
    }
    return [name for name, it in is_missing.items() if it and totals.calls]

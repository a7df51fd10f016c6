"""The steps `usage_samples` and `call_symptoms`. Each computes only the days that changed."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from substrate_pipeline import symptoms
from substrate_pipeline.calls.checks import with_extensions
from substrate_pipeline.calls.contracts import ModelContract
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.price_list import price_list_version
from substrate_pipeline.calls.prices import Price, with_costs
from substrate_pipeline.calls.usage_samples import BIN, UsageSamples, usage_samples
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, batches_of, is_among
from substrate_pipeline.store.products import WorkTable
from substrate_pipeline.symptoms.own_checks import OwnCheck
from substrate_pipeline.symptoms.symptom import CallSymptoms, Linking, call_symptoms

SYMPTOM_FINDINGS = WorkTable("symptom_findings", Findings.dtypes())
"""What the checks that need no chain found, by day."""


@dataclass(frozen=True)
class _Pricing:
    contracts: tuple[ModelContract, ...]
    prices: tuple[Price, ...]

    @classmethod
    def of(cls, subject: Subject) -> "_Pricing":
        return cls(subject.config.contracts_of(subject.source), subject.config.prices)

    def priced(self, calls: pl.DataFrame) -> pl.DataFrame:
        return with_costs(with_extensions(calls, self.contracts), self.prices)


@dataclass(frozen=True)
class _Settings:
    pricing: _Pricing
    linking: Linking
    own_checks: tuple[OwnCheck, ...]

    @classmethod
    def of(cls, subject: Subject) -> "_Settings":
        linking = Linking(subject.source.request_key is not None, subject.config.formats)
        return cls(_Pricing.of(subject), linking, subject.config.checks)


def _sum_usage(io: StepIO, pricing: _Pricing) -> None:
    days = io.parts(CallFixtures)
    outdated = io.outdated({day: part.hash for day, part in days.items()})
    samples = [io.read(UsageSamples).filter(is_among(days.keys() - outdated))]
    for batch in batches_of(io, CallFixtures, outdated):
        samples.append(usage_samples(pricing.priced(io.read(CallFixtures, batch))))
    io.publish(UsageSamples, pl.concat(samples).sort(BIN))


def _find_symptoms(io: StepIO, settings: _Settings) -> None:
    days = io.parts(CallFixtures)
    around = {day: [other for other in _around(day) if other in days] for day in days}
    outdated = io.outdated({day: [days[other].hash for other in around[day]] for day in days})
    counts = [io.read(CallSymptoms).filter(is_among(days.keys() - outdated))]
    io.keep_only(SYMPTOM_FINDINGS, days)
    for batch in batches_of(io, CallFixtures, outdated):
        own = io.read(CallFixtures, batch).with_columns(is_own=True)
        others = sorted({other for day in batch for other in around[day]} - {*batch})
        calls = pl.concat([own, *(_neighbours(io, day, own) for day in others)])
        calls = settings.pricing.priced(calls)
        found = list(symptoms.observe(calls, settings.linking, settings.own_checks))
        findings = pl.concat(each.findings for each in found).sort("file", "line", "rule")
        io.publish_days(SYMPTOM_FINDINGS, findings, batch)
        counts.append(call_symptoms(calls, found))
    io.publish(CallSymptoms, pl.concat(counts).sort("day", "rule"))


def _around(day: str) -> list[str]:
    return [str(date.fromisoformat(day) + timedelta(step)) for step in (-1, 0, 1)]


def _neighbours(io: StepIO, day: str, own: pl.DataFrame) -> pl.DataFrame:
    """Return those calls of another day that may bear on the own ones."""
    calls = io.read(CallFixtures, [day])
    return calls.filter(symptoms.bears_on(own, calls)).with_columns(is_own=False)


USAGE_SAMPLES = Step(
    outputs=(UsageSamples,),
    inputs=(CallFixtures,),
    version=2,
    function=_sum_usage,
    settings=_Pricing.of,
    built_ins=price_list_version,
    copied=((CallFixtures, "day tags finish_reason"),),
)
CALL_SYMPTOMS = Step(
    outputs=(CallSymptoms, SYMPTOM_FINDINGS),
    inputs=(CallFixtures,),
    version=2,
    function=_find_symptoms,
    settings=_Settings.of,
    built_ins=price_list_version,
    copied=((CallFixtures, "day"),),
)

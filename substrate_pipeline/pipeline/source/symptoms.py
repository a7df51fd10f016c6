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
from substrate_pipeline.calls.spending import SPENDING_COLUMNS, spending
from substrate_pipeline.calls.usage_samples import BIN, UsageSamples, usage_samples
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.pipeline.source.days import (
    BY_DAY,
    Outputs,
    Rows,
    hashes_by_day,
    update_days,
)
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject
from substrate_pipeline.store.products import WorkTable
from substrate_pipeline.symptoms.failures import FAILURE_COLUMNS, failures
from substrate_pipeline.symptoms.own_checks import OwnCheck
from substrate_pipeline.symptoms.pile_ups import LENGTH_COLUMNS, longest_answers
from substrate_pipeline.symptoms.symptom import CallSymptoms, Linking, call_symptoms

SYMPTOM_FINDINGS = WorkTable("symptom_findings", Findings.dtypes())
"""What the checks that need no chain found, by day."""
FAILURES = WorkTable("failures", FAILURE_COLUMNS)
LONGEST_ANSWERS = WorkTable("longest_answers", LENGTH_COLUMNS)
"""These two are for checks that look at several days together."""
SPENDING = WorkTable("spending", SPENDING_COLUMNS)


@dataclass(frozen=True)
class Pricing:
    """All that decides what a source's calls cost."""

    contracts: tuple[ModelContract, ...]
    prices: tuple[Price, ...]

    @classmethod
    def of(cls, subject: Subject) -> "Pricing":
        """Return that of a source."""
        return cls(subject.config.contracts_of(subject.source), subject.config.prices)

    def priced(self, calls: pl.DataFrame) -> pl.DataFrame:
        """Return stored calls with their costs."""
        return with_costs(with_extensions(calls, self.contracts), self.prices)


@dataclass(frozen=True)
class _Settings:
    pricing: Pricing
    linking: Linking
    own_checks: tuple[OwnCheck, ...]

    @classmethod
    def of(cls, subject: Subject) -> "_Settings":
        linking = Linking(subject.source.request_key is not None, subject.config.formats)
        return cls(Pricing.of(subject), linking, subject.config.checks)


def _sum_usage(io: StepIO, pricing: Pricing) -> None:
    def of_days(days: list[str]) -> Rows:
        priced = pricing.priced(io.read(CallFixtures, days))
        return {UsageSamples: usage_samples(priced), SPENDING: spending(priced)}

    orders: Outputs = {UsageSamples: BIN, SPENDING: ["day", "kind", "name"]}
    update_days(io, hashes_by_day(io, CallFixtures), of_days, orders)


def _find_symptoms(io: StepIO, settings: _Settings) -> None:
    hashes = hashes_by_day(io, CallFixtures)

    def of_days(days: list[str]) -> Rows:
        own = io.read(CallFixtures, days).with_columns(is_own=True)
        others = sorted(hashes.keys() & {other for day in days for other in _around(day)} - {*days})
        calls = pl.concat([own, *(_neighbours(io, day, own) for day in others)])
        calls = settings.pricing.priced(calls)
        found = list(symptoms.observe(calls, settings.linking, settings.own_checks))
        findings = pl.concat(each.findings for each in found).sort("file", "line", "rule")
        return {
            CallSymptoms: call_symptoms(calls, found),
            SYMPTOM_FINDINGS: findings,
            FAILURES: failures(calls, settings.linking.is_linked),
            LONGEST_ANSWERS: longest_answers(calls),
        }

    orders: Outputs = {
        CallSymptoms: ["day", "rule"],
        SYMPTOM_FINDINGS: BY_DAY,
        FAILURES: ["day", "cause", "in_spell"],
        LONGEST_ANSWERS: ["day", "model", "tokens"],
    }
    update_days(io, {day: [*map(hashes.get, _around(day))] for day in hashes}, of_days, orders)


def _around(day: str) -> list[str]:
    return [str(date.fromisoformat(day) + timedelta(step)) for step in (-1, 0, 1)]


def _neighbours(io: StepIO, day: str, own: pl.DataFrame) -> pl.DataFrame:
    """Return those calls of another day that may bear on the own ones."""
    calls = io.read(CallFixtures, [day])
    return calls.filter(symptoms.bears_on(own, calls)).with_columns(is_own=False)


USAGE_SAMPLES = Step(
    outputs=(UsageSamples, SPENDING),
    inputs=(CallFixtures,),
    version=4,
    function=_sum_usage,
    settings=Pricing.of,
    built_ins=price_list_version,
    copied=((CallFixtures, "day tags finish_reason"),),
)
CALL_SYMPTOMS = Step(
    outputs=(CallSymptoms, SYMPTOM_FINDINGS, FAILURES, LONGEST_ANSWERS),
    inputs=(CallFixtures,),
    version=4,
    function=_find_symptoms,
    settings=_Settings.of,
    built_ins=price_list_version,
    copied=((CallFixtures, "day"),),
)

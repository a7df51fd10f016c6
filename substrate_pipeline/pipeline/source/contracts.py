"""The steps `contract_samples` and `contract_drift`. Each computes only the days that changed."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.calls.checks import check_calls, contract_findings, with_extensions
from substrate_pipeline.calls.contracts import ModelContract, contracts
from substrate_pipeline.calls.drift import BASELINE, ContractDrift, contract_drift, usage_by_model
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.samples import BIN, ContractSamples, contract_samples
from substrate_pipeline.calls.usage_samples import UsageSamples
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.pipeline.source.days import (
    BY_DAY,
    Outputs,
    Rows,
    hashes_by_day,
    update_days,
)
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, no_settings
from substrate_pipeline.store.products import WorkTable

CONTRACT_FINDINGS = WorkTable("contract_findings", Findings.dtypes())
"""What the contract's checks found, by day."""


@dataclass(frozen=True)
class _Settings:
    with_provider: tuple[ModelContract, ...]
    additions: tuple[ModelContract, ...]


def _sample(io: StepIO, settings: _Settings) -> None:
    def of_days(days: list[str]) -> Rows:
        calls = with_extensions(io.read(CallFixtures, days), settings.with_provider)
        checked = check_calls(calls, settings.additions)
        return {
            ContractSamples: contract_samples(checked),
            CONTRACT_FINDINGS: contract_findings(checked),
        }

    outputs: Outputs = {ContractSamples: BIN, CONTRACT_FINDINGS: BY_DAY}
    update_days(io, hashes_by_day(io, CallFixtures), of_days, outputs)


def _compare_days(io: StepIO, _: None) -> None:
    samples, usage = io.read(ContractSamples), usage_by_model(io.read(UsageSamples))
    # As text, since Polars' own hashes change between its releases.
    as_text = pl.struct(pl.all()).struct.json_encode()
    rows = pl.concat(each.select("day", row=as_text) for each in (samples.drop("checks"), usage))
    contents = {day: hash_of(texts) for day, texts in rows.group_by("day").agg("row").rows()}
    reach = [timedelta(back) for back in range(BASELINE.days + 1)]
    made_from = {str(day): [contents.get(day - back) for back in reach] for day in contents}

    def of_days(names: list[str]) -> Rows:
        days = [*map(date.fromisoformat, names)]
        return {ContractDrift: contract_drift(samples, days, usage)}

    update_days(io, made_from, of_days, {ContractDrift: ["day", "model", "measure"]}, sized_by=())


def _settings(subject: Subject) -> _Settings:
    return _Settings(subject.config.contracts_of(subject.source), subject.config.contracts)


def built_in_contracts() -> object:
    """Return the shipped contracts, as plain data."""
    return contracts().model_dump()


CONTRACT_SAMPLES = Step(
    outputs=(ContractSamples, CONTRACT_FINDINGS),
    inputs=(CallFixtures,),
    version=4,
    function=_sample,
    settings=_settings,
    built_ins=built_in_contracts,
    copied=((CallFixtures, "day served_model finish_reason"),),
)
CONTRACT_DRIFT = Step(
    outputs=(ContractDrift,),
    inputs=(ContractSamples, UsageSamples),
    version=2,
    function=_compare_days,
    settings=no_settings,
    copied=((ContractSamples, "day model"),),
)

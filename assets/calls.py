"""The checks and metadata of the assets in job `audit_source`."""

from datetime import date

import dagster as dg
import polars as pl

from substrate_assets.steps import (
    Made,
    Shown,
    display,
    file_table,
    finding_check,
    lane_assets,
    problem_check,
    verdict_check,
    verdict_metadata,
)
from substrate_pipeline.calls import samples
from substrate_pipeline.calls.drift import ContractDrift, drift_findings, drift_summary
from substrate_pipeline.calls.usage_samples import UsageSamples
from substrate_pipeline.findings.totals import counts
from substrate_pipeline.pipeline.source import (
    contracts,
    decisions,
    findings,
    ingest,
    raw_logs,
    replay,
    symptoms,
)
from substrate_pipeline.pipeline.source.verdict import SOURCE_HISTORY, SavedSourceVerdict
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.results.findings import Severity
from substrate_pipeline.store.products import AnyTable


@display(raw_logs.RAW_LOGS, logs_can_be_opened="Fails if a log is missing or cannot be opened.")
def _logs(made: Made) -> Shown:
    logs = made.partition.read(raw_logs.RawLogs).drop("digest").sort("problem", nulls_last=True)
    problems = [f"{row['file']}: {row['problem']}" for row in logs.drop_nulls("problem").to_dicts()]
    metadata = {"bytes": int(logs["size_bytes"].sum()), **file_table(logs)}
    return Shown([problem_check("logs_can_be_opened", problems)], metadata)


@display(ingest.CALL_FIXTURES, every_file_is_read="Fails if a log cannot be read.")
def _calls(made: Made) -> Shown:
    reading = need(made.partition, ingest.Reading)
    check = finding_check("every_file_is_read", made.totals(findings.unreadable_logs(reading)))
    return Shown([check], {f"lines: {kind}": count for kind, count in reading.lines})


@display(ingest.REJECTED_LINES, every_line_is_read="Fails if a log holds a bad line.")
def _rejects(made: Made) -> Shown:
    bad_lines = findings.bad_lines(made.partition, _open_since(made))
    return Shown([finding_check("every_line_is_read", made.totals(bad_lines), "warning")])


@display(contracts.CONTRACT_SAMPLES, calls_keep_their_contract="Fails on an open contract error.")
def _samples(made: Made) -> Shown:
    nothing = findings.nothing_sampled(made.partition, _open_since(made))
    found = made.totals(nothing, _open(made, contracts.CONTRACT_FINDINGS))
    counts = samples.summarize(made.partition.read(samples.ContractSamples))
    metadata = {"sampled": counts.sampled, **dict(counts.contract)}
    return Shown([finding_check("calls_keep_their_contract", found)], metadata)


@display(contracts.CONTRACT_DRIFT, no_drift="Fails if a model drifted in the open days.")
def _drift(made: Made) -> Shown:
    drift = made.partition.read(ContractDrift)
    found = made.totals(drift_findings(drift.filter(pl.col("day") >= _open_since(made))))
    return Shown([finding_check("no_drift", found, "warning")], dict(drift_summary(drift)))


@display(symptoms.USAGE_SAMPLES)
def _usage(made: Made) -> Shown:
    sums = made.partition.read(UsageSamples).select(pl.col("cost_usd", "unpriced_calls").sum())
    return Shown(metadata=sums.row(0, named=True))


@display(symptoms.CALL_SYMPTOMS, no_symptom="Fails on an open finding that needs no chain.")
def _symptoms(made: Made) -> Shown:
    found = made.totals(_open(made, symptoms.SYMPTOM_FINDINGS))
    return Shown(
        [finding_check("no_symptom", found, "error" if found.unwaived.error else "warning")]
    )


@display(decisions.DISPATCH_CHAIN, chain_can_be_read="Fails if the chain file cannot be used.")
def _chain(made: Made) -> Shown:
    chain = need(made.partition, decisions.ChainFile)
    described = str(chain.problem.error() if chain.problem else chain.file or "the default chain")
    check = problem_check("chain_can_be_read", [described] if chain.problem else [])
    return Shown([check], {"chain": described})


@display(
    decisions.CHAIN_VERDICTS,
    decisions_follow_the_chain="Fails if a decision departs from the chain.",
)
def _verdicts(made: Made) -> Shown:
    decided = need(made.partition, decisions.Decisions)
    found = made.totals(findings.unusable_chain(decided), _open(made, decisions.CHAIN_FINDINGS))
    counts = decided.totals.production.model_dump(exclude={"doubts"})
    return Shown([finding_check("decisions_follow_the_chain", found)], counts)


@display(
    replay.REPLAY_VERDICTS,
    code_handles_every_scenario="Fails if the source's `replay` command has a finding.",
)
def _replayed(made: Made) -> Shown:
    found = made.totals(made.partition.read(replay.REPLAY_FINDINGS))
    fails_on: Severity = "error" if found.unwaived.error else "warning"
    verdicts = counts(made.partition.read(replay.ReplayVerdicts)["verdict"])
    if not verdicts and not found.findings:
        told = "Nothing was replayed: the source has no `replay` command."
        check = dg.AssetCheckResult(
            check_name="code_handles_every_scenario", passed=True, description=told
        )
        return Shown([check])
    return Shown([finding_check("code_handles_every_scenario", found, fails_on)], verdicts)


@display(SOURCE_HISTORY, no_open_error="Fails on an open error of any kind.")
def _history(made: Made) -> Shown:
    verdict = made.partition.load(SavedSourceVerdict)
    return Shown([verdict_check(made, verdict)], verdict_metadata(made.partition, verdict))


def _open_since(made: Made) -> date:
    reading = need(made.partition, ingest.Reading)
    return findings.first_open_day(reading, made.project.config.open_days, made.as_of)


def _open(made: Made, table: AnyTable) -> pl.DataFrame:
    days = findings.open_days_of(made.partition, table, _open_since(made))
    return made.partition.read(table, days)


ASSETS = lane_assets(
    "source",
    [
        *(_logs, _calls, _rejects, _samples, _drift, _usage, _symptoms),
        *(_chain, _verdicts, _replayed, _history),
    ],
)

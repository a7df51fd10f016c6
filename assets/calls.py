"""The checks and metadata of the assets in job `audit_source`."""

from datetime import date

import polars as pl

from substrate_assets.tables import (
    Display,
    Made,
    Told,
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
from substrate_pipeline.pipeline.source import (
    contracts,
    decisions,
    findings,
    ingest,
    raw_logs,
    symptoms,
)
from substrate_pipeline.pipeline.source.verdict import SOURCE_HISTORY, SavedSourceVerdict
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.store.products import AnyTable


def _logs(made: Made) -> Told:
    logs = made.partition.read(raw_logs.RawLogs).drop("digest").sort("problem", nulls_last=True)
    problems = [f"{row['file']}: {row['problem']}" for row in logs.drop_nulls("problem").to_dicts()]
    metadata = {"bytes": int(logs["size_bytes"].sum()), **file_table(logs)}
    return Told([problem_check("logs_can_be_opened", problems)], metadata)


def _calls(made: Made) -> Told:
    reading = need(made.partition, ingest.Reading)
    check = finding_check("every_file_is_read", made.totals(findings.unreadable_logs(reading)))
    return Told([check], {f"lines: {kind}": count for kind, count in reading.lines})


def _rejects(made: Made) -> Told:
    bad_lines = findings.bad_lines(made.partition, _open_since(made))
    return Told([finding_check("every_line_is_read", made.totals(bad_lines), "warning")])


def _samples(made: Made) -> Told:
    nothing = findings.nothing_sampled(made.partition, _open_since(made))
    found = made.totals(nothing, _open(made, contracts.CONTRACT_FINDINGS))
    counts = samples.summarize(made.partition.read(samples.ContractSamples))
    metadata = {"sampled": counts.sampled, **dict(counts.contract)}
    return Told([finding_check("calls_keep_their_contract", found)], metadata)


def _drift(made: Made) -> Told:
    drift = made.partition.read(ContractDrift)
    found = made.totals(drift_findings(drift.filter(pl.col("day") >= _open_since(made))))
    return Told([finding_check("no_drift", found, "warning")], dict(drift_summary(drift)))


def _usage(made: Made) -> Told:
    sums = made.partition.read(UsageSamples).select(pl.col("cost_usd", "unpriced_calls").sum())
    return Told(metadata=sums.row(0, named=True))


def _symptoms(made: Made) -> Told:
    found = made.totals(_open(made, symptoms.SYMPTOM_FINDINGS))
    return Told(
        [finding_check("no_symptom", found, "error" if found.unwaived.error else "warning")]
    )


def _chain(made: Made) -> Told:
    chain = need(made.partition, decisions.ChainFile)
    told = chain.problem.error() if chain.problem else chain.file or "the default chain"
    check = problem_check("chain_can_be_read", [str(told)] if chain.problem else [])
    return Told([check], {"chain": str(told)})


def _verdicts(made: Made) -> Told:
    decided = need(made.partition, decisions.Decisions)
    found = made.totals(findings.unusable_chain(decided), _open(made, decisions.CHAIN_FINDINGS))
    counts = decided.totals.production.model_dump(exclude={"doubts"})
    return Told([finding_check("decisions_follow_the_chain", found)], counts)


def _history(made: Made) -> Told:
    verdict = made.partition.load(SavedSourceVerdict)
    return Told([verdict_check(made, verdict)], verdict_metadata(made.partition, verdict))


def _open_since(made: Made) -> date:
    reading = need(made.partition, ingest.Reading)
    return findings.first_open_day(reading, made.project.config.open_days, made.as_of)


def _open(made: Made, table: AnyTable) -> pl.DataFrame:
    days = findings.open_days_of(made.partition, table, _open_since(made))
    return made.partition.read(table, days)


ASSETS = lane_assets(
    "source",
    {
        raw_logs.RAW_LOGS: Display(
            _logs, {"logs_can_be_opened": "Fails if a log is missing or cannot be opened."}
        ),
        ingest.CALL_FIXTURES: Display(
            _calls, {"every_file_is_read": "Fails if a log cannot be read."}
        ),
        ingest.REJECTED_LINES: Display(
            _rejects, {"every_line_is_read": "Fails if a log holds a bad line."}
        ),
        contracts.CONTRACT_SAMPLES: Display(
            _samples, {"calls_keep_their_contract": "Fails on an open contract error."}
        ),
        contracts.CONTRACT_DRIFT: Display(
            _drift, {"no_drift": "Fails if a model drifted in the open days."}
        ),
        symptoms.USAGE_SAMPLES: Display(_usage),
        symptoms.CALL_SYMPTOMS: Display(
            _symptoms, {"no_symptom": "Fails on an open fault that is wrong under any policy."}
        ),
        decisions.DISPATCH_CHAIN: Display(
            _chain, {"chain_can_be_read": "Fails if the chain file cannot be used."}
        ),
        decisions.CHAIN_VERDICTS: Display(
            _verdicts,
            {"decisions_follow_the_chain": "Fails if a decision departs from the chain."},
        ),
        SOURCE_HISTORY: Display(_history, {"no_open_error": "Fails on an open error of any kind."}),
    },
)

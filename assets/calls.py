"""The assets of job `audit_source`."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
import polars as pl

from substrate_assets.described import Result, check, judged, materialized, spec, tallied, why
from substrate_assets.workspace import Workspace, as_of
from substrate_pipeline.calls import samples
from substrate_pipeline.calls.accounts import RejectedLines
from substrate_pipeline.calls.drift import ContractDrift, drift_summary
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.chain.dispatch_chain import DispatchChain
from substrate_pipeline.chain.verdicts import ChainVerdicts
from substrate_pipeline.partitions import source_steps, source_summary
from substrate_pipeline.partitions.findings import SourceFindings
from substrate_pipeline.partitions.history import SourceHistory
from substrate_pipeline.partitions.ingest import ingest
from substrate_pipeline.partitions.raw_logs import RawLogs, observe_logs
from substrate_pipeline.partitions.source_verdict import record_source
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition

Context = dg.AssetExecutionContext

FILES_READ = check(CallFixtures, "source", "every_file_is_read", "Each log can be read.")
LINES_READ = check(RejectedLines, "source", "every_line_is_read", "No log holds a bad line.")
IN_CONTRACT = check(
    samples.ContractSamples, "source", "calls_keep_their_contract", "No open contract error."
)
STEADY = check(ContractDrift, "source", "no_drift", "No model has drifted in the open days.")
AS_DECIDED = check(
    ChainVerdicts, "source", "decisions_follow_the_chain", "Reference and production agree with it."
)
NO_ERROR = check(SourceHistory, "source", "no_open_error", "No open error of any kind.")


@dg.multi_asset(specs=[spec(RawLogs, "source")])
def raw_logs(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "source") as (project, partition):
        listing = observe_logs(project, partition)
        return materialized(partition, RawLogs, bytes=int(listing.table["size_bytes"].sum()))


@dg.multi_asset(
    specs=[spec(CallFixtures, "source"), spec(RejectedLines, "source")],
    check_specs=[FILES_READ, LINES_READ],
)
def call_fixtures(context: Context, substrate: Workspace) -> Iterator[Result]:
    with substrate.step(context, "source") as (project, partition):
        ingest(project, partition, as_of(context))
        lines = {
            f"lines: {kind}": n for kind, n in partition.state.load("reading")["lines"].items()
        }
        unread = tallied(
            project, partition, source_summary.file_findings(partition), as_of(context)
        )
        bad_lines = _open(context, project, partition, "lines")
        results = [
            materialized(partition, CallFixtures, [judged(FILES_READ, unread)], **lines),
            materialized(partition, RejectedLines, [judged(LINES_READ, bad_lines, "warning")]),
        ]
    yield from results


@dg.multi_asset(specs=[spec(samples.ContractSamples, "source")], check_specs=[IN_CONTRACT])
def contract_samples(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "source") as (project, partition):
        source_steps.sample_contracts(project, partition)
        summary = samples.summarize(partition.read_all(samples.ContractSamples))
        since = source_summary.first_open_day(partition, project.config.open_days, as_of(context))
        nothing = source_summary.sampling_findings(partition, since)
        result = judged(IN_CONTRACT, _open(context, project, partition, "contract", nothing))
        counts = {"sampled": summary["sampled"], **summary["contract"]}
        return materialized(partition, samples.ContractSamples, [result], **counts)


@dg.multi_asset(specs=[spec(ContractDrift, "source")], check_specs=[STEADY])
def contract_drift(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "source") as (project, partition):
        source_steps.compare_days(partition)
        result = judged(STEADY, _open(context, project, partition, "drift"), "warning")
        outcomes = drift_summary(partition.read(ContractDrift))
        return materialized(partition, ContractDrift, [result], **outcomes)


@dg.multi_asset(specs=[spec(DispatchChain, "source")])
def dispatch_chain(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "source") as (project, partition):
        problem = source_steps.observe_chain(project, partition)
        file = str(project.source(partition.name).chain or "the default chain")
        return materialized(partition, DispatchChain, chain=str(problem or file))


@dg.multi_asset(specs=[spec(ChainVerdicts, "source")], check_specs=[AS_DECIDED])
def chain_verdicts(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "source") as (project, partition):
        unusable = source_summary.chain_findings(source_steps.judge_decisions(project, partition))
        result = judged(AS_DECIDED, _open(context, project, partition, "chain", unusable))
        production = source_summary.decisions(partition)["production"]
        counts = {key: value for key, value in production.items() if isinstance(value, int)}
        return materialized(partition, ChainVerdicts, [result], **counts)


@dg.multi_asset(specs=[spec(SourceHistory, "source")], check_specs=[NO_ERROR])
def source_history(context: Context, substrate: Workspace) -> Result:
    with substrate.step(context, "source") as (project, partition):
        verdict = record_source(project, partition, as_of(context), context.run.run_id)
        told = {"verdict": verdict["headline"]["status"], **why(partition)}
        return materialized(partition, SourceHistory, [judged(NO_ERROR, verdict)], **told)


def _open(
    context: Context, project: Project, partition: Partition, kind: str, *more: pl.DataFrame
) -> dict[str, Any]:
    since = source_summary.first_open_day(partition, project.config.open_days, as_of(context))
    dated = source_summary.dated_findings(partition, since, is_open=True, kinds=[kind])
    findings = pl.concat([SourceFindings.of(), *more, *dated])
    return tallied(project, partition, findings, as_of(context))


ASSETS = [
    *(raw_logs, call_fixtures, contract_samples, contract_drift),
    *(dispatch_chain, chain_verdicts, source_history),
]

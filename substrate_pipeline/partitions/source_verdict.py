"""A source's verdict: its open findings, and why they differ from the last ones."""

from datetime import datetime, timedelta
from itertools import chain as concatenated

import polars as pl

from substrate_pipeline.calls.accounts import RejectedLines, nothing_linked
from substrate_pipeline.calls.drift import ContractDrift
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.samples import ContractSamples
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.dispatch_chain import DispatchChain, chain_settings
from substrate_pipeline.chain.verdicts import ChainVerdicts
from substrate_pipeline.config import CONFIG_NAME
from substrate_pipeline.errors import InputError
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.findings.tally import tally
from substrate_pipeline.findings.waivers import waive
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.partitions import source_steps as steps
from substrate_pipeline.partitions import source_summary
from substrate_pipeline.partitions.call_changes import call_changes
from substrate_pipeline.partitions.findings import SourceFindings
from substrate_pipeline.partitions.history import SourceHistory
from substrate_pipeline.partitions.ingest import ingest, layout_digest
from substrate_pipeline.partitions.ingredients import code_version
from substrate_pipeline.partitions.raw_logs import RawLogs, list_logs, source_files
from substrate_pipeline.partitions.snapshots import Snapshots, Verdict
from substrate_pipeline.partitions.source_causes import SourceCauses
from substrate_pipeline.partitions.verdict import Outcome, record
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition

SOURCE_TABLES = (
    *(RawLogs, CallFixtures, RejectedLines, ContractSamples, ContractDrift),
    *(DispatchChain, ChainVerdicts, SourceFindings, SourceHistory),
)


def source_changed(project: Project, partition: Partition, verdict: Verdict) -> bool:
    signatures, were = source_files(project, partition.name)[1], verdict["signatures"]
    if signatures != were:
        sizes, old_sizes = ({f: s.split()[0] for f, s in x.items()} for x in (signatures, were))
        # Files that were only touched cost a pass for their digests, but no run.
        if sizes != old_sizes or list_logs(project, partition).digests != verdict["digests"]:
            return True
    chain = steps.chain_of(project, partition.name)
    settings = _settings(project, partition.name, chain, layout_digest(project, partition.name))
    return any(verdict["ingredients"].get(name) != digest for name, digest in settings.items())


def _settings(
    project: Project, name: str, chain: Chain | InputError, layout: str
) -> dict[str, str]:
    config = project.config
    timing = config.open_days, config.pending_minutes, project.source(name).stale_after_hours
    return {
        "chain": hash_of(str(chain)) if isinstance(chain, InputError) else chain.digest,
        "contract": steps.contract_digest(project, name),
        CONFIG_NAME: hash_of(layout, timing),
        "code": code_version("source"),
    }


def record_source(
    project: Project, partition: Partition, as_of: datetime, run_id: str | None = None
) -> Verdict:
    if partition.state.load("reading") is None:
        ingest(project, partition, as_of)
    partition.verify(SOURCE_TABLES)
    reading, snapshots = partition.state.load("reading"), Snapshots(partition)
    chain = steps.chain_of(project, partition.name)
    settings = _settings(project, partition.name, chain, reading["layout"])
    # These do nothing after the job's own steps, unless another run came between them.
    steps.sample_contracts(project, partition)
    steps.compare_days(partition)
    chain_problem = steps.judge_decisions(project, partition)

    binned = partition.read_all(ContractSamples)
    summary = source_summary.totals(partition, binned)
    summary["witness"] = "none" if isinstance(chain, InputError) else chain.witness
    since = source_summary.first_open_day(partition, project.config.open_days, as_of)
    findings = pl.concat(
        [
            source_summary.file_findings(partition),
            source_summary.chain_findings(chain_problem),
            source_summary.sampling_findings(partition, since),
            as_table(nothing_linked(project.source(partition.name).request_key, summary)),
            *source_summary.dated_findings(partition, since, is_open=True),
        ]
    )
    every = concatenated([findings], source_summary.dated_findings(partition, since, is_open=False))
    waivers = project.waivers.within(partition.scope)
    summary |= tally(waive(part, waivers, as_of.date()) for part in every)

    items, arrivals = call_changes(partition, snapshots)
    rules = chain_problem or (chain if isinstance(chain, InputError) else chain_settings(chain))
    problems = {file: problem for problem, file, _ in reading["problems"]}
    causes = SourceCauses(snapshots.last, reading["digests"], problems, arrivals, rules, since)
    if isinstance(rules, InputError):
        rules = snapshots.last["chain_settings"] if snapshots.last else {}
    drifted = partition.read(ContractDrift).filter(pl.col("outcome") == "drift")
    outcome = Outcome(
        findings=findings,
        facts={key: summary[key] for key in ("calls", "rejected")},
        items=items,
        ingredients=problems | reading["digests"] | settings,
        due=[] if chain_problem else _retry_deadlines(partition),
        explain=causes.explain,
        also_changed=list(arrivals),
        details={
            "summary": summary,
            "open_since": str(since),
            "days": source_summary.daily_finishes(binned),
            "drifted": drifted.tail(100).cast({"day": pl.String}).to_dicts(),
            "attempts": source_summary.wrong_requests(partition, findings),
            "chain_settings": rules,
            "signatures": reading["signatures"],
            "digests": reading["digests"],
        },
    )
    heard_at = _last_sign_of_life(partition, binned, as_of)
    if heard_at and (hours := project.source(partition.name).stale_after_hours):
        if (stale_at := heard_at + timedelta(hours=hours)) <= as_of:
            outcome.stale = f"no call since {heard_at:%Y-%m-%d %H:%M} UTC"
        else:
            outcome.due.append(stale_at)
    return record(partition, snapshots, outcome, project.waivers, SOURCE_TABLES, as_of, run_id)


def _retry_deadlines(partition: Partition) -> list[datetime]:
    due = (notes["due_at"] for notes in partition.notes(ChainVerdicts).values())
    return list(map(datetime.fromisoformat, filter(None, due)))


def _last_sign_of_life(
    partition: Partition, binned: pl.DataFrame, as_of: datetime
) -> datetime | None:
    signs = [source_summary.newest_call(partition, as_of)]
    # Calls with no time are as recent as the reading that brought them.
    if grew_at := partition.state.load("reading")["grew_at"]:
        grew_at = datetime.fromisoformat(grew_at)
        if binned.filter(day=grew_at.date())["untimed"].sum():
            signs.append(grew_at)
    return max(filter(None, signs), default=None)

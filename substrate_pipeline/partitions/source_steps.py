"""The tables made from a source's fixtures. A day is recomputed only if its stamp changes."""

from datetime import datetime, timedelta
from typing import Any

import polars as pl

from substrate_pipeline.calls.checks import check_calls, contract_findings, with_extensions
from substrate_pipeline.calls.contracts import contracts
from substrate_pipeline.calls.drift import ContractDrift, contract_drift, drift_findings
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.samples import ContractSamples, contract_samples
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.dispatch_chain import DispatchChain, chain_table
from substrate_pipeline.chain.verdicts import ChainVerdicts, judge, summarize
from substrate_pipeline.errors import InputError
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.partitions.findings import SourceFindings
from substrate_pipeline.partitions.ingredients import code_version
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import WHOLE, Partition
from substrate_pipeline.tables import Table


def contract_digest(project: Project, name: str) -> str:
    additions = project.config.contracts_of(project.source(name))
    return hash_of(contracts().model_dump(), [addition.model_dump() for addition in additions])


def chain_of(project: Project, name: str) -> Chain | InputError:
    try:
        return load_chain(project.source(name).chain)
    except InputError as error:
        return error


def observe_chain(project: Project, partition: Partition) -> InputError | None:
    chain = chain_of(project, partition.name)
    if isinstance(chain, InputError):
        partition.publish(DispatchChain, DispatchChain.of())
        return chain
    partition.publish(DispatchChain, chain_table(chain))
    return None


def sample_contracts(project: Project, partition: Partition) -> None:
    ingredients = contract_digest(project, partition.name), code_version("source")
    stamps = {
        day: hash_of(notes["digest"], ingredients)
        for day, notes in partition.notes(CallFixtures).items()
    }
    for day in _outdated(partition, ContractSamples, "contract", stamps):
        checked = check_calls(stored_calls(project, partition, day), project.config.contracts)
        findings = contract_findings(checked)
        partition.publish(SourceFindings, findings, f"contract-{day}", stamp=stamps[day])
        partition.publish(ContractSamples, contract_samples(checked), day, stamp=stamps[day])


def compare_days(partition: Partition) -> None:
    stamp = hash_of(partition.version(ContractSamples), code_version("source"))
    if _outdated(partition, ContractDrift, "drift", {WHOLE: stamp}):
        drift = contract_drift(partition.read_all(ContractSamples))
        partition.publish(SourceFindings, drift_findings(drift), f"drift-{WHOLE}", stamp=stamp)
        partition.publish(ContractDrift, drift, stamp=stamp)


def judge_decisions(project: Project, partition: Partition) -> InputError | None:
    """If the chain cannot be used, the earlier verdicts stay, and the reason is returned."""
    chain, reading = chain_of(project, partition.name), partition.state.load("reading")
    if isinstance(chain, InputError):
        return chain
    if reading is None:
        return None
    # A retry is late only if it had not come by the time that the logs were read.
    as_of = datetime.fromisoformat(reading["at"])
    settings: dict[str, Any] = {
        "pending": timedelta(minutes=project.config.pending_minutes),
        "link_by_order": project.source(partition.name).request_key is not None,
    }
    ingredients = chain.digest, contract_digest(project, partition.name), code_version("source")
    digests = {day: notes["digest"] for day, notes in partition.notes(CallFixtures).items()}
    days = list(digests)
    around = {day: days[max(index - 1, 0) : index + 2] for index, day in enumerate(days)}
    stamps = {d: hash_of([digests[n] for n in around[d]], ingredients, settings) for d in days}
    outdated = set(_outdated(partition, ChainVerdicts, "chain", stamps))
    for day, notes in partition.notes(ChainVerdicts).items():
        is_due = notes["due_at"] and datetime.fromisoformat(notes["due_at"]) <= as_of
        if is_due or datetime.fromisoformat(notes["as_of"]) > as_of:
            outdated.add(day)
    for day in sorted(outdated):
        try:
            calls = _with_other_attempts(project, partition, day, around[day])
            judged = judge(calls, chain, as_of=as_of, **settings)
        except InputError as error:
            return error
        that_day = pl.col("day") == datetime.fromisoformat(day).date()
        verdicts = judged.verdicts.filter(that_day)
        notes = {"stamp": stamps[day], "as_of": as_of, "due_at": verdicts["due_at"].min()}
        partition.publish(SourceFindings, judged.findings.filter(that_day), f"chain-{day}", **notes)
        partition.publish(ChainVerdicts, verdicts, day, **notes, summary=summarize(verdicts))
    return None


def stored_calls(project: Project, partition: Partition, day: str) -> pl.DataFrame:
    additions = project.config.contracts_of(project.source(partition.name))
    return with_extensions(partition.read(CallFixtures, day), additions)


def _with_other_attempts(
    project: Project, partition: Partition, day: str, around: list[str]
) -> pl.DataFrame:
    calls = stored_calls(project, partition, day)
    requests = calls["request_id"].drop_nulls()
    shared = pl.col("request_id").is_in(requests.implode())
    others = [
        stored_calls(project, partition, other).filter(shared)
        for other in around
        if other != day
        and len(requests)
        and partition.read(CallFixtures, other, ["request_id"]).select(shared.any()).item()
    ]
    return pl.concat([calls, *others])


def _outdated(
    partition: Partition, table: type[Table], kind: str, stamps: dict[str, str]
) -> list[str]:
    """The parts whose table or findings were not made from what `stamps` describes."""
    partition.keep_only(table, stamps)
    partition.keep_only(SourceFindings, (f"{kind}-{part}" for part in stamps), prefix=kind)
    made, found = partition.notes(table), partition.notes(SourceFindings)
    return [
        part
        for part, stamp in stamps.items()
        if made.get(part, {}).get("stamp") != stamp
        or found.get(f"{kind}-{part}", {}).get("stamp") != stamp
    ]

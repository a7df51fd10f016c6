"""`verify`: the contract and the chain, on logs read into memory."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from substrate_pipeline.calls import samples
from substrate_pipeline.calls.accounts import (
    RejectedLines,
    line_counts,
    nothing_linked,
    nothing_sampled,
    reject_findings,
    rejected_lines,
    unread_files,
)
from substrate_pipeline.calls.checks import check_calls, contract_findings, with_extensions
from substrate_pipeline.calls.drift import (
    ContractDrift,
    contract_drift,
    drift_findings,
    drift_summary,
)
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.log_paths import find_logs, source_name, target_of
from substrate_pipeline.calls.reading import Reading, read_logs
from substrate_pipeline.chain import verdicts
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.what_if import what_if
from substrate_pipeline.checking.checked import Checked
from substrate_pipeline.config import Config, Source
from substrate_pipeline.errors import InputError
from substrate_pipeline.findings.finding import Findings, as_table
from substrate_pipeline.findings.reading import unreadable_file


def check_logs(
    logs: Sequence[Path],
    config: Config,
    as_of: datetime,
    chain_file: Path | None = None,
    against: Path | None = None,
) -> Checked:
    chain, old_chain = load_chain(chain_file), against and load_chain(against)
    name, source = source_of(logs, config)
    reading, problems = read_calls(logs, source, config, as_of)
    calls = with_extensions(reading.calls, config.contracts_of(source))
    by_order = source.request_key is not None
    # The two halves are independent, and neither fills every core alone.
    with ThreadPoolExecutor(1) as pool:
        contract = pool.submit(_contract, calls, config)
        pending = timedelta(minutes=config.pending_minutes)
        judged = verdicts.judge(calls, chain, as_of=as_of, pending=pending, link_by_order=by_order)
        decisions = verdicts.summarize(verdicts.ChainVerdicts.checked(judged.verdicts))
        report, broken = contract.result()
    lines = line_counts(reading.files)
    report |= {"rejected": lines["rejected"], "lines": lines, **decisions, "witness": chain.witness}
    if old_chain:
        report["what_if"] = what_if(calls, chain, old_chain, link_by_order=by_order)
    unread = [unreadable_file(error) for error in problems]
    findings = [
        as_table(
            [*unread, *nothing_sampled(name, report), *nothing_linked(source.request_key, report)]
        ),
        reject_findings(RejectedLines.checked(rejected_lines(reading.files, as_of.date()))),
        broken,
        judged.findings,
    ]
    lanes = ["reading", "contract", *(["chain"] if chain.given else [])]
    in_order = pl.concat(findings).sort("file", "line", maintain_order=True)
    return Checked(report, Findings.checked(in_order), lanes, {"source": name})


def source_of(logs: Sequence[Path], config: Config) -> tuple[str, Source]:
    """The configured source that these logs belong to, so that they are read the same way."""
    if not logs:
        raise InputError("no log was given")
    given = {target_of(path) for path in find_logs(logs).paths}
    for name, source in config.sources.items():
        own = find_logs(map(Path, source.logs), with_rotated=True).paths
        if given and given <= {target_of(path) for path in own}:
            return name, config.completed(source)
    return source_name(logs[0]), config.completed(Source(logs=tuple(map(str, logs))))


def read_calls(
    logs: Sequence[Path], source: Source, config: Config, as_of: datetime
) -> tuple[Reading, list[InputError]]:
    """The calls, and the files that gave none. Raises InputError if nothing can be read."""
    found = find_logs(logs)
    if found.missing:
        raise found.missing[0]
    reading = read_logs(
        found.paths, config.formats, source.provider, source.request_key, as_of.date()
    )
    problems = list(unread_files(reading.files, found.strays))
    if reading.calls.is_empty():
        cut_short = (file for file in reading.files if file.lines["unfinished"])
        problems += [
            InputError("invalid JSON, and no line is a call", file.file, file.lines.total())
            for file in cut_short
        ]
        if problems:
            raise problems[0]
    return reading, problems


def _contract(calls: pl.DataFrame, config: Config) -> tuple[dict[str, Any], pl.DataFrame]:
    checked = check_calls(CallFixtures.checked(calls), config.contracts)
    binned = samples.ContractSamples.checked(samples.contract_samples(checked))
    drift = ContractDrift.checked(contract_drift(binned))
    report = samples.summarize(binned) | {"drift": drift_summary(drift)}
    return report, pl.concat([contract_findings(checked), drift_findings(drift)])

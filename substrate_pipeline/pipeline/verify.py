"""`verify`: a source's steps up to its findings, on tables that are kept in memory."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import path_text
from substrate_pipeline.calls.breakdowns import NO_TAGS
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.tags import name_of
from substrate_pipeline.calls.usage_samples import UsageSamples, traffic_of
from substrate_pipeline.catalog import is_for
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.what_if import what_if
from substrate_pipeline.config import Config, Source
from substrate_pipeline.findings.baseline import WaiverFiles
from substrate_pipeline.findings.levels import turned_off
from substrate_pipeline.findings.totals import RunningTotals
from substrate_pipeline.logs.storage.finding import Log, find_logs, source_name, storage_of
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.pipeline.source.contracts import CONTRACT_SAMPLES
from substrate_pipeline.pipeline.source.days import batches_of
from substrate_pipeline.pipeline.source.decisions import (
    DISPATCH_CHAIN,
    ChainFile,
    Decisions,
    DecisionSettings,
    LinkedDays,
    stored_chain,
)
from substrate_pipeline.pipeline.source.findings import (
    SOURCE_FINDINGS,
    UP_TO_FINDINGS,
    open_findings,
)
from substrate_pipeline.pipeline.source.ingest import CALL_FIXTURES, Reading
from substrate_pipeline.pipeline.source.narrowing import Window, narrow
from substrate_pipeline.pipeline.source.raw_logs import RAW_LOGS, listed
from substrate_pipeline.pipeline.source.symptoms import CALL_SYMPTOMS, USAGE_SAMPLES, Pricing
from substrate_pipeline.pipeline.source.totals import broken_down, source_totals
from substrate_pipeline.pipeline.steps import AnyStep, Occasion, StepIO, Subject, need
from substrate_pipeline.results.calls import VerifyResult
from substrate_pipeline.store import memory
from substrate_pipeline.store.memory import MemoryPartition

_CHECKS = [it for it in UP_TO_FINDINGS.steps if it not in (DISPATCH_CHAIN, RAW_LOGS, CALL_FIXTURES)]


def verify(
    logs: Sequence[str],
    config: Config,
    as_of: datetime,
    waiver_files: WaiverFiles,
    chain: Path | None = None,
    against: Path | None = None,
    *,
    finished: bool = False,
    by: Sequence[str] = (),
    window: Window | None = None,
) -> VerifyResult:
    """Check logs against their contracts and a chain. Raises InputError if nothing can be read.

    Without `chain`, logs that belong to a configured source are judged by that source's.
    """
    subject = replace(logs_as_a_source(logs, config, chain, finished, by), against=against)
    today = as_of.date()
    chain, levels = subject.source.chain, levels_of(config)
    with in_memory(subject.name) as place:
        run_in_memory(place, subject, as_of, DISPATCH_CHAIN)
        if problem := need(place, ChainFile).problem:
            raise problem.error()
        old_chain = against and load_chain(against)
        read_logs(place, subject, as_of)
        _check(place, subject, as_of)
        if problem := need(place, Decisions).problem:
            raise problem.error()
        if window:
            narrow(place, window)
            steps = (CONTRACT_SAMPLES, USAGE_SAMPLES, CALL_SYMPTOMS, SOURCE_FINDINGS)
            run_in_memory(place, subject, as_of, *steps)

        all_findings = partial(open_findings, place, subject.source.request_key, date.min)
        policy = waiver_files.policy(all_findings(), {"source": subject.name}, levels, today)
        totals = RunningTotals()
        for findings in all_findings():
            totals.add(policy.applied(findings))
        lanes = ["reading", "contract", "symptoms", *(["chain"] if chain else [])]
        counted = source_totals(place, totals.result(traffic_of(place.read(UsageSamples))))
        counted = broken_down(counted, place, by, Pricing.of(subject)) if by else counted
        result = VerifyResult(
            **counted.given(),
            rules_off=turned_off(levels),
            chain_file=chain and path_text(chain),
            stale_waivers=policy.stale(is_for(*lanes)),
        )
        if not old_chain:
            return result
        days = {
            d: it for d, it in need(place, Reading).days.items() if d in place.parts(CallFixtures)
        }
        stored = LinkedDays(place, days, DecisionSettings.of(subject))
        linked = map(stored.linked, batches_of(place, days, CallFixtures))
        changes = what_if(linked, stored_chain(place), old_chain, config.prices)
        return result.model_copy(update={"what_if": changes})


@contextmanager
def in_memory(name: str) -> Iterator[MemoryPartition]:
    """Yield an empty place for a source's tables, which is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="substrate-") as folder:
        yield MemoryPartition(name, Path(folder))


def run_in_memory(
    place: MemoryPartition, subject: Subject, as_of: datetime, *steps: AnyStep
) -> None:
    """Run these steps in turn."""
    for step in steps:
        settings = step.settings(subject)
        step.function(StepIO(step, place, settings, Occasion(as_of)), settings)


def _check(place: MemoryPartition, subject: Subject, as_of: datetime) -> None:
    """Run the steps that follow the reading, some side by side where memory allows."""
    run = partial(run_in_memory, place, subject, as_of)
    is_small = (
        sum(part.rows for part in place.parts(CallFixtures).values()) <= memory.ROWS_IN_MEMORY
    )
    # A user's function changes `sys.path` and `sys.stdout` for all threads while it runs.
    has_function = need(place, ChainFile).reference is not None
    beside = (CALL_SYMPTOMS, USAGE_SAMPLES) if is_small and not has_function else ()
    with ThreadPoolExecutor() as pool:
        begun = {step: pool.submit(run, step) for step in beside}
        for step in (it for it in _CHECKS if it not in begun):
            for parent in begun.keys() & UP_TO_FINDINGS.parents[step]:
                begun[parent].result()
            run(step)


def read_logs(place: MemoryPartition, subject: Subject, as_of: datetime) -> None:
    """Fill `call_fixtures` from a source's logs. Raises InputError if nothing can be read."""
    found = find_logs(subject.source.logs)
    if found.missing:
        raise found.missing[0]
    logs = [_rereadable(log, place.scratch / f"pipe-{n}") for n, log in enumerate(found.logs)]
    place.save(listed(replace(found, logs=logs), as_of))
    run_in_memory(place, subject, as_of, CALL_FIXTURES)
    reading = need(place, Reading)
    if reading.days:
        return
    for problem in reading.problems:
        raise problem.error()
    for log in reading.logs:
        if log.lines.get("unfinished"):
            raise InputError(
                "invalid JSON, and no line is a call", log.name, sum(log.lines.values())
            )


def _rereadable(log: Log, copy: Path) -> Log:
    """Return a pipe as a copy of all that it gives, since a log is sampled before it is read."""
    if not log.is_pipe():
        return log
    with log.open() as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return log.model_copy(update={"url": quote(os.fsencode(copy))})


def logs_as_a_source(
    logs: Sequence[str], config: Config, chain: Path | None, finished: bool, by: Sequence[str]
) -> Subject:
    """Return the logs as a source, with the settings of the configured one that they belong to."""
    if not logs:
        raise InputError("no log was given")
    name, source = source_name(logs[0]), Source(logs=tuple(logs))
    found = find_logs(logs if config.sources else ())
    if found.missing:
        raise found.missing[0]
    given = {log.target for log in found.logs}
    storages = {storage_of(log) for log in logs}
    for known_name, known in config.sources.items():
        # Checking a local file must not wait for another source's bucket.
        patterns = [pattern for pattern in known.logs if storage_of(pattern) in storages]
        if given and given <= {log.target for log in find_logs(patterns, with_rotated=True).logs}:
            name, source = known_name, known
            break
    asked = {"chain": chain or source.chain, "finished": finished or source.finished}
    source = config.completed(source.model_copy(update={"logs": tuple(logs), **asked}))
    named = {name_of(tag) for tag in source.tags or ()}
    if more := [
        tag for tag in dict.fromkeys(by) if tag not in NO_TAGS and name_of(tag) not in named
    ]:
        source = source.model_copy(update={"tags": (*(source.tags or ()), *more)})
    return Subject(name, config.model_copy(update={"sources": {name: source}}))

"""The step `raw_logs`: a source's logs as they are now, each with a hash of its bytes."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandera.polars as pa
import polars as pl
import xxhash
from pydantic import Field

from substrate_pipeline.base.records import Moment, Problem
from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.logs.storage.finding import FoundLogs, Log, find_logs
from substrate_pipeline.logs.storage.opening import describe_log_error
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject
from substrate_pipeline.store.products import Saved


class RawLogs(Table):
    """One row per log of a source, and per path that matches no log."""

    file: str = pa.Field(unique=True, description="The log's path.")
    size_bytes: int = pa.Field(nullable=True, ge=0, description="The log's size.")
    digest: str = pa.Field(
        nullable=True, str_matches="^[0-9a-f]{32}$", description="A hash of the log's bytes."
    )
    problem: str = pa.Field(nullable=True, description="Why the log cannot be read.")

    @pa.dataframe_check
    @classmethod
    def has_a_digest_or_a_problem(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("digest").is_null() != pl.col("problem").is_null())


class ListedLogs(Saved):
    """What `raw_logs` found, with all that is needed to open each log."""

    saved_as = "logs"
    at: Moment
    logs: list[Log]
    missing: list[Problem]
    hashes: dict[str, str] = Field({})
    """By name. `verify` leaves it empty, since it reads each log once, and a pipe only once."""
    unreadable: dict[str, str] = Field({})
    """Why each log that has no hash could not be read."""


@dataclass(frozen=True)
class _Settings:
    patterns: tuple[str, ...]
    store: Path | None


def listed(found: FoundLogs, at: datetime) -> ListedLogs:
    """Return the listing of some logs, without reading them."""
    return ListedLogs(at=at, logs=found.logs, missing=[*map(Problem.of, found.missing)])


def _list_logs(io: StepIO, settings: _Settings) -> None:
    now = _hashed(listed(_find(settings), io.as_of), io.load(ListedLogs))
    rows: dict[str | None, dict[str, object]] = {
        each.file: {"problem": each.problem} for each in now.missing
    }
    for log in now.logs:
        hash_, problem = now.hashes.get(log.name), now.unreadable.get(log.name)
        rows[log.name] = {
            "size_bytes": hash_ and log.size_bytes,
            "digest": hash_,
            "problem": problem,
        }
    io.publish(RawLogs, RawLogs.of({"file": file} | row for file, row in rows.items()))
    io.save(now)


def _logs_changed(io: StepIO, settings: _Settings) -> bool:
    last, now = io.load(ListedLogs), listed(_find(settings), io.as_of)
    if last is None or now.missing != last.missing:
        return True
    sizes = [[(log.name, log.size_bytes) for log in each.logs] for each in (now, last)]
    # A log that was only touched costs a pass for its hash, but no run.
    return sizes[0] != sizes[1] or _hashed(now, last).hashes != last.hashes


def _find(settings: _Settings) -> FoundLogs:
    return find_logs(settings.patterns, with_rotated=True, outside=settings.store)


def _hashed(now: ListedLogs, last: ListedLogs | None) -> ListedLogs:
    """Add each log's hash. Only a log whose signature is new is read for it."""
    known = (
        {(log.name, log.signature): last.hashes.get(log.name) for log in last.logs} if last else {}
    )
    hashes, unreadable = {}, {}
    for log in now.logs:
        try:
            hashes[log.name] = known.get((log.name, log.signature)) or _hash(log)
        except OSError as error:
            unreadable[log.name] = describe_log_error(error)
    return now.model_copy(update={"hashes": hashes, "unreadable": unreadable})


def _hash(log: Log) -> str:
    hasher = xxhash.xxh3_128()
    with log.open() as stream:
        while data := stream.read(2**20):
            hasher.update(data)
    return hasher.hexdigest()


def _settings(subject: Subject) -> _Settings:
    return _Settings(subject.source.logs, subject.store)


RAW_LOGS = Step(
    outputs=(RawLogs, ListedLogs),
    inputs=(),
    version=1,
    function=_list_logs,
    settings=_settings,
    outside_changed=_logs_changed,
)

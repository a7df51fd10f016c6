"""Logs to `call_fixtures` and `rejected_lines`, reading only what is new."""

from collections import Counter
from dataclasses import asdict
from datetime import date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from substrate_pipeline.calls.accounts import (
    RejectedLines,
    line_counts,
    rejected_lines,
    unread_files,
)
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.reading.batch import Reject
from substrate_pipeline.calls.reading.log_file import Checkpoint, FileReading, LogReader
from substrate_pipeline.errors import InputError
from substrate_pipeline.files import file_signature, path_text
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.partitions.filing import file_calls, stored_among
from substrate_pipeline.partitions.raw_logs import Listing, observe_logs
from substrate_pipeline.partitions.staging import Stage
from substrate_pipeline.project import Project
from substrate_pipeline.store.partition import Partition

_NEVER_READ: dict[str, Any] = {"layout": None, "days": {}, "lost": {}, "files": []}


def layout_digest(project: Project, name: str) -> str:
    """Of the settings that decide how a line is read."""
    source, formats = project.source(name), project.config.formats
    layouts = [(key, format_.model_dump()) for key, format_ in formats.items()]
    return hash_of(layouts, source.provider, source.request_key)


def ingest(project: Project, partition: Partition, as_of: datetime) -> None:
    last = partition.state.load("reading") or _NEVER_READ
    layout = layout_digest(project, partition.name)
    reinterpreted = last["layout"] not in (None, layout)
    has_all_days = last["days"].keys() <= set(partition.parts(CallFixtures))
    has_rejects = bool(partition.parts(RejectedLines))
    known = last["files"] if has_all_days and has_rejects and not reinterpreted else []

    listing, stage = observe_logs(project, partition), Stage(partition.scratch)
    files, fresh = _read(project, partition, listing, known, stage)
    file_calls(partition, stage, as_of.date(), reinterpreted=reinterpreted)
    _file_rejects(partition, files, fresh, as_of.date())

    days = {day: notes["rows"] for day, notes in partition.notes(CallFixtures).items()}
    problems = [*listing.found.missing, *unread_files(files, listing.found.strays)]
    had = last["lost"] | ({} if has_all_days or reinterpreted else last["days"] | last["lost"])
    lost = {day: rows for day, rows in had.items() if rows > days.get(day, 0)}
    problems += [_lost_calls(partition, day, rows - days.get(day, 0)) for day, rows in lost.items()]
    # Written last: until now, the next run would read the same lines again.
    reading = {
        "at": as_of,
        "grew_at": last.get("grew_at") if days == last["days"] else as_of,
        "layout": layout,
        "days": days,
        "lost": lost,
        "files": [_remembered(file, listing) for file in files],
        "signatures": listing.signatures,
        "digests": listing.digests,
        "lines": line_counts(files),
        "problems": [(error.problem, error.file, error.line) for error in problems],
    }
    partition.state.save("reading", reading)


def _read(
    project: Project, partition: Partition, listing: Listing, known: list[Any], stage: Stage
) -> tuple[list[FileReading], list[FileReading]]:
    """Every file's account, and those of the files that had to be opened."""
    source, digests = project.source(partition.name), listing.digests
    unchanged = {file["digest"]: file for file in known}
    still_there = set(digests.values())
    checkpoints = [
        Checkpoint(**file["checkpoint"])
        for file in known
        if file["checkpoint"] and file["digest"] not in still_there
    ]
    unnamed: list[pl.Series] = []

    def keep(parts: pl.DataFrame) -> None:
        stage.add(parts)
        unnamed.append(parts["line_key"].filter(parts["call_id"].is_null()))

    reader = LogReader(keep, project.config.formats, source.provider, source.request_key)
    files: dict[Path, FileReading] = {}
    fresh: dict[Path, FileReading] = {}
    tails: dict[Path, pl.Series] = {}
    for path in listing.found.paths:
        digest = digests[path_text(path)]
        if digest in unchanged:
            files[path] = _recalled(path_text(path), unchanged[digest])
        elif path.is_symlink() or path.exists():
            fresh[path] = reader.read(path, checkpoints, digest)
            if fresh[path].resumed_from and unnamed:
                tails[path] = pl.concat(unnamed)
            unnamed.clear()
    if tails:
        # A new line that repeats a stored one may be a further call; only its whole file can say.
        repeated = stored_among(partition, pl.concat(tails.values()))["call_key"].implode()
        for path, keys in tails.items():
            if keys.is_in(repeated).any():
                fresh[path] = reader.read(path, (), fresh[path].lineage)
    reader.finish()
    return [file for _, file in sorted((files | fresh).items())], list(fresh.values())


def _remembered(file: FileReading, listing: Listing) -> dict[str, Any]:
    # A file that changed while it was read may not be the one that its digest describes.
    is_settled = file_signature(Path(file.file)) == listing.signatures[file.file]
    return {
        "digest": listing.digests[file.file] if is_settled and not file.problem else None,
        "lineage": file.lineage,
        "lines": dict(file.lines),
        "rejects": [asdict(reject) for reject in file.rejects[:1]],
        "other_keys": sorted(file.other_keys),
        "checkpoint": file.checkpoint,
    }


def _recalled(file: str, known: dict[str, Any]) -> FileReading:
    return FileReading(
        file,
        known["lineage"],
        Counter(known["lines"]),
        [Reject(**reject) for reject in known["rejects"]],
        set(known["other_keys"]),
        checkpoint=known["checkpoint"] and Checkpoint(**known["checkpoint"]),
    )


def _file_rejects(
    partition: Partition, files: list[FileReading], fresh: list[FileReading], today: date
) -> None:
    names = {file.lineage: file.file for file in reversed(files)}
    now_called = pl.col("lineage").replace_strict(names, default=None, return_dtype=pl.String)
    stored = partition.read(RejectedLines).with_columns(
        file=now_called.fill_null(pl.col("file")),
        present=now_called.is_not_null(),
        lineage=pl.when(now_called.is_not_null()).then("lineage"),
    )
    both = pl.concat([stored, rejected_lines(fresh, today)])
    both = both.with_columns(pl.col("day").min().over("line_key")).unique("line_key", keep="last")
    partition.publish(RejectedLines, both.sort("file", "line", "line_key"))


def _lost_calls(partition: Partition, day: str, calls: int) -> InputError:
    problem = f"was deleted, and the logs no longer hold {calls:,} of its calls"
    return InputError(problem, partition.path(CallFixtures, day))

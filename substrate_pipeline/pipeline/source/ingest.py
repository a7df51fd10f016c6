"""The steps `call_fixtures` and `rejected_lines`, which read only what is new in the logs."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
from pydantic import Field

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import read_text
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.records import Moment, Problem, Record
from substrate_pipeline.calls.contracts import contracts
from substrate_pipeline.calls.error_text import words_tested
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.formats import all_formats, built_in
from substrate_pipeline.calls.overlaps import Overlaps
from substrate_pipeline.config import Config
from substrate_pipeline.logs.files.rows import Reject
from substrate_pipeline.logs.fragments.making import ReaderSettings
from substrate_pipeline.logs.mapping import Mapper
from substrate_pipeline.logs.mapping.samples import Sampler
from substrate_pipeline.logs.mapping.source_mapping import SourceMapping
from substrate_pipeline.logs.other_rows import OtherRowsSeen
from substrate_pipeline.logs.reader import FileReading, LogReader
from substrate_pipeline.logs.rejects import RejectedLines, line_counts, unread_files
from substrate_pipeline.logs.storage.checkpoints import Checkpoint, begins_with
from substrate_pipeline.logs.storage.finding import Log
from substrate_pipeline.pipeline.source.raw_logs import ListedLogs, RawLogs
from substrate_pipeline.pipeline.source.stored_calls import (
    CALL_INDEX,
    SPANS,
    Replaced,
    StoredCalls,
    StoredDay,
)
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, need, no_settings
from substrate_pipeline.results.calls import LineCounts
from substrate_pipeline.store.products import Saved, WorkTable

_LINES_THAT_SETTLE = 100
_MOST_READINGS = 3
CURRENT_REJECTS = WorkTable(
    "current_rejects",
    {"line_key": pl.UInt64, "line": pl.Int64, "reason": pl.String, "file_id": pl.String},
)
"""The lines that cannot be read in the logs as they are now."""


class KnownLog(Record):
    """What was read of one log, so that it need not be read again."""

    name: str
    file_id: str
    hash: str | None
    """Of the bytes that were read. None if that is not known, or if reading them failed."""
    lines: dict[str, int]
    first_reject: Reject | None
    others: OtherRowsSeen = Field(default_factory=OtherRowsSeen)
    checkpoint: Checkpoint | None
    may_repeat: list[str] = Field([])
    """The logs whose calls it was taken to repeat, on too few lines to be sure as either grows."""


class Reading(Saved):
    """What has been read of a source, and what is stored of it."""

    saved_as = "read"
    at: Moment
    """When the logs were listed. Whatever they held by then has been read."""
    setup: str | None
    """A hash of the reader's version and settings, and then one of any mapping.

    When it changes, all logs are read again.
    """
    logs: list[KnownLog]
    logs_seen: int = 0
    """How many logs have been given an id."""
    contents: dict[str, str] = Field({})
    """For each log's name, the hash of its bytes or why it has none."""
    read_the_old_way: dict[str, str] = Field({})
    """The same, for the logs that failed when they were to be read again under `setup`."""
    lines: LineCounts
    problems: list[Problem]
    days: dict[str, StoredDay]
    lost: dict[str, int]
    """For each day whose file was deleted and cannot be made whole again, the calls that it had."""
    untimed_came_at: Moment | None
    """When calls last arrived that have no time, or one that is still to come."""
    mapping: SourceMapping = SourceMapping()
    other_keys: list[str] = Field([])
    """Keys that the calls without the configured request key have instead."""

    def lacks(self, request_key: str) -> str:
        """Return the words for a request key that no call has."""
        instead = " or ".join(f"`{key}`" for key in self.other_keys)
        return f"no call has the request_key `{request_key}`" + (instead and f"; try {instead}")


def ingest(io: StepIO, settings: ReaderSettings) -> list[FileReading]:
    """Bring the stored calls up to date with the listed logs, and return how each log read."""
    listing, last = need(io, ListedLogs), io.load(Reading)
    contents = listing.hashes | listing.unreadable
    calls = StoredCalls(io, last.days if last else {})
    untimed_before = _without_a_time(calls.days, io.as_of)
    deleted = (
        {day: was.rows for day, was in last.days.items() if day not in calls.days} if last else {}
    )
    mapper, users = Mapper(settings), dict(settings.formats)
    mapping = _mapping(io, listing, last, mapper)
    for readings_left in reversed(range(_MOST_READINGS)):
        inferred = mapping.formats(users)
        settings = replace(settings, formats=list((users | inferred).items()))
        setup = f"{io.setup} {mapping.hash()}" if inferred else io.setup
        is_new_way = bool(calls.days) if last is None else _is_new_way(last, setup, contents)
        from_start = is_new_way or bool(deleted) or not io.parts(CURRENT_REJECTS)
        logs = _Logs(listing, last, calls, settings, mapper.sampler)
        with closing(logs.reader):
            files = logs.read(from_start=from_start, list_keys=is_new_way)
        # The samples may have lacked a rare key or value, such as the only error.
        better = mapper.with_news(mapping, listing.logs) if readings_left else mapping
        read_by, mapping = mapping, better
        if mapping.hash() == read_by.hash():
            break
        calls.unstage()
    today = io.as_of.date()
    by_id = {file.file_id: file for file in files}
    overlaps = Overlaps(by_id, lambda one, other: logs.begin_alike(by_id[one], by_id[other]))
    calls.file(
        logs.reader,
        _replaced(files, is_new_way),
        overlaps,
        untimed_days={log.name: min(log.written_on or today, today) for log in listing.logs},
    )
    _publish_current_rejects(io, files, logs.reread)

    had = deleted | (last.lost if last else {})
    rows = {day: calls.days[day].rows if day in calls.days else 0 for day in had}
    lost = {day: count for day, count in had.items() if count > rows[day]}
    strays = [log.name for log in listing.logs if log.is_stray]
    unread = unread_files(files, all_formats(dict(settings.formats)), strays)
    problems = [*unread, *(_lost(io, d, n - rows[d]) for d, n in lost.items())]
    old_way = set(last.read_the_old_way if last else ())
    if last and is_new_way:
        old_way |= {log.name for log in last.logs if log.lines.get("call")}
        old_way &= {file.file for file in files if file.problem}
    untimed_came = _without_a_time(calls.days, io.as_of) > untimed_before
    io.save(
        Reading(
            at=listing.at,
            setup=setup,
            mapping=mapping,
            logs=[logs.remembered(file, overlaps) for file in files],
            logs_seen=logs.seen,
            contents=contents,
            read_the_old_way={name: text for name, text in contents.items() if name in old_way},
            lines=line_counts(files),
            problems=[*listing.missing, *map(Problem.of, problems)],
            days=calls.days,
            lost=lost,
            untimed_came_at=listing.at if untimed_came else last and last.untimed_came_at,
            other_keys=logs.reader.other_keys() or (last.other_keys if last else []),
        )
    )
    return files


def _mapping(
    io: StepIO, listing: ListedLogs, last: Reading | None, mapper: Mapper
) -> SourceMapping:
    """Return the last mapping, with what the logs that have changed since then add to it."""
    if last is None or not (last.setup or "").startswith(io.setup):
        return mapper.updated(SourceMapping(), listing.logs, listing.logs)
    known = {log.hash for log in last.logs} - {None}
    changed = [log for log in listing.logs if listing.hashes.get(log.name) not in known]
    return mapper.updated(last.mapping, changed, listing.logs)


def days_ahead(days: Mapping[str, StoredDay], now: datetime) -> dict[str, StoredDay]:
    """Return the days whose calls are dated further ahead than any time zone explains."""
    return {name: it for name, it in days.items() if it.newest and it.newest > now + timedelta(1)}


def _without_a_time(days: Mapping[str, StoredDay], now: datetime) -> int:
    ahead = days_ahead(days, now)
    return sum(day.rows if name in ahead else day.untimed for name, day in days.items())


class _Logs:
    """The listed logs, each read as far as it is new. No two of them share a file id."""

    def __init__(
        self,
        listing: ListedLogs,
        last: Reading | None,
        calls: StoredCalls,
        settings: ReaderSettings,
        sampler: Sampler,
    ) -> None:
        self._listing, self._calls = listing, calls
        self._by_name = {log.name: log for log in listing.logs}
        self._unclaimed = {known.file_id: known for known in last.logs} if last else {}
        self.seen = last.logs_seen if last else 0
        self.reread: set[str] = set()
        """The ids of the logs that were read from their start."""
        size = sum(log.size_bytes or 0 for log in listing.logs)
        self.reader = LogReader(self._keep, settings, size, sampler)
        self._unnamed: list[pl.DataFrame] = []
        self._may_repeat = {id_: known.may_repeat for id_, known in self._unclaimed.items()}

    def read(self, *, from_start: bool, list_keys: bool) -> list[FileReading]:
        """Return how each log read, now or when it was last read."""
        unchanged, files = self._claim_unchanged(), []
        changed = self._unclaimed.keys()
        in_doubt = {id_ for id_, ids in self._may_repeat.items() if ids and changed & {id_, *ids}}
        checkpoints = {
            id_: known.checkpoint.model_copy(
                update={"is_resumable": False} if id_ in in_doubt else {}
            )
            for id_, known in self._unclaimed.items()
            if known.checkpoint
        }
        begun = () if from_start else {*unchanged, *(k.name for k in self._unclaimed.values())}
        self.reader.expect(log for log in self._listing.logs if log.name not in begun)
        for log in self._listing.logs:
            known = unchanged.get(log.name)
            if known and not from_start and known.file_id not in in_doubt:
                files.append(_recalled(log, known))
                self.reader.progress.finish(log.size_bytes or 0)
            elif log.signature_now() is not None:
                file_id = known.file_id if known else self._new_id(log)
                candidates = [] if known else checkpoints.values()
                files.append(self._read(log, file_id, candidates, from_start, list_keys))
                checkpoints.pop(files[-1].file_id, None)
        self.reader.flush()
        return files

    def begin_alike(self, one: FileReading, other: FileReading) -> bool:
        """Return whether one of two logs is a copy, or the start, of the other."""
        if not (one.checkpoint and other.checkpoint):
            return False
        if one.checkpoint.offset < other.checkpoint.offset:
            return self.begin_alike(other, one)
        return begins_with(self._by_name[one.file], other.checkpoint)

    def remembered(self, file: FileReading, overlaps: Overlaps) -> KnownLog:
        """Return what the next night needs to know of a log."""
        log = self._by_name[file.file]
        # A log that changed since it was listed may not be the one that its hash describes.
        hash_ = None if file.problem else self._listing.hashes.get(file.file)
        repeated = overlaps.shared.get(file.file_id, Counter()).items()
        may_repeat = {
            id_ for id_, n in repeated if n < _LINES_THAT_SETTLE and id_ in overlaps.live_ids
        }
        if file.file_id not in self.reread:
            may_repeat.update(self._may_repeat.get(file.file_id, ()))
        return KnownLog(
            name=file.file,
            file_id=file.file_id,
            hash=hash_ if hash_ and log.signature_now() == log.signature else None,
            lines=dict(file.lines),
            first_reject=next(iter(file.rejects), None),
            others=file.others,
            checkpoint=file.checkpoint,
            may_repeat=sorted(may_repeat),
        )

    def _claim_unchanged(self) -> dict[str, KnownLog]:
        """Pair logs with the known ones that had their bytes, by preference under their name."""
        by_hash: dict[str | None, list[KnownLog]] = {}
        for known in self._unclaimed.values():
            by_hash.setdefault(known.hash, []).append(known)
        claimed: dict[str, KnownLog] = {}
        for any_name in (False, True):
            for name, hash_ in self._listing.hashes.items():
                fitting = (k for k in by_hash.get(hash_, ()) if any_name or k.name == name)
                if name not in claimed and (first := next(fitting, None)):
                    by_hash[hash_].remove(first)
                    claimed[name] = self._unclaimed.pop(first.file_id)
        return claimed

    def _new_id(self, log: Log) -> str:
        self.seen += 1
        return hash_of(self.seen, self._listing.hashes.get(log.name))[:16]

    def _read(
        self,
        log: Log,
        file_id: str,
        checkpoints: Collection[Checkpoint],
        from_start: bool,
        list_keys: bool,
    ) -> FileReading:
        file = self.reader.read(
            log, file_id, checkpoints, resume=not from_start, list_keys=list_keys
        )
        # A new line that repeats a stored one may be a further call; only its whole log can say.
        if file.was_resumed:
            self.reader.flush()
            own = [each.filter(file_id=file.file_id) for each in self._unnamed]
            if own and self._calls.has_any(pl.concat(own)):
                file = self.reader.read(log, file.file_id)
        self._unnamed.clear()
        if not file.was_resumed:
            self.reread.add(file.file_id)
        return file

    def _keep(self, fragments: pl.DataFrame) -> None:
        self._calls.stage(fragments)
        if self._calls.days:
            places = fragments.select("call_key", "day", "file_id")
            self._unnamed.append(places.filter(fragments["call_id"].is_null()))


def _is_new_way(last: Reading, setup: str, contents: dict[str, str]) -> bool:
    """Return whether lines that were read before may now read differently."""
    repaired = (contents.get(name, was) != was for name, was in last.read_the_old_way.items())
    return last.setup != setup or any(repaired)


def _replaced(files: list[FileReading], is_new_way: bool) -> Replaced:
    """Return which stored calls give way to what was just read."""
    whole = [file for file in files if not file.problem]
    # A reading that recognises nothing at all is a mistake in the settings, and must cost no call.
    if is_new_way and any(file.has_known_rows for file in whole):
        keys = [file.line_keys for file in whole if file.line_keys is not None]
        return Replaced({file.file_id: 1 for file in whole}, pl.concat(keys))
    grown = {file.file_id: file.continues.unsettled_from for file in whole if file.continues}
    return Replaced({file_id: line for file_id, line in grown.items() if line})


def _recalled(log: Log, known: KnownLog) -> FileReading:
    return FileReading(
        log.name,
        known.file_id,
        Counter(known.lines),
        [known.first_reject] if known.first_reject else [],
        known.others,
        checkpoint=known.checkpoint,
    )


def _publish_current_rejects(io: StepIO, files: list[FileReading], reread: set[str]) -> None:
    continued = [file.file_id for file in files if file.file_id not in reread]
    earlier = io.read(CURRENT_REJECTS).filter(pl.col("file_id").is_in(continued))
    rows = [(r.line_key, r.line, r.reason, file.file_id) for file in files for r in file.rejects]
    both = pl.concat([earlier, pl.DataFrame(rows, CURRENT_REJECTS.dtypes(), orient="row")])
    io.publish(CURRENT_REJECTS, both.unique(["file_id", "line_key"], maintain_order=True))


def _lost(io: StepIO, day: str, calls: int) -> InputError:
    problem = f"this stored day was deleted, and the logs no longer hold {calls:,} of its calls"
    return InputError(problem, io.path(CallFixtures, day))


def _file_rejects(io: StepIO, _: None) -> None:
    """Keep the lines that the logs hold now, and those that have left with their log."""
    reading = need(io, Reading)
    names = {log.file_id: log.name for log in reading.logs}
    file = pl.col("file_id").replace_strict(names, return_dtype=pl.String)
    current = io.read(CURRENT_REJECTS).with_columns(
        file=file, day=pl.lit(reading.at.date(), pl.Date), present=True, lineage="file_id"
    )
    stored = io.read(RejectedLines)
    # If its log is still there, a line that is no longer rejected was only cut short.
    has_left = ~pl.col("lineage").is_in(list(names)).fill_null(False)
    is_current = pl.col("line_key").is_in(current["line_key"].implode())
    earlier = stored.filter(has_left | is_current).with_columns(
        present=False, lineage=pl.lit(None, pl.String)
    )
    both = pl.concat([current.select(stored.columns).sort("file", "line"), earlier])
    both = both.with_columns(pl.col("day").min().over("line_key")).unique("line_key", keep="first")
    io.publish(RejectedLines, both.sort("file", "line", "line_key"))


def error_words(config: Config, chains: Iterable[Path | None]) -> tuple[str, ...]:
    """Return the words that these chains and the config's checks look for in an error."""
    rules = [check.when for check in config.checks]
    for chain in filter(None, chains):
        # The step that reads the chain says why it cannot.
        with suppress(InputError):
            rules += read_text(chain).splitlines()
    return words_tested(rules)


def _reader_settings(subject: Subject) -> ReaderSettings:
    formats, source = list(subject.config.formats.items()), subject.source
    words = error_words(subject.config, (source.chain, subject.against))
    return ReaderSettings(formats, source.provider, source.request_key, source.tags or (), words)


def _built_in_formats() -> object:
    formats = {**all_formats({}), "envelope": built_in("envelope")}
    return [
        (name, format_.model_dump()) for name, format_ in formats.items()
    ], contracts().model_dump()


CALL_FIXTURES = Step(
    outputs=(CallFixtures, Reading, CURRENT_REJECTS, CALL_INDEX, SPANS),
    inputs=(ListedLogs,),
    # The reader's version. Raising it has every log that remains read again.
    version=12,
    function=ingest,
    settings=_reader_settings,
    built_ins=_built_in_formats,
    copied=((RawLogs, "file"),),
)
REJECTED_LINES = Step(
    outputs=(RejectedLines,),
    inputs=(CURRENT_REJECTS, Reading),
    version=1,
    function=_file_rejects,
    settings=no_settings,
)

"""One log, of any kind, to fragments and rejects; from its start or from a checkpoint."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import BinaryIO

import polars as pl
import xxhash

from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.logs import Log
from substrate_pipeline.calls.reading import spans
from substrate_pipeline.calls.reading.assembly import Streams, number_repeats
from substrate_pipeline.calls.reading.batch import PLACE, Batch, Reject
from substrate_pipeline.calls.reading.csv_export import read_csv
from substrate_pipeline.calls.reading.documents import is_document, read_document
from substrate_pipeline.calls.reading.fast import WORTH_A_SHAPE, FastReader
from substrate_pipeline.calls.reading.fragments import FRAGMENTS, as_fragments
from substrate_pipeline.calls.reading.json_lines import Position, read_json_lines
from substrate_pipeline.calls.reading.opening import head_of, open_log
from substrate_pipeline.calls.reading.parquet_export import read_parquet
from substrate_pipeline.calls.reading.recognition import Recogniser
from substrate_pipeline.errors import InputError
from substrate_pipeline.records import Record

_Prepared = tuple[Batch, dict[str, pl.DataFrame]]
_KEYS_REMEMBERED = 200
_BYTES_HASHED_AT_ONCE = 2**20


class Checkpoint(Record):
    """The bytes that were read from a log's start. It is found again by content, not by name."""

    file_id: str
    offset: int
    head: str
    """A hash of the first few of those bytes, which rules most other logs out at once."""
    hash: str
    is_resumable: bool
    """Whether reading can go on from here. If not, a log that has grown is read from its start."""
    lines: dict[str, int]
    other_keys: list[str]
    unsettled_from: int | None = None
    """The first line that may read differently once more is written, such as a CSV's last."""


@dataclass
class FileReading:
    """What reading one log found, apart from its fragments."""

    file: str
    file_id: str = ""
    """Stays the same while the log only grows, whatever it is renamed to."""
    lines: Counter[str] = field(default_factory=Counter)
    rejects: list[Reject] = field(default_factory=list)
    other_keys: set[str] = field(default_factory=set)
    has_known_rows: bool = False
    """Whether any format recognised a row, as a call or as something else."""
    last_call_line: int = 0
    problem: InputError | None = None
    continues: Checkpoint | None = None
    """The earlier reading whose bytes the log still begins with."""
    was_resumed: bool = False
    checkpoint: Checkpoint | None = None
    line_keys: pl.Series | None = field(default=None, compare=False)
    """With `list_keys`, the key of each row that was read, whether or not it is a call."""


class LogReader:
    """Reads logs and hands their fragments to `keep`, but for those of spans.

    Whether a span is a call depends on other spans, so they are left in `spans` and
    `span_fragments`.
    """

    def __init__(
        self,
        keep: Callable[[pl.DataFrame], None],
        formats: Mapping[str, Format],
        provider: str | None = None,
        request_key: str | None = None,
        worth_a_shape: int = WORTH_A_SHAPE,
    ) -> None:
        self._keep = keep
        self._provider = provider
        self._recogniser = Recogniser(formats, request_key)
        self._fast = FastReader(self._recogniser, worth_a_shape)
        self._places: list[pl.DataFrame] | None = None
        self.spans: list[pl.DataFrame] = []
        self.span_fragments: list[pl.DataFrame] = []

    def read(
        self,
        log: Log,
        file_id: str,
        checkpoints: Collection[Checkpoint] = (),
        *,
        resume: bool = True,
        list_keys: bool = False,
    ) -> FileReading:
        """Read one log. If it begins with one of `checkpoints`, it keeps that one's file id.

        With `list_keys`, the result has the key of each row, whether or not it is a call.
        """
        reading = FileReading(log.name, file_id)
        self._places = [pl.DataFrame(schema=PLACE)] if list_keys else None
        try:
            with open_log(log) as stream:
                self._read(stream, checkpoints, resume, reading)
        except InputError as error:
            reading.problem = InputError(error.problem, reading.file, error.line)
        if self._places:
            unnamed = pl.concat(self._places).with_columns(call_key=0, call_id=None, file=0)
            reading.line_keys = number_repeats(unnamed)["line_key"]
        return reading

    def _read(
        self,
        stream: BinaryIO,
        checkpoints: Collection[Checkpoint],
        resume: bool,
        reading: FileReading,
    ) -> None:
        head, streams = head_of(stream), Streams()
        reading.continues, position = _longest_match(stream, head, checkpoints)
        if reading.continues:
            reading.file_id = reading.continues.file_id
        stream.seek(0)
        if batches := self._other_kind(stream, reading.file, head):
            for batch in batches:
                self._take(self._prepare(batch), reading, streams)
            _checkpoint_whole(stream, head, reading, may_be_cut=True)
            return
        if resume and reading.continues and reading.continues.is_resumable:
            reading.was_resumed, reading.lines = True, Counter(reading.continues.lines)
            reading.other_keys = set(reading.continues.other_keys)
            position.line = reading.lines.total()
            stream.seek(position.offset)
        else:
            position = Position()
        settled = dict(reading.lines)
        blocks = read_json_lines(stream, position, self._recogniser, self._fast, self._prepare)
        for prepared, finished in blocks:
            self._take(prepared, reading, streams)
            if finished:
                settled = dict(reading.lines)
        # Later lines can belong with these, so such a log is read from its start again.
        if streams.unfinished or reading.lines["call"] > settled.get("call", 0):
            _checkpoint_whole(stream, head, reading, may_be_cut=False)
        else:
            reading.checkpoint = _checkpoint(head, position, reading, settled)

    def _other_kind(self, stream: BinaryIO, name: str, head: bytes) -> Iterator[Batch] | None:
        if head.startswith(b"PAR1"):
            return read_parquet(stream, self._recogniser, self._fast)
        if re.search(r"(?i)\.[ct]sv([.-][\d.-]*(gz)?)?$", name):
            return read_csv(stream, self._recogniser)
        return read_document(stream, self._recogniser) if is_document(head) else None

    def _prepare(self, batch: Batch) -> _Prepared:
        fragments = {}
        for name, frames in batch.rows.items():
            rows = pl.concat(frames, how="diagonal", rechunk=True)
            format_ = self._recogniser.formats[name]
            fragments[name] = pl.concat(as_fragments(rows, name, format_, self._provider))
        batch.rows.clear()
        return batch, fragments

    def _take(self, prepared: _Prepared, reading: FileReading, streams: Streams) -> None:
        batch, by_format = prepared
        reading.lines += batch.lines
        reading.rejects += batch.rejects
        reading.has_known_rows |= batch.has_known_others or bool(by_format)
        if len(reading.other_keys) < _KEYS_REMEMBERED:
            reading.other_keys |= batch.other_keys
        if batch.spans:
            self.spans.append(spans.as_table(batch.spans))
        if self._places:
            self._places.append(pl.DataFrame(batch.passed_over, PLACE, orient="row"))
            self._places += [fragments.select(*PLACE) for fragments in by_format.values()]
        for name, fragments in by_format.items():
            fragments = streams.join(fragments, name, self._recogniser.formats[name])
            fragments = fragments.with_columns(
                file=pl.lit(reading.file), file_id=pl.lit(reading.file_id)
            )
            last_line = fragments.select(pl.col("line").max()).item() or 0
            reading.last_call_line = max(reading.last_call_line, last_line)
            if batch.spans:
                self.span_fragments.append(fragments.drop_nulls("span").select(*FRAGMENTS, "span"))
                fragments = fragments.filter(pl.col("span").is_null())
            self._keep(fragments.select(*FRAGMENTS))


def _longest_match(
    stream: BinaryIO, head: bytes, checkpoints: Collection[Checkpoint]
) -> tuple[Checkpoint | None, Position]:
    """Return the longest checkpoint that the log still begins with, and the position after it."""
    alike = [c for c in checkpoints if c.head == xxhash.xxh3_64_hexdigest(head[: c.offset])]
    longest, after, probe = None, Position(), Position()
    for checkpoint in sorted(alike, key=lambda checkpoint: checkpoint.offset):
        while data := stream.read(min(_BYTES_HASHED_AT_ONCE, checkpoint.offset - probe.offset)):
            probe.advance(data)
        if probe.hasher.hexdigest() == checkpoint.hash:
            longest, after.offset, after.hasher = checkpoint, probe.offset, probe.hasher.copy()
    return longest, after


def _checkpoint(
    head: bytes, position: Position, reading: FileReading, lines: Mapping[str, int]
) -> Checkpoint | None:
    if not position.offset:
        return None
    return Checkpoint(
        file_id=reading.file_id,
        offset=position.offset,
        head=xxhash.xxh3_64_hexdigest(head[: position.offset]),
        hash=position.hasher.hexdigest(),
        is_resumable=True,
        lines=dict(lines),
        other_keys=sorted(reading.other_keys),
    )


def _checkpoint_whole(
    stream: BinaryIO, head: bytes, reading: FileReading, *, may_be_cut: bool
) -> None:
    """Give the reading a checkpoint that only recognises the log once it has grown."""
    position, last = Position(), b""
    stream.seek(0)
    while data := stream.read(_BYTES_HASHED_AT_ONCE):
        position.advance(data)
        last = data[-1:]
    # A record that is cut short may pass for a call, and so may the lines after an open quote.
    doubtful = [reject.line for reject in reading.rejects[:1]]
    doubtful += [reading.last_call_line] if last != b"\n" and reading.last_call_line else []
    unsettled_from = min(doubtful, default=None) if may_be_cut else None
    if checkpoint := _checkpoint(head, position, reading, {}):
        update = {"is_resumable": False, "unsettled_from": unsettled_from}
        reading.checkpoint = checkpoint.model_copy(update=update)

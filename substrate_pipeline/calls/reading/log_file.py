"""One log file, of any kind, to parts and rejects; from its start or from a checkpoint."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import polars as pl
import xxhash

from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.reading import spans
from substrate_pipeline.calls.reading.batch import Batch, Reject
from substrate_pipeline.calls.reading.csv_export import read_csv
from substrate_pipeline.calls.reading.documents import is_document, read_document
from substrate_pipeline.calls.reading.fast import WORTH_A_SHAPE, FastReader
from substrate_pipeline.calls.reading.json_lines import BLOCK_BYTES, Position, read_json_lines
from substrate_pipeline.calls.reading.opening import head_of, open_log
from substrate_pipeline.calls.reading.parquet_export import read_parquet
from substrate_pipeline.calls.reading.parts import PARTS, as_parts
from substrate_pipeline.calls.reading.recognition import Recogniser
from substrate_pipeline.calls.reading.streams import Streams
from substrate_pipeline.errors import InputError
from substrate_pipeline.files import path_text

_Prepared = tuple[Batch, dict[str, pl.DataFrame]]


@dataclass(frozen=True)
class Checkpoint:
    """A stretch of whole lines from a file's start. It is found again by content, not by name."""

    offset: int
    head: str
    digest: str
    lines: dict[str, int]
    other_keys: list[str]
    lineage: str


@dataclass
class FileReading:
    file: str
    lineage: str = ""
    """Stays the same while the file only grows, whatever it is renamed to."""
    lines: Counter[str] = field(default_factory=Counter)
    rejects: list[Reject] = field(default_factory=list)
    other_keys: set[str] = field(default_factory=set)
    problem: InputError | None = None
    resumed_from: Checkpoint | None = None
    checkpoint: Checkpoint | None = None


class LogReader:
    """Reads files and hands their parts to `keep`. Call `finish` after the last file."""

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
        self._spans: list[pl.DataFrame] = []
        self._span_parents: dict[str, str] = {}

    def read(
        self, path: Path, checkpoints: Sequence[Checkpoint] = (), lineage: str = ""
    ) -> FileReading:
        reading = FileReading(path_text(path), lineage)
        try:
            with open_log(path) as stream:
                self._read(stream, path.name, checkpoints, reading)
        except InputError as error:
            reading.problem = InputError(error.problem, reading.file, error.line)
        return reading

    def finish(self) -> None:
        if self._spans:
            self._keep(spans.innermost(pl.concat(self._spans), self._span_parents).select(*PARTS))

    def _read(
        self, stream: BinaryIO, name: str, checkpoints: Sequence[Checkpoint], reading: FileReading
    ) -> None:
        head, streams = head_of(stream), Streams()
        if batches := self._other_kind(stream, name, head):
            for batch in batches:
                self._take(self._prepare(batch), reading, streams)
            return
        position = _resume(stream, head, checkpoints, reading)
        settled, has_spans = dict(reading.lines), False
        blocks = read_json_lines(stream, position, self._recogniser, self._fast, self._prepare)
        for prepared, finished in blocks:
            self._take(prepared, reading, streams)
            has_spans |= bool(prepared[0].span_parents)
            if finished:
                settled = dict(reading.lines)
        # Later lines can change what these mean, so such a file is read from its start again.
        tail_is_call = reading.lines["call"] > settled.get("call", 0)
        if not (streams.unfinished or has_spans or tail_is_call) and position.offset:
            reading.checkpoint = Checkpoint(
                position.offset,
                xxhash.xxh3_64_hexdigest(head[: position.offset]),
                position.hasher.hexdigest(),
                settled,
                sorted(reading.other_keys),
                reading.lineage,
            )

    def _other_kind(self, stream: BinaryIO, name: str, head: bytes) -> Iterator[Batch] | None:
        if head.startswith(b"PAR1"):
            return read_parquet(stream, self._recogniser, self._fast)
        if re.search(r"(?i)\.[ct]sv([.-][\d.-]*(gz)?)?$", name):
            return read_csv(stream, self._recogniser)
        return read_document(stream, self._recogniser) if is_document(head) else None

    def _prepare(self, batch: Batch) -> _Prepared:
        parts = {}
        for name, frames in batch.rows.items():
            rows = pl.concat(frames, how="diagonal", rechunk=True)
            format_ = self._recogniser.formats[name]
            parts[name] = pl.concat(as_parts(rows, name, format_, self._provider))
        batch.rows.clear()
        return batch, parts

    def _take(self, prepared: _Prepared, reading: FileReading, streams: Streams) -> None:
        batch, parts_by_format = prepared
        reading.lines += batch.lines
        reading.rejects += batch.rejects
        if len(reading.other_keys) < 200:
            reading.other_keys |= batch.other_keys
        self._span_parents |= batch.span_parents
        for name, parts in parts_by_format.items():
            parts = streams.join(parts, name, self._recogniser.formats[name])
            parts = parts.with_columns(file=pl.lit(reading.file))
            if batch.span_parents:
                self._spans.append(parts.filter(pl.col("span").is_not_null()))
                parts = parts.filter(pl.col("span").is_null())
            self._keep(parts.select(*PARTS))


def _resume(
    stream: BinaryIO, head: bytes, checkpoints: Sequence[Checkpoint], reading: FileReading
) -> Position:
    """Move past the longest checkpoint that the file still begins with."""
    alike = {
        c.digest: c for c in checkpoints if c.head == xxhash.xxh3_64_hexdigest(head[: c.offset])
    }
    best, probe = Position(), Position()
    for checkpoint in sorted(alike.values(), key=lambda checkpoint: checkpoint.offset):
        while data := stream.read(min(BLOCK_BYTES, checkpoint.offset - probe.offset)):
            probe.advance(data)
        if probe.hasher.hexdigest() == checkpoint.digest:
            best.offset, best.hasher = probe.offset, probe.hasher.copy()
            best.line = sum(checkpoint.lines.values())
            reading.resumed_from, reading.lineage = checkpoint, checkpoint.lineage
            reading.lines = Counter(checkpoint.lines)
            reading.other_keys = set(checkpoint.other_keys)
    stream.seek(best.offset)
    return best

"""One log, of any kind, to fragments and rejects; from its start or from a checkpoint."""

import io
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import BinaryIO

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.calls.logs import Log, kind_suffix
from substrate_pipeline.calls.reading import spans
from substrate_pipeline.calls.reading.assembly import number_repeats
from substrate_pipeline.calls.reading.batch import ROWS_PER_BATCH, Batch, Reject
from substrate_pipeline.calls.reading.checkpoints import (
    Checkpoint,
    Position,
    hash_of_head,
    matches,
    position_at_end,
)
from substrate_pipeline.calls.reading.columns import PLACE
from substrate_pipeline.calls.reading.files.csv_export import read_csv
from substrate_pipeline.calls.reading.files.documents import is_document, read_document
from substrate_pipeline.calls.reading.files.json_lines import Sifted, blocks, read_blocks
from substrate_pipeline.calls.reading.files.layout import Layout
from substrate_pipeline.calls.reading.files.opening import head_of, open_log
from substrate_pipeline.calls.reading.files.parquet_export import parquet_blocks
from substrate_pipeline.calls.reading.files.short_logs import ShortLog, ShortLogs
from substrate_pipeline.calls.reading.files.sifting import Sifter
from substrate_pipeline.calls.reading.files.text_lines import TextLines
from substrate_pipeline.calls.reading.files.yaml_documents import read_yaml
from substrate_pipeline.calls.reading.fragments import FRAGMENTS, FragmentMaker, ReaderSettings
from substrate_pipeline.calls.reading.other_rows import OtherRowsSeen
from substrate_pipeline.calls.reading.progress import Progress
from substrate_pipeline.calls.reading.recognition import Recogniser
from substrate_pipeline.calls.reading.streams import Streams

MOST_REJECTS = 100_000
"""Past this many in one reading of a log, rejected lines are only counted."""
_KEYS_OFFERED, _WORDS_OF_KEYS = 5, ("req", "trace", "corr")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TEXT_SUFFIXES = (".log", ".txt", ".out")


@dataclass
class FileReading:
    """What reading one log found, apart from its fragments."""

    file: str
    file_id: str = ""
    """Stays the same while the log only grows, whatever it is renamed to."""
    lines: Counter[str] = field(default_factory=Counter)
    rejects: list[Reject] = field(default_factory=list)
    others: OtherRowsSeen = field(default_factory=OtherRowsSeen)
    problem: InputError | None = None
    continues: Checkpoint | None = None
    """The earlier reading whose bytes the log still begins with."""
    was_resumed: bool = False
    checkpoint: Checkpoint | None = None
    line_keys: pl.Series | None = field(default=None, compare=False)
    """With `list_keys`, the key of each row that was read, whether or not it is a call."""

    @property
    def has_known_rows(self) -> bool:
        """Whether any format recognised a row, as a call or as something else."""
        return bool(self.lines["call"] or self.others.formats)


class LogReader:
    """Reads logs and hands their fragments to `keep`, at the latest on `flush`.

    Whether a span is a call depends on other spans, so they are left in `spans` and
    `span_fragments`.
    """

    def __init__(
        self, keep: Callable[[pl.DataFrame], None], settings: ReaderSettings, total_bytes: int = 0
    ) -> None:
        self._keep = keep
        self.progress = Progress(total_bytes)
        self._recogniser = Recogniser(dict(settings.formats), settings.request_key, settings.tags)
        self._layout = Layout(self._recogniser)
        self._sifter = Sifter(self._recogniser, self._layout)
        self._short_logs = ShortLogs(self._sifter)
        self._maker = FragmentMaker(self._hand_over, self._recogniser.formats, settings)
        self._places: list[pl.DataFrame] | None = None
        self._spans: list[tuple[str, str, str]] = []
        self.spans: list[pl.DataFrame] = []
        self.span_fragments: list[pl.DataFrame] = []

    def expect(self, logs: Iterable[Log]) -> None:
        """Say which logs will be read from their start, in what order. This only saves time."""
        self._short_logs = ShortLogs(self._sifter, logs)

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
            if short := self._short_logs.take(log):
                self._read(io.BytesIO(short.content), checkpoints, resume, reading, short)
            else:
                with open_log(log, self.progress.watch) as stream:
                    self._read(stream, checkpoints, resume, reading, None)
        except InputError as error:
            reading.problem = InputError(error.problem, reading.file, error.line)
        self.progress.finish(log.size_bytes or 0)
        if self._places:
            unnamed = pl.concat(self._places).with_columns(call_key=0, call_id=None, file=0)
            reading.line_keys = number_repeats(unnamed)["line_key"]
        return reading

    def other_keys(self) -> list[str]:
        """Return the likeliest keys to link the calls that lacked the request key."""
        keys = sorted(self._recogniser.other_keys, key=lambda key: (len(key), key))
        likely = [key for key in keys if any(word in key.lower() for word in _WORDS_OF_KEYS)]
        return (likely or keys)[:_KEYS_OFFERED]

    def flush(self) -> None:
        """Hand over all fragments that are still held back."""
        self._maker.flush()
        self._tabulate_spans()

    def close(self) -> None:
        """Stop the processes that helped to read."""
        self.expect(())
        self._sifter.close()

    def _read(
        self,
        stream: BinaryIO,
        checkpoints: Collection[Checkpoint],
        resume: bool,
        reading: FileReading,
        short: ShortLog | None,
    ) -> None:
        head, position = head_of(stream), Position()
        if checkpoints and (begins_with := list(matches(stream, head, checkpoints))):
            reading.continues, position = begins_with[-1]
            reading.file_id = reading.continues.file_id
        stream.seek(0)
        if batches := self._whole_file(stream, reading.file, head):
            streams = Streams(self._recogniser.formats)
            for batch in batches:
                self._take(batch, reading, streams)
            _checkpoint_whole(stream, head, reading, may_be_cut=True)
        elif resume and reading.continues and reading.continues.is_resumable:
            reading.was_resumed, reading.lines = True, Counter(reading.continues.lines)
            reading.others = deepcopy(reading.continues.others)
            stream.seek(position.offset)
            self._read_lines(stream, head, position, reading)
        elif short:
            self._read_lines(stream, head, short.end, reading, short.sifted)
        else:
            self._read_lines(stream, head, Position(), reading)

    def _whole_file(self, stream: BinaryIO, name: str, head: bytes) -> Iterator[Batch] | None:
        """Return the batches of a kind of file that can only be read from its start."""
        if head.startswith(b"PAR1"):
            text = TextLines(self._recogniser, is_json=True)
            sifted = self._sifter.sifted(parquet_blocks(stream))
            return (batch for batch, _ in read_blocks(sifted, 1, text))
        if (suffix := kind_suffix(name)) in (".csv", ".tsv"):
            return read_csv(stream, self._recogniser, self._layout)
        if is_document(head) and (suffix not in _TEXT_SUFFIXES or head.lstrip().startswith(b"[")):
            return read_document(stream, self._recogniser)
        if suffix in (".yaml", ".yml"):
            return read_yaml(stream, self._recogniser)
        return None

    def _read_lines(
        self,
        stream: BinaryIO,
        head: bytes,
        position: Position,
        reading: FileReading,
        sifted: Iterable[Sifted] = (),
    ) -> None:
        text = TextLines(self._recogniser, is_json=kind_suffix(reading.file) in _JSON_SUFFIXES)
        streams, last_matters = Streams(self._recogniser.formats), False
        settled, first_line = None, reading.lines.total() + 1
        sifted = sifted or self._sifter.sifted(blocks(stream, position))
        for batch, is_whole in read_blocks(sifted, first_line, text):
            if not is_whole:
                settled = _checkpoint(head, position, reading)
                last_matters = batch.lines["call"] > 0 or batch.lines.total() > 1
            self._take(batch, reading, streams)
        # Later lines can belong with these, so such a log is read from its start again.
        if text.is_waiting or streams.awaits_more(reading.lines.total()) or last_matters:
            text.finish(batch := Batch())
            reading.lines += batch.lines
            _checkpoint_whole(stream, head, reading, may_be_cut=text.reads_pairs)
        else:
            reading.checkpoint = settled or _checkpoint(head, position, reading)

    def _take(self, batch: Batch, reading: FileReading, streams: Streams) -> None:
        batch.ordered_rows.sort(key=itemgetter("line", "item"))
        formats = self._recogniser.formats
        lines = [
            r["line"] for r in (*batch.rows, *batch.ordered_rows) if formats[r["format"]].is_call
        ]
        lines += [line for calls in batch.bulk for line in (calls.first_line, calls.last_line)]
        reading.others.add(batch.others, min(lines, default=0), max(lines, default=0))
        reading.others.has_text |= batch.has_text
        reading.lines += batch.lines
        reading.rejects += batch.rejects[: MOST_REJECTS - len(reading.rejects)]
        if self._places:
            self._places.append(_places(batch))
        self._spans += batch.spans
        if len(self._spans) > ROWS_PER_BATCH:
            self._tabulate_spans()
        rows = [*batch.rows, *filter(None, map(streams.take, batch.ordered_rows))]
        self._maker.add(batch.bulk, rows, reading.file, reading.file_id)
        self.progress.report()

    def _tabulate_spans(self) -> None:
        if self._spans:
            self.spans.append(spans.as_table(self._spans))
            self._spans = []

    def _hand_over(self, fragments: pl.DataFrame) -> None:
        if fragments["span"].count():
            self.span_fragments.append(fragments.drop_nulls("span"))
            fragments = fragments.filter(pl.col("span").is_null())
        self._keep(fragments.select(*FRAGMENTS))


def _places(batch: Batch) -> pl.DataFrame:
    """Return the place of every row in a batch, whether or not it is a call."""
    runs = [calls.places() for calls in batch.bulk]
    runs += [zip(rows.lines, rows.line_keys, strict=True) for rows in batch.others]
    places = [(line, 0, key) for run in runs for line, key in run]
    for line, key, count in batch.lists:
        # Store format 1 numbered a list's rows, and its responses, on from the line's key.
        steps = {*range(count), *range(0, count * 2**32, 2**32)}
        places += [(line, 0, (key + step) % 2**64) for step in steps]
    places += map(itemgetter(*PLACE), (*batch.rows, *batch.ordered_rows))
    return pl.DataFrame(places, PLACE, orient="row")


def _checkpoint(head: bytes, position: Position, reading: FileReading) -> Checkpoint | None:
    if not position.offset:
        return None
    return Checkpoint(
        file_id=reading.file_id,
        offset=position.offset,
        head=hash_of_head(head, position.offset),
        hash=position.hasher.hexdigest(),
        is_resumable=True,
        lines=dict(reading.lines),
        others=deepcopy(reading.others) if reading.others.shapes else replace(reading.others),
    )


def _checkpoint_whole(
    stream: BinaryIO, head: bytes, reading: FileReading, *, may_be_cut: bool
) -> None:
    """Give the reading a checkpoint that only recognises the log once it has grown."""
    position, has_final_newline = position_at_end(stream)
    # A record that is cut short may pass for a call, and so may the lines after an open quote.
    doubtful = [reject.line for reject in reading.rejects[:1]]
    doubtful += [] if has_final_newline else filter(None, [reading.others.last_call_line])
    unsettled_from = min(doubtful, default=None) if may_be_cut else None
    if checkpoint := _checkpoint(head, position, reading):
        update = {"is_resumable": False, "unsettled_from": unsettled_from}
        reading.checkpoint = checkpoint.model_copy(update=update)

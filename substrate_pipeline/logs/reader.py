"""One log, of any kind, to fragments and rejects; from its start or from a checkpoint."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import itemgetter
from typing import BinaryIO

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.calls.assembly import number_repeats
from substrate_pipeline.logs.files.json_lines import Block, blocks, numbered, objects_in
from substrate_pipeline.logs.files.kinds import IN_LINES, FileKind, kind_of, rows_of
from substrate_pipeline.logs.files.parquet_export import parquet_blocks
from substrate_pipeline.logs.files.rows import ROWS_AT_ONCE, Reject
from substrate_pipeline.logs.files.text_lines import TextLines
from substrate_pipeline.logs.fragments.columns import PLACE
from substrate_pipeline.logs.fragments.making import FRAGMENTS, FragmentMaker, ReaderSettings
from substrate_pipeline.logs.mapping.samples import Sampler
from substrate_pipeline.logs.other_rows import OtherRowsSeen
from substrate_pipeline.logs.shapes import spans
from substrate_pipeline.logs.shapes.batch import Batch, CallFinder, packed
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.storage.checkpoints import (
    Checkpoint,
    Position,
    hash_of_head,
    matches,
    position_at_end,
)
from substrate_pipeline.logs.storage.finding import Log
from substrate_pipeline.logs.storage.opening import head_of, open_log
from substrate_pipeline.logs.storage.progress import Progress
from substrate_pipeline.logs.streams import Streams
from substrate_pipeline.logs.workers import Workers

MOST_REJECTS = 100_000
"""Past this many in one reading of a log, rejected lines are only counted."""
_KEYS_OFFERED, _WORDS_OF_KEYS = 5, ("req", "trace", "corr")
_SHORT_LOG = 2**24
"""A longer log keeps the workers busy by itself."""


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
        self,
        keep: Callable[[pl.DataFrame], None],
        settings: ReaderSettings,
        total_bytes: int,
        sampler: Sampler,
    ) -> None:
        self._keep, self._sampler = keep, sampler
        self.progress = Progress(total_bytes)
        self._recogniser = Recogniser(dict(settings.formats), settings.request_key, settings.tags)
        self._finder = CallFinder(self._recogniser)
        self._workers = Workers(self._read_objects)
        self._expected: dict[str, Log] = {}
        self._fragments_ordered = 0
        self._maker = FragmentMaker(self._hand_over, self._recogniser.formats, settings)
        self._places: list[pl.DataFrame] | None = None
        self._spans: list[tuple[str, str, str]] = []
        self.spans: list[pl.DataFrame] = []
        self.span_fragments: list[pl.DataFrame] = []

    def expect(self, logs: Iterable[Log]) -> None:
        """Say which logs will be read from their start, in what order. This only saves time."""
        short = (log for log in logs if 0 < (log.size_bytes or 0) < _SHORT_LOG)
        self._expected = {log.name: log for log in short if log.is_local_file()}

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
        self._expected.pop(log.name, None)
        self._read_ahead()
        try:
            with open_log(log, self.progress.watch) as stream:
                self._read(stream, checkpoints, resume, reading)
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
        self._workers.close()

    def _read_ahead(self) -> None:
        """Have the workers start on the logs that come next."""
        while self._expected and self._workers.has_room:
            log = self._expected.pop(next(iter(self._expected)))
            with suppress(InputError), open_log(log) as stream:
                if kind_of(log.name, head_of(stream)) in IN_LINES:
                    for block in islice(numbered(blocks(stream, Position())), 1):
                        self._workers.begin(block)

    def _read(
        self,
        stream: BinaryIO,
        checkpoints: Collection[Checkpoint],
        resume: bool,
        reading: FileReading,
    ) -> None:
        head, position = head_of(stream), Position()
        if checkpoints and (begins_with := list(matches(stream, head, checkpoints))):
            reading.continues, position = begins_with[-1]
            reading.file_id = reading.continues.file_id
        stream.seek(0)
        if (kind := kind_of(reading.file, head)) not in IN_LINES:
            streams = Streams(self._recogniser.formats)
            for batch in self._whole_file(stream, kind):
                self._take(batch, reading, streams)
            _checkpoint_whole(stream, head, reading, may_be_cut=True)
        elif resume and reading.continues and reading.continues.is_resumable:
            reading.was_resumed, reading.lines = True, Counter(reading.continues.lines)
            reading.others = deepcopy(reading.continues.others)
            stream.seek(position.offset)
            self._read_lines(stream, kind, head, position, reading)
        else:
            self._read_lines(stream, kind, head, Position(), reading)

    def _whole_file(self, stream: BinaryIO, kind: FileKind) -> Iterator[Batch]:
        """Yield the batches of a kind of file that can only be read from its start."""
        if kind == "parquet":
            text = self._text_lines(kind)
            return (batch for _, batch in self._batches(numbered(parquet_blocks(stream)), text))
        return (self._finder.add(it, Batch()) for it in rows_of(stream, kind, self._recogniser))

    def _read_lines(
        self,
        stream: BinaryIO,
        kind: FileKind,
        head: bytes,
        position: Position,
        reading: FileReading,
    ) -> None:
        text, streams = self._text_lines(kind), Streams(self._recogniser.formats)
        settled, last_matters = None, False
        remaining = numbered(blocks(stream, position), reading.lines.total() + 1)
        for block, batch in self._batches(remaining, text):
            if not block.is_whole:
                settled = _checkpoint(head, position, reading)
                last_matters = batch.counts["call"] > 0 or batch.counts.total() > 1
            self._take(batch, reading, streams)
        # Later lines can belong with these, so such a log is read from its start again.
        if text.is_waiting or streams.awaits_more(reading.lines.total()) or last_matters:
            reading.lines += Counter(unfinished=text.unfinished_lines())
            _checkpoint_whole(stream, head, reading, may_be_cut=text.reads_pairs)
        else:
            reading.checkpoint = settled or _checkpoint(head, position, reading)

    def _text_lines(self, kind: FileKind) -> TextLines:
        reads_pairs = any(format_.key_value for format_ in self._recogniser.formats.values())
        return TextLines(self._recogniser, is_json=kind != "text", reads_pairs=reads_pairs)

    def _batches(self, blocks: Iterable[Block], text: TextLines) -> Iterator[tuple[Block, Batch]]:
        for block, batch in self._workers.map(blocks):
            yield block, self._finder.add(text.rows_of(block, batch.left), batch)

    def _read_objects(self, block: Block) -> Batch:
        """Read the lines that need none of those before them. A worker may do this."""
        rows, left = objects_in(block)
        return self._finder.add(rows, Batch(left=left))

    def _take(self, batch: Batch, reading: FileReading, streams: Streams) -> None:
        first, last = min(batch.call_lines, default=0), max(batch.call_lines, default=0)
        reading.others.add(batch.others, first, last)
        reading.others.has_text |= batch.has_text
        reading.lines += batch.counts
        reading.rejects += batch.rejects[: MOST_REJECTS - len(reading.rejects)]
        self._recogniser.other_keys |= batch.other_keys
        self._sampler.show(reading.file, batch.examples)
        if self._places:
            self._places.append(_places(batch))
        self._spans += batch.spans
        if len(self._spans) > ROWS_AT_ONCE:
            self._tabulate_spans()
        in_order = sorted(batch.ordered_rows, key=itemgetter("line", "item"))
        joined = list(filter(None, map(streams.take, in_order)))
        parts = [*batch.calls, *packed(joined, self._fragments_ordered)]
        self._fragments_ordered += len(joined)
        self._maker.add(parts, reading.file, reading.file_id)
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
    places = [place for calls in batch.calls for place in calls.places()]
    for rows in batch.others:
        places += ((line, 0, key) for line, key in zip(rows.lines, rows.line_keys, strict=True))
    for line, key, count in batch.lists:
        # Store format 1 numbered a list's rows, and its responses, on from the line's key.
        steps = {*range(count), *range(0, count * 2**32, 2**32)}
        places += [(line, 0, (key + step) % 2**64) for step in steps]
    places += map(itemgetter(*PLACE), batch.ordered_rows)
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

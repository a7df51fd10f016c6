"""The rows that a mapping is made from: a sample of each log, and the examples that it lacked."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.files.kinds import kind_of, rows_of
from substrate_pipeline.logs.files.rows import Place
from substrate_pipeline.logs.paths import Row
from substrate_pipeline.logs.shapes.examples import Novelty, rows_within
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.storage.finding import Log
from substrate_pipeline.logs.storage.opening import head_of, open_log

_STRETCHES = 16
_LONGEST_ROW, _SHORT_ROW = 2**18, 64


class SampledRow(NamedTuple):
    """One row, which is JSON or a table's unless it was made of `key=value` pairs."""

    row: Row
    is_pairs: bool = False


class Sampler:
    """Samples a source's logs, and is shown the examples in all that is then read of them."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser, self._novelty = recogniser, Novelty(recogniser)
        self._samples: dict[str, list[SampledRow]] = {}
        self._examples: dict[str, list[SampledRow]] = defaultdict(list)
        self.with_news: set[str] = set()
        """The logs that have shown an example that their sample lacks."""

    def sample(self, log: Log, most_bytes: int) -> list[SampledRow]:
        """Return all of a short log, or else evenly spread stretches and the examples shown."""
        if log.name not in self._samples:
            sampled = _sampled(log, self._recogniser, most_bytes)
            self._samples[log.name] = list(islice(sampled, most_bytes // _SHORT_ROW))
        self.with_news.discard(log.name)
        rows = self._samples[log.name]
        return rows + [it for it in self._examples[log.name] if it not in rows]

    def show(self, name: str, examples: Iterable[tuple[Row, bool]]) -> None:
        """Keep those of a log's rows that show something new, whichever process found them."""
        for it in map(SampledRow._make, examples):
            if self._novelty.new_in(it.row) and it not in self._samples.get(name, ()):
                self._examples[name].append(it)
                self.with_news.add(name)


def _sampled(log: Log, recogniser: Recogniser, most_bytes: int) -> Iterator[SampledRow]:
    """What cannot be read is left out, since the reader reports it."""
    if log.is_pipe():
        return
    found: list[tuple[Place, Any]] = []
    with suppress(InputError), open_log(log) as stream:
        kind = kind_of(log.name, head_of(stream))
        # These kinds cannot be cut anywhere, so they give their first rows.
        is_whole = kind in ("parquet", "document")
        part = stream if is_whole else io.BytesIO(_stretches(stream, most_bytes))
        for rows in islice(rows_of(part, kind, recogniser), 1 if is_whole else None):
            found += ((rows.place(n), value) for n, value in enumerate(rows.values))
    for place, value in sorted(found, key=lambda each: each[0].line):
        yield from (SampledRow(row, place.is_pairs) for row in rows_within(value))


def _stretches(stream: BinaryIO, most_bytes: int) -> bytes:
    """Return whole lines. A compressed log gives its start, since a seek would unpack it all."""
    start = _whole_lines(stream, most_bytes)
    if not stream.read(1) or not isinstance(getattr(stream, "raw", None), io.FileIO):
        return start
    size, length, pieces, end = stream.seek(0, io.SEEK_END), most_bytes // _STRETCHES, [], 0
    for number in range(_STRETCHES):
        stream.seek(offset := max((size - length) * number // (_STRETCHES - 1), end))
        if offset > end:
            stream.readline(_LONGEST_ROW)
        pieces.append(_whole_lines(stream, length))
        end = stream.tell()
    return b"".join(pieces)


def _whole_lines(stream: BinaryIO, length: int) -> bytes:
    """Read this much and on to the end of the line, which is left out if it is very long."""
    piece, rest = stream.read(length), stream.readline(_LONGEST_ROW)
    return piece + rest if len(rest) < _LONGEST_ROW else piece[: piece.rfind(b"\n") + 1]

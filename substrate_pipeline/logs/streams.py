"""Joins rows that depend on those before them: a stream's chunks, a session's turns, and totals."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from substrate_pipeline.base.dates import parse_moment
from substrate_pipeline.calls.fields import LOGGED, RUNNING
from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.values import as_number, step_to
from substrate_pipeline.logs.content.answers import Said, joined
from substrate_pipeline.logs.fragments.columns import PLACE
from substrate_pipeline.logs.paths import Row
from substrate_pipeline.logs.shapes.bindings import Binding, has_only_an_error
from substrate_pipeline.logs.shapes.recognition import Recogniser

_FROM_FIRST_ROW = (*PLACE, "id", "time", "sent")
# What one chunk shows of the answer also holds for the chunk that ends it.
_LASTING = ("tool_call", "unbudgeted")
_TOTALS = frozenset(name for name in LOGGED if name.startswith(RUNNING))
_OUTCOMES = ("error", "status", "succeeded")
_LINES_BEFORE_AN_ERROR = 20
_STREAMS_REMEMBERED = 10_000
# Copied rows are written milliseconds apart, and a model takes longer than this to answer.
_COPIED_WITHIN = timedelta(seconds=1)


@dataclass
class _Stream:
    first: Row
    lane: tuple[object, ...]
    last: Row
    last_line: int
    has_ended: bool = False
    awaits_usage: bool = False
    pieces: list[Said] = field(default_factory=list)
    """Its answer so far."""
    lacks_start: bool = False
    is_checked: bool = False
    """Whether its answer is JSON or a tool call, which can be judged only as a whole."""


def depends_on_order(binding: Binding, recogniser: Recogniser) -> bool:
    """Return whether rows with this binding must go through `Streams`."""
    format_ = recogniser.formats[binding.format or ""]
    if not binding.is_call:
        return format_.describes is not None or format_.adds_to_stream
    follows_others = binding.format in recogniser.described or not _TOTALS.isdisjoint(binding.paths)
    return format_.streamed or binding.is_bare_error or follows_others


class Streams:
    """Takes the rows of one file, or of one list, in their order."""

    def __init__(self, formats: Mapping[str, Format]) -> None:
        self._formats = formats
        self._by_id: dict[str, _Stream] = {}
        self._by_lane: dict[tuple[object, ...], _Stream] = {}
        self._by_request: dict[tuple[object, ...], _Stream] = {}
        self._latest: _Stream | None = None
        self._described: dict[str, Row] = {}
        self._totals: dict[tuple[str, str | None], float] = {}
        self._copied_until: datetime | None = None

    def awaits_more(self, last_line: int) -> bool:
        """Return whether a row after `last_line` might depend on those that were taken."""
        waiting = [s for s in self._by_lane.values() if not s.has_ended or s.awaits_usage]
        return bool(self._described or self._totals) or any(
            "id" not in stream.first
            or (stream.is_checked and not stream.has_ended)
            or self._formats[stream.first["format"]].id_on_first_row
            or (not stream.has_ended and last_line - stream.last_line < _LINES_BEFORE_AN_ERROR)
            for stream in waiting
        )

    def take(self, row: Row) -> Row | None:
        """Return the row as a fragment of its call, or None if it adds nothing."""
        name = row["format"]
        format_ = self._formats[name]
        if format_.describes:
            own = {key: row[key] for key in format_.fields if key in row}
            if forked_at := _moment(own.pop("forked_at", None)):
                self._copied_until = max(forked_at, self._copied_until or forked_at)
            self._described[format_.describes] = self._described.get(format_.describes, {}) | own
            return None
        if format_.adds_to_stream:
            stream = self._by_request.get((row.get("request_id"), row.get("attempt")))
            if stream and "said" in row:
                _add_piece(stream, row["said"])
            return None
        if name in self._described:
            row = self._described[name] | row
        steps = self._steps(row, format_)
        counts = [step for name, step in steps.items() if name != "cost_usd"]
        # A failed call raises no count either.
        may_have_failed = "output_tokens" not in row and not row.keys().isdisjoint(_OUTCOMES)
        is_repeat = counts and not any(counts) and not may_have_failed
        if self._is_copied(row) or is_repeat:
            return None
        row |= {name: f"{step:.12g}" for name, step in steps.items() if name in LOGGED}
        if format_.streamed:
            return self._take_chunk(row, format_)
        return self._take_error(row) if has_only_an_error(row) else row

    def _steps(self, row: Row, format_: Format) -> dict[str, float]:
        """Return what a row adds to each running total."""
        steps = {}
        for name in _TOTALS.intersection(row):
            if (total := as_number(row[name])) is not None:
                key = name, row.get("counted_per")
                if key in self._totals or not format_.totals_go_on:
                    last = self._totals.get(key, 0)
                    steps[name.removeprefix(RUNNING)] = step_to(total, last)
                self._totals[key] = total
        return steps

    def _is_copied(self, row: Row) -> bool:
        """Return whether a row is part of the history that a fork takes from its parent."""
        time = self._copied_until and _moment(row.get("time"))
        if self._copied_until and time and time < self._copied_until + _COPIED_WITHIN:
            self._copied_until = max(time, self._copied_until)
        else:
            self._copied_until = None
        return self._copied_until is not None

    def _take_chunk(self, row: Row, format_: Format) -> Row | None:
        if row.pop("choice", "0") != "0":
            row = {k: v for k, v in row.items() if k not in ("finish_reason", "answer", "said")}
        # Where a format has no ids at all, at least two models are never one stream.
        model = None if "id" in format_.fields else row.get("served_model")
        lane = (format_.contract, row.get("request_id"), row.get("attempt"), model)
        reason = row.get("finish_reason")
        ends = bool(format_.read_as.get(reason or "", reason)) or "error" in row or "done" in row
        stream = self._by_id.get(row["id"]) if "id" in row else self._by_lane.get(lane)
        if stream is None or not _continues(stream, row, lane, ends, format_):
            stream = _Stream(row, lane, {}, row["line"], has_ended=_is_only_counts(row, format_))
            stream.lacks_start = "said" in row and row["said"].lacks_start
            stream.is_checked = "sent" in row and row["sent"].settings.asks_for_json
            self._remember(stream)
        if piece := row.pop("said", None):
            _add_piece(stream, piece)
        if ends and stream.pieces:
            if "error" not in row:
                row["said"] = joined(stream.pieces, lacks_start=stream.lacks_start)
            stream.pieces = []
        stream.has_ended |= ends
        stream.awaits_usage = (
            reason is not None and ends and not format_.id_on_first_row
        ) and row.keys().isdisjoint(("output_tokens", "done"))
        self._by_lane[lane] = self._by_request[lane[1:3]] = self._latest = stream
        return _joined(stream, row)

    def _take_error(self, row: Row) -> Row | None:
        """A row with only an error ends the stream that it interrupts."""
        stream = self._latest
        if (
            stream is None
            or stream.has_ended
            or stream.lane[1:3] != (row.get("request_id"), row.get("attempt"))
            or row["line"] - stream.last_line > _LINES_BEFORE_AN_ERROR
        ):
            return row
        stream.has_ended = True
        return _joined(stream, row | {"format": stream.first["format"]})

    def _remember(self, stream: _Stream) -> None:
        if "id" in stream.first:
            self._by_id[stream.first["id"]] = stream
        # Chunks that share an id are merged later in any case.
        if len(self._by_id) > _STREAMS_REMEMBERED:
            self._by_id = dict(list(self._by_id.items())[_STREAMS_REMEMBERED // 2 :])
        if len(self._by_lane) > _STREAMS_REMEMBERED and not len(self._by_lane) % 1000:
            self._by_lane = {k: s for k, s in self._by_lane.items() if not s.has_ended}
            self._by_request = {k: s for k, s in self._by_request.items() if not s.has_ended}


def _moment(text: str | None) -> datetime | None:
    with suppress(ValueError):
        return parse_moment(text) if text else None
    return None


def _is_only_counts(row: Row, format_: Format) -> bool:
    """Return whether a row is the usage of a whole call, as loggers keep it, and no first chunk."""
    first_chunks_show = bool(format_.answer_in) or "opens" in format_.fields
    has_counts = row.get("output_tokens", "0") != "0"
    return first_chunks_show and has_counts and row.keys().isdisjoint(("id", "opens", "answer"))


def _add_piece(stream: _Stream, piece: Said) -> None:
    if not stream.has_ended:
        stream.pieces.append(piece)
        stream.is_checked |= bool(piece.calls)


def _continues(
    stream: _Stream, row: Row, lane: tuple[object, ...], ends: bool, format_: Format
) -> bool:
    if "opens" in row or (stream.lane != lane and "id" in row):
        return False
    if not stream.has_ended:
        return True
    has_text = row.get("answer") == "true"
    if "id" in row:
        # Text after the end is a new stream under the same id.
        return not has_text and not format_.id_on_first_row
    # Some streams send their usage in a row of its own, after the finish reason.
    return stream.awaits_usage and "output_tokens" in row and not ends and not has_text


def _joined(stream: _Stream, row: Row) -> Row | None:
    stream.last_line = row["line"]
    whole = {key: stream.last[key] for key in _LASTING if key in stream.last} | row
    whole |= {key: stream.first[key] for key in _FROM_FIRST_ROW if key in stream.first}
    is_news, stream.last = whole != stream.last, whole
    return whole if is_news else None

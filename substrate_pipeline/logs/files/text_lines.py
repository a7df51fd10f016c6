"""Lines one at a time: JSON, server-sent events, an application's text, a container's wrapper."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from substrate_pipeline.logs.files.json_lines import (
    DOCKER,
    LONG_LINE,
    TOO_LONG,
    TOO_LONG_REASON,
    Block,
)
from substrate_pipeline.logs.files.key_values import prefix_and_pairs
from substrate_pipeline.logs.files.rows import Place, Rows
from substrate_pipeline.logs.json_values import (
    LimitError,
    is_valid,
    parse,
    values_after_text,
)
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.shapes.signs import is_providers_error

MAX_JOINED_LENGTH = 64 * 2**20
_PADDING = " \t\r\n\0\ufeff"
# The other lines of an event stream, the fence around rows pasted from Markdown, and comments.
_FRAMING = ("event:", "id:", ": ", "[DONE]", "```", "# ", "// ")
_KUBERNETES = re.compile(r"(\d{4}-\d\d-\d\dT\S+) (stdout|stderr) ([FP]) ?")
_JSON_OPENING = re.compile(r'\{\s*(?:["}]|$)|\[\s*(?:[{\]]|$)')
_TIME = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d[T\s]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d(?![\d:]))?"
)
_LOGGER_PREFIX = re.compile(
    r"(?i)\W{0,2}(\d{4}[-/]\d\d[-/]\d\d|(\w{3} +\d+ )?\d\d:\d\d:\d\d|(debug|info|warn|error))"
)
_KEY_OF_A_CALL = re.compile(r"""(?i)(reason|_tokens|tokencount)\\?["']\s*:""")


@dataclass
class _Pending:
    """Lines that are one row together, of which the last has not come yet."""

    place: Place
    pieces: list[str] = field(default_factory=list)
    length: int = 0

    def add(self, piece: str, lines: int) -> None:
        self.place.lines += lines
        self.length += len(piece)
        if self.length <= MAX_JOINED_LENGTH:
            self.pieces.append(piece)


class TextLines:
    """Reads one log's lines in their order.

    In a log that `is_json` by its name, a line that is neither JSON nor a logger's is rejected.
    Elsewhere such a line is no call, unless it has the keys of one.
    """

    def __init__(self, recogniser: Recogniser, *, is_json: bool, reads_pairs: bool) -> None:
        self._recogniser = recogniser
        self._is_json = is_json
        self.reads_pairs = reads_pairs
        self._split: dict[str, _Pending] = {}
        self._indented: _Pending | None = None
        self._last_line = 0

    @property
    def is_waiting(self) -> bool:
        """Whether a row has begun that more lines will complete."""
        return bool(self._split or self._indented)

    def rows_of(self, block: Block, lines: Mapping[int, bytes]) -> Rows:
        """Return the rows that end in some of a block's lines. Its other lines are whole rows."""
        rows = Rows()
        for number, raw in sorted(lines.items()):
            self._pass_to(number - 1, rows)
            if (line := raw.decode()) == "\n":
                rows.counts["not_a_call"] += 1
            elif line.startswith(TOO_LONG):
                rows.reject(number, TOO_LONG_REASON, line.rstrip())
            else:
                self._read(number, line, rows)
        self._pass_to(block.first_line + block.lines - 1, rows)
        return rows

    def unfinished_lines(self) -> int:
        """Return how many lines belong to rows that the log ends in the middle of."""
        return sum(it.place.lines for it in (*self._split.values(), self._indented) if it)

    def _read(self, number: int, line: str, rows: Rows) -> None:
        """Read one line. Without a newline it may be unfinished, which is no reject."""
        self._last_line = number
        if wrapped := _unwrapped(line):
            self._read_piece(number, line, *wrapped, rows)
        else:
            self._read_text(line, line, Place(number), rows, is_wrapped=False)

    def _pass_to(self, number: int, rows: Rows) -> None:
        """Take note that the lines up to this one were read, some of them perhaps elsewhere."""
        if number > self._last_line:
            self._read_indented(rows)

    def _read_piece(
        self, number: int, line: str, time: str, stream: str, piece: str, rows: Rows
    ) -> None:
        """Container runtimes split a long line, and end only its last piece with a newline."""
        place = Place(number, time=time)
        if stream not in self._split and piece.endswith("\n"):
            self._read_text(piece, line, place, rows, is_wrapped=True)
            return
        place.lines = 0
        pending = self._split.setdefault(stream, _Pending(place))
        pending.add(piece, 1)
        if piece.endswith("\n"):
            text = "".join(self._split.pop(stream).pieces).rstrip("\n") + "\n"
            self._read_text(text, time + text, pending.place, rows, is_wrapped=True)

    def _read_text(
        self, text: str, identity: str, place: Place, rows: Rows, *, is_wrapped: bool
    ) -> None:
        if self._indented and text.startswith((" ", "\t", "}", "]")):
            self._indented.add(text, place.lines)
            if text.startswith(("}", "]")):
                self._read_indented(rows)
            return
        self._read_indented(rows)
        stripped = text.strip(_PADDING)
        if stripped.endswith(("{", "[")) and '"' not in stripped and text.endswith("\n"):
            self._indented = _Pending(place, [stripped], len(stripped))
        else:
            is_strict = self._is_json and not is_wrapped
            self._read_row(text, identity.strip(_PADDING), place, rows, is_strict=is_strict)

    def _read_indented(self, rows: Rows) -> None:
        """Read the lines of an indented row, if one has begun."""
        if pending := self._indented:
            self._indented, text = None, "".join(pending.pieces).rstrip()
            self._read_row(text + "\n", text, pending.place, rows, is_strict=self._is_json)

    def _read_row(
        self, text: str, identity: str, place: Place, rows: Rows, *, is_strict: bool
    ) -> None:
        payload = text.strip(_PADDING).removeprefix("data:").lstrip()
        if not payload or payload.startswith(_FRAMING):
            rows.counts["not_a_call"] += place.lines
            return
        # Parsing a long line takes many times its size in memory.
        is_long = len(payload) > LONG_LINE
        if is_long and not self._recogniser.may_hold_a_call(payload) and is_valid(payload):
            rows.counts["not_a_call"] += place.lines
            return
        try:
            value = self._value_in(payload, place, is_strict=is_strict)
        except ValueError as error:
            if text.endswith("\n") or isinstance(error, LimitError):
                rows.reject(place.line, str(error), identity, place.lines)
            else:
                rows.counts["unfinished"] += place.lines
            return
        if value is None:
            rows.has_text = True
            rows.counts["not_a_call"] += place.lines
        elif type(value) is dict or (type(value) is list and all(type(v) is dict for v in value)):
            rows.add(value, identity, place)
        else:
            rows.reject(place.line, "not a JSON object", identity, place.lines)

    def _value_in(self, text: str, place: Place, *, is_strict: bool) -> Any:
        """Return a line's pairs if they are wanted, unless they are no call and it has JSON."""
        may_be_pairs = self.reads_pairs and len(text) <= LONG_LINE
        if may_be_pairs and not _JSON_OPENING.match(text) and (found := prefix_and_pairs(text)):
            prefix, row = found
            row.setdefault("message", prefix)
            if "{" not in text or self._recogniser.bind(self._recogniser.leaves(row)).is_sure:
                _note_prefix(prefix, place)
                place.is_pairs = True
                return row
        value = _value_of(text, place, is_strict)
        return self._with_error_kept(value, text, place) if place.follows_text else value

    def _with_error_kept(self, value: Any, text: str, place: Place) -> Any:
        """After text, only a sure call counts. A provider's error counts as on its own line."""
        rows = value if type(value) is list else [value]
        error = next((row for row in rows if is_providers_error(row, text)), None)
        bindings = map(self._recogniser.bind_heeding_status, map(self._recogniser.leaves, rows))
        if error is None or any(binding.is_sure for binding in bindings):
            return value
        place.follows_text = False
        return error


def _unwrapped(line: str) -> tuple[str, str, str] | None:
    """Return the time, the stream and the text of a line that a container runtime wrote."""
    if line.startswith(DOCKER):
        with suppress(ValueError):
            row = parse(line)
            parts = row.get("time"), row.get("stream"), row["log"]
            return parts if all(type(part) is str for part in parts) else None
    elif line[:1].isdigit() and (found := _KUBERNETES.match(line)):
        text = line[found.end() :]
        return found[1], found[2], text if found[3] == "F" else text.rstrip("\n")
    return None


def _value_of(text: str, place: Place, is_strict: bool) -> Any:
    """Return a line's JSON, or None if it is plain text. Raises ValueError if it is broken."""
    # Amazon's Firehose writes a whole file as objects with nothing between them.
    if place.line == 1 and text.startswith('{"') and '}{"' in text:
        return rows[0] if len(rows := list(values_after_text(text))) == 1 else rows
    if _JSON_OPENING.match(text):
        return parse(text)
    is_strict = is_strict and not _LOGGER_PREFIX.match(text)
    problem = None
    try:
        values = list(values_after_text(text)) if "{" in text else []
    except ValueError as error:
        values, problem = [], error
    if rows := [v for each in values for v in (each if type(each) is list else [each])]:
        _note_prefix(text.partition("{")[0], place)
        rows = [row for row in rows if type(row) is dict]
        return rows[0] if len(rows) == 1 else rows
    if is_strict:
        return False if (value := parse(text)) is None else value
    if _KEY_OF_A_CALL.search(text):
        raise problem or ValueError("has the keys of a call, but not as JSON")
    return None


def _note_prefix(prefix: str, place: Place) -> None:
    """Take note that a row follows a logger's prefix, and of the time in that."""
    place.follows_text = True
    if time := _TIME.search(prefix):
        place.time = place.time or time[0].replace(",", ".").replace("/", "-")

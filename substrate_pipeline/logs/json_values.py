"""Parses JSON wherever it is: as a line, after a text prefix, or inside a string."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from substrate_pipeline.calls.values import LONGEST_VALUE

TRACEBACK = "Traceback (most recent call last)"
JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
TOO_DEEP = "nested too deeply"
TOO_DENSE = "holds millions of tiny objects or lists, which is past the limit"
_MOST_TINY_CONTAINERS = 500_000
_BYTES_PER_CONTAINER = 32
_DEEPEST_STRING = 8
_OBJECT_OPENING = re.compile(r'\{\s*"')
_JSON_OR_EVENTS = re.compile(r"\s*(?:[{\[:]|data:|event:|id:)")
_OPENING_AFTER_TEXT = re.compile(r'(?:\[\s*)?\{\s*"|"\{\\"')
_FRAMES = re.compile(
    rf"(?m)^(?:{re.escape(TRACEBACK)}.*\n(?:[ \t].*\n)*+"
    r"|(?:The above exception|During handling of).*\n|\n)"
)
_FRAMES_END = re.compile(r"\n\S")
_GOES_ON_AS_JSON = re.compile(r'\s*(?:[\]}]|,\s*["{])')
_MESSAGE_KEYS = frozenset(("log", "message", "msg", "@message", "line", "body", "textPayload"))
_EVENT_STREAM = ("data:", "event:", "id:", ":")
# Python refuses to convert an integer of thousands of digits, and no field could use one.
_LENIENT = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 20 else float(text))
_decode, _skip = msgspec.json.Decoder().decode, msgspec.json.Decoder(msgspec.Raw).decode


class LimitError(ValueError):
    """A value is past a limit, so more of it would not make it readable."""


def parse(text: str) -> Any:
    """Return the text's JSON value, or raise a ValueError that says why it has none."""
    if len(text) > _MOST_TINY_CONTAINERS:
        require_sparse(text)
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return _parse_leniently(text)


def _parse_leniently(text: str) -> Any:
    """Python's own writer gives NaN and half an emoji, which only its own parser takes."""
    try:
        value, end = parse_from(text, 0)
    except json.JSONDecodeError as error:
        raise ValueError(f"{describe(error)} at column {error.colno}") from None
    if text[end:].strip():
        raise ValueError(f"invalid JSON: extra data at column {end + 1}")
    return value


def is_valid(text: str) -> bool:
    """Return whether a text is JSON, without building its values."""
    try:
        _skip(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return False
    return True


def parse_from(text: str, start: int) -> tuple[Any, int]:
    """Return the JSON value that begins at `start`, and where it ends."""
    try:
        return _LENIENT.raw_decode(text, start)
    except RecursionError:
        raise LimitError(TOO_DEEP) from None


def require_sparse(text: str) -> None:
    """Raise LimitError if parsing the text would take many times its size in memory."""

    def is_dense(part: str) -> bool:
        most = max(_MOST_TINY_CONTAINERS, len(text) // _BYTES_PER_CONTAINER)
        return part.count("{") + part.count("[") > most

    if len(text) <= _MOST_TINY_CONTAINERS or not is_dense(text):
        return
    # Brackets in a string cost nothing, but strings by the million are slow to pass over.
    if text.count('"') > 2 * _MOST_TINY_CONTAINERS or is_dense(JSON_STRING.sub("", text)):
        raise LimitError(TOO_DENSE)


def describe(error: json.JSONDecodeError) -> str:
    """Return the reason to give for rejecting invalid JSON."""
    return "invalid JSON: " + error.msg.removesuffix(" at").removesuffix(" starting").lower()


def values_after_text(text: str) -> Iterator[Any]:
    """Yield each JSON object or list of objects in a line of text.

    Raises ValueError at one that is broken, or that is only a piece of a line cut at its start.
    """
    require_sparse(text)
    end = 0
    while opening := _OPENING_AFTER_TEXT.search(text, end):
        try:
            value, end = parse_from(text, opening.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"{describe(error)} at column {error.colno}") from None
        if _GOES_ON_AS_JSON.match(text, end):
            raise ValueError(f"invalid JSON: extra data at column {end + 1}")
        yield parse(value) if type(value) is str else value


def as_text(value: Any, longest: int = LONGEST_VALUE) -> str:
    """Return a value as the text that a field is parsed from, cut to `longest`."""
    if type(value) is str:
        text = (_without_frames(value) if TRACEBACK in value else value)[:longest]
        return text if text.isascii() else text.encode(errors="replace").decode()
    if value is None:
        return "null"
    return str(value).lower() if type(value) is bool else str(value)[:longest]


def _without_frames(text: str) -> str:
    """Keep only a traceback's exceptions, which would otherwise be past the cut."""
    before, heading, frames = text.partition(TRACEBACK)
    return before + _FRAMES.sub("", heading + frames) if _FRAMES_END.search(frames) else text


def holds_json(key: object, value: Any) -> bool:
    """Return whether the value under a key is a string that `opened` may find JSON in."""
    if type(value) is not str or "{" not in value:
        return False
    is_in_place = key in _MESSAGE_KEYS or _JSON_OR_EVENTS.match(value)
    return bool(is_in_place and _OBJECT_OPENING.search(value))


def opened(text: str, *, is_message: bool = False) -> Any:
    """Return what a string holds as JSON, JSON Lines or server-sent events, or else the string.

    In a logger's message, the JSON may also follow some text.
    """
    stripped = text.strip()
    with suppress(ValueError):
        if stripped.startswith(("{", "[")):
            return parse(stripped)
    if stripped.startswith(("{", *_EVENT_STREAM)):
        values = []
        for line in stripped.split("\n"):
            with suppress(ValueError):
                if (payload := line.removeprefix("data:").strip()).startswith("{"):
                    values.append(parse(payload))
        # One line of a stream is a row like any other, and more of the stream may follow it.
        return values[0] if len(values) == 1 else values or text
    with suppress(ValueError):
        if is_message and (values := list(values_after_text(stripped))):
            return values[-1]
    return text


def with_json_opened(row: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Return a row with the JSON in its strings parsed. Lists are not looked into."""
    result = dict(row)
    for key, value in row.items():
        if holds_json(key, value):
            result[key] = opened(value, is_message=key in _MESSAGE_KEYS)
        elif type(value) is dict and depth < _DEEPEST_STRING:
            result[key] = with_json_opened(value, depth + 1)
    return result

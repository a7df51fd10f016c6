"""Parses JSON within the limits, and opens the lists and strings in which a row holds others."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import orjson

MAX_NESTING = 200
LONGEST_VALUE = 500
STREAM_LISTS = ("response", "responses", "chunks", "events", "stream")
EXPORT_LISTS = ("data", "calls", "records", "rows", "results", "items", "logs")
_OBJECT_OPENING = re.compile(r'\{\s*"')
# Python refuses to convert an integer of thousands of digits, and no field could use one.
_LENIENT = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 20 else float(text))


class TooDeepError(ValueError):
    """A value is nested more than `MAX_NESTING` levels deep."""

    def __init__(self) -> None:
        super().__init__(f"nested more than {MAX_NESTING} levels deep")


def parse_line(text: str) -> Any:
    """Return the line's JSON value, or raise a ValueError that says why it has none."""
    try:
        return _within_nesting(orjson.loads(text), text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg:
            raise TooDeepError from None
    # Python's own writer gives NaN and half an emoji, which orjson refuses.
    try:
        value, length = parse_start(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{describe(error)} at column {error.colno}") from None
    if text[length:].strip():
        raise ValueError(f"invalid JSON: extra data at column {length + 1}")
    return value


def parse_start(text: str) -> tuple[Any, int]:
    """Return the JSON value that `text` starts with, and the length of its text."""
    try:
        value, length = _LENIENT.raw_decode(text)
    except RecursionError:
        raise TooDeepError from None
    return _within_nesting(value, text[:length]), length


def describe(error: json.JSONDecodeError) -> str:
    """Return the reason to give for rejecting invalid JSON."""
    return "invalid JSON: " + error.msg.removesuffix(" at").removesuffix(" starting").lower()


def as_text(value: Any) -> str:
    """Return a value as the text that a field is parsed from, cut to `LONGEST_VALUE`."""
    if type(value) is str:
        text = value[:LONGEST_VALUE]
        return text if text.isascii() else text.encode(errors="replace").decode()
    return str(value).lower() if type(value) is bool else str(value)[:LONGEST_VALUE]


def _within_nesting(value: Any, text: str) -> Any:
    if len(text) <= 2 * MAX_NESTING or text.count("[") + text.count("{") <= MAX_NESTING:
        return value
    level = [value]
    for _ in range(MAX_NESTING + 1):
        holders = [held for held in level if type(held) in (dict, list)]
        if not holders:
            return value
        level = [item for h in holders for item in (h.values() if type(h) is dict else h)]
    raise TooDeepError


def list_key(row: dict[str, Any], keys: Iterable[str]) -> str | None:
    """Return the first of `keys` under which the row holds a list of objects."""
    for key in keys:
        items = row.get(key)
        if type(items) is list and items and type(items[0]) is dict:
            return key
    return None


def holds_json(value: Any) -> bool:
    """Return whether a value is a string that starts like a JSON object."""
    return type(value) is str and _OBJECT_OPENING.match(value) is not None


def with_json_opened(value: Any) -> Any:
    """Return the value with each string that holds a JSON object replaced by that object."""
    if type(value) is dict:
        return {key: with_json_opened(item) for key, item in value.items()}
    if holds_json(value):
        with suppress(ValueError):
            return parse_line(value)
    return value

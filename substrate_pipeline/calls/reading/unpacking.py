"""Rows that hold other rows: in a list, or as JSON inside a string."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from substrate_pipeline.calls.reading.json_values import parse_line

STREAM_LISTS = ("response", "responses", "chunks", "events", "stream")
EXPORT_LISTS = ("data", "calls", "records", "rows", "results", "items", "logs")
_OBJECT_OPENING = re.compile(r'\{\s*"')


def list_key(row: dict[str, Any], keys: Iterable[str]) -> str | None:
    """The first of `keys` under which the row holds a list of objects."""
    for key in keys:
        items = row.get(key)
        if type(items) is list and items and type(items[0]) is dict:
            return key
    return None


def holds_json(value: Any) -> bool:
    return type(value) is str and _OBJECT_OPENING.match(value) is not None


def with_json_opened(value: Any) -> Any:
    if type(value) is dict:
        return {key: with_json_opened(item) for key, item in value.items()}
    if holds_json(value):
        with suppress(ValueError):
            return parse_line(value)
    return value

"""A prompt's or an answer's values, which the bulk reader hands over unparsed."""

import json
import re
from functools import lru_cache
from typing import Any, TypedDict

import msgspec
import xxhash

from substrate_pipeline.calls.reading.json_values import parse

Keys = dict[str, "Keys | None"]
"""The keys that an object may have, each with its own if they are known and it holds no other."""
# What loggers put in place of text that they hide, or at the place where they cut it.
_HIDDEN = re.compile(r"(?i)redacted|truncated|\[(hidden|masked|omitted)\]|(\.\.\.|…)\W{0,3}$")
_LONGEST_SETTING = 2**17
_encode, _decode = msgspec.json.Encoder(enc_hook=repr).encode, msgspec.json.Decoder().decode


def object_with(members: dict[str, Any]) -> Any:
    """Return the type by which msgspec reads these members of an object, and skips all others."""
    return TypedDict("Members", members, total=False)  # type: ignore[operator]


def parsed(value: Any) -> Any:
    """Return a value as Python has it."""
    if type(value) is not msgspec.Raw:
        return value
    try:
        return _decode(value)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return _leniently(bytes(value))


def _leniently(text: bytes) -> Any:
    try:
        return parse(text.decode())
    except ValueError:
        return None


def as_bytes(value: Any) -> bytes:
    """Return the same JSON for a parsed value, however its log spaced or escaped it."""
    try:
        return _encode(value)
    except (UnicodeError, TypeError, OverflowError, RecursionError):
        return json.dumps(value, default=repr, skipkeys=True).encode()


def setting(value: Any) -> tuple[Any, int]:
    """Return a value that many requests share, such as their tools, with its hash."""
    if type(value) is msgspec.Raw and len(value) < _LONGEST_SETTING:
        return _remembered(bytes(value))
    return (value := parsed(value)), hash_of_value(value)


@lru_cache(maxsize=512)
def _remembered(text: bytes) -> tuple[Any, int]:
    return (value := parsed(msgspec.Raw(text))), hash_of_value(value)


def hash_of_value(value: Any) -> int:
    """Return a 63-bit hash of a parsed value. Stores hold these, so the method must not change."""
    return hash_of_bytes(as_bytes(value))


def hash_of_bytes(text: bytes) -> int:
    """Return a hash that fits a signed 64-bit column."""
    return xxhash.xxh3_64_intdigest(text) >> 1


def is_hidden(text: str) -> bool:
    """Return whether a logger seems to have replaced or cut a text."""
    return _HIDDEN.search(text) is not None

"""Hashes of a prompt's or an answer's values, and whether a logger hid them."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import xxhash

# What loggers put in place of text that they hide, or at the place where they cut it.
_HIDDEN = re.compile(r"redacted|truncated|\[(?:hidden|masked|omitted)\]")
_CUT, _LONGEST_CUT = re.compile(r"(\.\.\.|…)\W{0,3}$"), 7
_UNENCODABLE = (UnicodeError, TypeError, OverflowError, RecursionError)
_encode = msgspec.json.Encoder(enc_hook=repr).encode


def as_bytes(value: Any) -> bytes:
    """Return the same JSON for a parsed value, however its log spaced or escaped it."""
    try:
        return _encode(value)
    except _UNENCODABLE:
        return json.dumps(value, default=repr, skipkeys=True).encode()


def all_as_bytes(values: Sequence[Any]) -> list[bytes]:
    """Return `as_bytes` of each value."""
    try:
        return list(map(_encode, values))
    except _UNENCODABLE:
        return list(map(as_bytes, values))


def hash_of_value(value: Any) -> int:
    """Return the hash of one parsed value."""
    return hashes_of([as_bytes(value)])[0]


def hashes_of(texts: Iterable[bytes]) -> list[int]:
    """Return a 63-bit hash of each text. Stores hold these, so the method must not change."""
    return [each >> 1 for each in map(xxhash.xxh3_64_intdigest, texts)]


def is_hidden(text: str) -> bool:
    """Return whether a logger seems to have replaced or cut a text."""
    return bool(_HIDDEN.search(text.lower()) or _CUT.search(text[-_LONGEST_CUT:]))

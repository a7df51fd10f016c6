"""A prompt's or an answer's values, which the bulk reader hands over unparsed."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypedDict

import msgspec
import xxhash

from substrate_pipeline.calls.reading.json_values import parse

Keys = dict[str, "Keys | None"]
"""The keys that an object may have, each with its own if they are known and it holds no other."""
# What loggers put in place of text that they hide, or at the place where they cut it.
_HIDDEN = ("redacted", "truncated", "[hidden]", "[masked]", "[omitted]")
_CUT, _LONGEST_CUT = re.compile(r"(\.\.\.|…)\W{0,3}$"), 7
_LONGEST_SETTING = 2**17
_UNENCODABLE = (UnicodeError, TypeError, OverflowError, RecursionError)
_encode, _decode = msgspec.json.Encoder(enc_hook=repr).encode, msgspec.json.Decoder().decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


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
    except _UNENCODABLE:
        return json.dumps(value, default=repr, skipkeys=True).encode()


def all_as_bytes(values: Sequence[Any]) -> list[bytes]:
    """Return `as_bytes` of each value."""
    try:
        return list(map(_encode, values))
    except _UNENCODABLE:
        return list(map(as_bytes, values))


def settings_of(values: Sequence[Any]) -> Iterator[tuple[Any, int]]:
    """Yield values that many requests share, such as their tools, each parsed and with its hash."""
    if set(map(type, values)) == {msgspec.Raw} and max(map(len, values)) < _LONGEST_SETTING:
        return map(_remembered, map(bytes, values))
    return map(_with_hash, values)


def _with_hash(value: Any) -> tuple[Any, int]:
    return (value := parsed(value)), hash_of_value(value)


@lru_cache(maxsize=512)
def _remembered(text: bytes) -> tuple[Any, int]:
    # Requests that choose among the same tools have many lists, of few items.
    with suppress(msgspec.DecodeError, *_UNENCODABLE):
        items = list(map(_remembered_item, map(bytes, _items(text))))
        joined = b"[%b]" % b",".join([text for _, text in items])
        return [value for value, _ in items], hashes_of([joined])[0]
    return _with_hash(msgspec.Raw(text))


@lru_cache(maxsize=512)
def _remembered_item(text: bytes) -> tuple[Any, bytes]:
    return (value := _decode(text)), _encode(value)


def hash_of_value(value: Any) -> int:
    """Return the hash of one parsed value."""
    return hashes_of([as_bytes(value)])[0]


def hashes_of(texts: Iterable[bytes]) -> list[int]:
    """Return a 63-bit hash of each text. Stores hold these, so the method must not change."""
    return [each >> 1 for each in map(xxhash.xxh3_64_intdigest, texts)]


def is_hidden(text: str) -> bool:
    """Return whether a logger seems to have replaced or cut a text."""
    return any(map(text.lower().__contains__, _HIDDEN)) or bool(_CUT.search(text[-_LONGEST_CUT:]))

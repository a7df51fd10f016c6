"""Paths into a row: how their keys are compared, and what may lie at the end of one."""

import re
from functools import lru_cache
from types import NoneType
from typing import Any

Path = tuple[str | int, ...]
Leaves = dict[Path, Any]
Row = dict[str, Any]
SCALARS = frozenset((str, int, float, bool, NoneType))
TEXT_OR_NULL = frozenset((str, NoneType))
DEEPEST_WRAPPER = 4
FEW_VALUES = 32
"""While a column has had no more values than this, each new one is looked at."""
MOST_KEYS = 256
"""An object that holds more objects than this, and nothing else, is searched as a list is."""
_SEPARATORS = re.compile(r"[_\- ]")
# Objects with many keys and no call. Passing over them makes wide rows much quicker to read.
_BOOKKEEPING = re.compile(
    r".*headers|hiddenparams|modelmapinformation|costbreakdown|usageobject|.*tokensdetails"
    r"|responseformat|jsonschema|messagebuffer"
)
_AN_ID = re.compile(r"(?i)(?:[a-z]{1,10}[-_])?(?=.*\d)[\da-f:.tz+ _-]+")
_PROMPT = re.compile(
    r"request(body|data)?|.*inputs?(\.value|bodyjson)?|.*messages|contents|prompts?|history"
    r"|system|tools|toolcalls|functions|params|kwargs|headers"
)


@lru_cache(maxsize=2**14)
def spelling(key: str | int) -> str:
    """Normalize a key, so that `finishReason`, `Finish Reason` and `finish_reason` are one."""
    return _SEPARATORS.sub("", str(key)).lower()


@lru_cache(maxsize=2**14)
def spelt(path: Path) -> str:
    """Return a path as its normalized keys, joined by dots."""
    return ".".join(map(spelling, path))


@lru_cache(maxsize=2**12)
def pattern(declared: str) -> re.Pattern[str]:
    """Return a regular expression for the normalized paths that a declared path stands for."""
    return re.compile(re.escape(spelling(declared)).replace(r"\*", "[^.]+"))


@lru_cache(maxsize=2**12)
def is_in_prompt(path: Path) -> bool:
    """Return whether a path leads into what was sent, where earlier answers may be quoted."""
    return any(_PROMPT.fullmatch(spelling(key)) for key in path)


@lru_cache(maxsize=2**12)
def may_wrap(path: Path) -> bool:
    """Return whether an object could hold a response, given the keys that lead to it."""
    return not any(isinstance(key, int) or _BOOKKEEPING.fullmatch(spelling(key)) for key in path)


def is_map(value: Row) -> bool:
    """Return whether an object is a long list of objects under keys such as their ids."""
    return len(value) > MOST_KEYS and all(type(item) is dict for item in value.values())


def is_keyed_by_ids(value: Row) -> bool:
    """Return whether an object only holds objects, under keys such as `7` or `call-0a1b`."""
    return len(value) > 2 and all(
        type(it) is dict and _AN_ID.fullmatch(k) for k, it in value.items()
    )

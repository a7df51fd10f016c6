"""A first profile for some documents, as TOML for a person to review."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import tomli_w

from substrate_pipeline.comparing.document import (
    Document,
    is_counter,
    key_rank,
    naming_field,
    without_labels,
)
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.values import is_container, is_empty, members

_TIMESTAMP = re.compile(r"(?:generated|created|updated|modified)_?(?:at|on)$|timestamp$", re.I)
_MOST_SUGGESTED = 8
_TEXT = """\
# How Substrate compares your files. In a path, `[*]` is any item and `*` any part of a key.

# The files to compare.
{files}
# The text that a file was made from, if it lies beside it.
# source = "{{stem}}.txt"

# Paths that must never be lost, emptied, renamed or moved.
{required}
# Paths that are not compared.
{ignore}
# Another order is a change in a list of sentences, numbers or tuples, and in no other list.
# ordered = ["steps"]
# unordered = ["risks"]

# The field that tells each list's items apart. Items of other lists are matched by meaning.
{keys}"""


def draft_profile(documents: Sequence[Document]) -> str:
    """Return a profile. What would hide a difference, or raise an error, is only suggested."""
    keys: dict[str, set[str | None]] = {}
    times, filled = set(), Counter[str]()
    for document in documents:
        for at, value in _parts(document.value, ()):
            is_time = bool(at) and _TIMESTAMP.search(str(at[-1]))
            if not (is_time or len(at) == 1 or isinstance(value, list)) or is_empty(value):
                continue
            path = without_labels(document.name(at))
            times |= {path} if is_time else set()
            filled[path] += len(at) == 1 and isinstance(at[0], str)
            if isinstance(value, list):
                keys.setdefault(path, set()).add(_key(value))
    everywhere = [path for path in filled if filled[path] == len(documents) and path not in times]
    agreed = {path: key for path, (key, *rest) in sorted(keys.items()) if key and not rest}
    endings = sorted({f"*{PurePosixPath(document.file).suffix}" for document in documents})
    return _TEXT.format(
        files=tomli_w.dumps({"files": endings}),
        required=_suggested("required", everywhere),
        ignore=_suggested("ignore", sorted(times)),
        keys=tomli_w.dumps({"keys": agreed}),
    )


def _parts(value: Any, at: JsonPath) -> Iterator[tuple[JsonPath, Any]]:
    yield at, value
    for step, inner in members(value) if is_container(value) else ():
        yield from _parts(inner, (*at, step))


def _key(items: list[Any]) -> str | None:
    fields = naming_field(items)
    return next((f for f in fields if key_rank(f) is not None and not is_counter(items, f)), None)


def _suggested(setting: str, paths: list[str]) -> str:
    lines = tomli_w.dumps({setting: paths[:_MOST_SUGGESTED]}).removesuffix("\n").split("\n")
    return "".join(f"# {line}\n" for line in lines)

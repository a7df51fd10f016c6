"""Makes a row of text such as `model=gpt-4o tokens_in=5` or `Model: o3 | Tokens in: 5`."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from substrate_pipeline.calls.values import ERROR
from substrate_pipeline.logs.json_values import parse_from
from substrate_pipeline.logs.paths import Row

_COLOUR = re.compile(r"\x1b\[[0-9;]*+m")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# An enum's `repr`, or a word. A comma before a digit is part of a number.
_BARE = r"<[^<>]*+>|(?:[^\s,|;=()\[\]{}]|,(?=\d))++(?!=)"
_NAME = r"[^\W\d][\w.-]*+"
_LABEL = rf"(?i:[a-z]++ (?:tokens|reason)|tokens (?:in|out)|{_NAME})"
_FAILURE = r"(?i:(?:error|err|exception)(?:.?message)?)"
_FORMS = (
    rf"({_NAME})=(?: *+(?=\d))?({_QUOTED}|{_BARE}|)",
    rf"'({_NAME})': ({_QUOTED}|{_BARE}|)",
    r"(?<!:)([A-Za-z_]++):(\d++)(?!\S)",
    # Prose has colons too, so after one the value must be a single word, or an error.
    rf"({_LABEL}): ++({_QUOTED}|{_BARE})(?= *+(?:[|,;]|$|{_LABEL}[:=]))",
    rf"({_FAILURE}): ++([^\s|]++)",
    rf"({_LABEL}): ++([\w./-]++(?: [\w./-]++){{1,3}})(?= *+\|)",
)
_PAIR = re.compile(rf"(?<![\w.-])(?!(?:DEBUG|INFO|WARN|WARNING|ERROR):)(?:{'|'.join(_FORMS)})")
_ESCAPE = re.compile(r"""\\(["'\\])""")


def prefix_and_pairs(line: str) -> tuple[str, Row] | None:
    """Return the text before a line's pairs, and those. Return None if it has fewer than two.

    Where a key is repeated, the first one counts.
    """
    line = _COLOUR.sub("", line)
    if len(pairs := list(_pairs(line))) < 2:
        return None
    row: Row = {}
    ends = [*(pair.start for pair in pairs[1:]), len(line)]
    for pair, end in zip(pairs, ends, strict=True):
        key = "error" if pair.key == "err" else pair.key
        row.setdefault(key, _value(pair, line[pair.end : end]))
    # Between bars, a value needs no key.
    cells = line.split("|") if line.count(" | ") > 1 else []
    row |= {f"column {n}": it.strip() for n, it in enumerate(cells, 1) if not _PAIR.search(it)}
    return line[: pairs[0].start].strip(), row


class _Pair(NamedTuple):
    key: str
    value: Any
    """Its text as it is written, or an object if that is JSON."""
    start: int
    end: int


def _pairs(line: str) -> Iterator[_Pair]:
    end, tries_json = 0, True
    while found := _PAIR.search(line, end):
        key, value = (group for group in found.groups() if group is not None)
        end = found.end()
        if tries_json and line.startswith('{"', end):
            try:
                value, end = parse_from(line, end)
            except ValueError:
                # Each failure costs the length of the line.
                tries_json = False
        yield _Pair(key, value, found.start(), end)


def _value(pair: _Pair, up_to_the_next: str) -> Any:
    if type(text := pair.value) is not str:
        return text
    if len(text) > 1 and text[0] in "\"'" and text[-1] == text[0]:
        return _ESCAPE.sub(r"\1", text[1:-1])
    if re.fullmatch(_FAILURE, pair.key) and text not in ERROR.blanks:
        return text + up_to_the_next.partition("|")[0].rstrip(" ,;")
    return text.rstrip(".")

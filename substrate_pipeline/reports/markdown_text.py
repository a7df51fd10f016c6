"""Pieces of Markdown in which text from a log or a plan stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from substrate_pipeline.reports.wording import LONGEST_NAME, clipped

# A bar ends a table's cell even inside code, so it is never left in any.
_CODE_OR_WORD = re.compile(r"`(?P<code>[^`|]+)`|[^\s`|]+|[`|]")
# GitHub finds mentions, links and emoji after it has undone any escapes, but not inside code.
_COMES_ALIVE = re.compile(r"@|://|www\.|(#|GH-)\d|:[\w+-]+:", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*\[\]~$#|]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def prose(text: object) -> str:
    """One line. What our messages put in backticks is code, and nothing else is markup."""
    escaped = _CODE_OR_WORD.sub(_inert, clipped(text).strip())
    return _LIST_MARKER.sub(r"\1\\", escaped)


def code(name: object, longest: int = LONGEST_NAME) -> str:
    text = clipped(name, longest)
    return f"`{text}`" if text and "`" not in text and "|" not in text else prose(text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [row(header), row(["---"] * len(header)), *map(row, rows)]


def row(cells: Sequence[str]) -> str:
    """The cells are Markdown already."""
    return f"| {' | '.join(cells)} |"


def within(room: int, lines: Iterable[str]) -> Iterator[str]:
    """The first lines that fit in so many characters."""
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            return
        yield line


def _inert(found: re.Match[str]) -> str:
    word = found[0]
    if found["code"]:
        return word
    if word == "`":
        return "&#96;"
    if _COMES_ALIVE.search(word):
        return f"`{word}`"
    return _MARKUP.sub(r"\\\g<0>", word).translate(_ENTITIES)

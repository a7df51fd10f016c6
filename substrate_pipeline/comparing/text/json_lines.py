"""The lines at which the parts of a JSON document start, which a JSON parser does not report."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_TO_A_KEYS_VALUE = re.compile(r'[\s,]*+("[^"\\]*+(?:\\.[^"\\]*+)*+")[\s:]*')
_TO_AN_ITEM = re.compile(r"[\s,]*+()(?!\])")
_skip = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
# Files that are nested more deeply are refused.
_DEEPEST = 64

JsonPath = tuple[str | int, ...]


class Member(NamedTuple):
    """A key or an item, with its line, and the offset and line at which its value starts."""

    step: str | int
    line: int
    start: int
    value_line: int


class JsonLines:
    """Finds lines in valid JSON, and looks only into the objects and lists that it is asked for."""

    def __init__(self, text: str, *, has_repeats: bool = True) -> None:
        self._text, self._has_repeats = text, has_repeats
        start = len(text) - len(text.lstrip())
        line = text.count("\n", 0, start) + 1
        self._root = Member("", line, start, line)
        self._inside: dict[int, tuple[dict[str | int, Member], Iterator[Member]]] = {}

    def line(self, path: JsonPath) -> int:
        """Return the line of a key or an item. Of a repeated key the last counts, as in parsing."""
        member = self._root
        for step in path:
            if member.start not in self._inside:
                self._inside[member.start] = {}, self._members(member)
            known, rest = self._inside[member.start]
            while (self._has_repeats or step not in known) and (found := next(rest, None)):
                known[found.step] = found
            member = known[step]
        return member.line

    def walk(self, depth: int = _DEEPEST) -> Iterator[tuple[JsonPath, Member]]:
        """Yield every key and item down to `depth`, repeated keys included."""

        def below(path: JsonPath, parent: Member) -> Iterator[tuple[JsonPath, Member]]:
            for member in self._members(parent) if len(path) < depth else ():
                yield (*path, member.step), member
                yield from below((*path, member.step), member)

        return below((), self._root)

    def repeated_keys(self) -> Iterator[tuple[str, int]]:
        """Yield each key that its object already had, with its line."""
        seen: dict[JsonPath, set[str | int]] = {(): set()}
        for path, member in self.walk():
            if member.step in seen[path[:-1]]:
                yield str(member.step), member.line
            seen[path[:-1]].add(member.step)
            seen[path] = set()

    def _members(self, parent: Member) -> Iterator[Member]:
        text, counted, line, index = self._text, parent.start, parent.value_line, 0
        if (opening := text[parent.start]) not in "{[":
            return
        lead = _TO_A_KEYS_VALUE if opening == "{" else _TO_AN_ITEM
        end = parent.start + 1
        while found := lead.match(text, end):
            at, start = found.start(1), found.end()
            line += text.count("\n", counted, at)
            step = index if opening == "[" else _skip(text, at)[0]
            yield Member(step, line, start, line + text.count("\n", at, start))
            counted, index, end = at, index + 1, _skip(text, start)[1]

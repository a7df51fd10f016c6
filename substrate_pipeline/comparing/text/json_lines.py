"""The lines at which the parts of a JSON document start, which a JSON parser does not report."""

import json
import re
from typing import NamedTuple

JsonPath = tuple[str | int, ...]
JSON_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(?=(\s*:)?)|[\[\]{}]|[^\s,:\[\]{}]+')
"""A string, a bracket or a bare value. A key has a second group."""


_Members = dict[str | int, tuple[int, "_Members | None"]]
"""The line of each key or item of an object or a list, with the members of its value."""


class JsonLines(NamedTuple):
    """Where the keys and items of a JSON text are. Of a repeated key the last counts."""

    members: _Members
    repeated: list[tuple[str, int]]
    """Each key that its object already had, with its line."""

    def within(self, path: JsonPath) -> dict[str | int, int]:
        """Return the line of each key or item of the value at a path."""
        return {key: line for key, (line, _) in self._members_at(path).items()}

    def line(self, path: JsonPath) -> int:
        """Return the line of the key or item at a path, or 1 if there is none."""
        return self._members_at(path[:-1]).get(path[-1], (1, None))[0] if path else 1

    def _members_at(self, path: JsonPath) -> _Members:
        members = self.members
        for key in path:
            members = members.get(key, (1, None))[1] or {}
        return members


def json_lines(text: str) -> JsonLines:
    """Find every key and item in valid JSON."""
    found, line, counted = JsonLines({}, []), 1, 0
    # For each object or list that is open: its members so far, and whether it is a list.
    open_ones: list[tuple[_Members, bool]] = []
    key: str | int = 0
    for token in JSON_TOKEN.finditer(text):
        spelt = token[0]
        if spelt in "]}":
            open_ones.pop()
            continue
        if not open_ones:
            open_ones.append((found.members, spelt == "["))
            continue
        members, is_list = open_ones[-1]
        if is_list or token[2]:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            key = len(members) if is_list else json.loads(spelt)
            if key in members:
                found.repeated.append((str(key), line))
            members[key] = line, None
        if spelt in "[{":
            open_ones.append(({}, spelt == "["))
            members[key] = line, open_ones[-1][0]
    return found

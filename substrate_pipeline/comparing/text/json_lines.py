"""The lines at which the parts of a JSON document start, which a JSON parser does not report."""

import json
import re
from typing import NamedTuple

JsonPath = tuple[str | int, ...]
JSON_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(?=(\s*:)?)|[\[\]{}]|[^\s,:\[\]{}]+')
"""A string, a bracket or a bare value. A key has a second group."""


class JsonLines(NamedTuple):
    """Where the keys and items of a JSON text are."""

    lines: dict[JsonPath, int]
    """The line of each key and item. Of a repeated key the last counts, as it does in parsing."""
    repeated: list[tuple[str, int]]
    """Each key that its object already had, with its line."""


def json_lines(text: str) -> JsonLines:
    """Find every key and item in valid JSON."""
    found, line, counted = JsonLines({}, []), 1, 0
    # For each object or list that is open: its latest key or index, and its keys so far.
    path: list[str | int] = []
    keys: list[set[str]] = []
    for token in JSON_TOKEN.finditer(text):
        spelt = token[0]
        if spelt in "]}":
            del path[-1], keys[-1]
        elif token[2] or (path and isinstance(path[-1], int)):
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            if isinstance(path[-1], int):
                path[-1] += 1
            else:
                path[-1] = key = json.loads(spelt) if "\\" in spelt else spelt[1:-1]
                if key in keys[-1]:
                    found.repeated.append((key, line))
                keys[-1].add(key)
            found.lines[tuple(path)] = line
        if spelt in "[{":
            path.append(-1 if spelt == "[" else "")
            keys.append(set())
    return found

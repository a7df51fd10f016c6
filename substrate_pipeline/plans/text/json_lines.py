"""The lines at which the parts of a JSON document start, which a JSON parser does not report."""

import json
import re

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\],\n]')

JsonPath = tuple[str | int, ...]


def json_lines(text: str, depth: int) -> dict[JsonPath, int]:
    """Return the line of each key, and of each object in a list, down to `depth`.

    The text must be valid JSON. Of a repeated key the last counts, as it does when parsing.
    """
    lines: dict[JsonPath, int] = {}
    path: list[str | int] = []
    line, is_key = 1, False
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            line += 1
            continue
        if token in "{[":
            if 0 < len(path) <= depth and isinstance(path[-1], int):
                lines[tuple(path)] = line
            path.append("" if token == "{" else 0)
        elif token in "}]":
            path.pop()
        elif token == "," and isinstance(path[-1], int):
            path[-1] += 1
        elif is_key and len(path) <= depth:
            path[-1] = json.loads(token)
            lines[tuple(path)] = line
        is_key = token in "{," and isinstance(path[-1], str)
    return lines

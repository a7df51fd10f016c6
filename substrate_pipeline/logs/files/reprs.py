"""Reads the Python `repr` that pandas writes for a dict or a list. Nothing in it is run."""

import ast
import warnings
from contextlib import suppress

import msgspec

OPENINGS = ("{'", "[{'")
"""How the `repr` of a dict, or of a list of them, begins."""
# Python's parser takes hundreds of times a text's size in memory.
_LONGEST = 2**20
_NO_LITERAL = (ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError)


def as_json(cell: str) -> str:
    """Return the JSON for the value that a cell spells, or else the cell."""
    if len(cell) <= _LONGEST:
        with suppress(*_NO_LITERAL), warnings.catch_warnings(action="ignore"):
            return msgspec.json.encode(ast.literal_eval(cell)).decode()
    return cell

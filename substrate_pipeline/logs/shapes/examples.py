"""Rows that show a key or a rare value of a home-made log, so that none goes unweighed.

A mapping is made from a sample. The first failure of a week may lie outside it.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from substrate_pipeline.calls.formats import NOT_A_CALL
from substrate_pipeline.logs.json_values import with_json_opened
from substrate_pipeline.logs.paths import (
    DEEPEST_WRAPPER,
    FEW_VALUES,
    SCALARS,
    Leaves,
    Path,
    Row,
    is_in_prompt,
    is_keyed_by_ids,
    may_wrap,
)
from substrate_pipeline.logs.shapes.recognition import Recogniser

_MOST_PATHS = 1000


class Novelty:
    """Remembers which values home-made rows have shown at each path, while those are few."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._seen: dict[Path, set[Any]] = defaultdict(set)

    def new_in(self, value: Any) -> list[Row]:
        """Return those of the rows within a value that show something new."""
        outer = self._leaves(value) if type(value) is dict else {}
        if type(value) is dict and self._is_known(outer):
            return []
        rows = rows_within(value)
        return [row for row in rows if self._learn(outer if row is value else self._leaves(row))]

    def _leaves(self, row: Row) -> Leaves:
        return self._recogniser.leaves(with_json_opened(row))

    def _is_known(self, leaves: Leaves) -> bool:
        binding = self._recogniser.bind(leaves)
        return binding.is_sure and binding.format not in ("flat", NOT_A_CALL)

    def _learn(self, leaves: Leaves) -> bool:
        is_new = False
        if self._is_known(leaves):
            return False
        for path, value in leaves.items():
            if path in self._seen or (len(self._seen) < _MOST_PATHS and may_wrap(path)):
                seen = self._seen[path]
                if value not in seen and (len(seen) < FEW_VALUES or not value):
                    seen.add(value)
                    is_new = True
        return is_new


def rows_within(value: Any, path: Path = (), *, is_row: bool = True) -> Iterator[Row]:
    """Yield the objects that may be rows: a value itself, and those in its lists at any depth."""
    if len(path) > DEEPEST_WRAPPER or is_in_prompt(path[:-1]):
        return
    if type(value) is list or (type(value) is dict and is_keyed_by_ids(value)):
        for item in value.values() if type(value) is dict else value:
            yield from rows_within(item, path) if type(item) is dict else ()
    elif type(value) is dict:
        yield from [value] if is_row else ()
        for key, member in value.items():
            if type(member) not in SCALARS:
                yield from rows_within(member, (*path, key), is_row=False)

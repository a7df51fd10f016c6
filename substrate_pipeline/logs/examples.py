"""Rows that show a key or a rare value of a home-made log, so that none goes unweighed.

A mapping is made from a sample. The first failure of a week may lie outside it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from substrate_pipeline.logs.json_values import with_json_opened
from substrate_pipeline.logs.paths import Path, Row, may_wrap
from substrate_pipeline.logs.recognition import Recogniser

_FEW_VALUES, _MOST_PATHS = 12, 1000


class Novelty:
    """Remembers which values home-made rows have shown at each path, while those are few."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._seen: dict[Path, set[Any]] = defaultdict(set)

    def new_among(self, values: Iterable[Any]) -> list[Row]:
        """Return those of these rows, and of the rows that they hold, that show something new."""
        return [row for value in values for row in rows_within(value) if self._learn(row)]

    def _learn(self, row: Row) -> bool:
        is_new, leaves = False, self._recogniser.leaves(with_json_opened(row))
        if (binding := self._recogniser.bind(leaves)).is_sure and binding.format != "flat":
            return False
        for path, value in leaves.items():
            if path in self._seen or (len(self._seen) < _MOST_PATHS and may_wrap(path)):
                seen = self._seen[path]
                if value not in seen and (len(seen) < _FEW_VALUES or not value):
                    seen.add(value)
                    is_new = True
        return is_new


def rows_within(value: Any) -> Iterator[Row]:
    """Yield the objects in a list, or else an object and then those in each of its lists."""
    is_object = type(value) is dict
    if is_object:
        yield value
    for member in value.values() if is_object else [value]:
        if type(member) is list:
            yield from (item for item in member if type(item) is dict)

"""Sorts rows into groups of one shape, so that what a row means is decided once for its group.

Two rows have one shape if they agree in all that recognition looks at: their keys, where they
have objects and lists, and the few values that a format tests.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter, itemgetter, length_hint
from typing import Any, TypeVar

import msgspec

from substrate_pipeline.logs.json_values import as_text
from substrate_pipeline.logs.paths import SCALARS, TEXT_OR_NULL, Path
from substrate_pipeline.logs.shapes.layout import Node, attribute_of
from substrate_pipeline.logs.shapes.recognition import Recogniser

T = TypeVar("T")
_Places = list[tuple[Path, Node]]
_KINDS = dict.fromkeys(SCALARS, "value") | {list: "list", msgspec.UnsetType: "absent"}
"""Any other type is that of an object."""


class Group:
    """Some rows as a `Layout` decoded them, whose values can be had a column at a time."""

    def __init__(self, decoded: Sequence[Any], indexes: Sequence[int]) -> None:
        self.indexes = indexes
        """Where each one is among all the rows."""
        self._columns: dict[Path, Sequence[Any]] = {(): decoded}

    def at(self, path: Path) -> Sequence[Any]:
        """Return each row's value at a path, which must lead through what all of them have."""
        if path not in self._columns:
            self._columns[path] = list(map(_getter(path[-1]), self.at(path[:-1])))
        return self._columns[path]

    def types_at(self, path: Path) -> set[type]:
        """Return the types of the values at such a path, which is quicker than keeping them."""
        return set(map(type, map(_getter(path[-1]), self.at(path[:-1]))))

    def first(self, path: Path) -> Any:
        """Return the first row's value at such a path."""
        return _getter(path[-1])(self.first(path[:-1])) if path else self._columns[()][0]

    def split(self, marks: Iterable[T]) -> dict[T, "Group"]:
        """Return a group for each distinct one of these marks, of which each row has one."""
        places: dict[T, list[int]] = defaultdict(list)
        for place, mark in enumerate(marks):
            places[mark].append(place)
        return {
            mark: Group(picked(self.at(()), own), picked(self.indexes, own))
            for mark, own in places.items()
        }


@lru_cache(maxsize=2**12)
def _getter(key: str | int) -> Callable[[Any], Any]:
    return itemgetter(key) if isinstance(key, int) else attrgetter(attribute_of(key))


def picked(values: Sequence[T], indexes: Iterable[int]) -> list[T]:
    """Return the values at these indexes."""
    return list(map(values.__getitem__, indexes))


def by_shape(rows: Group, root: Node, recogniser: Recogniser) -> Iterator[Group]:
    """Yield the rows in groups of one shape. They are compared one depth after another."""
    waiting: list[tuple[Group, _Places]] = [(rows, [((), root)])]
    while waiting:
        group, above = waiting.pop()
        places = [it for place in above for it in _below(group, *place, recogniser)]
        if not places or len(group.indexes) == 1:
            yield group
            continue
        marks = (mark for place in places for mark in _marks(group, *place, recogniser))
        parts: Iterable[Group] = [group]
        if unlike := [mark for mark in marks if mark.count(mark[0]) < len(mark)]:
            parts = group.split(zip(*unlike, strict=True) if unlike[1:] else unlike[0]).values()
        waiting += ((part, places) for part in parts)


def _below(group: Group, path: Path, node: Node, recogniser: Recogniser) -> _Places:
    """Return the places within a value in whose kind and length the rows agree."""
    if node.members and type(group.first(path)) not in _KINDS:
        members = (((*path, key), member) for key, member in node.members.items())
        return [(inner, member) for inner, member in members if recogniser.heeds(inner)]
    if node.item and type(items := group.first(path)) is list:
        return [((*path, index), node.item) for index in range(recogniser.items_read(path, items))]
    return []


def _marks(group: Group, path: Path, node: Node, recogniser: Recogniser) -> Iterator[list[Any]]:
    """Yield what counts of the values at a path, as columns in which rows of one shape agree."""
    may_differ = node.is_optional or (len(node.kinds) > 1 and not node.kinds <= SCALARS)
    if may_differ and len(set(map(_KINDS.get, group.types_at(path)))) > 1:
        yield list(map(_KINDS.get, map(type, group.at(path))))
    if node.item:
        lengths, most = list(map(length_hint, group.at(path))), recogniser.most_items(path)
        # The search looks into any list that holds objects, whether or not a format names it.
        yield list(map({it: min(it, most or 1) for it in set(lengths)}.get, lengths))
        if node.item.kinds & SCALARS and not node.item.kinds <= SCALARS:
            yield [type(it) is list and SCALARS.issuperset(map(type, it)) for it in group.at(path)]
    if node.kinds & SCALARS and recogniser.is_tested(path):
        values = group.at(path)
        if not node.kinds <= TEXT_OR_NULL:
            values = [as_text(it) if type(it) in SCALARS else None for it in values]
        fits = {text: recogniser.fits(as_text(text)) for text in set(values)}
        if len(set(fits.values())) > 1:
            yield list(map(fits.__getitem__, values))

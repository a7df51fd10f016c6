"""Finds the calls among the rows of a stretch of a log, a group of one shape at a time."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat
from operator import attrgetter
from types import NoneType
from typing import Any

from substrate_pipeline.calls.fields import PARSED, TAG
from substrate_pipeline.logs import content
from substrate_pipeline.logs.files.rows import Account, Place, Rows, key_of
from substrate_pipeline.logs.fragments.columns import (
    NUMBERS,
    Columns,
    PackedRows,
    Values,
    as_rows,
    coalesced,
)
from substrate_pipeline.logs.json_values import TOO_DEEP, holds_json
from substrate_pipeline.logs.other_rows import OtherRows
from substrate_pipeline.logs.paths import Leaves, Path, Row
from substrate_pipeline.logs.shapes.bindings import Binding
from substrate_pipeline.logs.shapes.examples import Novelty
from substrate_pipeline.logs.shapes.groups import Group, by_shape, picked
from substrate_pipeline.logs.shapes.layout import Layout
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.shapes.search import Found, Search
from substrate_pipeline.logs.streams import depends_on_order


@dataclass
class Batch(Account):
    """What one stretch of a log holds."""

    calls: list[PackedRows] = field(default_factory=list)
    ordered_rows: list[Row] = field(default_factory=list)
    """Fragments that must still go through `Streams`."""
    call_lines: list[int] = field(default_factory=list)
    """Some lines of calls, among which are the first and the last."""
    others: list[OtherRows] = field(default_factory=list)
    lists: list[tuple[int, int, int]] = field(default_factory=list)
    """Each line that holds a list of calls, with its key and the number of objects in it."""
    spans: list[tuple[str, str, str]] = field(default_factory=list)
    examples: list[tuple[Row, bool]] = field(default_factory=list)
    """The rows that showed something new, and whether each is `key=value` text."""
    other_keys: set[str] = field(default_factory=set)
    """What its recogniser, which may be in another process, has as its `other_keys`."""
    left: dict[int, bytes] = field(default_factory=dict)
    """By their number, the lines that are no JSON object by themselves."""


class CallFinder:
    """Finds the calls in the rows of a source."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser, self._layout = recogniser, Layout(recogniser)
        self._novelty = Novelty(recogniser)

    def add(self, rows: Rows, batch: Batch) -> Batch:
        """Add to a batch what some rows hold, and the account of the lines around them."""
        batch.counts += rows.counts
        batch.rejects += rows.rejects
        batch.has_text |= rows.has_text
        fragments: list[Row] = []
        for group, binding in self._groups(rows, batch) if rows.values else ():
            if binding:
                self._read_columns(rows, group, binding, batch)
            else:
                fragments += self._search_each(rows, group.indexes, batch)
        batch.calls += packed(fragments)
        batch.others.sort(key=lambda others: others.lines[0])
        batch.rejects.sort(key=attrgetter("line"))
        batch.other_keys |= self._recogniser.other_keys
        return batch

    def _groups(self, rows: Rows, batch: Batch) -> Iterator[tuple[Group, Binding | None]]:
        """Yield groups of rows with their binding, or with None if each must be searched."""
        decoded, new = self._layout.decoded(rows.values)
        for index in new:
            self._note(rows.parsed(index), rows.place(index), batch)
        parts = [Group(decoded, range(len(decoded)))]
        if rows.places or not all(decoded):
            origins = [(it.follows_text, it.is_pairs) for it in rows.places] or repeat(None)
            parts = [*parts[0].split(zip(map(bool, decoded), origins, strict=False)).values()]
        for part in parts:
            if not part.first(()):
                yield part, None
                continue
            for group in by_shape(part, self._layout.root, self._recogniser):
                if plain := self._binding_of(rows, group.indexes[0]):
                    yield from self._by_values(group, *plain)
                else:
                    yield group, None

    def _binding_of(self, rows: Rows, index: int) -> tuple[Binding, Leaves] | None:
        """Return a row's binding if that is all there is to find in rows of its shape."""
        with suppress(ValueError, RecursionError):
            plain = Search(self._recogniser).binding_if_plain(rows.parsed(index))
            return (
                plain
                if plain and (plain[0].is_sure or not rows.place(index).follows_text)
                else None
            )
        return None

    def _by_values(
        self, group: Group, binding: Binding, leaves: Leaves
    ) -> Iterator[tuple[Group, Binding | None]]:
        """Set apart the rows that have JSON inside a string."""
        apart = {
            place
            for path in self._recogniser.strings_to_open(binding, leaves)
            for place, text in enumerate(group.at(path))
            if type(text) is str and "{" in text and holds_json(path[-1], text)
        }
        marks = (None if place in apart else binding for place in range(len(group.indexes)))
        parts = group.split(marks) if apart else {binding: group}
        return ((part, own) for own, part in parts.items())

    def _note(self, value: Any, place: Place, batch: Batch) -> None:
        batch.examples += ((row, place.is_pairs) for row in self._novelty.new_in(value))

    def _values(self, group: Group, path: Path) -> Values:
        node = self._layout.node(path)
        if node.kinds == {NoneType}:
            return Values([None] * len(group.indexes), node.kinds, None)
        return Values(group.at(path), node.kinds, node.few)

    def _read_columns(self, rows: Rows, group: Group, binding: Binding, batch: Batch) -> None:
        lines, keys = picked(rows.lines, group.indexes), picked(rows.keys, group.indexes)
        places = picked(rows.places, group.indexes) if rows.places else []
        example, count = rows.parsed(group.indexes[0]), sum(it.lines for it in places)
        batch.counts["call" if binding.is_call else "not_a_call"] += count or len(lines)
        if binding.is_call:
            batch.call_lines += lines[0], lines[-1]
        else:
            batch.others.append(OtherRows(lines, keys, example, binding))
        awaits_order = binding.format and depends_on_order(binding, self._recogniser)
        if not (binding.format and (binding.is_call or awaits_order)):
            return
        columns = binding.columns(partial(self._values, group), len(lines))
        _complete(columns, {"time": [place.time for place in places]} if places else {})
        items = [place.item for place in places] or [0] * len(lines)
        where: Columns = {"line": lines, "item": items, "line_key": keys}
        own = map(rows.values.__getitem__, group.indexes)
        contents = content.contents_of_alike(own, example, binding.wrapper)
        if awaits_order:
            each = zip(
                as_rows(columns), chain(contents, repeat({})), lines, items, keys, strict=False
            )
            batch.ordered_rows += (
                fields | more | {"format": binding.format, "line": n, "item": item, "line_key": key}
                for fields, more, n, item, key in each
            )
        else:
            _complete(columns, content.outcome_columns(contents, len(lines)))
            batch.calls.append(PackedRows.of(binding.format, columns | where))

    def _search_each(self, rows: Rows, indexes: Sequence[int], batch: Batch) -> list[Row]:
        """Return the fragments in rows that may hold more than a call of their own."""
        fragments: list[Row] = []
        for index in indexes:
            place, key = rows.place(index), rows.keys[index]
            try:
                value = rows.parsed(index)
            except ValueError:
                batch.left[place.line] = rows.values[index]
                continue
            try:
                found = self._search(value, key, place, batch)
            except RecursionError:
                batch.reject(place.line, TOO_DEEP, str(key), place.lines)
                continue
            for call in found:
                (batch.ordered_rows if call.awaits_order else fragments).extend(call.fragments)
            if all(call.binding.format == "flat" for call in found):
                self._note(value, place, batch)
        return fragments

    def _search(self, value: Any, line_key: int, place: Place, batch: Batch) -> list[Found]:
        search = Search(self._recogniser, batch.spans)
        if type(value) is dict:
            found = search.calls_in(value)
        else:
            found = search.calls_among(value, 0, are_rows=not place.follows_text)
        found = [call for call in found if call.binding.is_sure or not place.follows_text]
        keys = [_key_within(call, place) if call.origin else line_key for call in found]
        for item, (call, key) in enumerate(zip(found, keys, strict=True), place.item):
            call.complete({"time": place.time} if place.time else {}, ["time"])
            line = place.line_of(call.origin)
            batch.call_lines += [line] if call.binding.is_call else []
            where = {"line": line, "item": item, "line_key": key}
            call.fragments = [fragment | where for fragment in call.fragments]
        is_call = any(call.binding.is_call for call in found)
        batch.counts["call" if is_call else "not_a_call"] += place.lines
        if not is_call:
            bindings = [call.binding for call in found] + search.passed_over
            binding = next((each for each in bindings if each.is_sure), None)
            last = bindings[-1] if bindings else Binding()
            batch.others.append(OtherRows([place.line], [line_key], value, binding or last))
        elif any(call.origin for call in found):
            batch.lists.append((place.line, line_key, len(found) + len(search.passed_over)))
        return found


def _complete(columns: Columns, others: Columns) -> None:
    for name, column in others.items():
        columns[name] = coalesced(columns[name], column) if name in columns else column


def packed(fragments: list[Row], first_rank: int = 0) -> Iterator[PackedRows]:
    """Yield fragments by their format. The ranks keep those of one call in their order."""
    by_format: dict[str, list[Row]] = defaultdict(list)
    for rank, row in enumerate(fragments, first_rank):
        by_format[row["format"]].append(content.outcomes(row) | row | {"rank": rank})
    known = {*PARSED, *NUMBERS, "span"}
    for name, rows in by_format.items():
        keys = (key for key in set[str]().union(*rows) if key in known or key.startswith(TAG))
        yield PackedRows.of(name, {key: [row.get(key) for row in rows] for key in keys})


def _key_within(call: Found, place: Place) -> int:
    """Return a key that stays the same when the list around a call grows."""
    if span := call.get("span"):
        return key_of(span)
    content = [call.origin, call.get("time"), call.get("request_id")]
    return key_of(place.as_keyed(json.dumps(content, default=bytes.hex)))

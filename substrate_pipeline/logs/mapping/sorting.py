"""Sorts a log's sampled rows into those that a format knows and those that must be inferred."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from substrate_pipeline.logs.json_values import with_json_opened
from substrate_pipeline.logs.mapping.columns import Table
from substrate_pipeline.logs.mapping.samples import SampledRow
from substrate_pipeline.logs.paths import Path, Row
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.shapes.search import Search

STARTS = "call_starts"
"""The format of rows that announce a call. They may be all that names its model."""
_MOST_SHAPES = 100
_BY_CHANCE = 0.05
_DEEPEST_COUNT = 6


@dataclass
class HomeMade:
    """Sampled rows that no format of a provider, a tool or the user knows."""

    rows: list[Row] = field(default_factory=list)
    usual: dict[str, dict[Path, None]] = field(default_factory=lambda: defaultdict(dict))
    """Where the reader finds each field in them by its usual names."""
    wrappers: set[Path] = field(default_factory=set)
    """The objects in which it finds a call."""
    first_rows: list[int] = field(default_factory=list)
    """The rows at which a log begins."""
    unfound: set[int] = field(default_factory=set)
    """The rows in which the usual names find no call."""

    def extend(self, other: "HomeMade") -> None:
        """Add the rows of another log of the same kind."""
        self.first_rows.append(len(self.rows))
        self.unfound.update(len(self.rows) + row for row in other.unfound)
        self.rows += other.rows
        self.wrappers |= other.wrappers
        for name, paths in other.usual.items():
            self.usual[name] |= paths


@dataclass
class Sample:
    """The sampled rows of one log, or of several of one kind."""

    structured: HomeMade = field(default_factory=HomeMade)
    pairs: HomeMade = field(default_factory=HomeMade)
    """Those that are made of `key=value` text."""
    known: list[Row] = field(default_factory=list)
    """Those in which a format finds a call."""

    def extend(self, other: "Sample") -> None:
        """Add the rows of another log of the same kind."""
        self.structured.extend(other.structured)
        self.pairs.extend(other.pairs)
        self.known += other.known


def sorted_out(sampled: Iterable[SampledRow], recogniser: Recogniser) -> Sample:
    """Return a log's rows by who knows them. The search is asked once about each set of keys."""
    sample = Sample()
    places: dict[object, list[Row]] = {}
    unfound = set[object]()
    for row, is_pairs in sampled:
        own, opened = sample.pairs if is_pairs else sample.structured, with_json_opened(row)
        shape = is_pairs, *((key, *it) if type(it) is dict else key for key, it in opened.items())
        if shape not in places and len(places) < _MOST_SHAPES:
            found = (search := Search(recogniser)).calls_in(row)
            calls = [call for call in found if call.binding.is_call]
            names = {it.format for it in search.passed_over if it.format} - {STARTS}
            is_no_call = any(recogniser.formats[name].passed_over_as for name in names)
            if not is_pairs and any(call.binding.format != "flat" for call in calls):
                places[shape], calls = sample.known, []
            else:
                places[shape] = [] if is_no_call else own.rows
            unfound.update(() if calls else [shape])
            for call in (call for call in calls if not call.origin):
                own.wrappers.add(call.binding.wrapper)
                for name, paths in call.binding.paths.items():
                    own.usual[name] |= dict.fromkeys(paths)
        if shape in unfound and places[shape] is own.rows:
            own.unfound.add(len(own.rows))
        places.get(shape, own.rows).append(opened)
    return sample


def share_repeated(tables: Sequence[Table], rows: Sequence[Row]) -> float | None:
    """Return the share of the tables' calls whose two counts are both in one of these rows.

    It is 0 or 1 if it is as near to that as chance explains, and None if the counts cannot say.
    """
    holders: dict[float, set[int]] = defaultdict(set)
    for place, row in enumerate(rows):
        for number in _numbers(row, 0):
            holders[number].add(place)
    counts = [
        (inputs[row], output)
        for inputs, outputs in (
            (it.numbers("input_tokens"), it.numbers("output_tokens")) for it in tables
        )
        for row, output in outputs.items()
        if output and row in inputs
    ]
    if not counts or not rows:
        return None
    share = sum(bool(holders[one] & holders[other]) for one, other in counts) / len(counts)
    if share > _BY_CHANCE:
        return 1 if share >= 1 - _BY_CHANCE else share
    # One log may count the cache as input, and the other not.
    return None if all(holders[output] for _, output in counts) else 0


def _numbers(value: Any, depth: int) -> Iterator[float]:
    if type(value) in (dict, list) and depth < _DEEPEST_COUNT:
        for item in value.values() if type(value) is dict else value:
            yield from _numbers(item, depth + 1)
    elif type(value) in (int, float, str):
        with suppress(ValueError, OverflowError):
            yield float(value)

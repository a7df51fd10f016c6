"""Reads JSON Lines in bulk, by the layout that a log's rows have shown so far.

The layout becomes a msgspec type that skips prompts and refuses a key or a kind of value that it
has not seen, upon which the layout widens. Rows with the same structure have the same binding, so
the search is asked about one of them, and the fields of all are taken a column at a time.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress, repeat
from operator import iadd, or_
from types import NoneType
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import UNSET

from substrate_pipeline.calls.fields import logged_field
from substrate_pipeline.calls.reading import content
from substrate_pipeline.calls.reading.batch import Batch, OtherRows
from substrate_pipeline.calls.reading.columns import Columns, packed
from substrate_pipeline.calls.reading.content.values import Keys
from substrate_pipeline.calls.reading.files.text_lines import DOCKER
from substrate_pipeline.calls.reading.json_values import as_text, holds_json, parse
from substrate_pipeline.calls.reading.recognition import (
    MOST_KEYS,
    Binding,
    Path,
    Recogniser,
    Row,
)
from substrate_pipeline.calls.reading.search import Search
from substrate_pipeline.calls.reading.streams import depends_on_order

LONGEST_LINE = 2**20
"""A longer line is left to the search, which checks its limits."""
_SCALARS = frozenset((str, int, float, bool, NoneType))
_VALUES = _SCALARS - {NoneType}
_PLANS_TRIED = 8
_FEW_KEYS = 64
_LONGEST_BLANK = 8
_PLAIN_KEY = re.compile(r'[^"\\\x00-\x1f]*')
_MOST_PLACES = 3000
_STRUCTURES_REMEMBERED = 5000
_Skipped = msgspec.defstruct("Skipped", [], gc=False)
T = TypeVar("T")


class _UnfitError(Exception):
    """A row has too many keys, or odd ones, to be part of a layout."""


@dataclass(eq=False)
class _Node:
    """What has been seen at one place in the rows."""

    path: Path
    is_skipped: bool = False
    """Whether it is an item of a list that no format looks into."""
    attribute: str = ""
    kinds: set[type] = field(default_factory=set)
    is_optional: bool = False
    members: dict[str, "_Node"] | None = None
    """None if no object was seen here, or if no format looks into it."""
    item: "_Node | None" = None
    is_heeded: bool = True
    """Whether the search may care if it is there."""
    is_tested: bool = False
    """Whether a format's condition may test its value."""

    @property
    def may_differ(self) -> bool:
        """Whether two rows may differ here, or below, in something that the search heeds."""
        return (self.is_optional and self.is_heeded) or self.is_tested or not self.kinds <= _SCALARS

    def below(self, key: str | int) -> "_Node":
        if isinstance(key, int):
            return self.item or _Node((*self.path, key))
        return (self.members or {})[key]

    def keys(self, wrapper: Path) -> Keys:
        """Return its keys, with those of each member that is on this path or always an object."""
        return {
            key: node.keys(wrapper)
            if node.path == wrapper[: len(node.path)]
            or (node.members is not None and node.kinds <= {dict, NoneType})
            else None
            for key, node in (self.members or {}).items()
        }

    def as_type(self) -> Any:
        kinds: list[Any] = [kind for kind in self.kinds if kind in _SCALARS]
        # Without `int`, msgspec would turn 20 into 20.0.
        kinds += [int] if float in self.kinds else []
        if list in self.kinds:
            kinds.append(list[self.item.as_type() if self.item else msgspec.Raw])  # type: ignore[misc]
        if dict in self.kinds:
            kinds.append(_Skipped if self.members is None else _struct(self.members))
        return reduce(or_, kinds or [NoneType])


def _struct(members: dict[str, _Node]) -> type:
    return msgspec.defstruct(
        "Row",
        [
            (node.attribute, node.as_type(), UNSET if node.is_optional else msgspec.NODEFAULT)
            for node in members.values()
        ],
        rename={node.attribute: key for key, node in members.items()},
        kw_only=True,
        forbid_unknown_fields=True,
        gc=False,
    )


@dataclass(eq=False)
class _Plan:
    """How to read the rows of one structure."""

    binding: Binding
    present: frozenset[Path]
    example: Row
    strings: frozenset[Path]
    """Where a string may hold JSON, which only the search looks into."""
    _served: dict["_Plan", bool] = field(default_factory=dict)

    def serves(self, other: "_Plan") -> bool:
        """Return whether this plan gives the other's rows the fields that their own would."""
        if other not in self._served:
            self._served[other] = self._serves(other)
        return self._served[other]

    def _serves(self, other: "_Plan") -> bool:
        mine, theirs = self.binding, other.binding
        shared = {n: tuple(filter(other.present.__contains__, p)) for n, p in mine.paths.items()}
        return (
            mine.is_call
            and _traits(mine) == _traits(theirs)
            and {name: paths for name, paths in shared.items() if paths} == theirs.paths
        )


def _hiding_json(table: "_Table", plans: list[_Plan | None]) -> Iterator[int]:
    """Yield the rows that have JSON in one of the strings that their plan names."""
    strings = {plan: plan.strings for plan in set(plans) if plan and plan.strings}
    if paths := [path for path in set[Path]().union(*strings.values()) if table.has_text(path)]:
        indexes = [index for index, plan in enumerate(plans) if plan in strings]
        part = table.part(indexes)
        for path in paths:
            for index in _picked(indexes, part.holding_json(path)):
                if (plan := plans[index]) and path in plan.strings:
                    yield index


def _grouped(plans: list[_Plan | None]) -> dict[_Plan | None, Sequence[int]]:
    """Return the rows' indexes by the plan that reads them, with as few plans as will do."""
    distinct = dict.fromkeys(plans)
    chosen: dict[_Plan | None, _Plan | None] = {None: None}
    kept: list[_Plan] = []
    for plan in sorted(filter(None, distinct), key=lambda plan: -len(plan.present)):
        chosen[plan] = next((each for each in kept[:_PLANS_TRIED] if each.serves(plan)), plan)
        kept += [plan] if chosen[plan] is plan and plan.binding.is_call else []
    groups: dict[_Plan | None, list[int]] = {chosen[own]: [] for own in distinct}
    if len(groups) == 1:
        return dict.fromkeys(groups, range(len(plans)))
    for index, own in enumerate(plans):
        groups[chosen[own]].append(index)
    return {**groups}


def _traits(binding: Binding) -> tuple[object, ...]:
    return binding.format, binding.wrapper, binding.is_bare_error


class Layout:
    """The layout of a source's rows, which it learns as it reads them."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._root = _Node((), kinds={dict}, members=None)
        self._places = 0
        self._has_widened = False
        self._decode: Any = None
        self._plans: dict[object, dict[object, _Plan | None]] = {}
        self._content_decoders: dict[Path, Callable[[bytes], Row] | None] = {}

    def read(
        self, lines: list[bytes], numbers: Sequence[int], keys: list[int], batch: Batch
    ) -> list[int]:
        """Add lines that each hold one object to `batch`. Return the numbers of those it left."""
        rows, left = self._decoded(lines)
        if left and self._learn([lines[index] for index in left]):
            rows, left = self._decoded(lines)
        left_numbers = _picked(numbers, left)
        if left:
            lines, numbers, keys = (without(each, left) for each in (lines, numbers, keys))
        if not rows:
            return left_numbers
        table = _Table(self._root, rows)
        plans = self._plans_of(table, lines)
        for plan, indexes in _grouped(plans).items():
            if plan is None:
                left_numbers += _picked(numbers, indexes)
            elif len(indexes) == len(rows):
                self._add(plan, _Rows(table, plans, lines, numbers, keys), batch)
            else:
                own: list[Any] = [_picked(each, indexes) for each in (plans, lines, numbers, keys)]
                self._add(plan, _Rows(table.part(indexes), *own), batch)
        return left_numbers

    def _decoded(self, lines: list[bytes]) -> tuple[list[Any], list[int]]:
        """Return the lines that fit the layout as rows, and the indexes of the others."""
        if self._decode is None:
            return [], list(range(len(lines)))
        rows: list[Any] = []
        left: list[int] = []
        decoding = map(self._decode, lines)
        while len(rows) + len(left) < len(lines):
            try:
                rows.extend(decoding)
            except (msgspec.DecodeError, RecursionError):
                left.append(len(rows) + len(left))
        return rows, left

    def _learn(self, lines: list[bytes]) -> bool:
        """Widen the layout to fit these lines, as far as it can. Return whether it changed."""
        self._has_widened = False
        widened_for = 0
        for line in lines:
            with suppress(msgspec.DecodeError, RecursionError):
                if self._has_widened and self._decode:
                    self._decode(line)
                    continue
            with suppress(msgspec.DecodeError, RecursionError, _UnfitError):
                self._widen(self._root, msgspec.json.decode(line))
            widened_for += self._has_widened
            # Making the type costs more than a few lines do, and less than many.
            if widened_for.bit_count() == 1:
                self._decode = msgspec.json.Decoder(self._root.as_type()).decode
        if self._has_widened:
            self._decode = msgspec.json.Decoder(self._root.as_type()).decode
            self._plans.clear()
            self._content_decoders.clear()
        return self._has_widened

    def _widen(self, node: _Node, value: Any) -> None:
        kind: Any = type(value)
        self._has_widened |= kind not in node.kinds
        node.kinds.add(kind)
        if node.is_skipped or kind in _SCALARS:
            return
        is_entered = not node.path or self._recogniser.enters(node.path, kind)
        if kind is list:
            node.item = node.item or self._new_node((*node.path, 0))
            node.item.is_skipped = not is_entered
            for item in value:
                self._widen(node.item, item)
        elif is_entered:
            self._widen_members(node, value)

    def _new_node(self, path: Path) -> _Node:
        # Spans and exchanges are known by the keys at a row's top, and just below it.
        is_near_the_top = path[:-1] in ((), ("request",), ("response",))
        is_heeded = is_near_the_top or self._recogniser.is_named(path)
        return _Node(path, is_heeded=is_heeded, is_tested=self._recogniser.is_tested(path))

    def _widen_members(self, node: _Node, value: Row) -> None:
        is_first = node.members is None
        members = node.members = node.members or {}
        self._has_widened |= is_first
        new = [key for key in value if key not in members]
        is_full = len(members) + len(new) > MOST_KEYS or self._places > _MOST_PLACES
        if new and (is_full or not all(map(_PLAIN_KEY.fullmatch, new))):
            raise _UnfitError
        for key in new:
            members[key] = member = self._new_node((*node.path, key))
            member.attribute, member.is_optional = sys.intern(f"_{len(members)}"), not is_first
            self._places += 1
            self._has_widened = True
        for key, member in members.items():
            if key in value:
                self._widen(member, value[key])
            elif not member.is_optional:
                member.is_optional = self._has_widened = True

    def _plans_of(self, table: "_Table", lines: list[bytes]) -> list[_Plan | None]:
        """Return each row's own plan, or None if the row must be searched."""
        marks = dict(table.marks(self._recogniser))
        columns = [column for column in marks.values() if column] or [[None] * len(lines)]
        structures: list[Any] = columns[0] if len(columns) == 1 else [*zip(*columns, strict=True)]
        if sum(map(len, self._plans.values())) > _STRUCTURES_REMEMBERED:
            self._plans.clear()
        known = self._plans.setdefault(tuple(marks), {})
        try:
            plans = list(map(known.__getitem__, structures))
        except KeyError:
            examples = dict(zip(structures, lines, strict=True))
            known |= {s: self._plan(line) for s, line in examples.items() if s not in known}
            plans = list(map(known.__getitem__, structures))
        for index in _hiding_json(table, plans):
            plans[index] = None
        return plans

    def _plan(self, line: bytes) -> _Plan | None:
        # Any of Docker's lines may be a piece of the one before it.
        if line.startswith(DOCKER.encode()):
            return None
        # The layout skips values that a full parse may refuse, such as half an emoji.
        with suppress(ValueError, RecursionError):
            row = parse(line.decode())
            if plain := Search(self._recogniser).binding_if_plain(row):
                binding, leaves = plain
                strings = self._recogniser.strings_to_open(binding, leaves)
                return _Plan(binding, frozenset(leaves), row, frozenset(strings))
        return None

    def _add(self, plan: _Plan, rows: "_Rows", batch: Batch) -> None:
        binding = plan.binding
        batch.lines["call" if binding.is_call else "not_a_call"] += len(rows.keys)
        if not binding.is_call:
            batch.others.append(OtherRows(rows.numbers, rows.keys, plan.example, binding))
        if binding.format is None:
            return
        if depends_on_order(binding, self._recogniser.formats[binding.format]):
            singly = list(_one_by_one(binding, rows))
            for row, unparsed in zip(singly, self._unparsed(binding, rows.lines), strict=False):
                row.update(content.content_of(unparsed, binding.wrapper))
            batch.ordered_rows += singly
        elif binding.is_call:
            columns = _field_columns(binding, rows.table.field, rows.plans)
            columns |= {"line": rows.numbers, "line_key": rows.keys}  # type: ignore[dict-item]
            whole = self._unparsed(binding, rows.lines)
            _add_outcomes(columns, [content.outcomes_of_whole(r, binding.wrapper) for r in whole])
            batch.columns.append((binding.format, packed(columns)))

    def _unparsed(self, binding: Binding, texts: list[bytes]) -> Iterator[Row]:
        """Yield each row's request and answer, or nothing if the layout has no place for them."""
        if binding.wrapper not in self._content_decoders:
            self._content_decoders[binding.wrapper] = self._content_decoder(binding.wrapper)
        decode = self._content_decoders[binding.wrapper]
        return map(decode, texts) if decode else iter(())

    def _content_decoder(self, wrapper: Path) -> Callable[[bytes], Row] | None:
        levels = [self._root.members or {}]
        for key in wrapper:
            levels.append(levels[-1][str(key)].members or {})
        members = (member for level in levels for member in level.items())
        if any(content.is_content(key, not node.kinds <= _SCALARS) for key, node in members):
            return content.decoder(self._root.keys(wrapper), wrapper)
        return None


class _Rows(NamedTuple):
    """The rows that one plan reads."""

    table: "_Table"
    plans: list[Any]
    """The plan that each would have by itself."""
    lines: list[bytes]
    numbers: Sequence[int]
    keys: list[int]


def _picked(values: Sequence[T], indexes: Sequence[int]) -> list[T]:
    return list(map(values.__getitem__, indexes))


def without(values: Sequence[Any], indexes: Iterable[int]) -> list[Any]:
    """Return the values that are at none of these indexes."""
    kept = [True] * len(values)
    for index in indexes:
        kept[index] = False
    return list(compress(values, kept))


def _add_outcomes(columns: Columns, outcomes: list[Row]) -> None:
    for name in set[str]().union(*outcomes):
        found = [each.get(name) for each in outcomes]
        columns[name] = _coalesced(iter((columns[name], found)), ()) if name in columns else found


def _field_columns(
    binding: Binding, column: Callable[[str, Sequence[Path]], list[Any]], plans: list[_Plan]
) -> Columns:
    """Return a column for each field. Of an answer, only whether it is empty is kept."""
    columns = {name: column(name, paths) for name, paths in binding.paths.items()}
    if "answer" in columns or any(plan.binding.expects_answer for plan in set(plans)):
        columns["answer"] = [
            "true" if text else "false" if plan.binding.expects_answer else None
            for text, plan in zip(columns.get("answer", repeat(None)), plans, strict=False)
        ]
    return columns


def _one_by_one(binding: Binding, rows: _Rows) -> Iterator[Row]:
    columns = _field_columns(binding, rows.table.texts, rows.plans)
    columns = {name: column for name, column in columns.items() if any(column)}
    names = ("format", "item", "line", "line_key", *columns)
    for values in zip(
        repeat(binding.format), repeat(0), rows.numbers, rows.keys, *columns.values()
    ):
        yield {name: value for name, value in zip(names, values, strict=True) if value is not None}


class _Table:
    """Decoded rows, whose values at any path are taken out as a column when first asked for."""

    def __init__(self, root: _Node, rows: list[Any]) -> None:
        self._columns: dict[Path, tuple[_Node, list[Any], bool]] = {(): (root, rows, True)}
        self._only: Sequence[int] | None = None
        members = root.members or {}
        if len(members) <= _FEW_KEYS:
            # One pass over all of a row's values is quicker than one for each that is needed.
            values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, rows), [])
            for number, (key, node) in enumerate(members.items()):
                self._columns[key,] = node, values[number :: len(members)], not node.is_optional

    def part(self, indexes: Sequence[int]) -> "_Table":
        """Return a table of some of the rows."""
        root, rows, _ = self._columns[()]
        if len(indexes) == len(rows):
            return self
        if len(indexes) * 2 < len(rows):
            return _Table(root, _picked(rows, indexes))
        # Most of the columns on the way to its fields have been made already.
        shared = copy(self)
        shared._only = indexes
        return shared

    def marks(
        self, recogniser: Recogniser, path: Path = ()
    ) -> Iterator[tuple[tuple[Path, object], list[Any]]]:
        """Yield a column for each thing in which the rows may differ, and that the search heeds.

        Where all are alike, the column is empty and its name says what they have.
        """
        node, values, _ = self._column(path)
        if path and (node.is_optional or _is_mixed(node) or isinstance(path[-1], int)):
            yield (path, "kind"), list(map(type, values))
        for key, member in (node.members or {}).items():
            if member.may_differ:
                yield from self.marks(recogniser, (*path, key))
        if node.is_tested and node.kinds & _SCALARS:
            texts = self._scalars(path, str)
            fits = {text: recogniser.fits(as_text(text)) for text in set(texts)}
            if len(distinct := set(fits.values())) == 1:
                yield (path, distinct.pop()), []
            else:
                yield (path, "value"), list(map(fits.get, texts))
        if node.item and not node.item.kinds <= _SCALARS:
            if node.item.kinds & _SCALARS:
                holds = [type(v) is list and not _SCALARS.issuperset(map(type, v)) for v in values]
            else:
                holds = list(map(bool, values))
            yield (path, "objects"), holds
        if node.item and not node.item.is_skipped:
            longest = max([len(value) for value in values if type(value) is list], default=0)
            for index in range(min(longest, recogniser.items_named(path))):
                yield from self.marks(recogniser, (*path, index))

    def has_text(self, path: Path) -> bool:
        """Return whether any row so far has had a string at a path."""
        return str in self._node(path).kinds

    def holding_json(self, path: Path) -> list[int]:
        """Return the rows that have JSON in a string at a path."""
        texts = self._scalars(path, str)
        if "{" not in "".join(filter(None, texts)):
            return []
        return [index for index, text in enumerate(texts) if holds_json(path[-1], text)]

    def field(self, name: str, paths: Sequence[Path]) -> list[Any]:
        """Return a field's values: whole numbers if it is a count and all are, or else text.

        Where there is only one path, Polars is left to take out the blanks.
        """
        logged = logged_field(name)
        kinds = set[type]().union(*(self._node(path).kinds for path in paths)) & _SCALARS
        if logged.kind.dtype.is_integer() and not logged.is_summed and kinds <= {int, NoneType}:
            return _coalesced((self._scalars(path, int) for path in paths), ())
        if len(paths) > 1 or logged.is_summed or name == "answer":
            return self.texts(name, paths)
        return self._scalars(paths[0], str)

    def texts(self, name: str, paths: Sequence[Path]) -> list[str | None]:
        """Return the text of a field in each row, or None where it has no value."""
        paths = [path for path in paths if self._node(path).kinds & _VALUES] or paths[:1]
        logged, columns = logged_field(name), (self._scalars(path, str) for path in paths)
        if logged.is_summed or logged.is_listed:
            given = list(zip(*columns, strict=True))
            texts = {each: logged.text_of(filter(None, each)) for each in set(given)}
            return list(map(texts.__getitem__, given))
        return _coalesced(columns, logged.kind.blanks)

    def _scalars(self, path: Path, kind: type) -> list[Any]:
        """Return a column whose values are None or of one kind, into which others are turned."""
        node, values, is_everywhere = self._column(path)
        if self._only is not None:
            values = _picked(values, self._only)
        if kind is str and is_everywhere and node.kinds <= {int, float}:
            return _spelt(values)
        if not node.kinds <= {kind, NoneType}:
            return [
                v if type(v) is kind else as_text(v) if type(v) in _VALUES else None for v in values
            ]
        return values if is_everywhere else [None if v is UNSET else v for v in values]

    def _node(self, path: Path) -> _Node:
        return reduce(_Node.below, path, self._columns[()][0])

    def _column(self, path: Path) -> tuple[_Node, list[Any], bool]:
        """Return a path's node, its values, and whether every row is sure to have it."""
        if path not in self._columns:
            (above, holders, is_everywhere), key = self._column(path[:-1]), path[-1]
            node = above.below(key)
            if isinstance(key, int):
                values = [h[key] if type(h) is list and len(h) > key else UNSET for h in holders]
            else:
                values = list(map(getattr, holders, repeat(node.attribute), repeat(UNSET)))
            is_everywhere = is_everywhere and above.kinds == {dict} and not node.is_optional
            self._columns[path] = node, values, is_everywhere
        return self._columns[path]


def _spelt(numbers: list[float]) -> list[str]:
    """Return each number's `repr`. msgspec is quicker, and differs only on tiny and huge ones."""
    text = msgspec.json.encode(numbers).decode()
    return list(map(repr, numbers)) if "e" in text or "0.0000" in text else text[1:-1].split(",")


def _coalesced(columns: Iterator[list[Any]], blanks: Sequence[str]) -> list[Any]:
    """Return each row's first value that is no blank. A later column is made only if needed."""
    # Long texts are no blanks, and comparing is quicker than hashing them.
    cleaned = (
        [v if v and (len(v) > _LONGEST_BLANK or v not in blanks) else None for v in column]
        if blanks
        else column
        for column in columns
    )
    values = next(cleaned)
    while None in values and (other := next(cleaned, None)) is not None:
        values = [v if v is not None else o for v, o in zip(values, other, strict=True)]
    return values


def _is_mixed(node: _Node) -> bool:
    return len(node.kinds) > 1 and not node.kinds <= _SCALARS

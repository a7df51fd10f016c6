"""The keys and kinds of value that a source's rows have had so far, as a msgspec type.

Decoding by that type builds nothing that no format looks at, such as a prompt's messages, and
vouches for each column, so that its values need no checking one by one. A row that does not fit
widens the type.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import or_
from types import NoneType
from typing import Annotated, Any, Literal

import msgspec

from substrate_pipeline.logs.paths import FEW_VALUES, MOST_KEYS, SCALARS, Path, Row
from substrate_pipeline.logs.shapes.recognition import Recogniser

_PLAIN_KEY = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]*')
_MOST_PLACES, _LONGEST_TEXT, _LARGEST = 3000, 100, 10**6
_DEEPEST = 20
_Skipped = msgspec.defstruct("Skipped", [], gc=False)
_SOMETHING: dict[type, Any] = {
    str: Annotated[str, msgspec.Meta(min_length=1)],
    int: Annotated[int, msgspec.Meta(ge=1)],
}
_MISFITS = (msgspec.DecodeError, RecursionError, UnicodeError)


class _UnfitError(Exception):
    """A row has too many keys or levels, or odd keys, to be part of a layout."""


@lru_cache(maxsize=2**12)
def attribute_of(key: str) -> str:
    """Return the attribute under which a decoded object has a key's value."""
    return f"_{key.encode().hex()}"


@dataclass(eq=False)
class Node:
    """What has been seen at one place in the rows."""

    kinds: set[type] = field(default_factory=set)
    few: set[str | int] | None = field(default_factory=set)
    """Its texts and whole numbers, while those are few and short."""
    has_nothing: bool = False
    """Whether it has had an empty text, or a whole number below 1, as a failed call may."""
    is_optional: bool = False
    members: dict[str, "Node"] | None = None
    """None if no object was seen here, or if no format looks into it."""
    item: "Node | None" = None
    """None if every list here was empty."""

    def summary(self) -> tuple[object, ...]:
        """Return what changes when a value widens it."""
        return len(self.kinds), self.few and len(self.few), self.has_nothing

    def as_type(self) -> Any:
        """Return the type that takes all that has been seen here, and no other key or kind."""
        kinds: list[Any] = [*self.kinds & SCALARS]
        if self.few:
            kinds = [*{*kinds} - {str, int}, Literal[*self.few]]
        elif not self.has_nothing:
            kinds = [_SOMETHING.get(kind, kind) for kind in kinds]
        if list in self.kinds:
            empty = Annotated[list[None], msgspec.Meta(max_length=0)]
            kinds.append(list[self.item.as_type()] if self.item else empty)  # type: ignore[misc]
        if dict in self.kinds:
            kinds.append(_Skipped if self.members is None else _struct(self.members))
        return reduce(or_, kinds or [NoneType])


def _struct(members: dict[str, Node]) -> type:
    return msgspec.defstruct(
        "Object",
        [
            (
                attribute_of(key),
                it.as_type(),
                msgspec.UNSET if it.is_optional else msgspec.NODEFAULT,
            )
            for key, it in members.items()
        ],
        rename={attribute_of(key): key for key in members},
        kw_only=True,
        forbid_unknown_fields=True,
        gc=False,
    )


class Layout:
    """The layout of a source's rows, which it learns as it decodes them."""

    def __init__(self, recogniser: Recogniser) -> None:
        self.root = Node()
        self._recogniser = recogniser
        self._places = self._changes = 0
        self._decoder = msgspec.json.Decoder(NoneType)

    def decoded(self, rows: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """Return each line or object by the layout, or None if it cannot fit.

        Also return the indexes of those that showed something new.
        """
        decoded, new = self._fitted(rows), list[int]()
        misfits = [] if all(decoded) else [n for n, it in enumerate(decoded) if it is None]
        # Making the type costs more than a few rows do, and less than many.
        for count in (2**power for power in range(len(misfits).bit_length())):
            some = misfits[count - 1 : 2 * count - 1]
            fitted = zip(some, self._fitted([rows[n] for n in some]), strict=True)
            if widening := [n for n, it in fitted if it is None and self._learn(rows[n])]:
                self._decoder = msgspec.json.Decoder(self.root.as_type())
                new += widening
        return self._fitted(rows) if new else decoded, new

    def node(self, path: Path) -> Node:
        """Return what has been seen at a path."""
        node: Any = self.root
        for key in path:
            node = node.item if isinstance(key, int) else node.members[key]
        return node  # type: ignore[no-any-return]

    def _fitted(self, rows: Sequence[Any]) -> list[Any]:
        decoded: list[Any] = []
        each = map(self._decoder.decode if type(rows[0]) is bytes else self._convert, rows)
        while len(decoded) < len(rows):
            try:
                decoded += each
            except _MISFITS:
                decoded.append(None)
        return decoded

    def _convert(self, row: Any) -> Any:
        return msgspec.convert(row, self._decoder.type)

    def _learn(self, row: Any) -> bool:
        """Widen to fit a row as far as that can be done, and return whether anything changed."""
        before = self._changes
        with suppress(*_MISFITS, _UnfitError):
            if type(row := msgspec.json.decode(row) if type(row) is bytes else row) is dict:
                self._widen(self.root, row, ())
        return self._changes > before

    def _widen(self, node: Node, value: Any, path: Path) -> None:
        kind: Any = type(value)
        before = node.summary()
        node.kinds.add(kind)
        if kind is float:
            # Without `int`, msgspec would turn 20 into 20.0.
            node.kinds.add(int)
            node.few = None
        elif kind in (str, int):
            node.has_nothing |= value == "" if kind is str else value < 1
            if node.few is not None and value not in node.few:
                is_few = len(node.few) < FEW_VALUES and _is_short(value)
                node.few = node.few | {value} if is_few else None
        elif kind is list:
            if len(path) > _DEEPEST:
                raise _UnfitError
            for item in value:
                node.item = node.item or Node()
                self._widen(node.item, item, (*path, 0))
        elif kind is dict and (not path or self._recogniser.enters(path, dict)):
            self._widen_members(node, value, path)
        self._changes += node.summary() != before

    def _widen_members(self, node: Node, value: Row, path: Path) -> None:
        is_first = node.members is None
        members = node.members = node.members or {}
        new = [key for key in value if key not in members]
        is_full = len(members) + len(new) > MOST_KEYS or self._places > _MOST_PLACES
        if new and (is_full or not all(map(_PLAIN_KEY.fullmatch, new))):
            raise _UnfitError
        members |= {key: Node(is_optional=not is_first) for key in new}
        self._places += len(new)
        for key, member in members.items():
            if key in value:
                self._widen(member, value[key], (*path, key))
            elif not member.is_optional:
                member.is_optional = True
                self._changes += 1


def _is_short(value: str | int) -> bool:
    if isinstance(value, int):
        return abs(value) < _LARGEST
    return len(value) <= _LONGEST_TEXT and value.isascii()

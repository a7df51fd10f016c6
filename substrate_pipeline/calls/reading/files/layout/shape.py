"""What a log's rows have shown so far, as a msgspec type.

The type skips prompts, and refuses a key or a kind of value that it has not seen, upon which the
shape widens. It does the same with a new string or a longer list, while those are few or short.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from types import NoneType
from typing import Annotated, Any, Literal

import msgspec

from substrate_pipeline.calls.reading.content.values import Keys
from substrate_pipeline.calls.reading.recognition import (
    ITEMS_READ,
    MOST_KEYS,
    Path,
    Recogniser,
    Row,
)

SCALARS = frozenset((str, int, float, bool, NoneType))
ABSENT = ()
"""What a decoded row has for a key that it lacks. It is false, and of no type that JSON has."""
_PLAIN_KEY = re.compile(r'[^"\\\x00-\x1f]*')
_MOST_PLACES, _MOST_TEXTS, _LONGEST_TEXT = 3000, 16, 64
_Skipped = msgspec.defstruct("Skipped", [], gc=False)


class _UnfitError(Exception):
    """A row has too many keys, or odd ones, to be part of a shape."""


@dataclass(eq=False)
class Node:
    """What has been seen at one place in the rows."""

    path: Path
    is_skipped: bool = False
    """Whether it is an item of a list that no format looks into."""
    attribute: str = ""
    kinds: set[type] = field(default_factory=set)
    texts: set[str] | None = field(default_factory=set)
    """Its strings, while they are few and short. Decoding one of those makes no new object."""
    is_optional: bool = False
    members: dict[str, "Node"] | None = None
    """None if no object was seen here, or if no format looks into it."""
    item: "Node | None" = None
    longest: int | None = 0
    """The most items that a list here has had, until that is all that formats may name."""
    is_heeded: bool = True
    """Whether the search may care if it is there."""
    is_tested: bool = False
    """Whether a format's condition may test its value."""

    @property
    def may_differ(self) -> bool:
        """Whether two rows may differ here, or below, in something that the search heeds."""
        return (self.is_optional and self.is_heeded) or self.is_tested or not self.kinds <= SCALARS

    def below(self, key: str | int) -> "Node":
        if isinstance(key, int):
            return self.item or Node((*self.path, key))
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
        kinds: list[Any] = [kind for kind in self.kinds if kind in SCALARS]
        if self.texts:
            kinds[kinds.index(str)] = Literal[*self.texts]
        # Without `int`, msgspec would turn 20 into 20.0.
        kinds += [int] if float in self.kinds else []
        if list in self.kinds:
            items: Any = list[self.item.as_type() if self.item else msgspec.Raw]  # type: ignore[misc]
            kinds.append(Annotated[items, msgspec.Meta(max_length=self.longest)])
        if dict in self.kinds:
            kinds.append(_Skipped if self.members is None else _struct(self.members))
        return reduce(or_, kinds or [NoneType])


def _struct(members: dict[str, Node]) -> type:
    return msgspec.defstruct(
        "Row",
        [
            (node.attribute, node.as_type(), ABSENT if node.is_optional else msgspec.NODEFAULT)
            for node in members.values()
        ],
        rename={node.attribute: key for key, node in members.items()},
        kw_only=True,
        forbid_unknown_fields=True,
        gc=False,
    )


@dataclass
class Gains:
    """What a shape learnt from some lines. It is false if that is nothing."""

    structure: bool = False
    texts: bool = False

    def __bool__(self) -> bool:
        return self.structure or self.texts


class Shape:
    """The keys and kinds of value that a source's rows have had."""

    def __init__(self, recogniser: Recogniser) -> None:
        self.root = Node((), kinds={dict}, members=None)
        self._recogniser = recogniser
        self._places = 0
        self._gains = Gains()
        self.decode: Callable[[bytes], Any] | None = None
        """Raises a DecodeError for a line that does not fit. None until a line was learnt."""

    def learn(self, lines: list[bytes]) -> Gains:
        """Widen to fit these lines, as far as it can."""
        self._gains = gains = Gains()
        widened_for = 0
        for line in lines:
            with suppress(msgspec.DecodeError, RecursionError):
                if gains and self.decode:
                    self.decode(line)
                    continue
            with suppress(msgspec.DecodeError, RecursionError, _UnfitError):
                self._widen(self.root, msgspec.json.decode(line))
            widened_for += bool(gains)
            # Making the type costs more than a few lines do, and less than many.
            if widened_for.bit_count() == 1:
                self.decode = msgspec.json.Decoder(self.root.as_type()).decode
        if gains:
            self.decode = msgspec.json.Decoder(self.root.as_type()).decode
        return gains

    def _widen(self, node: Node, value: Any) -> None:
        kind: Any = type(value)
        self._gains.structure |= kind not in node.kinds
        node.kinds.add(kind)
        if kind is str and node.texts is not None and value not in node.texts:
            is_few = len(node.texts) < _MOST_TEXTS and len(value) <= _LONGEST_TEXT
            node.texts, self._gains.texts = node.texts | {value} if is_few else None, True
        if node.is_skipped or kind in SCALARS:
            return
        is_entered = not node.path or self._recogniser.enters(node.path, kind)
        if kind is list:
            node.item = node.item or self._new_node((*node.path, 0))
            node.item.is_skipped = not is_entered
            if node.longest is not None and len(value) > node.longest:
                longest = self._longest_read(node.path, len(value)) if is_entered else None
                self._gains.structure |= longest != node.longest
                node.longest = longest
            for item in value:
                self._widen(node.item, item)
        elif is_entered:
            self._widen_members(node, value)

    def _longest_read(self, path: Path, length: int) -> int | None:
        if self._recogniser.is_itemised(path):
            # A longer one must not fit, so that the search reads all its items.
            return min(length, ITEMS_READ)
        return length if length < self._recogniser.items_named(path) else None

    def _new_node(self, path: Path) -> Node:
        # Spans and exchanges are known by the keys at a row's top, and just below it.
        is_near_the_top = path[:-1] in ((), ("request",), ("response",))
        is_heeded = is_near_the_top or self._recogniser.is_named(path)
        return Node(path, is_heeded=is_heeded, is_tested=self._recogniser.is_tested(path))

    def _widen_members(self, node: Node, value: Row) -> None:
        is_first = node.members is None
        members = node.members = node.members or {}
        self._gains.structure |= is_first
        new = [key for key in value if key not in members]
        is_full = len(members) + len(new) > MOST_KEYS or self._places > _MOST_PLACES
        if new and (is_full or not all(map(_PLAIN_KEY.fullmatch, new))):
            raise _UnfitError
        for key in new:
            members[key] = member = self._new_node((*node.path, key))
            member.attribute, member.is_optional = sys.intern(f"_{len(members)}"), not is_first
            self._places += 1
            self._gains.structure = True
        for key, member in members.items():
            if key in value:
                self._widen(member, value[key])
            elif not member.is_optional:
                member.is_optional = self._gains.structure = True

"""Writes the function that picks the structure and the needed values out of decoded rows.

Each row is then dropped while it is still in the processor's cache. For rows with a `model`, and
at times a `usage` with a count in it, the function is:

    def pick(rows, values):
        for v0 in rows:
            v1 = v0._2
            values += (v1 is ABSENT, v0._1, (v1._1 if v1 else None))

It names only the shape's own attributes, so nothing from a log becomes code.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import islice
from types import NoneType
from typing import Any, NamedTuple

import msgspec

from substrate_pipeline.calls.reading.files.layout.shape import ABSENT, SCALARS, Node, Shape
from substrate_pipeline.calls.reading.recognition import Path, Recogniser


class Picked(NamedTuple):
    """What some lines hold. Each column has a value for each line that fits the shape."""

    marks: list[list[Any]]
    """A column for each thing in which the rows' structures may differ, if the search heeds it."""
    values: dict[Path, list[Any]]
    left: list[int]
    """The indexes of the lines that do not fit."""


class Picker:
    """Picks from the rows of a shape, until its structure widens."""

    def __init__(self, shape: Shape, recogniser: Recogniser) -> None:
        self._shape, self._recogniser = shape, recogniser
        self._variables: dict[Path, str] = {(): "v0"}
        self._statements: list[str] = []
        self._marks: list[str] = []
        self._paths: dict[Path, str] = {}
        self.tested: list[Path] = []
        """The paths whose values may decide a row's format."""
        self._mark(())
        self.add(self.tested)

    def add(self, paths: Iterable[Path]) -> None:
        """Pick the values at these paths too. Anything but a scalar gives None."""
        self._paths |= {path: self._scalar(path) for path in paths}
        # Rows are counted by their values, so each must give some.
        values = [*self._marks, *self._paths.values()] or ["None"]
        body = "\n  ".join([*self._statements, f"values += ({', '.join(values)},)"])
        names: dict[str, Any] = {"ABSENT": ABSENT, "SCALARS": SCALARS}
        exec(f"def pick(rows, values):\n for v0 in rows:\n  {body}", names)
        self._pick, self._width = names["pick"], len(values)

    def pick(self, lines: list[bytes]) -> Picked:
        """Decode the lines that fit the shape, and return what they hold as columns."""
        if self._shape.decode is None:
            return Picked([], {}, list(range(len(lines))))
        values: list[Any] = []
        left: list[int] = []
        rows = map(self._shape.decode, lines)
        while len(values) // self._width + len(left) < len(lines):
            try:
                self._pick(rows, values)
            except (msgspec.DecodeError, RecursionError):
                left.append(len(values) // self._width + len(left))
        columns = (values[start :: self._width] for start in range(self._width))
        marks = list(islice(columns, len(self._marks)))
        return Picked(marks, dict(zip(self._paths, columns, strict=False)), left)

    def node(self, path: Path) -> Node:
        """Return what has been seen at a path."""
        return reduce(Node.below, path, self._shape.root)

    def _mark(self, path: Path) -> None:
        """Add the marks and the tested paths at and below a path."""
        node = self.node(path)
        if len(node.kinds) > 1 and not node.kinds <= SCALARS:
            self._marks.append(f"type({self._variable(path)})")
        elif node.is_optional or (path and isinstance(path[-1], int)):
            self._marks.append(f"{self._variable(path)} is ABSENT")
        if node.is_tested and node.kinds & SCALARS:
            self.tested.append(path)
        for key, member in (node.members or {}).items():
            if member.may_differ:
                self._mark((*path, key))
        if node.item and not node.item.kinds <= SCALARS:
            items = self._variable(path)
            self._marks.append(
                f"type({items}) is list and not SCALARS.issuperset(map(type, {items}))"
                if node.item.kinds & SCALARS
                else f"not {items}"
            )
        if node.item and not node.item.is_skipped:
            named = self._recogniser.items_named(path)
            for index in range(named if node.longest is None else node.longest):
                self._mark((*path, index))

    def _scalar(self, path: Path) -> str:
        if not self.node(path).kinds <= SCALARS:
            return "({0} if type({0}) in SCALARS else None)".format(self._variable(path))
        if self.node(path).is_optional:
            return "(None if {0} is ABSENT else {0})".format(self._variable(path))
        return self._value(path, otherwise="None")

    def _variable(self, path: Path) -> str:
        if path not in self._variables:
            value = self._value(path, otherwise="ABSENT")
            self._variables[path] = variable = f"v{len(self._variables)}"
            self._statements.append(f"{variable} = {value}")
        return self._variables[path]

    def _value(self, path: Path, otherwise: str) -> str:
        """Return an expression for the value at a path, or for `otherwise` if nothing holds it."""
        holder, kinds = self._variable(path[:-1]), self.node(path[:-1]).kinds
        if isinstance(index := path[-1], int):
            has_it = holder if index == 0 else f"{holder} and len({holder}) > {index}"
            is_list = "" if kinds <= {list, NoneType} else f"type({holder}) is list and "
            return f"({holder}[{index}] if {is_list}{has_it} else {otherwise})"
        attribute = self.node(path).attribute
        if len(path) == 1:
            return f"{holder}.{attribute}"
        if kinds <= {dict, NoneType}:
            return f"({holder}.{attribute} if {holder} else {otherwise})"
        return f"getattr({holder}, '{attribute}', {otherwise})"

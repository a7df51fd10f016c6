"""Writes the function that picks, from a decoded row, its structure and the values that are needed.

Each row is then dropped while it is still in the processor's cache. For rows with a `model`, and
at times a `usage` with a count in it, the function is:

    def pick(v0):
        v1 = v0._2
        return v1 is ABSENT, v0._1, (v1._1 if v1 else None)

It names only the shape's own attributes, so nothing from a log becomes code.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from types import NoneType
from typing import Any

from substrate_pipeline.calls.reading.files.layout.shape import ABSENT, SCALARS, Node
from substrate_pipeline.calls.reading.recognition import Path, Recogniser


class Picker:
    """Picks from the rows of one shape."""

    def __init__(self, root: Node, recogniser: Recogniser) -> None:
        self._root, self._recogniser = root, recogniser
        self._variables: dict[Path, str] = {(): "v0"}
        self._statements: list[str] = []
        self.marks: list[str] = []
        """What `pick` gives first: the things in a row's structure that the search heeds."""
        self.paths: dict[Path, str] = {}
        """The paths whose values it gives next, each with its expression."""
        self.tested: list[Path] = []
        """Those of the paths whose values may decide a row's format."""
        self.pick: Callable[[Any], tuple[Any, ...]]
        self._mark(())
        self.add(self.tested)

    def add(self, paths: Iterable[Path]) -> None:
        """Pick the values at these paths too. Anything but a scalar gives None."""
        self.paths |= {path: self._scalar(path) for path in paths}
        result = "".join(f"{each}, " for each in (*self.marks, *self.paths.values()))
        names: dict[str, Any] = {"ABSENT": ABSENT, "SCALARS": SCALARS}
        exec("\n    ".join(["def pick(v0):", *self._statements, f"return ({result})"]), names)
        self.pick = names["pick"]

    def node(self, path: Path) -> Node:
        """Return what has been seen at a path."""
        return reduce(Node.below, path, self._root)

    def _mark(self, path: Path) -> None:
        """Add the marks and the tested paths at and below a path."""
        node = self.node(path)
        if len(node.kinds) > 1 and not node.kinds <= SCALARS:
            self.marks.append(f"type({self._variable(path)})")
        elif node.is_optional or (path and isinstance(path[-1], int)):
            self.marks.append(f"{self._variable(path)} is ABSENT")
        if node.is_tested and node.kinds & SCALARS:
            self.tested.append(path)
        for key, member in (node.members or {}).items():
            if member.may_differ:
                self._mark((*path, key))
        if node.item and not node.item.kinds <= SCALARS:
            items = self._variable(path)
            self.marks.append(
                f"type({items}) is list and not SCALARS.issuperset(map(type, {items}))"
                if node.item.kinds & SCALARS
                else f"not {items}"
            )
        if node.item and not node.item.is_skipped:
            for index in range(self._recogniser.items_named(path)):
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

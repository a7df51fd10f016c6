"""Builds values from YAML within limits, and leaves what each value means to the caller.

PyYAML's own loader gives no lines, recurses without a limit, and lets aliases multiply.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml

from substrate_pipeline.base.errors import InputError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Node(NamedTuple):
    """A value, with the parser's event that starts it. That may be an alias."""

    event: Any
    value: Any

    @property
    def line(self) -> int:
        """The line on which it starts."""
        return int(self.event.start_mark.line) + 1


class Limit(NamedTuple):
    """The most that is allowed, and the problem of a text that has more."""

    most: int
    problem: str


Build = Callable[[Any, list[Node]], Any]
"""Returns the value for an event, given the nodes inside it. An object's keys and values alternate.

It is given an alias only if no complete anchor of that name comes before it.
"""


def yaml_documents(
    text: str | bytes,
    file: object,
    build: Build,
    depth: Limit,
    aliases: Limit,
    size_of: Callable[[str], int] = lambda scalar: 1,
) -> Iterator[Node]:
    """Yield each document. Raise `InputError` past a limit, and `YAMLError` for invalid text.

    `aliases` limits the total size of what aliases repeat.
    """
    anchors: dict[str | None, tuple[Any, int]] = {}
    open_ones: list[tuple[Any, list[Node], int]] = []
    size = repeated = 0
    event: Any
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.ScalarEvent):
            value, its_size = build(event, []), size_of(event.value)
            size += its_size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_ones.append((event, [], size))
            size += 1
            if len(open_ones) > depth.most:
                raise InputError(depth.problem, file, Node(event, None).line)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            event, inside, size_before = open_ones.pop()
            value, its_size = build(event, inside), size - size_before
        elif isinstance(event, yaml.AliasEvent):
            value, its_size = anchors.get(event.anchor) or (build(event, []), 0)
            size, repeated = size + its_size, repeated + its_size
            if repeated > aliases.most:
                raise InputError(aliases.problem, file, Node(event, None).line)
        else:
            continue
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            anchors[event.anchor] = value, its_size
        if open_ones:
            open_ones[-1][1].append(Node(event, value))
        else:
            yield Node(event, value)

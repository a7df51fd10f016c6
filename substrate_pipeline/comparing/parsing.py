"""JSON or YAML text as a tree of dicts, lists, text, booleans and nulls, within stated limits."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from substrate_pipeline.comparing.text.json_lines import JsonLines, JsonPath
from substrate_pipeline.comparing.values import Number, levels
from substrate_pipeline.errors import InputError
from substrate_pipeline.files import parse_json

ENDINGS = (".json", ".yaml", ".yml")
MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 64
YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
MAX_ALIASED_VALUES = 100_000

_TOO_DEEP = f"nested more than the limit of {MAX_DEPTH} levels deep"
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_YAML_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_YAML_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_STANDARD_TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True)
class Parsed:
    """What a file holds."""

    value: Any
    line: Callable[[JsonPath], int]
    repeated: list[tuple[str, int]]
    """Each key that its object already had, with its line. The last one's value counts."""

    @cached_property
    def levels(self) -> list[list[Any]]:
        """All its parts, by their depth."""
        return list(levels(self.value))


def parse_document(text: str, file: object) -> Parsed:
    """Parse an object or a list."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"longer than the limit of {MAX_CHARACTERS:,} characters", file)
    if not text.strip():
        raise InputError("the file is empty", file)
    if text.lstrip().startswith("```"):
        raise InputError("is wrapped in a Markdown fence; remove the lines with ```", file, 1)
    parsed = _json(text, file) if is_json(text, file) else _yaml(text, file)
    if not isinstance(parsed.value, dict | list):
        raise InputError("holds no JSON or YAML object or list", file)
    if len(parsed.levels) > MAX_DEPTH + 1:
        raise InputError(_TOO_DEEP, file)
    return parsed


def is_json(text: str, file: object) -> bool:
    """Return whether a file is read as JSON. One with neither ending is, if its text starts so."""
    name = str(file).lower()
    return name.endswith(".json") or (not name.endswith(ENDINGS) and text.lstrip()[:1] in "{[")


def _json(text: str, file: object) -> Parsed:
    # Half of a surrogate pair is valid JSON, but can be neither printed nor stored.
    if "\\u" in text:
        text = _ESCAPE.sub(lambda found: r"\ufffd" if found[1] else found[0], text)
    has_repeats = False

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal has_repeats
        if len(made := dict(pairs)) < len(pairs):
            has_repeats = True
        return made

    numbers = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), Number)
    value = parse_json(text, file, object_pairs_hook=as_dict, **numbers)
    lines = JsonLines(text, has_repeats=has_repeats)
    return Parsed(value, lines.line, list(lines.repeated_keys()) if has_repeats else [])


@dataclass(slots=True)
class _Open:
    """A YAML object or list whose end has not come yet."""

    value: Any
    start: Any
    values_before: int
    key: tuple[str, int] | None = None
    merged: list[Any] = field(default_factory=list)


class _YamlTree:
    """Builds a tree from the parser's events, so that no tag is ever acted on."""

    def __init__(self, file: object) -> None:
        self.file = file
        self.documents: list[Any] = []
        self.lines: dict[int, dict[str | int, int]] = {}
        """For the id of each object and list, the lines of its members."""
        self.repeated: list[tuple[str, int]] = []
        self._open = [_Open(self.documents, None, 0)]
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = self._aliased = 0

    def take(self, event: Any) -> None:
        """Add one event to the tree."""
        line = event.start_mark.line + 1
        if (getattr(event, "tag", None) or "").startswith(f"{_STANDARD_TAG}python"):
            raise InputError("has a tag that asks to run Python", self.file, line)
        if isinstance(event, yaml.ScalarEvent):
            self._values += 1
            is_key = isinstance(self._open[-1].value, dict) and self._open[-1].key is None
            self._add(event.value if is_key else _scalar(event), event, 1)
        elif isinstance(event, yaml.AliasEvent):
            self._alias(str(event.anchor), line)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) > MAX_DEPTH:
                raise InputError(_TOO_DEEP, self.file, line)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self.lines[id(empty)] = {}
            self._open.append(_Open(empty, event, self._values))
            self._values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close(self._open.pop())

    def _alias(self, name: str, line: int) -> None:
        if name not in self._anchors:
            raise InputError(f"invalid YAML: `*{name}` follows no whole anchor", self.file, line)
        value, size = self._anchors[name]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            problem = f"its aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values"
            raise InputError(problem, self.file, line)
        self._place(value, line)

    def _close(self, done: _Open) -> None:
        value = done.value
        for other in done.merged:
            for key in other:
                if key not in value:
                    value[key] = other[key]
                    self.lines[id(value)][key] = self.lines[id(other)][key]
        if tag := _own_tag(done.start):
            value = {tag: value}
            self.lines[id(value)] = {tag: done.start.start_mark.line + 1}
        self._add(value, done.start, self._values - done.values_before)

    def _add(self, value: Any, event: Any, size: int) -> None:
        if event.anchor:
            self._anchors[event.anchor] = value, size
        self._place(value, event.start_mark.line + 1)

    def _place(self, value: Any, line: int) -> None:
        parent = self._open[-1]
        lines = self.lines.setdefault(id(parent.value), {})
        if isinstance(parent.value, list):
            if value is not None or parent.value is not self.documents:
                lines[len(parent.value)] = line
                parent.value.append(value)
        elif parent.key is None:
            parent.key = str(value) if isinstance(value, str) else json.dumps(value), line
        else:
            (key, line), parent.key = parent.key, None
            others = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(other, dict) for other in others):
                parent.merged += others
                return
            if key in parent.value:
                self.repeated.append((key, line))
            parent.value[key], lines[key] = value, line


def _yaml(text: str, file: object) -> Parsed:
    tree = _YamlTree(file)
    try:
        for event in yaml.parse(text, YAML_LOADER):
            tree.take(event)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
        raise InputError(f"invalid YAML: {problem}", file, mark and mark.line + 1) from None
    root = tree.documents if len(tree.documents) > 1 else next(iter(tree.documents), None)

    def line(path: JsonPath) -> int:
        found, value = 1, root
        for step in path:
            found, value = tree.lines[id(value)][step], value[step]  # type: ignore[index]
        return found

    return Parsed(root, line, tree.repeated)


def _scalar(event: Any) -> Any:
    text: str = event.value
    if tag := _own_tag(event):
        return f"{tag} {text}"
    if event.style:
        return text
    return Number(text) if _YAML_NUMBER.fullmatch(text) else _YAML_WORDS.get(text.lower(), text)


def _own_tag(event: Any) -> str | None:
    """Return a tag such as CloudFormation's `!Ref`, which is part of what a value says."""
    tag: str = event.tag or "!"
    return None if tag == "!" or tag.startswith(_STANDARD_TAG) else tag

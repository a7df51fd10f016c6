"""JSON or YAML text as a tree of dicts, lists, text, booleans and nulls, within stated limits."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter
from typing import Any

import yaml

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import parse_json
from substrate_pipeline.base.yaml_trees import Build, Limit, Node, yaml_documents
from substrate_pipeline.comparing.text.json_lines import JsonPath, json_lines
from substrate_pipeline.comparing.values import Number, levels, value_at

ENDINGS = (".json", ".yaml", ".yml")
MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 64
MAX_ALIASED_VALUES = 100_000

_DEPTH = Limit(MAX_DEPTH, f"nested more than the limit of {MAX_DEPTH} levels deep")
_ALIASES = Limit(
    MAX_ALIASED_VALUES,
    f"its aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values",
)
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_YAML_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_YAML_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_STANDARD_TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True)
class Parsed:
    """What a file holds."""

    value: Any
    line: Callable[[JsonPath], int]
    repeated: Callable[[], list[tuple[str, int]]]
    """Gives each key that its object already had, with its line. The last one's value counts."""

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
        raise InputError(_DEPTH.problem, file)
    return parsed


def is_json(text: str, file: object) -> bool:
    """Return whether a file is read as JSON. One with neither ending is, if its text starts so."""
    name = str(file).lower()
    return name.endswith(".json") or (not name.endswith(ENDINGS) and text.lstrip()[:1] in "{[")


def _json(text: str, file: object) -> Parsed:
    # Half of a surrogate pair is valid JSON, but can be neither printed nor stored.
    if "\\u" in text:
        text = _ESCAPE.sub(lambda found: r"\ufffd" if found[1] else found[0], text)
    value = parse_json(text, file, parse_int=Number, parse_float=Number, parse_constant=Number)
    # An old version's lines are never needed, so they are found only on demand.
    found = cache(lambda: json_lines(text))
    return Parsed(value, lambda path: found().line(path), lambda: found().repeated)


def yaml_nodes(text: str, file: object, build: Build) -> list[Node]:
    """Return the documents of a YAML file, with the values that `build` makes of them."""
    try:
        return list(yaml_documents(text, file, build, _DEPTH, _ALIASES))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
        raise InputError(f"invalid YAML: {problem}", file, mark and mark.line + 1) from None


def _yaml(text: str, file: object) -> Parsed:
    tree = _YamlTree(file)
    documents = [node for node in yaml_nodes(text, file, tree.build) if node.value is not None]
    root = documents[0].value if len(documents) == 1 else tree.listed(documents) or None

    def line(path: JsonPath) -> int:
        return tree.lines[id(value_at(root, path[:-1]))][path[-1]] if path else 1

    return Parsed(root, line, lambda: sorted(tree.repeated, key=itemgetter(1)))


class _YamlTree:
    """Builds the values of a YAML file as they are written, and never acts on a tag."""

    def __init__(self, file: object) -> None:
        self.file = file
        self.lines: dict[int, dict[str | int, int]] = {}
        """For the id of each object and list, the lines of its members."""
        self.repeated: list[tuple[str, int]] = []

    def build(self, event: Any, inside: list[Node]) -> Any:
        """Return the value that starts with this event."""
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            problem = f"invalid YAML: `*{event.anchor}` follows no whole anchor"
            raise InputError(problem, self.file, line)
        if (event.tag or "").startswith(f"{_STANDARD_TAG}python"):
            raise InputError("has a tag that asks to run Python", self.file, line)
        if isinstance(event, yaml.ScalarEvent):
            return _scalar(event)
        is_object = isinstance(event, yaml.MappingStartEvent)
        value = self._object(inside) if is_object else self.listed(inside)
        if tag := _own_tag(event):
            value = {tag: value}
            self.lines[id(value)] = {tag: line}
        return value

    def listed(self, items: list[Node]) -> list[Any]:
        """Return the list that has these items."""
        made = [item.value for item in items]
        self.lines[id(made)] = {index: item.line for index, item in enumerate(items)}
        return made

    def _object(self, inside: list[Node]) -> dict[str, Any]:
        made: dict[str, Any] = {}
        lines = self.lines[id(made)] = {}
        merged = []
        for key, (_, value) in zip(inside[::2], inside[1::2], strict=True):
            name, others = _key(key), value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(other, dict) for other in others):
                merged += others
                continue
            if name in made:
                self.repeated.append((name, key.line))
            made[name], lines[name] = value, key.line
        for other in merged:
            for name in (name for name in other if name not in made):
                made[name], lines[name] = other[name], self.lines[id(other)][name]
        return made


def _key(node: Node) -> str:
    if isinstance(node.event, yaml.ScalarEvent):
        return str(node.event.value)
    return str(node.value) if isinstance(node.value, str) else json.dumps(node.value)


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

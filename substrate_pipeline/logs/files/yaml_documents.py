"""Reads YAML, such as a cassette. Each document counts as one line."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.logs.files.documents import read_whole
from substrate_pipeline.logs.files.rows import Place, Rows
from substrate_pipeline.logs.json_values import JSON_STRING, TOO_DEEP, LimitError

_DEEPEST = 500
_NULLS = ("", "~", "null", "Null", "NULL")
_LITERAL = r"true|false|-?(?:0|[1-9][0-9]{0,39})(?:\.[0-9]{1,39})?(?:e[-+][0-9]{1,3})?"
_IS_LITERAL = re.compile(_LITERAL).fullmatch
_STRING_OR_LITERAL = re.compile(f"{JSON_STRING.pattern}|({_LITERAL})")


def read_yaml(stream: BinaryIO) -> Iterator[Rows]:
    """Yield the rows of a YAML file. Its tags run nothing."""
    import yaml

    data, rows, line = read_whole(stream), Rows(), 1
    try:
        for value, lines in _documents(data):
            line = lines.get(id(value), 1)
            if type(value) in (dict, list):
                text = _with_literals_quoted(json.dumps(value, default=bytes.hex))
                rows.add(
                    value, text, Place(line, object_lines=lines, as_keyed=_with_literals_quoted)
                )
    except (yaml.YAMLError, InputError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        why = error if isinstance(error, LimitError) else getattr(error, "problem", "not text")
        rows.reject(mark.line + 1 if mark else line, f"invalid YAML: {why}", "")
    yield rows


def _documents(data: bytes) -> Iterator[tuple[Any, dict[int, int]]]:
    """Yield each document, with the line of each object in it by its `id`."""
    import yaml

    from substrate_pipeline.base.yaml_trees import Limit, Node, yaml_documents

    lines: dict[int, int] = {}

    def build(event: Any, inside: list[Node]) -> Any:
        values = [node.value for node in inside]
        if isinstance(event, yaml.MappingStartEvent):
            made = dict(zip(map(_key, values[::2]), values[1::2], strict=True))
            lines[id(made)] = Node(event, made).line
            return made
        if isinstance(event, yaml.ScalarEvent):
            return _scalar(event)
        return None if isinstance(event, yaml.AliasEvent) else values

    depth = Limit(_DEEPEST, TOO_DEEP)
    aliases = Limit(10 * len(data), "its aliases repeat more than ten times its size")
    for node in yaml_documents(data, None, build, depth, aliases, lambda text: 1 + len(text)):
        yield node.value, lines


def _scalar(event: Any) -> Any:
    if event.tag and event.tag.endswith("binary"):
        return base64.b64decode(event.value)
    text, is_plain = event.value, event.implicit[0]
    if is_plain and text in _NULLS:
        return None
    if not (is_plain and _IS_LITERAL(text)):
        return text
    # A schema needs its numbers and truths. A version such as `1.10` must keep its spelling.
    value = json.loads(text)
    return value if _in_yaml(json.dumps(value)) == text else text


def _in_yaml(literal: str) -> str:
    """Respell a JSON number or truth. YAML's writers put a point before an exponent."""
    return literal if "." in literal else literal.replace("e-", ".0e-").replace("e+", ".0e+")


def _key(value: Any) -> str:
    return _in_yaml(json.dumps(value)) if type(value) in (bool, float) else str(value)


def _with_literals_quoted(text: str) -> str:
    """Return JSON with each number and truth in quotes. Stored keys of YAML rows hash that."""
    return _STRING_OR_LITERAL.sub(
        lambda found: f'"{_in_yaml(found[1])}"' if found[1] else found[0], text
    )

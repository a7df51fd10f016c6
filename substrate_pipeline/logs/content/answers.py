"""What a call said: its text and its tool calls, in any API's shape, whole or in pieces."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from substrate_pipeline.logs.json_values import is_valid, parse
from substrate_pipeline.logs.paths import Row, spelling

# All keys are as `spelling` gives them.
_TEXTS = frozenset(("content", "text", "response", "output", "completion"))
_FIRST_ONLY = frozenset(("choices", "candidates", "genai.output.messages"))
_WAYS = {
    *("message", "delta", "start", "contentblock", "parts", "toolcalls", "invalidtoolcalls"),
    *("function", "functioncall", "tooluse"),
}
KEYS = _TEXTS | _FIRST_ONLY | _WAYS | {"index", "contentblockindex"}
"""The keys that lead from a response to its answer."""
_ARGUMENTS = ("arguments", "args", "input", "partial_json")
# The server runs these tools itself, their input is free text, or they are no part of the answer.
_OTHER_PARTS = ("server_", "mcp_", "custom", "builtin", "thinking", "reasoning", "refusal")
_DEEPEST = 9


@dataclass(slots=True)
class ToolCall:
    """A tool call, or one piece of it. Only its first piece is sure to have the name."""

    name: str | None
    arguments: Any
    """JSON text, or an object if the API has parsed it."""
    index: object = None

    def comparable(self) -> Any:
        """Return the arguments in a form that spacing and the order of keys do not change."""
        value = self.arguments or {}
        try:
            value = parse(value) if type(value) is str else value
        except ValueError:
            return value
        return (
            [(key, value[key]) for key in sorted(value, key=str)] if type(value) is dict else value
        )


@dataclass(slots=True)
class Said:
    """An answer, or the part of it that one row of a stream holds."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    lacks_start: bool = False

    def whole_calls(self) -> list[ToolCall]:
        """Return the tool calls, with their pieces joined. One without its start is left out."""
        if len(self.calls) < 2:
            return [call for call in self.calls if call.name]
        calls: list[tuple[ToolCall, list[str]]] = []
        latest: dict[object, list[str]] = {}
        for piece in self.calls:
            texts, is_text = latest.get(piece.index), type(piece.arguments) is str
            # Some servers repeat the name in each piece, and some give all calls one index.
            if piece.name and (piece.index is None or not texts or _is_whole(texts)):
                calls.append((piece, []))
                texts = latest[piece.index] = latest[None] = calls[-1][1]
            if texts is not None and is_text:
                texts.append(piece.arguments)
        return [ToolCall(first.name, "".join(texts) or first.arguments) for first, texts in calls]


def _is_whole(texts: list[str]) -> bool:
    return texts[-1].rstrip().endswith("}") and is_valid("".join(texts))


def joined(pieces: Iterable[Said], *, lacks_start: bool) -> Said:
    """Return the answer that the rows of a stream make."""
    pieces = list(pieces)
    calls = [call for piece in pieces for call in piece.calls]
    return Said("".join(piece.text for piece in pieces), calls, lacks_start)


def said_in(response: Row) -> Said | None:
    """Return the first answer in a response, or None if it holds nothing of one."""
    said = Said()
    _walk(response, said, None, 0)
    return said if said.text or said.calls or said.lacks_start else None


class _Keys(NamedTuple):
    """Those of an object's keys that matter."""

    ways: list[tuple[str, str]]
    """The ones among `KEYS`, each with its spelling."""
    arguments: list[str]
    index_key: str | None
    may_be_other: bool


@lru_cache(maxsize=2**10)
def _keys_of(keys: tuple[str, ...]) -> _Keys:
    return _Keys(
        [(key, spelling(key)) for key in keys if spelling(key) in KEYS],
        [key for key in _ARGUMENTS if key in keys],
        next((key for key in ("index", "contentBlockIndex") if key in keys), None),
        any(key in keys for key in ("type", "part_kind", "thought")),
    )


def _walk(part: Row, said: Said, index: object, depth: int) -> None:
    ways, arguments, index_key, may_be_other = _keys_of(tuple(part))
    if may_be_other and depth:
        kind = part.get("type") or part.get("part_kind")
        if part.get("thought") or (type(kind) is str and kind.startswith(_OTHER_PARTS)):
            return
    if index_key and type(part[index_key]) is int:
        index = part[index_key]
    for key in arguments if depth else ():
        name = part.get("name") or part.get("tool_name")
        if type(name) is str or type(part[key]) is str:
            said.calls.append(ToolCall(name if type(name) is str else None, part[key], index))
            return
    for key, spelt in ways:
        if not (value := part[key]):
            continue
        if (kind := type(value)) is str:
            said.text += value if spelt in _TEXTS else ""
        elif (kind is dict or kind is list) and depth < _DEEPEST:
            if spelt == "delta" and "role" not in value:
                said.lacks_start = True
            # A choice's index is not that of the tool calls in it.
            inherited = None if spelt == "message" and depth else index
            for item in (value,) if kind is dict else value[:1] if spelt in _FIRST_ONLY else value:
                if type(item) is dict:
                    _walk(item, said, inherited, depth + 1)

"""What a request to the stand-in asks for, and a text that would satisfy it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from substrate_pipeline.replay.apis import APIS, Api, Json

_PROSE = "This is the stand-in's answer."
_DEEPEST_SCHEMA, _MOST_ITEMS = 8, 10
_SCALARS = {"integer": 1, "number": 1, "boolean": True, "null": None}
_FORMATS = {"date": "2026-01-01", "date-time": "2026-01-01T00:00:00Z"}
_PROMPTS = ("messages", "input", "contents", "system", "instructions", "tools", "temperature")
_TOOL_SCHEMAS = ("parameters", "input_schema", "parameters_json_schema")
_FORCED_TOOL = (
    *("tool_choice.function.name", "tool_choice.name"),
    "tool_config.function_calling_config.allowed_function_names.0",
)
_TOOL_MODE = ("tool_choice.type", "tool_config.function_calling_config.mode", "tool_choice")


@dataclass(frozen=True)
class Asked:
    """One request, as far as the stand-in needs to know it."""

    api: Api
    body: Json
    model: str | None
    deployment: str
    """Whatever the client put between the stand-in's address and the API's own path."""
    is_streamed: bool

    @property
    def max_tokens(self) -> int | None:
        """Its budget of output tokens, if it has one that can be."""
        budget = first_at(self.body, *self.api.budget)
        is_a_number = isinstance(budget, int | float) and 0 <= budget <= 10**12
        return int(budget) if is_a_number else None

    @property
    def prompt_hash(self) -> int:
        """A hash that shows whether a retry was changed in more than its model and budget."""
        return hash(json.dumps([*map(self.body.get, _PROMPTS)]))

    @property
    def needs_a_tool_call(self) -> bool:
        """Whether the model is not allowed to answer with text."""
        return str(first_at(self.body, *_TOOL_MODE)).lower() in (
            "required",
            "any",
            "function",
            "tool",
        )

    def tool_call(self) -> tuple[str, str] | None:
        """Return the name of a tool that it offers, and arguments that fit, if it offers any."""
        offered = first_at(self.body, "tools.0.function_declarations", "tools")
        tools = [first_at(it, "function") or it for it in offered] if type(offered) is list else []
        named = {it["name"]: it for it in tools if isinstance(first_at(it, "name"), str)}
        name = str(first_at(self.body, *_FORCED_TOOL) or next(iter(named), None))
        return (
            (name, _example_text(first_at(named[name], *_TOOL_SCHEMAS))) if name in named else None
        )

    def text(self) -> str:
        """Return an answer: JSON that fits if JSON is asked for, and otherwise a sentence."""
        schema = first_at(self.body, *self.api.json_schema)
        is_json = schema or "json" in str(first_at(self.body, *self.api.json_mode))
        return _example_text(schema) if is_json else _PROSE


def read_request(path: str, content: bytes) -> Asked | None:
    """Return what is asked for, or None if this is no call that the stand-in knows."""
    for api in APIS:
        if found := re.fullmatch(rf"(?P<before>.*?)(?:/v1\w*)?{api.url}/?", path):
            with suppress(ValueError, RecursionError):
                if isinstance(body := json.loads(content), dict):
                    in_url = found.groupdict()
                    model = in_url.get("model") or body.get("model")
                    is_streamed = bool(in_url.get("stream") or body.get("stream"))
                    model = model.encode(errors="replace").decode() if type(model) is str else None
                    return Asked(api, body, model, in_url["before"], is_streamed)
    return None


def first_at(document: Any, *paths: str) -> Any:
    """Return the first value found at these paths. A key may also be in camel case."""
    for path in paths:
        value = document
        for key in path.split("."):
            if isinstance(value, dict):
                value = value.get(key, value.get(re.sub("_(.)", lambda m: m[1].upper(), key)))
            else:
                value = next(iter(value), None) if key == "0" and type(value) is list else None
        if value is not None:
            return value
    return None


def _example_text(schema: Any) -> str:
    # A provider would refuse a malformed schema. Here it only gets an answer that does not fit.
    with suppress(TypeError, AttributeError, LookupError, ValueError):
        return json.dumps(_example(schema, schema, 0))
    return "{}"


def _example(schema: Any, root: Mapping[str, Any], depth: int) -> Any:
    """Return a small value with the types and keys that a JSON Schema describes."""
    if depth > _DEEPEST_SCHEMA:
        return None
    if "$ref" in schema:
        return _example(
            first_at(root, ".".join(schema["$ref"].split("/")[1:])) or root, root, depth + 1
        )
    if choice := first_at(schema, "anyOf.0", "oneOf.0", "allOf.0"):
        return _example(choice, root, depth + 1)
    if (fixed := first_at(schema, "const", "enum.0")) is not None:
        return fixed
    kind = (first_at(schema, "type.0", "type") or "object").lower()
    if kind == "object":
        fields = schema.get("properties", {})
        return {name: _example(field, root, depth + 1) for name, field in fields.items()}
    if kind == "array":
        count = min(int(schema.get("minItems", 0)), _MOST_ITEMS)
        return [_example(schema.get("items", {}), root, depth + 1) for _ in range(count)]
    if kind == "string":
        return _FORMATS.get(schema.get("format"), "text")
    return schema.get("minimum", _SCALARS[kind])

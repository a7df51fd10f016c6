"""What a call sent: enough to tell a repeat of it, and the shapes that its answer must have."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from substrate_pipeline.calls.reading.content.values import (
    Keys,
    as_bytes,
    hash_of_bytes,
    hash_of_value,
    is_hidden,
    object_with,
    parsed,
    setting,
)
from substrate_pipeline.calls.reading.recognition import Row, spelling

# All keys are as `spelling` gives them.
_HOLDERS = {
    *("request", "requestbody", "body", "json", "params", "kwargs", "inputs", "input"),
    *("input.value", "inputbodyjson", "extra", "modelparameters", "invocationparams"),
    *("llm.invocationparameters", "config", "generationconfig", "inferenceconfig", "options"),
}
_PROMPTS = frozenset(("messages", "contents", "prompt", "input", "genai.input.messages"))
_TOOLS = ("tools", "functions", "toolconfig", "genai.tool.definitions")
_FORMATS = ("responseformat", "text", "outputconfig", "outputformat", "format")
_TEMPERATURES = ("temperature", "genai.request.temperature")
_SETTINGS = frozenset((*_TOOLS, *_TEMPERATURES, "responseformat", "system", "seed", "text"))
KEYS = _HOLDERS | _PROMPTS | _SETTINGS
"""The keys that may hold some of a request, beside a response or around it."""
# These differ between two sendings of one request, or are compared by themselves.
_VOLATILE = {
    *("model", "maxtokens", "maxcompletiontokens", "maxoutputtokens", "headers"),
    *("extraheaders", "metadata", "timeout", "timestamp", "ts", "time", "id", "requestid"),
    *("traceid", "attempt", "retrycount", "maxretries", "apikey"),
}
_SCHEMAS = ("parameters", "inputschema", "parametersjsonschema", "jsonschema", "schema", "json")
_CONTAINERS = (dict, list)
_DEEPEST, _LONGEST_PLACEHOLDER = 3, 300
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(slots=True)
class Sent:
    """One request."""

    hash: int | None
    """Of its prompt and settings, apart from the model and the budget. None without a prompt."""
    temperature: str | None
    settings: Row = field(compare=False)
    last_message: Any = field(compare=False)

    def tool_schemas(self) -> dict[str, Any]:
        """Return the schema of each tool's arguments, by the tool's name."""
        schemas: dict[str, Any] = {}
        for key in _TOOLS:
            if key in self.settings:
                _declare(self.settings[key], schemas, 1)
        return schemas

    def asks_for_json(self) -> bool:
        """Return whether the answer must be JSON."""
        if self.settings.get("responsemimetype") == "application/json":
            return True
        return not self.settings.keys().isdisjoint(_FORMATS) and self._json_format() is not None

    def answer_schema(self) -> Any:
        """Return the schema that the answer must keep, or None."""
        own = self.settings.get("responsejsonschema") or self.settings.get("responseschema")
        return own or _schema_in(self._json_format() or {})

    def prefill(self) -> str:
        """Return the start of the answer, if the prompt gave it."""
        last = self.last_message if type(self.last_message) is dict else {}
        text = last.get("content") if last.get("role") == "assistant" else None
        return text if type(text) is str and text.lstrip().startswith(("{", "[")) else ""

    def hash_of_last_result(self) -> int | None:
        """Return a hash of the prompt's last message, which in an agent is a tool's result."""
        return None if self.last_message is None else hash_of_value(_without_ids(self.last_message))

    def _json_format(self) -> Row | None:
        for key in _FORMATS:
            if (given := self.settings.get(key)) == "json" and key == "format":
                return {}
            if type(given) is dict and type(given := given.get("format", given)) is dict:
                if given.get("type") in ("json_object", "json_schema"):
                    return given
                if key == "format" and given.get("type") == "object":
                    return {"schema": given}
        return None


def sent_in(levels: Sequence[Row]) -> Sent | None:
    """Return the request that the objects around a response hold, if they hold any of one."""
    members: Row = {}
    for level in levels:
        _gather(level, members, 0, levels)
    if not members:
        return None
    settings, hashes, has_prompt, last, temperature = {}, [], False, None, None
    for name in sorted(members):
        if name in _PROMPTS:
            text = as_bytes(prompt := parsed(members[name]))
            has_prompt = has_prompt or _is_prompt(prompt, text)
            last = prompt[-1] if type(prompt) is list and prompt else last
            hashes.append((name, hash_of_bytes(text)))
        else:
            settings[name], its_hash = setting(members[name])
            hashes.append((name, its_hash))
    if settings:
        given = settings.get(_TEMPERATURES[0], settings.get(_TEMPERATURES[1]))
        temperature = str(given) if type(given) in (int, float, str) else None
    return Sent(hash_of_value(hashes) if has_prompt else None, temperature, settings, last)


def types_of(keys: Keys, prompt: Any, depth: int = 0) -> dict[str, Any]:
    """Return the members of an object that `sent_in` takes, with the type to read each as."""
    types: dict[str, Any] = {}
    for key, name, is_holder, is_member in _roles(tuple(keys), depth):
        if is_holder and (inner := keys[key]) is not None:
            types[key] = object_with(types_of(inner, prompt, depth + 1)) | None
        else:
            types[key] = prompt if is_member and name in _PROMPTS else msgspec.Raw
    return types


def _gather(holder: Row, members: Row, depth: int, levels: Sequence[Row]) -> None:
    for key, name, is_holder, is_member in _roles(tuple(holder), depth):
        value = holder[key]
        if is_holder and (inner := value if type(value) is dict else _as_object(value)) is not None:
            # A key such as `body` may hold the response, which is no part of what was sent.
            if inner and (depth or len(levels) == 1 or id(inner) not in map(id, levels)):
                _gather(inner, members, depth + 1, levels)
        elif is_member and name not in members:
            members[name] = value


@lru_cache(maxsize=2**10)
def _roles(keys: tuple[str, ...], depth: int) -> list[tuple[str, str, bool, bool]]:
    """Return the keys that matter: their spelling, and whether each may hold or be a member.

    All of a request's own object is sent, but of a row only what is known to be.
    """
    roles = []
    for key in keys:
        name = spelling(key)
        is_holder = name in _HOLDERS and depth < _DEEPEST
        is_member = name in _PROMPTS or name in _SETTINGS or (depth > 0 and name not in _VOLATILE)
        roles += [(key, name, is_holder, is_member)] if is_holder or is_member else []
    return roles


def _as_object(value: Any) -> Row | None:
    if type(value) is msgspec.Raw:
        with suppress(msgspec.DecodeError, UnicodeError):
            return _members(value) if memoryview(value)[0] == ord("{") else None
    return None


def _is_prompt(prompt: Any, text: bytes) -> bool:
    """Return False for what stands in a prompt's place, such as a template's name."""
    if not prompt or type(prompt) not in (str, list) or (type(prompt) is str and " " not in prompt):
        return False
    if len(text) < _LONGEST_PLACEHOLDER:
        return not is_hidden(text.decode())
    return text.find(b"redacted-by", -_LONGEST_PLACEHOLDER) < 0


def _declare(value: Any, schemas: dict[str, Any], depth: int) -> None:
    """Add each tool's schema by its name, through the wrappers that each API puts around them."""
    if type(value) is dict and type(value.get("name")) is str:
        schemas[value["name"]] = _schema_in(value)
    elif type(value) in _CONTAINERS and depth <= 2 * _DEEPEST:
        for item in value.values() if type(value) is dict else value:
            if type(item) in _CONTAINERS:
                _declare(item, schemas, depth + 1)


def _schema_in(holder: Row) -> Any:
    for key, value in holder.items():
        if type(value) is dict and spelling(key) in _SCHEMAS:
            is_wrapper = "type" not in value and "properties" not in value
            return (_schema_in(value) if is_wrapper else None) or value
    return None


def _without_ids(value: Any, depth: int = 0) -> Any:
    """A tool's result names the call that it answers, so no two are the same."""
    if depth > _DEEPEST + 1 or type(value) not in _CONTAINERS:
        return value
    if type(value) is list:
        return [_without_ids(item, depth + 1) for item in value]
    return {
        key: _without_ids(item, depth + 1) if type(item) in _CONTAINERS else item
        for key, item in value.items()
        if not spelling(key).endswith(("id", "cachecontrol"))
    }

"""What a call sent: enough to tell a repeat of it, and the shapes that its answer must have."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from substrate_pipeline.calls.reading.content.values import (
    as_bytes,
    hash_of_bytes,
    hash_of_value,
    is_hidden,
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
        return dict(_declared([self.settings.get(key) for key in _TOOLS], 0))

    def asks_for_json(self) -> bool:
        """Return whether the answer must be JSON."""
        is_named = self.settings.get("responsemimetype") == "application/json"
        return is_named or self._json_format() is not None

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


def sent_in(levels: Iterable[Row]) -> Sent | None:
    """Return the request that the objects around a response hold, if they hold any of one."""
    members: Row = {}
    for level in levels:
        _gather(level, members, 0)
    if not members:
        return None
    settings, hashes, has_prompt, last = {}, [], False, None
    for name, value in sorted(members.items()):
        if name in _PROMPTS:
            text = as_bytes(prompt := parsed(value))
            has_prompt |= _is_prompt(prompt, text)
            last = prompt[-1] if type(prompt) is list and prompt else last
            hashes.append((name, hash_of_bytes(text)))
        else:
            settings[name], its_hash = setting(value)
            hashes.append((name, its_hash))
    given = next((settings[key] for key in _TEMPERATURES if key in settings), None)
    temperature = str(given) if type(given) in (int, float, str) else None
    return Sent(hash_of_value(hashes) if has_prompt else None, temperature, settings, last)


def _gather(holder: Row, members: Row, depth: int) -> None:
    """Take all that a request's own object holds, but of a row only what is known to be sent."""
    for key, value in holder.items():
        name = spelling(key)
        if name in _HOLDERS and depth < _DEEPEST and (inner := _as_object(value)) is not None:
            _gather(inner, members, depth + 1)
        elif name in _PROMPTS or name in _SETTINGS or (depth and name not in _VOLATILE):
            members.setdefault(name, value)


def _as_object(value: Any) -> Row | None:
    if type(value) is msgspec.Raw:
        with suppress(msgspec.DecodeError, UnicodeError):
            return _members(value) if memoryview(value)[0] == ord("{") else None
    return value if type(value) is dict else None


def _is_prompt(prompt: Any, text: bytes) -> bool:
    """Return False for what stands in a prompt's place, such as a template's name."""
    if not prompt or type(prompt) not in (str, list) or (type(prompt) is str and " " not in prompt):
        return False
    if len(text) < _LONGEST_PLACEHOLDER:
        return not is_hidden(text.decode())
    return b"redacted-by" not in text[-_LONGEST_PLACEHOLDER:]


def _declared(value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield each tool's name and schema, through the wrappers that each API puts around them."""
    if type(value) is dict and type(value.get("name")) is str:
        yield value["name"], _schema_in(value)
    elif type(value) in (dict, list) and depth <= 2 * _DEEPEST:
        for item in value.values() if type(value) is dict else value:
            yield from _declared(item, depth + 1)


def _schema_in(holder: Row) -> Any:
    for key, value in holder.items():
        if type(value) is dict and spelling(key) in _SCHEMAS:
            is_wrapper = "type" not in value and "properties" not in value
            return (_schema_in(value) if is_wrapper else None) or value
    return None


def _without_ids(value: Any, depth: int = 0) -> Any:
    """A tool's result names the call that it answers, so no two are the same."""
    if depth > _DEEPEST + 1 or type(value) not in (dict, list):
        return value
    if type(value) is list:
        return [_without_ids(item, depth + 1) for item in value]
    kept = (key for key in value if not spelling(key).endswith(("id", "cachecontrol")))
    return {key: _without_ids(value[key], depth + 1) for key in kept}

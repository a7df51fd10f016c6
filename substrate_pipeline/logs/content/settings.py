"""A request apart from its prompt: its temperature, and the shapes that its answer must have."""

from dataclasses import dataclass, field
from typing import Any

from substrate_pipeline.logs.paths import Row, spelling

# All keys are as `spelling` gives them.
TOOLS = ("tools", "functions", "toolconfig", "genai.tool.definitions")
TEMPERATURES = ("temperature", "genai.request.temperature")
_FORMATS = ("responseformat", "text", "outputconfig", "outputformat", "format")
_SCHEMAS = ("parameters", "inputschema", "parametersjsonschema", "jsonschema", "schema", "json")
_CONTAINERS = (dict, list)
_DEEPEST_TOOL = 6


@dataclass(slots=True)
class RequestSettings:
    """Requests with the same settings may share one of these."""

    _members: Row = field(compare=False)
    temperature: str | None = field(init=False)
    asks_for_json: bool = field(init=False, compare=False)
    """Whether the answer must be JSON."""
    _tool_schemas: dict[str, Any] | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        members = self._members
        given = members.get(TEMPERATURES[0], members.get(TEMPERATURES[1]))
        self.temperature = str(given) if type(given) in (int, float, str) else None
        self.asks_for_json = members.get("responsemimetype") == "application/json" or (
            not members.keys().isdisjoint(_FORMATS) and self._json_format() is not None
        )

    def tool_schemas(self) -> dict[str, Any]:
        """Return the schema of each tool's arguments, by the tool's name."""
        if self._tool_schemas is None:
            self._tool_schemas = {}
            _declare([*map(self._members.get, TOOLS)], self._tool_schemas, 0)
        return self._tool_schemas

    def answer_schema(self) -> Any:
        """Return the schema that the answer must keep, or None."""
        own = self._members.get("responsejsonschema") or self._members.get("responseschema")
        return own or _schema_in(self._json_format() or {})

    def _json_format(self) -> Row | None:
        for key in _FORMATS:
            if (given := self._members.get(key)) == "json" and key == "format":
                return {}
            if type(given) is dict and type(given := given.get("format", given)) is dict:
                if given.get("type") in ("json_object", "json_schema"):
                    return given
                if key == "format" and given.get("type") == "object":
                    return {"schema": given}
        return None


def _declare(value: Any, schemas: dict[str, Any], depth: int) -> None:
    """Add each tool's schema by its name, through the wrappers that each API puts around them."""
    if type(value) is dict and type(value.get("name")) is str:
        schemas[value["name"]] = _schema_in(value)
    elif depth <= _DEEPEST_TOOL:
        for item in value.values() if type(value) is dict else value:
            if type(item) in _CONTAINERS:
                _declare(item, schemas, depth + 1)


def _schema_in(holder: Row) -> Any:
    for key, value in holder.items():
        if type(value) is dict and spelling(key) in _SCHEMAS:
            is_wrapper = "type" not in value and "properties" not in value
            return (_schema_in(value) if is_wrapper else None) or value
    return None

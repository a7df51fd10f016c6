"""Turns a schema, as a log has it, into plain JSON Schema."""

from typing import Any

_HOLD_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *("additionalProperties", "unevaluatedProperties", "anyOf", "allOf", "oneOf", "not"),
    *("if", "then", "else"),
}
_NAME_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}


def as_json_schema(logged: Any) -> Any:
    """Return a schema, or a list of them, without the nulls that a table pads objects with."""
    if type(logged) is list:
        return list(map(as_json_schema, logged))
    # Padding comes with other keys, so this null is meant.
    if type(logged) is not dict or logged == {"const": None}:
        return logged
    schema = _given(logged)
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            schema[key] = as_json_schema(value)
        elif key in _NAME_SCHEMAS and type(value) is dict:
            schema[key] = {name: as_json_schema(each) for name, each in _given(value).items()}
    return schema


def _given(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}

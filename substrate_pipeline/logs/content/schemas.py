"""Turns a schema, as a log has it, into plain JSON Schema.

Gemini's schemas are a part of OpenAPI 3.0, in the JSON of protocol buffers or of an SDK.
"""

from contextlib import suppress
from typing import Any

from substrate_pipeline.logs.json_values import parse

_HOLD_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *("additionalProperties", "unevaluatedProperties", "anyOf", "allOf", "oneOf", "not"),
    *("if", "then", "else"),
}
_DEFINITIONS = ("$defs", "definitions", "defs")
_NAME_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", *_DEFINITIONS}
_OF_THE_DOCUMENT = ("$schema", "$id", *_DEFINITIONS)
_SIZES = {
    f"{end}_{what}": end + what.title()
    for end in ("min", "max")
    for what in ("items", "length", "properties")
}
_RESPELT = _SIZES | {"any_of": "anyOf", "additional_properties": "additionalProperties"}
_ANNOTATIONS = {"title", "description"}
_BOUNDS = ("minimum", "maximum")
_Schema = dict[str, Any]


def as_json_schema(logged: Any) -> Any:
    """Return a schema, or a list of them, without a dialect or the nulls that a table adds."""
    if type(logged) is list:
        return list(map(as_json_schema, logged))
    if type(logged) is not dict or _allows_only_null(logged):
        return logged
    schema = _with_plain_values(_with_plain_keys(_given(logged)))
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            schema[key] = as_json_schema(value)
        elif key in _NAME_SCHEMAS and type(value) is dict:
            schema[key] = {name: as_json_schema(each) for name, each in _given(value).items()}
    if schema.get("nullable") is not True:
        return schema
    outside = {key: schema.pop(key) for key in _OF_THE_DOCUMENT if key in schema}
    return outside | {"anyOf": [{"type": "null"}, schema]}


def _allows_only_null(schema: _Schema) -> bool:
    """Padding comes with other rules, or other nulls, so this null is meant."""
    notes = {key: schema[key] for key in _ANNOTATIONS if schema.get(key) is not None}
    return schema == notes | {"const": None}


def _with_plain_keys(schema: _Schema) -> _Schema:
    """In plain JSON Schema, whose types are in lower case, Gemini's keys mean nothing."""
    if str(schema.get("ref")).startswith("#/"):
        schema["$ref"] = schema.pop("ref")
    if str(schema.get("type")).islower():
        return schema
    return {_RESPELT.get(key, key): value for key, value in schema.items()}


def _given(members: _Schema) -> _Schema:
    return {key: value for key, value in members.items() if value is not None}


def _with_plain_values(schema: _Schema) -> _Schema:
    """Gemini has types in capitals, and has sizes and the members of any enum as text."""
    # Its Python SDK declares any union as an object.
    is_union = schema.get("type") == "OBJECT" and schema.get("anyOf")
    if is_union or schema.get("type") == "TYPE_UNSPECIFIED":
        del schema["type"]
    elif type(schema.get("type")) is str:
        schema["type"] = schema["type"].lower()
    # In a CSV, a text that spells a number cannot be told from one.
    if schema.get("type") == "string" and type(schema.get("const", "")) is not str:
        del schema["const"]
    # Protocol buffers may write out a field that is not set.
    if any(schema.get(key) == "0" for key in _SIZES.values()):
        schema = {key: value for key, value in schema.items() if key not in _BOUNDS or value != 0}
    for key in ("enum", "anyOf", *_SIZES.values()):
        if schema.get(key) in ([], "0"):
            del schema[key]
    schema |= {key: _unquoted(schema[key]) for key in _SIZES.values() if key in schema}
    if schema.get("type") in ("integer", "number", "boolean") and "enum" in schema:
        schema["enum"] = list(map(_unquoted, schema["enum"]))
    return schema


def _unquoted(value: Any) -> Any:
    with suppress(ValueError):
        return parse(value) if type(value) is str else value
    return value

"""Whether a model's JSON parses, and keeps its schema. Nothing that a schema names is fetched."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from substrate_pipeline.calls.values import JSON_OUTCOMES
from substrate_pipeline.logs.content.schemas import as_json_schema
from substrate_pipeline.logs.content.values import as_bytes, is_hidden
from substrate_pipeline.logs.json_values import is_valid, parse

MOST_SCHEMA_VALUES = 100_000
"""A schema that is larger than this, with each `$ref` written out, is not applied."""


def outcome_of(given: Any, schema: Any) -> str | None:
    """Return one of `JSON_OUTCOMES` for JSON text or a parsed value, or None if it is unclear."""
    if type(given) is str and not is_valid(_encodable(given)):
        return None if is_hidden(given) else "not_json"
    if type(schema) is not dict:
        return "valid"
    if (keeps := _validator(as_bytes(schema))) is None:
        return None
    try:
        if keeps(parse(given) if type(given) is str else given):
            return "valid"
        # A table of nested values gives each row the others' keys too, with nulls under them.
        is_padded = type(given) is dict and keeps(_without_nulls(given))
    except (ValueError, RecursionError):
        return None
    return None if is_padded or is_hidden(str(given)) else "off_schema"


def _without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if type(value) is list else value


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def worst(outcomes: Iterable[str | None]) -> str | None:
    """Return the worst of several outcomes."""
    return max(filter(None, outcomes), key=JSON_OUTCOMES.index, default=None)


@lru_cache(maxsize=1024)
def _validator(text: bytes) -> Callable[[Any], bool] | None:
    """Return None for a schema that is invalid or too large."""
    import jsonschema_rs

    try:
        schema = as_json_schema(parse(text.decode()))
        if _size(schema, schema, {}) > MOST_SCHEMA_VALUES:
            return None
        # This engine takes linear time on any pattern.
        linear = jsonschema_rs.RegexOptions()
        return jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=False, pattern_options=linear
        ).is_valid
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _size(value: Any, root: Any, known: dict[str, int]) -> int:
    """Count a schema's values. A `$ref` that is no path within it raises a LookupError."""
    if type(value) is list:
        return 1 + sum(_size(item, root, known) for item in value)
    if type(value) is not dict:
        return 1
    if type(ref := value.get("$ref")) is str and ref not in known:
        known[ref] = 1
        target: Any = {"#": root}
        for step in ref.split("/"):
            target = target[int(step) if type(target) is list else step]
        known[ref] = _size(target, root, known)
    return _size(list(value.values()), root, known) + (known[ref] if type(ref) is str else 0)

"""OTLP JSON: many spans to a line, and several nested spans to a call."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_FAILED = (2, "2", "STATUS_CODE_ERROR")


def is_trace(row: Mapping[str, Any]) -> bool:
    return any(key in resource for resource in _objects(row, *_RESOURCES) for key in _SCOPES)


def span_rows(trace: Mapping[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each span's id, its parent's id, and its attributes as a row."""
    for resource in _objects(trace, *_RESOURCES):
        for scope in _objects(resource, *_SCOPES):
            for span in _objects(scope, "spans"):
                trace_id = _first(span, "traceId", "trace_id")
                own = _first(span, "spanId", "span_id")
                row = {
                    str(attribute.get("key")): _plain(attribute.get("value"))
                    for attribute in _objects(span, "attributes")
                    if str(attribute.get("key")).startswith(("gen_ai.", "llm.usage.", "error."))
                }
                start = _first(span, "startTimeUnixNano", "start_time_unix_nano")
                name = f"{trace_id}/{own or start}"
                if any(key.startswith("gen_ai.") for key in row):
                    row["span"] = {"id": name, "trace": trace_id, "start": start}
                    row["span"]["error"] = _error(span.get("status"))
                else:
                    row = {}
                yield name, f"{trace_id}/{_first(span, 'parentSpanId', 'parent_span_id')}", row


def innermost(parts: pl.DataFrame, parents: Mapping[str, str]) -> pl.DataFrame:
    """Drop spans around other calls: frameworks repeat the usage there, and rewrite the reason."""
    outer: set[str] = set()
    for span in parts["span"]:
        ancestor = parents.get(span)
        while ancestor is not None and ancestor != span and ancestor not in outer:
            outer.add(ancestor)
            ancestor = parents.get(ancestor)
    return parts.filter(~pl.col("span").is_in(list(outer)))


def _first(holder: Mapping[str, Any], *keys: str) -> Any:
    return next((holder[key] for key in keys if key in holder), None)


def _objects(holder: Any, *keys: str) -> list[dict[str, Any]]:
    items = _first(holder, *keys) if type(holder) is dict else None
    return [item for item in items if type(item) is dict] if type(items) is list else []


def _plain(typed: Any) -> Any:
    value = _untyped(typed)
    if type(value) is dict:
        return [_untyped(item) for item in _objects(value, "values")]
    if type(value) is str and re.fullmatch(r"\[[\w\s'\",.-]*\]", value):
        return re.findall(r"[\w.-]+", value)
    return value


def _untyped(typed: Any) -> Any:
    return next(iter(typed.values()), None) if type(typed) is dict else typed


def _error(status: Any) -> Any:
    failed = type(status) is dict and status.get("code") in _FAILED
    return (status.get("message") or "the span failed") if failed else None

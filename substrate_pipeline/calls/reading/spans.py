"""OTLP JSON: many spans to a line, and several nested spans to a call."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from substrate_pipeline.calls.values import instants

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_FAILED = (2, "2", "STATUS_CODE_ERROR")


def is_trace(row: Mapping[str, Any]) -> bool:
    """Return whether a row is an OTLP export of spans."""
    return any(key in resource for resource in _objects(row, *_RESOURCES) for key in _SCOPES)


def span_rows(trace: Mapping[str, Any]) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
    """Yield each span's id, its parent's id, its start, and its attributes as a row."""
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
                parent = _first(span, "parentSpanId", "parent_span_id")
                yield name, f"{trace_id}/{parent}", start, row


def as_table(spans: Sequence[tuple[str, str, str]]) -> pl.DataFrame:
    """Return a batch's spans with the columns `span`, `parent` and `day`."""
    table = pl.DataFrame(spans, dict.fromkeys(("span", "parent", "start"), pl.String), orient="row")
    return table.select("span", "parent", day=instants(table["start"])[0].dt.date())


def ancestors(spans: pl.Series, family: pl.DataFrame) -> pl.Series:
    """Return every span above one of `spans`. `family` has the `parent` of each `span`."""
    family = family.filter(pl.col("span") != pl.col("parent"))
    found = spans.clear()
    while len(spans):
        parents = family.filter(pl.col("span").is_in(spans.implode()))["parent"].unique()
        spans = parents.filter(~parents.is_in(found.implode()))
        found = pl.concat([found, spans])
    return found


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

"""The spans of a trace, however it was exported, each as a row that formats can match."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from substrate_pipeline.calls.values import instants
from substrate_pipeline.logs.json_values import as_text
from substrate_pipeline.logs.paths import Row, spelling

_IDS = ("spanid", "context", "context.spanid")
_STARTS = ("starttimeunixnano", "starttime", "starttimestamp", "starttimens")
_ENDS = tuple(name.replace("start", "end") for name in _STARTS)
_PARENTS = ("parentspanid", "parentid", "parentobservationid", "parentrunid")
# Langfuse's observations and LangSmith's runs keep their fields beside their ids.
_OWN_LAYOUTS = ("parentobservationid", "runtype", "dottedorder")
_FAILED = re.compile(r"(?i)2|(status_?code[_.])?error")
_LIST_AS_TEXT = re.compile(r"\[[\w\s'\",.-]*\]")


@dataclass(frozen=True)
class Span:
    """One span. Its name and its parent's each hold the trace's id too."""

    name: str
    parent: str
    start: str
    row: Row
    """Its attributes, with `trace_id` and an object `span` that has what the span itself says."""
    children: list[Any]
    is_running: bool
    """Whether it was written as it began, by an exporter that writes it again when it ends."""


def is_span(row: Row) -> bool:
    """Return whether a row's keys are those of a span."""
    keys = set(map(spelling, row))
    if "id" in keys and not keys.isdisjoint(_OWN_LAYOUTS):
        return True
    has_id, has_start = not keys.isdisjoint(_IDS), not keys.isdisjoint(_STARTS)
    has_attributes = any(key.partition(".")[0] == "attributes" for key in keys)
    # OTLP leaves out empty attributes, and a log record has ids and attributes but no start.
    return has_id and (
        (has_attributes and (has_start or ("traceid" in keys and "body" not in keys)))
        or not keys.isdisjoint(("starttimeunixnano", "operationname"))
    )


def as_span(row: Row) -> Span:
    """Return a row for which `is_span` holds as a span."""
    own = {spelling(key): value for key, value in row.items()}
    if type(own.get("context")) is dict:
        own |= {f"context.{spelling(key)}": value for key, value in own["context"].items()}
    trace = _id(_first(own, "traceid", "context.traceid"))
    start = _first(own, *_STARTS)
    name = f"{trace}/{_id(_first(own, 'spanid', 'context.spanid', 'id')) or start}"
    parent = _first(own, *_PARENTS) or _first(_as_object(own.get("references")), "spanID")
    has_own_layout = not own.keys().isdisjoint(_OWN_LAYOUTS)
    fields = dict(row) if has_own_layout else _attributes(row, own)
    error = None if has_own_layout else _error(own)
    fields["span"] = {"id": name, "start": start, "end": _first(own, *_ENDS), "error": error}
    children = _first(own, "children", "childruns")
    return Span(
        as_text(name),
        as_text(f"{trace}/{_id(parent)}"),
        as_text(start),
        fields | {"trace_id": trace},
        children if type(children) is list else [],
        not (has_own_layout or own.keys().isdisjoint(_ENDS) or fields["span"]["end"]),
    )


def as_table(spans: Sequence[tuple[str, str, str]]) -> pl.DataFrame:
    """Return spans, each a name, a parent and a start, with the columns `span`, `parent`, `day`."""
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
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def _id(value: Any) -> str | None:
    return None if value is None else as_text(value).removeprefix("0x")


def _as_object(value: Any) -> Row:
    """Return an object, or the first one of a list. Anything else gives an empty one."""
    first = value[0] if type(value) is list and value else value
    return first if type(first) is dict else {}


def _attributes(row: Row, own: Row) -> Row:
    given = _first(own, "attributes", "tags")
    if type(given) is list:
        given = {as_text(a.get("key")): _plain(a.get("value")) for a in given if type(a) is dict}
    # A table of spans has a column for each attribute.
    columns = {k.partition(".")[2]: v for k, v in row.items() if k.startswith("attributes.")}
    return {
        key: re.findall(r"[\w.-]+", value) if _is_list_as_text(value) else value
        for key, value in (_as_object(given) | columns).items()
        if value is not None
    }


def _is_list_as_text(value: Any) -> bool:
    return type(value) is str and _LIST_AS_TEXT.fullmatch(value) is not None


def _plain(typed: Any) -> Any:
    """Return the value in one of OTLP's objects such as `{"intValue": "5"}`."""
    value = _untyped(typed)
    if type(value) is dict:
        items = value.get("values")
        return list(map(_untyped, items)) if type(items) is list else None
    return value


def _untyped(typed: Any) -> Any:
    """Parquet gives each value the keys of all types, with null under all but its own."""
    given = typed.values() if type(typed) is dict else [typed]
    return next((value for value in given if value is not None), None)


def _error(own: Row) -> Any:
    status = {spelling(key): value for key, value in _as_object(own.get("status")).items()}
    code = _first(status, "code", "statuscode") or _first(own, "statuscode", "status")
    if not _FAILED.fullmatch(as_text(code)):
        return None
    return _first(status | own, "description", "message", "statusmessage") or "the span failed"

"""Reads the billed counts that providers give as lists: of steps, of modalities and of tools."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson
import polars as pl

from substrate_pipeline.calls.fields import COUNTS_OF_A_STEP, STORED
from substrate_pipeline.calls.values import MAX_COUNT

Item = dict[str, str]
"""One item of a list, under its normalized keys."""
STEP_SUMS = {name: f"step_{name}" for name in COUNTS_OF_A_STEP}
"""Each count that a step has, and the column that gets its sum over a row's steps."""

# Protocol buffers write a modality as its number. Google bills a document as images.
_MODALITIES = {"2": "image", "3": "video", "4": "audio", "5": "image", "document": "image"}
_BILLED_TOOLS = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
_OTHER_BILLED_TOOLS = ("image_generation_call", "code_interpreter_call")
_UNNAMED_ADVISOR = "(an advisor)"


def with_listed_counts(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in the counts that the itemised fields give, and add the columns of `STEP_SUMS`."""
    rows = rows.with_columns(**dict.fromkeys(STEP_SUMS.values(), pl.lit(None, pl.Int64)))
    for name, read in _READERS.items():
        if not rows[name].count():
            continue
        found = {text: read(orjson.loads(text)) for text in rows[name].drop_nulls().unique()}
        listed = rows[name]
        rows = rows.with_columns(pl.lit(None, pl.String).alias(name))
        for column in set[str]().union(*found.values()):
            values = {text: each.get(column) for text, each in found.items()}
            own = listed.replace_strict(values, default=None, return_dtype=rows[column].dtype)
            rows = rows.with_columns(pl.col(column).fill_null(own))
    return rows


def _of_steps(items: list[Item]) -> dict[str, Any]:
    steps = list(map(_step, items))
    sums: dict[str, Any] = {
        column: min(total, MAX_COUNT)
        for name, column in STEP_SUMS.items()
        if (total := sum(step[name] for step in steps))
    }
    is_one_request = len(steps) == 1 and steps[0]["model"] is None
    return sums if is_one_request else sums | {"steps": orjson.dumps(steps).decode()}


def _step(item: Item) -> dict[str, Any]:
    read = _count(item.get("cachereadinputtokens"))
    written = _count(item.get("cachecreationinputtokens"))
    is_advisor = "advisor" in item.get("type", "")
    return {
        "model": item.get("model") or (_UNNAMED_ADVISOR if is_advisor else None),
        "input_tokens": _count(item.get("inputtokens")) + read + written,
        "output_tokens": _count(item.get("outputtokens")),
        "cached_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": _count(item.get("cachecreation.ephemeral1hinputtokens")),
    }


def _by_kind(column_of: str, items: list[Item]) -> dict[str, Any]:
    counts = Counter[str]()
    for item in items:
        kind = item.get("modality", "").rpartition(".")[2].lower()
        column = column_of.format(_MODALITIES.get(kind, kind))
        count = item.get("tokencount") or item.get("tokens") or item.get("inputtokens")
        counts["cache_write_1h_tokens" if item.get("ttl") == "1h" else column] += _count(count)
    return {column: min(count, MAX_COUNT) for column, count in counts.items() if column in STORED}


def _of_tools(items: list[Item]) -> dict[str, Any]:
    # Opening a page and finding text in it are logged as web searches too, and are free.
    types = [it.get("type") for it in items if it.get("action.type", "search") == "search"]
    counts: dict[str, Any] = dict(Counter(_BILLED_TOOLS[t] for t in types if t in _BILLED_TOOLS))
    has_others = any(each in _OTHER_BILLED_TOOLS for each in types)
    return counts | {"has_other_charges": True} if has_others else counts


def _count(text: str | None) -> int:
    digits = (text or "").removesuffix(".0")
    return min(int(digits), MAX_COUNT) if digits.isascii() and digits.isdigit() else 0


_READERS: dict[str, Callable[[list[Item]], dict[str, Any]]] = {
    "steps": _of_steps,
    "input_by_kind": partial(_by_kind, "input_{}_tokens"),
    "output_by_kind": partial(_by_kind, "output_{}_tokens"),
    "cached_by_kind": partial(_by_kind, "cache_{}_read_tokens"),
    "output_items": _of_tools,
}

"""Which rows are the same call. An id is evidence of that, and other evidence can outweigh it.

Servers reuse ids, and proxies give all attempts one. `overlaps` decides about rows with no id.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import polars as pl
import xxhash

from substrate_pipeline.calls.fields import PROVISIONAL_REASONS
from substrate_pipeline.calls.formats import formats_that

FAR_APART = timedelta(hours=1)
"""Rows whose times differ by more than this are never the same call."""
_CALLS_COMPARED = 8
# An id with fewer random characters than this is drawn from a small set, as Ollama's are.
_RANDOM_PART = re.compile(r"[^\W_]{12}|\w{8}-\w{4}-")
_REQUEST, _USAGE = ("request_id", "attempt"), ("input_tokens", "output_tokens")
_EVIDENCE = (
    *("call_key", "line_key", "call_id", "file_id", "started_at", "format", "model"),
    *("finish", "finish_reason", "error", *_REQUEST, *_USAGE),
)
_PROVISIONAL = (None, *PROVISIONAL_REASONS)
_TRACED, _STREAMED = formats_that("is_traced"), formats_that("streamed")
_Row = dict[str, Any]


@dataclass(eq=False)
class _Call:
    """What is known of one call so far."""

    known: _Row
    may_be_restated: bool = False
    """Whether it is stored and its log is gone, so that a rewritten line may correct it."""
    line_keys: set[int] = field(default_factory=set)

    def take(self, row: _Row) -> None:
        if row["line_key"] == self.known["line_key"] and not _has_ended(row):
            # Its first row is being read again, so the row that ended it is still to come.
            self.known = row | {"call_key": self.known["call_key"]}
        self.line_keys.add(row["line_key"])
        ending = {key: row[key] for key in ("finish", "finish_reason", *_USAGE) if row[key]}
        self.known = row | {key: value for key, value in self.known.items() if value is not None}
        self.known |= ending if _has_ended(row) else {}


def with_own_keys(
    new: pl.DataFrame, stored: pl.DataFrame, live_ids: Collection[str], taken: pl.Series
) -> pl.DataFrame:
    """Give each new row that has an id the key of the call that it belongs to, or a new key.

    An id's first call has the id's hash as its key, unless another call has that: one that is
    `taken` on another day, or one whose id has the same hash.
    """
    if new["call_id"].null_count() == new.height:
        return new
    ids = pl.concat([stored["call_id"], new["call_id"]]).drop_nulls()
    is_shared = pl.col("call_id").is_in(ids.filter(ids.is_duplicated()).implode())
    taken = pl.concat([taken, stored["call_key"]])
    is_taken = pl.col("call_key").is_in(taken.implode()) | pl.col("call_key").is_duplicated()
    is_shared |= pl.col("call_id").is_not_null() & is_taken
    shared = new.with_row_index("row").filter(is_shared)
    if shared.is_empty():
        return new
    earlier = stored.filter(pl.col("call_id").is_in(shared["call_id"].implode()))
    shared = shared.sort("started_at", "file", "line", nulls_last=True, maintain_order=True)
    used = set(taken.filter(taken.is_in(shared["call_key"].implode())))
    keys = _keys_by_evidence(shared, earlier, live_ids, used)
    return new.with_columns(new["call_key"].clone().scatter(shared["row"], keys))


def with_chance_twins_parted(new: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Give another key to each new row with no id whose line has another call's hash by chance.

    The same line gives the same time, and never an id.
    """
    both = pl.concat(each.select("call_key", "call_id", "started_at") for each in (stored, new))
    if both["call_key"].n_unique() == both.height:
        return new
    holders = both.sort(pl.col("call_id").is_null(), maintain_order=True)
    holders = new.select("call_key").join(
        holders.unique("call_key", keep="first"), on="call_key", maintain_order="left"
    )
    is_other = holders["call_id"].is_not_null() | (holders["started_at"] != new["started_at"])
    twins = new.with_row_index("row").filter(pl.col("call_id").is_null() & is_other)
    salts = twins["started_at"].dt.epoch().fill_null(0)
    keys = [
        unused_key(key, salt, [key]) for key, salt in zip(twins["call_key"], salts, strict=True)
    ]
    own_keys = new["call_key"].clone().scatter(twins["row"], pl.Series(keys, dtype=pl.UInt64))
    return new.with_columns(own_keys)


def _keys_by_evidence(
    new: pl.DataFrame, stored: pl.DataFrame, live_ids: Collection[str], used: set[int]
) -> pl.Series:
    calls: dict[str, list[_Call]] = defaultdict(list)
    by_content: dict[tuple[object, ...], _Call] = {}
    for row in stored.sort("started_at").select(_EVIDENCE).iter_rows(named=True):
        call = _Call(row, row["file_id"] not in live_ids, {row["line_key"]})
        calls[row["call_id"]].append(call)
        by_content[_content(row)] = by_content[row["call_id"], row["started_at"]] = call
        used.add(row["call_key"])
    keys = []
    for row in new.select(_EVIDENCE).iter_rows(named=True):
        same_id, at_that_time = calls[row["call_id"]], (row["call_id"], row["started_at"])
        likely = [by_content.get(at_that_time), *reversed(same_id[-_CALLS_COMPARED:])]
        fitting = (
            call for fits in (_agrees, _restates) for call in likely if call and fits(call, row)
        )
        if (found := by_content.get(_content(row)) or next(fitting, None)) is None:
            key = unused_key(row["call_key"], row["line_key"], used)
            same_id.append(found := _Call(row | {"call_key": key}))
            used.add(key)
        found.take(row)
        found.may_be_restated = False
        by_content[_content(row)] = by_content[at_that_time] = found
        keys.append(found.known["call_key"])
    return pl.Series(keys, dtype=pl.UInt64)


def _content(row: _Row) -> tuple[object, ...]:
    """Return what is the same whenever the same rows are read again."""
    return row["call_id"], row["line_key"], row["finish"], row["error"], *map(row.get, _USAGE)


def unused_key(key: int, salt: int, used: Collection[int]) -> int:
    """Return this key, or if it is in use the first free one of those that follow from it."""
    while key in used:
        key = xxhash.xxh3_64_intdigest(key.to_bytes(8), salt)
    return key


def _has_ended(row: _Row) -> bool:
    if row["finish_reason"] is None and row["format"] == "flat" and row["output_tokens"]:
        return True
    return row["finish_reason"] not in _PROVISIONAL or row["error"] is not None


def _differ(one: _Row, other: _Row, *keys: str) -> bool:
    return any(None not in (one[key], other[key]) and one[key] != other[key] for key in keys)


def _agrees(call: _Call, row: _Row) -> bool:
    """Return whether nothing speaks against a row being part of a call with its id."""
    known = call.known
    is_timed = known["started_at"] and row["started_at"]
    apart = abs(known["started_at"] - row["started_at"]) if is_timed else timedelta()
    # Two tools that record one call each give it their own request, time and name for the model.
    is_same_tool = known["format"] == row["format"] and not (
        row["format"] in _TRACED and _RANDOM_PART.search(row["call_id"])
    )
    if apart > FAR_APART or (is_same_tool and _differ(known, row, *_REQUEST)):
        return False
    if not (_has_ended(known) and _has_ended(row)):
        # Under a counter that starts over, a start that follows an end is another call's.
        is_counted = row["format"] == "flat" and not _RANDOM_PART.search(row["call_id"])
        return not (is_counted and _has_ended(known)) or row["line_key"] in call.line_keys
    if not is_same_tool:
        return not _differ(known, row, "output_tokens")
    if _differ(known, row, "finish", "error", "model", *_USAGE):
        return False
    # A stream's end may be read again without its start, and has a later time and another line.
    if row["format"] in _STREAMED:
        return True
    if known["error"] or row["error"]:
        return row["line_key"] in call.line_keys
    return not apart or _RANDOM_PART.search(row["call_id"]) is not None


def _restates(call: _Call, row: _Row) -> bool:
    """Return whether a row is the rewritten line of a stored call, though it says otherwise."""
    known = call.known
    if not call.may_be_restated or _differ(known, row, "started_at", *_REQUEST):
        return False
    return bool((known["started_at"] and row["started_at"]) or _RANDOM_PART.search(row["call_id"]))

"""The fields that rules read and write: the types that a chain is checked against."""

from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

Side = Literal["before", "after"]
Call = dict[str, Any]

DECISIONS = ("accept", "retry", "give_up")
# Above any logged count times any factor, and still exact as a float.
MAX_BUDGET = 10**15


@dataclass(frozen=True, slots=True)
class Field:
    kind: str
    dtype: type[pl.DataType]
    stage: Literal["request", "response", "decision"]
    may_be_unlogged: bool = False
    """Whether null means "the log does not say" rather than "there was none"."""


FIELDS = {
    "requested_model": Field("model name", pl.String, "request", may_be_unlogged=True),
    "model": Field("model name", pl.String, "request", may_be_unlogged=True),
    "max_tokens": Field("token count", pl.Int64, "request", may_be_unlogged=True),
    "attempt": Field("attempt number", pl.Int64, "request"),
    "finish": Field("normalized finish reason", pl.String, "response", may_be_unlogged=True),
    "finish_reason": Field("finish reason", pl.String, "response", may_be_unlogged=True),
    "failed": Field("truth value", pl.Boolean, "response"),
    "error": Field("error text", pl.String, "response"),
    "served_model": Field("model name", pl.String, "response", may_be_unlogged=True),
    "has_answer": Field("truth value", pl.Boolean, "response", may_be_unlogged=True),
    "input_tokens": Field("token count", pl.Int64, "response", may_be_unlogged=True),
    "output_tokens": Field("token count", pl.Int64, "response", may_be_unlogged=True),
    "reasoning_tokens": Field("token count", pl.Int64, "response", may_be_unlogged=True),
    "decision": Field("decision", pl.String, "decision"),
    "next_max_tokens": Field("token count", pl.Int64, "decision", may_be_unlogged=True),
    "next_model": Field("model name", pl.String, "decision"),
}

WRITABLE: dict[Side, tuple[str, ...]] = {
    "before": ("model", "max_tokens"),
    "after": ("decision", "next_max_tokens", "next_model"),
}

"""The fields that rules read and write: some of a call's columns, and the chain's own."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from substrate_pipeline.calls import values
from substrate_pipeline.calls.fields import STORED

Side = Literal["before", "after"]
Call = dict[str, Any]
"""One call's values by field name, as a Python reference takes them."""

DECISIONS = ("accept", "retry", "give_up")
# Above any logged count times any factor, and still exact as a float.
MAX_BUDGET = 10**15


@dataclass(frozen=True, slots=True)
class RuleField:
    """A field as the type check sees it. `stage` says when its value becomes known."""

    kind: values.Kind
    stage: Literal["request", "response", "decision"]
    may_be_unlogged: bool = False
    """Whether null means "the log does not say" and not "there was none"."""
    nullable: bool = True

    @property
    def dtype(self) -> pl.DataType:
        """The type of its column."""
        return self.kind.dtype


_UNORDERED = {
    **{
        name: RuleField(field.kind, field.in_rules, field.may_be_unlogged)
        for name, field in STORED.items()
        if field.in_rules
    },
    "failed": RuleField(values.TRUTH, "response"),
    "tries": RuleField(replace(values.COUNT, name="number of tries"), "response", nullable=False),
    "first_error": RuleField(values.Kind("error's class and status", pl.String()), "response"),
    "route": RuleField(
        values.Kind("route", pl.String(), examples=("",)), "response", nullable=False
    ),
    "decision": RuleField(values.Kind("decision", pl.String(), allowed=DECISIONS), "decision"),
    "next_max_tokens": RuleField(values.TOKENS, "decision", may_be_unlogged=True),
    "next_model": RuleField(values.MODEL, "decision"),
}
# A finding that shows a call's fields lists these first, and then the others in column order.
_SHOWN_FIRST = (
    *("requested_model", "model", "max_tokens", "attempt", "finish", "finish_reason", "failed"),
    *("error", "served_model", "has_answer"),
)
FIELDS = {name: _UNORDERED[name] for name in (*_SHOWN_FIRST, *_UNORDERED)}
OWN_FIELDS = {
    "failed": "Whether an error was logged, or `finish` is `error`.",
    "tries": "Which try this is since the request came to the call's group.",
    "first_error": "How the first of those tries failed, as in `server 503`.",
    "route": "The groups before this one, as in `chat:server > big:timeout`.",
    "decision": "What to do next.",
    "next_max_tokens": "The retry's budget. Default: the call's own.",
    "next_model": "The retry's model. Default: the call's own.",
}
"""The meaning of each field that is not a column of `call_fixtures`."""

WRITABLE: dict[Side, tuple[str, ...]] = {
    "before": ("model", "max_tokens"),
    "after": ("decision", "next_max_tokens", "next_model"),
}

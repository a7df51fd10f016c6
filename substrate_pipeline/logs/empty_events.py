"""Tells an application's other events from its calls, where every row has a call's columns.

Keys cannot tell them apart in an export of one table of events, so this goes by the values.
An empty row with an unknown name stays a call, or else a logger that broke would pass.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal

from substrate_pipeline.calls.fields import FAILED_STATUS
from substrate_pipeline.calls.values import SPELLINGS
from substrate_pipeline.logs.columns import Column
from substrate_pipeline.logs.paths import Path
from substrate_pipeline.logs.recognition import Binding
from substrate_pipeline.logs.usage import COUNTS

EMPTY_EVENT = Binding("empty_events", is_sure=True)
_ANY, _NOT_ZERO = re.compile("."), re.compile(r"[^0.]")
_NO = f"({'|'.join(map(re.escape, SPELLINGS['false']))})$"
# Each of these maps a field to the text that shows it.
_AN_ANSWER = {"id": _ANY, "finish_reason": _ANY} | dict.fromkeys(COUNTS, _NOT_ZERO)
_A_MODEL = dict.fromkeys(("model", "served_model", "requested_model"), _ANY)
_A_FAILURE = {
    "error": re.compile(f"^(?!{_NO})."),
    "error_type": _ANY,
    "status": re.compile(FAILED_STATUS),
    "succeeded": re.compile(f"^{_NO}"),
}

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OF_MODELS = {"llm", "model", "completion", "generation", "inference", "assistant"}
_OF_TOOLS = {"tool", "tools", "mcp", "shell"}
_OF_SESSIONS = {"session", "user", "permission", "hook", "heartbeat"}
_RUNS = {"run", "agent", "subagent", "task", "workflow"}
_ENDS = {"start", "started", "stop", "end", "ended", "finished", "completed"}


def may_be_empty_event(binding: Binding) -> bool:
    """Return whether rows with this binding are flat, and say what kind of event they are."""
    return binding.format == "flat" and "event" in binding.paths


def empty_events(binding: Binding, texts: Callable[[str, Sequence[Path]], Column]) -> list[int]:
    """Return the rows that are no calls, given a way to get each row's text of a field."""

    def lacking(rows: list[int], signs: dict[str, re.Pattern[str]]) -> list[int]:
        for name, sign in signs.items():
            if rows and name in binding.paths:
                given = texts(name, binding.paths[name])
                rows = [n for n in rows if given[n] is None or not sign.search(str(given[n]))]
        return rows

    subjects = list(map(_subject, texts("event", binding.paths["event"])))
    unanswered = lacking([row for row, subject in enumerate(subjects) if subject], _AN_ANSWER)
    # A failure that names a tool, or no model, is the tool's own.
    of_tools = [row for row in unanswered if subjects[row] == "tool"]
    named = set(of_tools).difference(lacking(of_tools, {"tool": _ANY}))
    return sorted({*lacking(unanswered, _A_FAILURE), *lacking(of_tools, _A_MODEL), *named})


@lru_cache(maxsize=2**10)
def _subject(event: str | float | None) -> Literal["tool", "session"] | None:
    words = set(map(str.lower, _WORD.findall(str(event or ""))))
    if words & _OF_MODELS:
        return None
    if words & _OF_TOOLS:
        return "tool"
    return "session" if words & _OF_SESSIONS or (words & _RUNS and words & _ENDS) else None

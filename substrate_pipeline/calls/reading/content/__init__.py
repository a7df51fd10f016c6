"""Reduces what a call sent and said to hashes and outcomes. None of the text is kept.

Until a call's rows have been joined, a row holds these under the keys `sent` and `said`.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from substrate_pipeline.calls.reading.content import answers, requests
from substrate_pipeline.calls.reading.content.json_checks import outcome_of, worst
from substrate_pipeline.calls.reading.content.values import hash_of_value
from substrate_pipeline.calls.reading.recognition import Path, Row, spelling


def content_of(row: Row, wrapper: Path) -> Row:
    """Return `sent` and `said`, as far as a row has them, for the response at `wrapper`."""
    levels = _levels(row, wrapper)
    found = {"sent": requests.sent_in(levels), "said": answers.said_in(levels[-1])}
    return {key: value for key, value in found.items() if value}


def outcomes_of_whole(row: Row, wrapper: Path) -> Row:
    """Return the `outcomes` of a row from `decoder` that is a whole call.

    Most answers are plain text, which no check needs, so those are not parsed.
    """
    levels = _levels(row, wrapper)
    sent = requests.sent_in(levels)
    is_needed = answers.may_call_a_tool(levels[-1]) or (sent and sent.asks_for_json())
    return outcomes({"sent": sent, "said": answers.said_in(levels[-1]) if is_needed else None})


def sent_around(row: Row, place: Path) -> Row:
    """Return `sent` for the calls in a list, if the objects around that list have it."""
    levels = _levels(row, place[:-1])
    levels[-1] = {key: value for key, value in levels[-1].items() if key != place[-1]}
    return {"sent": sent} if (sent := requests.sent_in(levels)) else {}


def _levels(row: Row, wrapper: Path) -> list[Row]:
    levels = [row]
    for key in wrapper:
        if type(inner := levels[-1].get(str(key))) is not dict:
            break
        levels.append(inner)
    return levels


def outcomes(row: Row) -> Row:
    """Return the fields that follow from what a row sent and said."""
    sent: requests.Sent | None = row.get("sent")
    said: answers.Said | None = row.get("said")
    fields: Row = {}
    if sent:
        fields = {"request_hash": sent.hash, "temperature": sent.temperature}
    if not said:
        return fields
    if calls := said.whole_calls():
        schemas = sent.tool_schemas() if sent else {}
        fields |= {
            "tool_name": calls[0].name,
            "tool_call_hash": hash_of_value([(call.name, call.comparable()) for call in calls]),
            "tool_result_hash": sent and sent.hash_of_last_result(),
            "tool_arguments": worst(
                outcome_of(call.arguments or "{}", schemas.get(call.name or "")) for call in calls
            ),
        }
    elif sent and sent.asks_for_json() and said.text and not said.lacks_start:
        fields["json_answer"] = outcome_of(sent.prefill() + said.text, sent.answer_schema())
    return fields


def is_content(key: str, holds_more: bool) -> bool:
    """Return whether a key is worth reading. Text alone matters only beside a request."""
    name = spelling(key)
    return name in requests.KEYS or (holds_more and name in answers.KEYS)


def decoder(keys_by_level: Iterable[Iterable[str]], wrapper: Path) -> Callable[[bytes], Row]:
    """Return a parser of lines that leaves each value that `content_of` may need unparsed."""
    wanted = requests.KEYS | answers.KEYS
    kept = tuple(tuple(k for k in keys if spelling(k) in wanted) for keys in keys_by_level)
    return _decoder(kept, wrapper)


@lru_cache(maxsize=256)
def _decoder(keys: tuple[tuple[str, ...], ...], wrapper: Path) -> Callable[[bytes], Row]:
    inner: dict[str, Any] = {}
    for depth in reversed(range(len(keys))):
        members = dict.fromkeys(keys[depth], msgspec.Raw) | inner
        level = TypedDict("Level", members, total=False)  # type: ignore[misc]
        inner = {str(wrapper[depth - 1]): level | None} if depth else {}
    return msgspec.json.Decoder(level).decode  # type: ignore[return-value]

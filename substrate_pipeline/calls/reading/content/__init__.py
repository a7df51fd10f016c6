"""Reduces what a call sent and said to hashes and outcomes. None of the text is kept.

Until a call's rows have been joined, a row holds these under the keys `sent` and `said`.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from substrate_pipeline.calls.reading.content import answers, requests
from substrate_pipeline.calls.reading.content.json_checks import outcome_of, worst
from substrate_pipeline.calls.reading.content.values import Keys, hash_of_value, object_with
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
    return _outcomes(sent, answers.said_in(levels[-1]) if is_needed else None)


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
    return _outcomes(row.get("sent"), row.get("said"))


def _outcomes(sent: requests.Sent | None, said: answers.Said | None) -> Row:
    fields: Row = {}
    if sent:
        fields = {"request_hash": sent.hash, "temperature": sent.temperature}
    if not said:
        return fields
    if calls := said.whole_calls():
        schemas = sent.tool_schemas() if sent else {}
        fields["tool_name"] = calls[0].name
        fields["tool_call_hash"] = hash_of_value([(call.name, call.comparable()) for call in calls])
        fields["tool_result_hash"] = sent and sent.hash_of_last_result()
        fields["tool_arguments"] = worst(
            [outcome_of(call.arguments or "{}", schemas.get(call.name or "")) for call in calls]
        )
    elif sent and sent.asks_for_json() and said.text and not said.lacks_start:
        fields["json_answer"] = outcome_of(sent.prefill() + said.text, sent.answer_schema())
    return fields


def is_content(key: str, holds_more: bool) -> bool:
    """Return whether a key is worth reading. Text alone matters only beside a request."""
    name = spelling(key)
    return name in requests.KEYS or (holds_more and name in answers.KEYS)


def decoder(keys: Keys, wrapper: Path) -> Callable[[bytes], Row]:
    """Return a parser of lines with these keys, which takes only what `content_of` may need.

    Prompts are parsed. Settings and answers are left unparsed, as most never need to be.
    """
    decode, leave_prompts = (
        msgspec.json.Decoder(_level(keys, wrapper, kind)).decode for kind in (Any, msgspec.Raw)
    )

    def parse_line(line: bytes) -> Row:
        try:
            return decode(line)  # type: ignore[no-any-return]
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            # A prompt may hold half an emoji, which only the lenient parser takes.
            return leave_prompts(line)  # type: ignore[no-any-return]

    return parse_line


def _level(keys: Keys, wrapper: Path, prompt: Any) -> Any:
    members = {key: msgspec.Raw for key in keys if spelling(key) in answers.KEYS}
    members |= requests.types_of(keys, prompt)
    if wrapper:
        key = str(wrapper[0])
        members[key] = _level(keys[key] or {}, wrapper[1:], prompt) | None
    return object_with(members)

"""Reduces what a call sent and said to hashes and outcomes. None of the text is kept.

Until a call's rows have been joined, a row holds these under the keys `sent` and `said`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec

from substrate_pipeline.calls.reading.columns import Columns
from substrate_pipeline.calls.reading.content import answers, requests
from substrate_pipeline.calls.reading.content.json_checks import outcome_of, worst
from substrate_pipeline.calls.reading.content.values import Keys, hash_of_value, object_with
from substrate_pipeline.calls.reading.recognition import Path, Row, spelling

_PROMPTS_AT_ONCE = 32
"""So many stay in the processor's cache once they are parsed."""


def content_of(row: Row, wrapper: Path) -> Row:
    """Return `sent` and `said`, as far as a row has them, for the response at `wrapper`."""
    levels = _levels(row, wrapper)
    found = {"sent": requests.sent_in([levels])[0], "said": answers.said_in(levels[-1])}
    return {key: value for key, value in found.items() if value}


def outcomes_of_whole(rows: Iterator[Row], wrapper: Path, count: int) -> Columns:
    """Return the `outcomes` of so many rows from `decoder` that are whole calls, at one `wrapper`.

    Most answers are plain text, which no check needs, so those are not parsed.
    """
    columns: Columns = defaultdict(lambda: [None] * count)
    start = 0
    while levels := [_levels(row, wrapper) for row in islice(rows, _PROMPTS_AT_ONCE)]:
        sent, responses = requests.sent_in(levels), [own[-1] for own in levels]
        if any(sent):
            own = slice(start, start + len(sent))
            columns["request_hash"][own] = [each and each.hash for each in sent]
            columns["temperature"][own] = [each and each.settings.temperature for each in sent]
        may_call = answers.may_call_a_tool(responses)
        for index, request in enumerate(sent):
            is_needed = may_call[index] or (request and request.settings.asks_for_json)
            if is_needed and (said := answers.said_in(responses[index])):
                for name, value in _of_answer(request, said).items():
                    columns[name][start + index] = value
        start += len(sent)
    return columns


def sent_around(row: Row, place: Path) -> Row:
    """Return `sent` for the calls in a list, if the objects around that list have it."""
    levels = _levels(row, place[:-1])
    levels[-1] = {key: value for key, value in levels[-1].items() if key != place[-1]}
    return {"sent": sent} if (sent := requests.sent_in([levels])[0]) else {}


def _levels(row: Row, wrapper: Path) -> list[Row]:
    levels = [row]
    for key in wrapper:
        if type(inner := levels[-1].get(str(key))) is not dict:
            break
        levels.append(inner)
    return levels


def outcomes(row: Row) -> Row:
    """Return the fields that follow from what a row sent and said."""
    sent, said = row.get("sent"), row.get("said")
    fields = {"request_hash": sent.hash, "temperature": sent.settings.temperature} if sent else {}
    return fields | _of_answer(sent, said) if said else fields


def _of_answer(sent: requests.Sent | None, said: answers.Said) -> Row:
    if calls := said.whole_calls():
        schemas = sent.settings.tool_schemas() if sent else {}
        checked = [outcome_of(c.arguments or "{}", schemas.get(c.name or "")) for c in calls]
        return {
            "tool_name": calls[0].name,
            "tool_call_hash": hash_of_value([(call.name, call.comparable()) for call in calls]),
            "tool_result_hash": sent and sent.hash_of_last_result(),
            "tool_arguments": worst(checked),
        }
    if sent and sent.settings.asks_for_json and said.text and not said.lacks_start:
        schema = sent.settings.answer_schema()
        return {"json_answer": outcome_of(sent.prefill() + said.text, schema)}
    return {}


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

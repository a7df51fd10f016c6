"""Reduces what a call sent and said to hashes and outcomes. None of the text is kept.

Until a call's rows have been joined, a row holds these under the keys `sent` and `said`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, TypedDict

import msgspec

from substrate_pipeline.logs.content import answers, requests
from substrate_pipeline.logs.content.json_checks import outcome_of, worst
from substrate_pipeline.logs.content.values import hash_of_value
from substrate_pipeline.logs.fragments.columns import Columns
from substrate_pipeline.logs.json_values import parse
from substrate_pipeline.logs.paths import SCALARS, Path, Row, spelling

_PROMPTS_AT_ONCE = 32
"""So many stay in the processor's cache once they are parsed."""


def contents_of_alike(rows: Iterator[bytes | Row], example: Row, wrapper: Path) -> Iterator[Row]:
    """Yield the `contents_of` lines or objects of one shape, or nothing if it has no place for any.

    Of a line, nothing else is parsed.
    """
    levels = _levels(example, wrapper)
    if not any(is_content(k, type(it) not in SCALARS) for each in levels for k, it in each.items()):
        return
    keys = (tuple(key for key in level if is_content(key, holds_more=True)) for level in levels)
    decode = _decoder(tuple(keys), wrapper)

    def parsed(line: bytes) -> Any:
        try:
            return decode(line)
        except (msgspec.DecodeError, RecursionError):
            # A prompt may hold half an emoji, which only the lenient parser takes.
            return parse(line.decode())

    objects = (parsed(row) if isinstance(row, bytes) else row for row in rows)
    while some := list(islice(objects, _PROMPTS_AT_ONCE)):
        yield from contents_of(some, wrapper)


@lru_cache(maxsize=2**8)
def _decoder(keys: tuple[tuple[str, ...], ...], wrapper: Path) -> Callable[[bytes], Any]:
    """`keys` has those to parse in the row and in each wrapper, down to the response."""
    inner: dict[Any, Any] = {}
    for key, own in reversed([*zip((None, *wrapper), keys, strict=True)]):
        members = dict.fromkeys(own, Any) | inner
        inner = {key: TypedDict("Members", members)}  # type: ignore[operator]
    return msgspec.json.Decoder(inner[None]).decode


def contents_of(rows: Sequence[Row], wrapper: Path) -> list[Row]:
    """Return `sent` and `said`, as far as each row has them, for its response at `wrapper`."""
    levels = [_levels(row, wrapper) for row in rows]
    return [
        {key: it for key, it in (("sent", sent), ("said", answers.said_in(own[-1]))) if it}
        for sent, own in zip(requests.sent_in(levels), levels, strict=True)
    ]


def outcome_columns(contents: Iterable[Row], count: int) -> Columns:
    """Return the `outcomes` of whole calls."""
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * count)
    for index, own in enumerate(contents):
        for name, value in outcomes(own).items():
            columns[name][index] = value
    return {**columns}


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
    fields: Row = (
        {"request_hash": sent.hash, "temperature": sent.settings.temperature} if sent else {}
    )
    if sent and sent.prefix:
        fields["prefix_hash"], fields["prefix_share"] = sent.prefix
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

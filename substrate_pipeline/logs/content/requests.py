"""What a call sent, wherever its row has it: enough to tell a repeat of it, and its settings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from operator import or_
from typing import Any, TypeVar

from substrate_pipeline.logs.content.settings import TEMPERATURES, TOOLS, RequestSettings
from substrate_pipeline.logs.content.values import all_as_bytes, hash_of_value, hashes_of, is_hidden
from substrate_pipeline.logs.paths import Row, spelling

# All keys are as `spelling` gives them.
_HOLDERS = {
    *("request", "requestbody", "body", "json", "params", "kwargs", "inputs", "input"),
    *("input.value", "inputbodyjson", "extra", "modelparameters", "invocationparams"),
    *("llm.invocationparameters", "config", "generationconfig", "inferenceconfig", "options"),
}
_PROMPTS = frozenset(("messages", "contents", "prompt", "input", "genai.input.messages"))
_SETTINGS = frozenset((*TOOLS, *TEMPERATURES, "responseformat", "system", "seed", "text"))
KEYS = _HOLDERS | _PROMPTS | _SETTINGS
"""The keys that may hold some of a request, beside a response or around it."""
# These differ between two sendings of one request, or are compared by themselves.
_VOLATILE = {
    *("model", "maxtokens", "maxcompletiontokens", "maxoutputtokens", "headers"),
    *("extraheaders", "metadata", "timeout", "timestamp", "ts", "time", "id", "requestid"),
    *("traceid", "attempt", "retrycount", "maxretries", "apikey"),
}
_BEFORE_THE_PROMPT = frozenset((*TOOLS, "system", "systeminstruction", "instructions"))
_SHORTEST_PREFIX = 3000
_CONTAINERS = (dict, list)
_DEEPEST, _LONGEST_PLACEHOLDER = 3, 300
_Members = dict[str, list[Any]]
"""For each part of a request, by its spelling, the value in each row."""
T = TypeVar("T")


@dataclass(slots=True)
class Sent:
    """One request."""

    hash: int | None
    """Of its prompt and settings, apart from the model and the budget. None without a prompt."""
    settings: RequestSettings
    last_message: Any = field(compare=False)
    prefix: tuple[int, float] | None = field(compare=False)
    """A hash of its start, and that one's share of its text, if a cache could hold so much."""

    def prefill(self) -> str:
        """Return the start of the answer, if the prompt gave it."""
        last = self.last_message if type(self.last_message) is dict else {}
        text = last.get("content") if last.get("role") == "assistant" else None
        return text if type(text) is str and text.lstrip().startswith(("{", "[")) else ""

    def hash_of_last_result(self) -> int | None:
        """Return a hash of the prompt's last message, which in an agent is a tool's result."""
        return None if self.last_message is None else hash_of_value(_without_ids(self.last_message))


class _UnlikeError(Exception):
    """Some rows differ in their structure, so they must be read in groups."""

    def __init__(self, marks: Sequence[object]) -> None:
        self.groups: dict[object, list[int]] = defaultdict(list)
        for index, mark in enumerate(marks):
            self.groups[mark].append(index)


def sent_in(rows: Sequence[Sequence[Row]]) -> Sequence[Sent | None]:
    """Return each row's request, if the objects around its response hold any of one.

    A row is given as those objects. Rows with the same structure are read a column at a time.
    """
    members: _Members = {}
    levels = list(zip(*rows, strict=True))
    try:
        for level in levels:
            _gather(level, members, 0, rows[0])
    except _UnlikeError as unlike:
        found: dict[int, Sent | None] = {}
        for indexes in unlike.groups.values():
            found.update(zip(indexes, sent_in([rows[index] for index in indexes]), strict=True))
        return [found[index] for index in range(len(rows))]
    return _requests(members, len(rows)) if members else [None] * len(rows)


def _requests(members: _Members, count: int) -> list[Sent]:
    has_prompt, lasts = [False] * count, [None] * count
    given: dict[str, Sequence[Any]] = {}
    hashes: dict[str, Sequence[int]] = {}
    as_bytes = {name: all_as_bytes(values) for name, values in sorted(members.items())}
    for name, texts in as_bytes.items():
        values, hashes[name] = members[name], hashes_of(texts)
        if name in _PROMPTS:
            has_prompt = list(map(or_, has_prompt, map(_is_prompt, values, texts)))
            lasts = list(map(_last_message, values, lasts))
        else:
            given[name] = values
    # A request's hash is that of the list of its members' names and hashes.
    named = (zip(repeat(name), column) for name, column in hashes.items())
    whole = hashes_of(all_as_bytes(list(zip(*named, strict=True))))
    known = [each if has else None for each, has in zip(whole, has_prompt, strict=True)]
    prefixes = _prefixes(members, as_bytes, count)
    return list(map(Sent, known, _shared_settings(given, hashes, count), lasts, prefixes))


def _prefixes(
    members: _Members, as_bytes: Mapping[str, Sequence[bytes]], count: int
) -> list[tuple[int, float] | None]:
    """A prompt's start is its tools and system text, and its first message if others follow."""
    names = [name for name in as_bytes if name in _PROMPTS or name in _BEFORE_THE_PROMPT]
    sizes = map(sum, zip(repeat(0, count), *(map(len, as_bytes[it]) for it in names), strict=True))
    prefixes: list[tuple[int, float] | None] = [None] * count
    for row, size in enumerate(sizes):
        if size >= _SHORTEST_PREFIX:
            prompts = (members[name][row] for name in names if name in _PROMPTS)
            parts = all_as_bytes([it[0] for it in prompts if type(it) is list and len(it) > 1])
            start = b"".join([*(as_bytes[n][row] for n in names if n not in _PROMPTS), *parts])
            if len(start) >= _SHORTEST_PREFIX:
                prefixes[row] = hashes_of([start])[0], round(len(start) / size, 3)
    return prefixes


def _shared_settings(
    given: Mapping[str, Sequence[Any]], hashes: Mapping[str, Sequence[int]], count: int
) -> Iterator[RequestSettings]:
    """Yield each row's settings, as one object for all the rows whose hashes of them agree."""
    keys = list(zip(*map(hashes.__getitem__, given), strict=True)) or [()] * count
    examples = {key: index for index, key in enumerate(keys)}
    shared = {
        key: RequestSettings({name: column[index] for name, column in given.items()})
        for key, index in examples.items()
    }
    return map(shared.__getitem__, keys)


def _last_message(prompt: Any, otherwise: Any) -> Any:
    return prompt[-1] if type(prompt) is list and prompt else otherwise


def _gather(holders: Sequence[Row], members: _Members, depth: int, levels: Sequence[Row]) -> None:
    """Add what these objects hold of their requests. `levels` are those of the first row."""
    keys = _the_same(list(map(tuple, holders)))
    for key, name, is_holder, is_member in _roles(keys, depth):
        values = [holder[key] for holder in holders]
        if is_holder and _the_same([type(value) is dict for value in values]):
            # A key such as `body` may hold the response, which is no part of what was sent.
            if depth or id(values[0]) not in map(id, levels):
                _gather(values, members, depth + 1, levels)
        elif is_member:
            members.setdefault(name, values)


def _the_same(marks: list[T]) -> T:
    if marks.count(marks[0]) < len(marks):
        raise _UnlikeError(marks)
    return marks[0]


@lru_cache(maxsize=2**10)
def _roles(keys: tuple[str, ...], depth: int) -> list[tuple[str, str, bool, bool]]:
    """Return the keys that matter: their spelling, and whether each may hold or be a member.

    All of a request's own object is sent, but of a row only what is known to be.
    """
    roles = []
    for key in keys:
        name = spelling(key)
        is_holder = name in _HOLDERS and depth < _DEEPEST
        is_member = name in _PROMPTS or name in _SETTINGS or (depth > 0 and name not in _VOLATILE)
        roles += [(key, name, is_holder, is_member)] if is_holder or is_member else []
    return roles


def _is_prompt(prompt: Any, text: bytes) -> bool:
    """Return False for what stands in a prompt's place, such as a template's name."""
    if not prompt or type(prompt) not in (str, list) or (type(prompt) is str and " " not in prompt):
        return False
    if len(text) < _LONGEST_PLACEHOLDER:
        return not is_hidden(text.decode())
    return text.find(b"redacted-by", -_LONGEST_PLACEHOLDER) < 0


def _without_ids(value: Any, depth: int = 0) -> Any:
    """A tool's result names the call that it answers, so no two are the same."""
    if depth > _DEEPEST + 1 or type(value) not in _CONTAINERS:
        return value
    if type(value) is list:
        return [_without_ids(item, depth + 1) for item in value]
    return {
        key: _without_ids(item, depth + 1) if type(item) in _CONTAINERS else item
        for key, item in value.items()
        if not spelling(key).endswith(("id", "cachecontrol"))
    }

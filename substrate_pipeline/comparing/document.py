"""One parsed file, in which each value has a name such as `nodes[triage].data.text`."""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from substrate_pipeline.comparing.layout import Layout, matches
from substrate_pipeline.comparing.parsing import Parsed
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.values import (
    ID_WORDS,
    filled_among,
    is_container,
    is_empty,
    is_random_id,
    leaves,
    levels,
    meaning,
    members,
    name_words,
    value_at,
)

ROOT = "$"
"""The name of the whole document."""
_LONGEST_LABEL = 40
_KEY_WORDS = ("key", "slug", "sku", "code", "name", "title", "label", "email", "path", "url")
_ODD_KEY = re.compile(r'[.\[\]"`]|^\$?$')
_NOT_IN_A_LABEL = str.maketrans("[]`#", "()'№")
_COUNTED = re.compile(r"(\D*)(\d{1,9})")


def overlap(one: str, other: str) -> bool:
    """Return whether two paths name one value, or one lies within the other."""
    outer, inner = sorted((one, other), key=len)
    return ROOT in (one, other) or inner == outer or inner.startswith((f"{outer}.", f"{outer}["))


class Document:
    """A file's values, without those that its profile ignores."""

    def __init__(self, parsed: Parsed, file: str, layout: Layout) -> None:
        self.parsed, self.file, self.layout = parsed, file, layout
        self.value, self._levels = parsed.value, parsed.levels
        self._labels: dict[JsonPath, list[str]] = {}
        if layout.ignore:
            ignore = layout.ignore
            self.value = replaced(
                self.value, lambda at, value: None if matches(ignore, self.name(at)) else value
            )
            self._labels, self._levels = {}, list(levels(self.value))

    def at(self, position: JsonPath) -> Any:
        """Return the value at a position."""
        return value_at(self.value, position)

    def name(self, position: JsonPath) -> str:
        """Return the path of a position. An item is named by what it holds, not by its place."""
        name = ""
        for depth, step in enumerate(position):
            if isinstance(step, int):
                name += f"[{self._labels_of(position[:depth], name)[step]}]"
            else:
                name += "." * bool(name) + _key_text(step)
        return name or ROOT

    @cached_property
    def paths(self) -> dict[str, JsonPath]:
        """The path of each value that is not empty, with its position."""
        return {self.name(at): at for at, _ in leaves(self.value)}

    @cached_property
    def filled(self) -> int:
        """How many values it has that are not empty."""
        return sum(map(filled_among, self._levels))

    @cached_property
    def texts(self) -> Counter[str]:
        """How often each text stands as a value, or as the end of a pointer such as `#/defs/x`."""
        found = Counter([it for level in self._levels for it in level if isinstance(it, str)])
        found.update([text.rpartition("/")[2] for text in found if text[:2] == "#/"])
        return found

    @cached_property
    def keys(self) -> set[str]:
        """The keys of all its objects."""
        return set().union(*(it for level in self._levels for it in level if type(it) is dict))

    @cached_property
    def places(self) -> dict[str, list[JsonPath]]:
        """Where each of `texts` stands."""
        found: dict[str, list[JsonPath]] = {}
        for position, value in leaves(self.value):
            if isinstance(value, str):
                text = value.rpartition("/")[2] if value.startswith("#/") else value
                found.setdefault(text, []).append(position)
        return found

    def _labels_of(self, position: JsonPath, name: str) -> list[str]:
        if position not in self._labels:
            items = self.at(position)
            key = self.layout.key_of(name or ROOT) or naming_field(items)
            labels, seen = [_label(item, key) for item in items], dict[str, int]()
            for index, label in enumerate(labels):
                seen[label] = count = seen.get(label, 0) + 1
                labels[index] = label if count == 1 else f"{label} #{count}"
            self._labels[position] = labels
        return self._labels[position]


def replaced(value: Any, replace: Callable[[JsonPath, Any], Any], at: JsonPath = ()) -> Any:
    """Return a copy of a tree, with each part put through `replace`, from the top down."""
    value = replace(at, value) if at else value
    if not is_container(value):
        return value
    inner = {step: replaced(it, replace, (*at, step)) for step, it in members(value)}
    return inner if isinstance(value, dict) else list(inner.values())


def without_labels(path: str) -> str:
    """Return the pattern that stands for a path in every item, such as `nodes[*].type`."""
    return re.sub(r"\[[^\]]*\]", "[*]", path)


def field_value(item: Any, field: str) -> Any:
    """Return an item's single value under a key, or under a path such as `metadata.name`."""
    if not isinstance(item, dict):
        return None
    if "." in field and field not in item:
        outer, _, inner = field.partition(".")
        return field_value(item.get(outer), inner)
    return None if isinstance(value := item.get(field), (dict, list)) else value


@lru_cache(maxsize=4096)
def key_rank(field: str) -> int | None:
    """Return how much a field's name sounds like a key: 0 for an id, and None if not at all."""
    last = (name_words(field) or ("",))[-1]
    if last in ID_WORDS:
        return 0
    return _KEY_WORDS.index(last) + 1 if last in _KEY_WORDS else None


def key_fields(items: Sequence[Any]) -> list[str]:
    """Return the fields that are named like a key and tell the items apart, ids first."""
    objects = [item for item in items if isinstance(item, dict)]
    named = {field for field in set().union(*objects[:8]) if key_rank(field) is not None}
    for outer in ("metadata", "meta") if objects else ():
        if isinstance(inner := objects[0].get(outer), dict):
            named |= {f"{outer}.{field}" for field in inner if key_rank(field) is not None}
    unique = [field for field in named if _tells_apart(objects, field)]
    return sorted(unique, key=lambda field: (key_rank(field), len(field), field))


def is_counter(items: Sequence[Any], field: str) -> bool:
    """Return whether a field only numbers the items, as in 1, 2, 3 or `R1`, `R2`, `R3`."""
    numbers, prefixes = [], set()
    for item in items:
        if not (found := _COUNTED.fullmatch(str(field_value(item, field)))):
            return False
        prefixes.add(found[1])
        numbers.append(int(found[2]))
    return len(prefixes) == 1 and min(numbers) <= 1 and max(numbers) - min(numbers) < len(numbers)


def counts_positions(old: Sequence[Any], new: Sequence[Any], field: str) -> bool:
    """Return whether a field is just each item's position, in both of two lists."""
    for items in (old, new):
        if not is_counter(items, field):
            return False
        texts = [str(field_value(item, field)) for item in items]
        if texts != sorted(texts, key=lambda text: (len(text), text)):
            return False
    return True


def text_keys(items: Sequence[Any]) -> list[str]:
    """Return the fields of any name whose texts tell the items apart."""
    objects = [item for item in items if isinstance(item, dict)]
    first = objects[0] if objects else {}
    texts = (
        f for f in sorted(first) if type(first[f]) is str and isinstance(meaning(first[f]), str)
    )
    return [f for f in texts if not is_random_id(first[f], f) and _tells_apart(objects, f)]


def naming_field(items: Sequence[Any]) -> tuple[str, ...]:
    """Return the field that names a list's items best, preferring one that will not change."""
    objects = [item for item in items if isinstance(item, dict)]
    if not objects:
        return ()
    first, keys = objects[0], key_fields(objects)
    keys = [field for field in keys if not is_random_id(field_value(first, field), field)]
    if lasting := [field for field in keys if not is_counter(objects, field)] or keys:
        return (lasting[0],)
    return tuple(text_keys(objects)[:1])


def key_value(item: Any, key: Sequence[str]) -> Hashable:
    """Return what an item has under its key's fields, or None if it has nothing."""
    if len(key) == 1:
        return meaning(field_value(item, key[0]), key[0])
    found = tuple(meaning(field_value(item, field), field) for field in key)
    return None if found.count(None) == len(found) else found


def _tells_apart(objects: Sequence[Any], field: str) -> bool:
    values = [field_value(item, field) for item in objects]
    if len(set(values)) < len(values):
        values = [value for value in values if not is_empty(value)]
    return len(set(values)) == len(values) > len(objects) / 2


def _label(item: Any, key: Sequence[str]) -> str:
    parts = [it for field in key if not is_empty(it := field_value(item, field))]
    if not parts and isinstance(item, str) and not is_random_id(item, ""):
        parts = [item]
    elif not parts:
        found = sorted(leaves(item), key=lambda leaf: str(leaf[0]))
        parts = [value for at, value in found if not is_random_id(value, str(at[-1:]))]
    return _label_text(*parts[:8])


@lru_cache(maxsize=4096)
def _label_text(*parts: str | bool) -> str:
    text = ", ".join(it if isinstance(it, str) else json.dumps(it) for it in parts)
    text = " ".join(text.split()).translate(_NOT_IN_A_LABEL)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


@lru_cache(maxsize=4096)
def _key_text(key: str) -> str:
    return json.dumps(key, ensure_ascii=False) if _ODD_KEY.search(key) else key

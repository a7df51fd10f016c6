"""Recognises a row's format.

The answer depends only on the row's keys and on the few values that a format tests, so it is
worked out once for all rows that agree in those.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from substrate_pipeline.calls.contracts import ANY
from substrate_pipeline.calls.fields import FAILED_HTTP_STATUS, WORDS_OF_FAILURE, logged_field
from substrate_pipeline.calls.formats import (
    AROUND,
    BESIDE,
    EITHER,
    Condition,
    Format,
    all_formats,
    built_in,
)
from substrate_pipeline.calls.tags import paths_of
from substrate_pipeline.calls.values import SPELLINGS
from substrate_pipeline.logs.json_values import as_text
from substrate_pipeline.logs.paths import (
    DEEPEST_WRAPPER,
    SCALARS,
    Leaves,
    Path,
    Row,
    is_in_prompt,
    is_map,
    may_wrap,
    pattern,
    spelling,
    spelt,
)
from substrate_pipeline.logs.shapes.bindings import (
    ABSENT,
    DEEPEST_PATH,
    FAILED,
    FILLED,
    NUMBER,
    PRESENT,
    UNFILLED,
    Binding,
    Fits,
    Level,
    is_failed_http_status,
    lay_over,
    levels_of,
)
from substrate_pipeline.logs.shapes.signs import is_of_a_model

ITEMS_READ = 8
_KINDS_OF_TEXT = {
    NUMBER: re.compile("[0-9]+"),
    FAILED: re.compile(f"(?s){FAILED_HTTP_STATUS}|.*(?:{WORDS_OF_FAILURE}).*"),
}
_KEY_SETS_REMEMBERED = 2**10
_WORDS_OF_CALLS = tuple(
    spelt
    for word in ("reason", "token", "usage", "model", "error", "choices", "candidates", "span")
    for spelt in (word, word.title(), word.upper())
)
_LIKE_A_KEY = re.compile(r"(?i:^|[._\- ])(?i:id|key|uuid)$|[a-z](Id|ID|Key)$|(?i:trace|request)$")
_MOST_KEYS_OFFERED = 50
_FALLBACKS = (None, "flat", "other_events")
_USAGE_KEYS = ("usage", "tokenusage", "tokens", "usagemetadata")


@dataclass(frozen=True)
class _Matcher:
    """One condition of a format, with each `$field` spelt out as its paths."""

    format: str
    tests: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]
    is_sure: bool

    def fits(self, level: Level) -> bool:
        return all(level.allows(*test) for test in self.tests)


class _Declared:
    """What the formats declare, arranged for quick look-ups. `named` are further paths to read."""

    def __init__(self, users: Mapping[str, Format], named: frozenset[str]) -> None:
        self.formats = formats = all_formats(users)
        self.matchers = sorted(_matchers(formats, users), key=lambda matcher: not matcher.is_sure)
        tests = [test for matcher in self.matchers for test in matcher.tests]
        paths = {path for several, _ in tests for path in several} | named
        for format_ in (*formats.values(), built_in("envelope")):
            paths.update(*format_.fields.values(), format_.answer_in)
        paths = {each for path in paths for each in path.removeprefix(AROUND).split(BESIDE)}
        self.keys = {key for path in paths for key in spelling(path).split(".")}
        self.last_index = max((int(key) for key in self.keys if key.isdecimal()), default=0)
        self.tree: dict[str, Any] = {}
        for path in paths:
            branch = self.tree
            for key in spelling(path).split("."):
                branch = branch.setdefault(_any_index(key), {})
        itemised = (
            declared
            for format_ in formats.values()
            for name, several in format_.fields.items()
            for declared in several
            if logged_field(name).is_itemised
        )
        lists = "|".join({pattern(path.partition(".*")[0]).pattern for path in itemised})
        self.itemised_list = re.compile(rf"(?:^|\.)(?:{lists})$")
        self.holders = {name: _holders(format_) for name, format_ in formats.items()}
        usual = _holders(all_formats({})["flat"]) | _holders(built_in("envelope"))
        self.mapped_holders = self.holders["flat"] - usual
        """The objects that only a mapping leads through. Each may be JSON in a string."""
        by_value = [test for test in tests if test[1] not in (PRESENT, ABSENT)]
        endings = "|".join({pattern(path).pattern for several, _ in by_value for path in several})
        self.tested_path = re.compile(rf"(?:^|\.)(?:{endings})$")
        self.tested_values = {value for _, allowed in by_value for value in allowed}
        self.globs = {
            value: re.compile(".*".join(map(re.escape, value.split("*"))), re.IGNORECASE)
            for value in self.tested_values
            if "*" in value and value != "*"
        } | _KINDS_OF_TEXT


@lru_cache(16)
def _built_ins(named: frozenset[str]) -> _Declared:
    return _Declared({}, named)


class Recogniser:
    """Recognises rows by the user's formats and the built-in ones, and remembers the answers."""

    def __init__(
        self, users: Mapping[str, Format], request_key: str | None = None, tags: Sequence[str] = ()
    ) -> None:
        self._named = paths_of(tags) | ({"request_id": [request_key]} if request_key else {})
        self._users, self._request_key = users, request_key
        self.other_keys: set[str] = set()
        """The paths that are named like ids, in the calls that lack the request key."""
        named = frozenset(path for several in self._named.values() for path in several)
        self._declared = _Declared(users, named) if users else _built_ins(named)
        self.formats = self._declared.formats
        self.described = {format_.describes for format_ in self.formats.values()}
        """The formats whose rows take fields from earlier rows."""
        self.fits = lru_cache(2**12)(self._fits)
        self.is_tested = lru_cache(2**14)(self._is_tested)
        self.heeds = lru_cache(2**14)(self._heeds)
        self.most_items = lru_cache(2**12)(self._most_items)
        self.enters = lru_cache(2**14)(self._enters)
        self._sorted = lru_cache(_KEY_SETS_REMEMBERED)(self._sort_out)
        self._bind = lru_cache(_KEY_SETS_REMEMBERED)(self._first_match)
        self._with_status = lru_cache(_KEY_SETS_REMEMBERED)(self._flat_with_status)
        self._around = lru_cache(_KEY_SETS_REMEMBERED)(self._envelope_around)

    def leaves(self, row: Row) -> Leaves:
        """Flatten a row to its values by path. What no format could look into is one null."""
        found: Leaves = {}
        self._collect(row.items(), (), found)
        return found

    def may_hold_a_call(self, text: str) -> bool:
        """Return False for JSON with none of the words that the built-in formats go by."""
        return bool(self._users) or any(word in text for word in _WORDS_OF_CALLS)

    def is_mapped_by_user(self, heading: str) -> bool:
        """Return whether one of the user's formats names a dotted path, or an object above it."""
        declared = [
            path
            for format_ in self._users.values()
            for paths in (*format_.fields.values(), *format_.match, *format_.match_weakly)
            for path in paths
        ]
        keys = spelling(heading).split(".")
        ends = range(1, len(keys) + 1)
        return any(pattern(p).fullmatch(".".join(keys[:end])) for p in declared for end in ends)

    def items_read(self, path: Path, items: list[Any]) -> int:
        """Return how many of the first items of a list some format may look at."""
        most = self.most_items(path)
        has_objects = most > ITEMS_READ and not SCALARS.issuperset(map(type, items))
        return min(len(items), most if has_objects else min(most, ITEMS_READ))

    def bind(self, leaves: Leaves) -> Binding:
        """Return the format of a flattened row, and where its fields are."""
        relevant, tested = self._sorted(tuple(leaves))
        binding = self._bind(relevant, tuple((p, self.fits(as_text(leaves[p]))) for p in tested))
        if self._request_key and binding.is_call and "request_id" not in binding.paths:
            self._note_other_keys(leaves, binding)
        return binding

    def binding_if_failed(self, binding: Binding, leaves: Leaves) -> Binding | None:
        """Return the binding that a row would have instead, if its status said that it failed.

        As a format's condition, this would have the status tested in every call's row.
        """
        if binding.is_sure or binding.format not in _FALLBACKS:
            return None
        return self._with_status(self._sorted(tuple(leaves))[0])

    def bind_heeding_status(self, leaves: Leaves) -> Binding:
        """Return what `bind` does, except that a model with a failed status is surely a call."""
        binding = self.bind(leaves)
        if failed := self.binding_if_failed(binding, leaves):
            fields = failed.fields(leaves)
            has_failed = "model" in fields and is_failed_http_status(fields.get("status"))
            if has_failed and is_of_a_model(fields) and not _only_fetches(leaves):
                return failed
        return binding

    def strings_to_open(self, binding: Binding, paths: Iterable[Path]) -> list[Path]:
        """Return the leaves at which a string may hold the response or counts that a row lacks."""
        if not binding.lacks_reason:
            is_counted = "output_tokens" in binding.paths
            return [
                path
                for path in paths
                if (not is_counted and spelling(path[-1]) in _USAGE_KEYS)
                or (binding.format == "flat" and spelt(path) in self._declared.mapped_holders)
            ]
        if not binding.is_sure or self.formats[binding.format or ""].contract == ANY:
            return [path for path in paths if int not in map(type, path)]
        # A provider's or a tool's row keeps its response only where its format says.
        holders, skipped = self._declared.holders[binding.format or ""], len(binding.wrapper)
        return [path for path in paths if spelt(path[skipped:]) in holders]

    def fields_around(self, leaves: Leaves, place: Path) -> Row:
        """Return the fields that a row gives, under their usual names, around one of its places."""
        return self._around(self._sorted(tuple(leaves))[0], place).fields(leaves)

    def _note_other_keys(self, leaves: Leaves, binding: Binding) -> None:
        if len(self.other_keys) < _MOST_KEYS_OFFERED:
            given = (path for path, value in leaves.items() if value and may_wrap(path))
            names = (".".join(map(str, p)) for p in given if p not in binding.paths.get("id", ()))
            self.other_keys.update(n for n in names if _LIKE_A_KEY.search(n) and "api" not in n)

    def _collect(self, items: Iterable[tuple[Any, Any]], above: Path, found: Leaves) -> None:
        for key, value in items:
            path = (*above, key)
            kind = type(value)
            if kind is not dict and kind is not list:
                found[path] = value
            elif not value or not self.enters(path, kind):
                found[path] = None
            elif kind is list:
                self._collect(enumerate(value[: self.items_read(path, value)]), path, found)
            elif is_map(value):
                found[path] = None
            else:
                self._collect(value.items(), path, found)

    def _fits(self, text: str) -> Fits:
        fitting = {
            allowed for allowed, glob in self._declared.globs.items() if glob.fullmatch(text)
        }
        words = [word for word, spellings in SPELLINGS.items() if text in spellings]
        words += [] if UNFILLED in words else [FILLED]
        return frozenset(fitting | self._declared.tested_values & {text, *words})

    def _enters(self, path: Path, kind: type) -> bool:
        """Return whether the object or list at a path is a wrapper, or is on a format's path."""
        if kind is dict and len(path) <= DEEPEST_WRAPPER and may_wrap(path):
            return True
        goes_on = (b if kind is dict else b.keys() & {"0", "*"} for b in self._branches(path))
        return len(path) < DEEPEST_PATH and any(goes_on)

    def _heeds(self, path: Path) -> bool:
        """Return whether a path is in an object that may be a wrapper, or is on a format's path."""
        return may_wrap(path[:-1]) or self._is_named(path)

    def _is_tested(self, path: Path) -> bool:
        """Return whether the value at a path may decide the format."""
        return self._is_named(path) and self._declared.tested_path.search(spelt(path)) is not None

    def _is_named(self, path: Path) -> bool:
        """Return whether a path is on some format's path."""
        return any(True for _ in self._branches(path))

    def _most_items(self, path: Path) -> int:
        """Return how many of the first items of the list at a path some format may name."""
        if not self.enters(path, list):
            return 0
        if self._declared.itemised_list.search(spelt(path)):
            return sys.maxsize
        names_any = any("*" in branch for branch in self._branches(path))
        return ITEMS_READ if names_any else min(self._declared.last_index + 1, ITEMS_READ)

    def _branches(self, path: Path) -> Iterator[dict[str, Any]]:
        """Yield how the formats' paths go on from this one, under each wrapper that it may have."""
        for start in filter(
            lambda n: may_wrap(path[:n]), range(min(len(path), DEEPEST_WRAPPER + 1))
        ):
            branches = [self._declared.tree]
            for key in map(_any_index, spelt(path[start:]).split(".")):
                branches = [b[k] for b in branches for k in (key, "*") if k in b]
            yield from branches

    def _sort_out(self, paths: tuple[Path, ...]) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """Return the paths that some format names, and those whose values one tests."""
        relevant = tuple(
            p for p in paths if not self._declared.keys.isdisjoint(spelt(p).split("."))
        )
        return relevant, tuple(filter(self.is_tested, relevant))

    def _first_match(
        self, paths: tuple[Path, ...], values: tuple[tuple[Path, Fits], ...]
    ) -> Binding:
        levels = levels_of(paths, dict(values))
        matches = (
            self._bound(matcher, levels, level.prefix)
            for matcher in self._declared.matchers
            for level in (levels.values() if matcher.is_sure else [levels[()]])
            if matcher.fits(level)
        )
        first = next(matches, Binding())
        if _may_be_padding(first, dict(values)):
            around = (b for b in matches if b.wrapper == first.wrapper[: len(b.wrapper)])
            first = next((b for b in around if b.is_sure and not b.is_call), first)
        elif not first.is_call and first.wrapper and first.format not in self._users:
            # An embedding, say, does not hide the answer that the same row holds beside it.
            outside = (b for b in matches if b.wrapper[: len(first.wrapper)] != first.wrapper)
            answered = (b for b in outside if b.is_call and b.is_sure and not b.lacks_reason)
            first = next(answered, first)
        return (
            replace(first, siblings=tuple(self._siblings(first, levels)))
            if first.is_call
            else first
        )

    def _bound(self, matcher: _Matcher, levels: dict[Path, Level], wrapper: Path) -> Binding:
        around = [levels[wrapper[:n]] for n in range(len(wrapper) + 1)]
        binding = lay_over(matcher.format, self.formats[matcher.format], around, self._named)
        return replace(binding, is_sure=matcher.is_sure)

    def _siblings(self, first: Binding, levels: dict[Path, Level]) -> Iterator[Binding]:
        taken = [first.wrapper]
        for prefix, level in levels.items():
            overlaps = any(prefix[: len(other)] == other[: len(prefix)] for other in taken)
            if overlaps or is_in_prompt(prefix):
                continue
            matcher = next(
                (m for m in self._declared.matchers if m.is_sure and m.fits(level)), None
            )
            if matcher is None or not self.formats[matcher.format].is_call:
                continue
            # A flat row's fields are often spread over several objects, which differ in their keys.
            sibling = self._bound(matcher, levels, prefix)
            has_reason = level.find(self.formats[matcher.format].fields.get("finish_reason", ()))
            is_peer = has_reason and sibling.format == first.format and not first.lacks_reason
            is_flat = self.formats[matcher.format].contract == ANY
            if not is_flat or is_peer or level.is_like(levels[first.wrapper]):
                taken.append(prefix)
                yield sibling

    def _flat_with_status(self, paths: tuple[Path, ...]) -> Binding | None:
        levels, usual = levels_of(paths, {}), built_in("envelope").fields
        for prefix, level in levels.items():
            if level.find(usual["model"]) and level.find(usual["status"]):
                return self._bound(_Matcher("flat", (), is_sure=True), levels, prefix)
        return None

    def _envelope_around(self, paths: tuple[Path, ...], place: Path) -> Binding:
        levels = levels_of((path for path in paths if path[: len(place)] != place), {})
        inside_out = [levels[place[:n]] for n in reversed(range(len(place))) if place[:n] in levels]
        return lay_over("envelope", Format(contract="openai"), inside_out, self._named)


def _only_fetches(leaves: Leaves) -> bool:
    return any(value == "GET" and path[-1] == "method" for path, value in leaves.items())


def _may_be_padding(binding: Binding, values: Mapping[Path, Fits]) -> bool:
    """A table gives each of a stream's events the empty place of the last one's finish reason."""
    if binding.format != "flat" or not binding.wrapper or binding.lacks_reason:
        return False
    return all(UNFILLED in values.get(p, ()) for p in binding.paths["finish_reason"])


def _holders(format_: Format) -> set[str]:
    """Return the normalized paths of the objects that a format's paths lead through."""
    declared = [path for several in format_.fields.values() for path in several]
    declared += [f"{path}." for path in (*format_.calls_in, "response", "response.body")]
    paths = [spelling(path).split(".") for path in declared]
    return {".".join(keys[:end]) for keys in paths for end in range(1, len(keys))}


def _any_index(key: str) -> str:
    return "0" if key.isdigit() else key


def _matchers(formats: Mapping[str, Format], users: Mapping[str, Format]) -> Iterator[_Matcher]:
    for name, format_ in formats.items():
        # With the envelope's fields, a user's format would claim any row that has an error.
        borrows = name not in users or format_.extends is not None
        fields = (built_in("envelope").fields if borrows else {}) | format_.fields
        if not format_.is_call and name not in users and not format_.fields:
            fields = built_in("flat").fields | fields
        for is_sure, conditions in ((True, format_.match), (False, format_.match_weakly)):
            yield from (_Matcher(name, tuple(_tests(c, fields)), is_sure) for c in conditions)


def _tests(
    condition: Condition, fields: Mapping[str, tuple[str, ...]]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    for key, allowed in condition.items():
        yield fields.get(key[1:], ()) if key[:1] == "$" else (*key.split(EITHER),), allowed

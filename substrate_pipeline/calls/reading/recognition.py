"""Recognises a row's format, and finds the places in the row where each field may be.

The answer depends only on the row's keys and on the few values that a format tests, so it is
worked out once for all rows that agree in those.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from substrate_pipeline.calls.contracts import ANY
from substrate_pipeline.calls.formats import Condition, Format, all_formats, built_in
from substrate_pipeline.calls.reading.json_values import as_text

Path = tuple[str | int, ...]
Leaves = dict[Path, Any]

DEEPEST_PATH = 10
PRESENT, ABSENT = ("*",), ("!",)
_DEEPEST_WRAPPER = 4
_ITEMS_READ = 8
_KEY_SETS_REMEMBERED = 2**10
# A logger's other counts may follow another convention than the response beside them.
_SAFE_TO_BORROW = ("finish_reason", "input_tokens", "output_tokens")
_SEPARATORS = re.compile(r"[_\- ]")


@lru_cache(maxsize=2**14)
def spelling(key: str | int) -> str:
    """Normalize a key, so that `finishReason`, `Finish Reason` and `finish_reason` are one."""
    return _SEPARATORS.sub("", str(key)).lower()


def spelt(path: Path) -> str:
    """Return a path as its normalized keys, joined by dots."""
    return ".".join(map(spelling, path))


def pattern(declared: str) -> str:
    """Return a regular expression for the normalized paths that a declared path stands for."""
    return re.escape(spelling(declared)).replace(r"\*", "[^.]+")


class Level:
    """What a row holds under one wrapper key, or at its top, indexed by normalized path."""

    def __init__(self, prefix: Path, values: Mapping[Path, str | None]) -> None:
        self.prefix = prefix
        self._values = values
        self._leaves: dict[str, list[Path]] = {}
        self._present: set[str] = set()

    def add(self, path: Path) -> None:
        """Index a leaf, given its full path in the row."""
        steps = spelt(path[len(self.prefix) :]).split(".")[:DEEPEST_PATH]
        self._leaves.setdefault(".".join(steps), []).append(path)
        self._present.update(".".join(steps[: end + 1]) for end in range(len(steps)))

    def find(self, declared: Iterable[str]) -> list[Path]:
        """Return the full paths of the leaves that the declared paths name, in their order."""
        found = []
        for path in declared:
            if "*" in path:
                spellings = sorted(filter(re.compile(pattern(path)).fullmatch, self._leaves))
            else:
                spellings = [spelling(path)]
            found += [leaf for one in spellings for leaf in self._leaves.get(one, ())]
        return found

    def has(self, declared: str) -> bool:
        """Return whether a declared path names a leaf or an object here."""
        return spelling(declared) in self._present or bool(
            "*" in declared and self.find([declared])
        )

    def allows(self, declared: Iterable[str], allowed: tuple[str, ...]) -> bool:
        """Return whether the declared paths pass one test of a format's condition."""
        if allowed in (PRESENT, ABSENT):
            return any(map(self.has, declared)) == (allowed == PRESENT)
        return any(self._values.get(path) in allowed for path in self.find(declared))


def levels_of(paths: Iterable[Path], values: Mapping[Path, str | None]) -> dict[Path, Level]:
    """Return the row itself and each object in it that could wrap a response, outermost first."""
    levels: dict[Path, Level] = {(): Level((), values)}
    for path in paths:
        for depth in range(min(len(path), _DEEPEST_WRAPPER + 1)):
            prefix = path[:depth]
            if prefix and isinstance(prefix[-1], int):
                break
            if prefix not in levels:
                levels[prefix] = Level(prefix, values)
            levels[prefix].add(path)
    return dict(sorted(levels.items(), key=lambda item: len(item[0])))


@dataclass(frozen=True, eq=False)
class Binding:
    """Where each field is in rows with one set of keys. `format` is None if they are no calls."""

    format: str | None = None
    paths: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    expects_answer: bool = False
    wrapper: Path = ()
    is_sure: bool = False
    """Whether a format's `match` decided, and not a weak condition or the lack of any."""

    @property
    def may_hide_json(self) -> bool:
        """Whether the response could be in one of the row's strings."""
        return "finish_reason" not in self.paths


def lay_over(
    name: str, format_: Format, around: Sequence[Level], request_key: str | None
) -> Binding:
    """Find every path in a row at which each of a format's fields may be.

    `around` holds the levels from the row itself down to the one at which the format matched.
    """
    level = around[-1]

    def anywhere(declared: Iterable[str]) -> list[Path]:
        return [path for wrapper in around for path in wrapper.find(declared)]

    paths = {name: level.find(declared) for name, declared in format_.fields.items()}
    taken = {path for found in paths.values() for path in found}
    flat = built_in("flat").fields
    borrowable = flat if format_.contract == ANY else _SAFE_TO_BORROW
    beside = {name: flat[name] for name in borrowable if not paths.get(name)}
    for field_name, declared in (beside | built_in("envelope").fields).items():
        outer = [path for path in anywhere(declared) if path not in taken]
        paths[field_name] = paths.get(field_name, []) + outer
    if request_key:
        paths["request_id"] = anywhere([request_key])
    bound = {name: tuple(dict.fromkeys(found)) for name, found in paths.items() if found}
    return Binding(name, bound, any(map(level.has, format_.answer_in)), level.prefix)


@dataclass(frozen=True)
class _Matcher:
    """One condition of a format, with each `$field` spelt out as its paths."""

    format: str
    tests: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]
    is_sure: bool


class Recogniser:
    """Recognises rows by the user's formats and the built-in ones, and remembers the answers."""

    def __init__(self, users: Mapping[str, Format], request_key: str | None = None) -> None:
        self.formats = all_formats(users)
        self._request_key = request_key
        self._matchers = sorted(
            _matchers(self.formats, users), key=lambda matcher: not matcher.is_sure
        )
        tests = [test for matcher in self._matchers for test in matcher.tests]
        paths = [path for several, _ in tests for path in several] + [request_key or ""]
        for format_ in (*self.formats.values(), built_in("flat"), built_in("envelope")):
            paths += [
                p for several in (*format_.fields.values(), format_.answer_in) for p in several
            ]
        self._keys = {key for path in paths for key in spelling(path).split(".")}
        # Only these lists are entered: prompts and tool definitions would swamp the rest.
        self._lists = {
            spelling(key) for path in paths for key in re.findall(r"([^.]+)\.(?=[\d*])", path)
        }
        by_value = [test for test in tests if test[1] not in (PRESENT, ABSENT)]
        endings = "|".join({pattern(path) for several, _ in by_value for path in several})
        self._tested_path = re.compile(rf"(?:^|\.)(?:{endings})$")
        self._tested_values = {value for _, allowed in by_value for value in allowed}
        self._sorted = lru_cache(_KEY_SETS_REMEMBERED)(self._sort_out)
        self._bind = lru_cache(_KEY_SETS_REMEMBERED)(self._first_match)

    def leaves(self, row: Mapping[str, Any]) -> Leaves:
        """Flatten a row to its values by path, entering only the lists that a format names."""
        found: Leaves = {}
        self._collect(row.items(), (), found)
        return found

    def tested(self, leaves: Leaves) -> tuple[Path, ...]:
        """Return the paths whose values may decide the format."""
        return self._sorted(tuple(leaves))[1]

    def bind(self, leaves: Leaves) -> Binding:
        """Return the format of a flattened row, and where its fields are."""
        relevant, tested = self._sorted(tuple(leaves))
        texts = [as_text(leaves[path]) for path in tested]
        values = [text if text in self._tested_values else None for text in texts]
        return self._bind(relevant, tuple(zip(tested, values, strict=True)))

    def _collect(self, items: Iterable[tuple[Any, Any]], above: Path, found: Leaves) -> None:
        for key, value in items:
            path = (*above, key)
            kind = type(value)
            if kind is not dict and kind is not list:
                found[path] = value
            elif not value or len(path) >= DEEPEST_PATH:
                found[path] = None
            elif kind is dict:
                self._collect(value.items(), path, found)
            elif spelling(key).rpartition(".")[2] in self._lists:
                self._collect(enumerate(value[:_ITEMS_READ]), path, found)
            else:
                found[path] = None

    def _sort_out(self, paths: tuple[Path, ...]) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """Return the paths that some format names, and those whose values one tests."""
        relevant = tuple(p for p in paths if not self._keys.isdisjoint(spelt(p).split(".")))
        return relevant, tuple(p for p in relevant if self._tested_path.search(spelt(p)))

    def _first_match(
        self, paths: tuple[Path, ...], values: tuple[tuple[Path, str | None], ...]
    ) -> Binding:
        levels = levels_of(paths, dict(values))
        for matcher in self._matchers:
            for level in levels.values() if matcher.is_sure else [levels[()]]:
                if not all(level.allows(*test) for test in matcher.tests):
                    continue
                format_, binding = self.formats[matcher.format], Binding()
                if format_.is_call:
                    around = [levels[level.prefix[:n]] for n in range(len(level.prefix) + 1)]
                    binding = lay_over(matcher.format, format_, around, self._request_key)
                return replace(binding, is_sure=matcher.is_sure)
        return Binding()


def _matchers(formats: Mapping[str, Format], users: Mapping[str, Format]) -> Iterator[_Matcher]:
    for name, format_ in formats.items():
        # With the envelope's fields, a user's format would claim any row that has an error.
        borrows = name not in users or format_.extends is not None
        fields = (built_in("envelope").fields if borrows else {}) | format_.fields
        for is_sure, conditions in ((True, format_.match), (False, format_.match_weakly)):
            yield from (_Matcher(name, tuple(_tests(c, fields)), is_sure) for c in conditions)


def _tests(
    condition: Condition, fields: Mapping[str, tuple[str, ...]]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    for key, allowed in condition.items():
        yield fields.get(key[1:], ()) if key.startswith("$") else (key,), allowed

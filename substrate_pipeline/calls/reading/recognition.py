"""Which format a row has, and where in it each field lives.

The answer depends only on the row's keys and on the few values that a format tests, so it is
worked out once for all rows that agree in those.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from substrate_pipeline.calls.formats import Condition, Format, all_formats, envelope

Path = tuple[str | int, ...]
Leaves = dict[Path, Any]

_DEEPEST_PATH = 10
_DEEPEST_WRAPPER = 3
_ITEMS_READ = 8
_SEPARATORS = re.compile(r"[_\- ]")


@dataclass(frozen=True, eq=False)
class Binding:
    """A format laid over rows with one set of keys. `format` is None if they are not calls."""

    format: str | None
    paths: Mapping[str, tuple[Path, ...]]
    expects_answer: bool = False


NOT_A_CALL = Binding(None, {})


@lru_cache(maxsize=2**14)
def _spelling(key: str | int) -> str:
    """`finishReason`, `Finish Reason` and `finish_reason` are one key."""
    return _SEPARATORS.sub("", str(key)).lower()


class Recogniser:
    def __init__(self, users: Mapping[str, Format], request_key: str | None = None) -> None:
        self.formats = all_formats(users)
        self._users = set(users)
        self._request_key = {"request_id": (request_key,)} if request_key else {}
        declared = [*self.formats.values(), envelope()]
        paths = [path for f in declared for several in f.fields.values() for path in several]
        conditions = [c for f in declared for c in (*f.match, *f.match_unwrapped)]
        paths += [path for condition in conditions for path in condition]
        # Only these lists are entered: prompts and tool definitions would swamp the rest.
        self._lists = {
            _spelling(key) for path in paths for key in re.findall(r"([^.]+)\.(?=[\d*])", path)
        }
        self._tested_keys = {
            _spelling(path.rpartition(".")[2])
            for format_ in declared
            for condition in (*format_.match, *format_.match_unwrapped)
            for key, allowed in condition.items()
            if allowed not in (("*",), ("!",))
            for path in _paths_of(key, format_)
        }
        self.tested = lru_cache(maxsize=2**12)(self._tested)
        self._bind = lru_cache(maxsize=2**12)(self._first_match)

    def leaves(self, row: Mapping[str, Any]) -> Leaves:
        found: Leaves = {}
        self._collect(row.items(), (), found)
        return found

    def bind(self, leaves: Leaves) -> Binding:
        paths = tuple(leaves)
        return self._bind(paths, tuple([str(leaves[path]) for path in self.tested(paths)]))

    def _collect(self, items: Iterable[tuple[Any, Any]], above: Path, found: Leaves) -> None:
        for key, value in items:
            path = (*above, key)
            kind = type(value)
            if kind is not dict and kind is not list:
                found[path] = value
            elif not value or len(path) >= _DEEPEST_PATH:
                found[path] = None
            elif kind is dict:
                self._collect(value.items(), path, found)
            elif _spelling(key).rpartition(".")[2] in self._lists:
                self._collect(enumerate(value[:_ITEMS_READ]), path, found)
            else:
                found[path] = None

    def _tested(self, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        """The paths whose values may decide the format."""
        return tuple(p for p in paths if _spelling(p[-1]).rpartition(".")[2] in self._tested_keys)

    def _first_match(self, paths: tuple[Path, ...], values: tuple[str, ...]) -> Binding:
        levels = _levels(paths, dict(zip(self.tested(paths), values, strict=True)))
        for name, format_ in self.formats.items():
            for level in levels.values():
                conditions = format_.match + (() if level.prefix else format_.match_unwrapped)
                own = name in self._users
                if any(level.meets(condition, format_, own) for condition in conditions):
                    return self._binding(name, level, levels) if format_.is_call else NOT_A_CALL
        return NOT_A_CALL

    def _binding(self, name: str, level: "_Level", levels: Mapping[Path, "_Level"]) -> Binding:
        format_ = self.formats[name]
        paths = {field: level.find(several) for field, several in format_.fields.items()}
        taken = {path for found in paths.values() for path in found}
        around = [levels[level.prefix[:depth]] for depth in range(len(level.prefix) + 1)]
        for field, several in envelope().fields.items():
            outer = [path for wrapper in around for path in wrapper.find(several)]
            paths[field] = paths.get(field, []) + [path for path in outer if path not in taken]
        for field, several in self._request_key.items():
            paths[field] = [path for wrapper in around for path in wrapper.find(several)]
        expects_answer = any(level.has(path) for path in format_.answer_in)
        bound = {field: tuple(dict.fromkeys(found)) for field, found in paths.items() if found}
        return Binding(name, bound, expects_answer)


def _paths_of(key: str, format_: Format, own_only: bool = False) -> tuple[str, ...]:
    if not key.startswith("$"):
        return (key,)
    return format_.fields.get(key[1:], () if own_only else envelope().fields.get(key[1:], ()))


class _Level:
    """The part of a row that lies under one wrapper, by the plain spelling of its paths."""

    def __init__(self, prefix: Path, values: Mapping[Path, str]) -> None:
        self.prefix = prefix
        self._values = values
        self._leaves: dict[str, list[Path]] = {}
        self._present: set[str] = set()

    def add(self, path: Path) -> None:
        steps = ".".join(map(_spelling, path[len(self.prefix) :])).split(".")[:_DEEPEST_PATH]
        self._leaves.setdefault(".".join(steps), []).append(path)
        self._present.update(".".join(steps[: end + 1]) for end in range(len(steps)))

    def find(self, declared: Iterable[str]) -> list[Path]:
        found = []
        for spelling in map(_spelling, declared):
            if "*" in spelling:
                pattern = re.compile(re.escape(spelling).replace(r"\*", "[^.]+"))
                spellings = sorted(filter(pattern.fullmatch, self._leaves))
            else:
                spellings = [spelling]
            found += [path for one in spellings for path in self._leaves.get(one, ())]
        return found

    def has(self, declared: str) -> bool:
        return _spelling(declared) in self._present or bool(
            "*" in declared and self.find([declared])
        )

    def meets(self, condition: Condition, format_: Format, own_only: bool) -> bool:
        return all(
            self._allows(_paths_of(key, format_, own_only), allowed)
            for key, allowed in condition.items()
        )

    def _allows(self, declared: tuple[str, ...], allowed: tuple[str, ...]) -> bool:
        if allowed in (("*",), ("!",)):
            return any(map(self.has, declared)) == (allowed == ("*",))
        return any(self._values.get(path) in allowed for path in self.find(declared))


def _levels(paths: Iterable[Path], values: Mapping[Path, str]) -> dict[Path, _Level]:
    """The row itself and each object in it that could wrap a response, outermost first."""
    levels: dict[Path, _Level] = {(): _Level((), values)}
    for path in paths:
        for depth in range(min(len(path), _DEEPEST_WRAPPER + 1)):
            prefix = path[:depth]
            if prefix and isinstance(prefix[-1], int):
                break
            if prefix not in levels:
                levels[prefix] = _Level(prefix, values)
            levels[prefix].add(path)
    return dict(sorted(levels.items(), key=lambda item: len(item[0])))

"""A row's keys, as seen from the row itself and from under each wrapper in it."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

Path = tuple[str | int, ...]

DEEPEST_PATH = 10
PRESENT, ABSENT = ("*",), ("!",)
_DEEPEST_WRAPPER = 4
_SEPARATORS = re.compile(r"[_\- ]")


@lru_cache(maxsize=2**14)
def spelling(key: str | int) -> str:
    """`finishReason`, `Finish Reason` and `finish_reason` are one key."""
    return _SEPARATORS.sub("", str(key)).lower()


def spelt(path: Path) -> str:
    return ".".join(map(spelling, path))


def pattern(declared: str) -> str:
    """A regular expression for the spellings that a declared path stands for."""
    return re.escape(spelling(declared)).replace(r"\*", "[^.]+")


class Level:
    """The part of a row that lies under one wrapper, by the plain spelling of its paths."""

    def __init__(self, prefix: Path, values: Mapping[Path, str | None]) -> None:
        self.prefix = prefix
        self._values = values
        self._leaves: dict[str, list[Path]] = {}
        self._present: set[str] = set()

    def add(self, path: Path) -> None:
        steps = spelt(path[len(self.prefix) :]).split(".")[:DEEPEST_PATH]
        self._leaves.setdefault(".".join(steps), []).append(path)
        self._present.update(".".join(steps[: end + 1]) for end in range(len(steps)))

    def find(self, declared: Iterable[str]) -> list[Path]:
        found = []
        for path in declared:
            if "*" in path:
                spellings = sorted(filter(re.compile(pattern(path)).fullmatch, self._leaves))
            else:
                spellings = [spelling(path)]
            found += [leaf for one in spellings for leaf in self._leaves.get(one, ())]
        return found

    def has(self, declared: str) -> bool:
        return spelling(declared) in self._present or bool(
            "*" in declared and self.find([declared])
        )

    def allows(self, declared: Iterable[str], allowed: tuple[str, ...]) -> bool:
        if allowed in (PRESENT, ABSENT):
            return any(map(self.has, declared)) == (allowed == PRESENT)
        return any(self._values.get(path) in allowed for path in self.find(declared))


def levels_of(paths: Iterable[Path], values: Mapping[Path, str | None]) -> dict[Path, Level]:
    """The row itself and each object in it that could wrap a response, outermost first."""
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

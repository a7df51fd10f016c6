"""Which item of an old list is which of a new one: by key, by content, and then by meaning."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from substrate_pipeline.comparing.document import (
    counts_positions,
    key_fields,
    key_rank,
    key_value,
    text_keys,
)
from substrate_pipeline.comparing.text.words import subject
from substrate_pipeline.comparing.values import (
    is_container,
    is_empty,
    is_random_id,
    leaves,
    meaning,
    name_words,
)

ALIKE = 0.5
"""The share of two items' weight that they must have in common to be one item."""
# Bounds the work for one item. A trait that more items have than this finds no candidates.
_MOST_HOLDERS = 24
_MOST_CANDIDATES = 6
_MOST_FIELDS = 30
_ITEMS_SAMPLED = 4
_FAINT = 0.1
_RANDOM = object()

Traits = dict[Hashable, float]
"""An item's values and words, with their weights. A value weighs 2, split among its words."""
_Old = TypeVar("_Old", bound=Hashable)
_New = TypeVar("_New", bound=Hashable)


class Paired(NamedTuple):
    """The items of two lists."""

    pairs: dict[int, int]
    """The position in the new list of each old item that has a counterpart."""
    unsure: tuple[list[int], list[int]]
    """The old and the new items that have none, and that are too alike to search among."""


def pair_items(
    old: Sequence[Any], new: Sequence[Any], field: str, key: Sequence[str] = ()
) -> Paired:
    """Pair the items of two lists.

    `field` is the list's own name. Items with a given `key` are paired by nothing else.
    """
    lists = _Lists(old, new)
    if key:
        lists.pair_equal(lambda item: (key_value(item, key), content(item)))
    if chosen := key or _stable_key(old, new):
        lists.pair_equal(partial(key_value, key=chosen))
    if key:
        lists.left = {i: item for i, item in lists.left.items() if key_value(item, key) is None}
    if old and isinstance(old[0], list):
        # Two tuples may hold the same in another order, as an edge and its reverse do.
        lists.pair_equal(repr)
    lists.pair_equal(partial(content, field=field))
    if len(lists.left) > _MOST_HOLDERS and not chosen:
        lists.pair_by_lasting_fields()
    if lists.left and lists.right:
        lists.pair_by_meaning(field, have_keys=bool(chosen))
    return Paired(lists.pairs, ([], []) if chosen else lists.too_alike(field))


class _Lists:
    """Two lists, with the items of each that have no counterpart yet."""

    def __init__(self, old: Sequence[Any], new: Sequence[Any]) -> None:
        self.old, self.new, self.pairs = old, new, dict[int, int]()
        self.left = {index: item for index, item in enumerate(old) if not is_empty(item)}
        self.right = {index: item for index, item in enumerate(new) if not is_empty(item)}

    def pair_equal(self, by: Callable[[Any], Hashable]) -> None:
        """Pair the items for which `by` gives the same."""
        if self.left and self.right:
            self._settle(equal_pairs(self.left, self.right, by))

    def pair_by_lasting_fields(self) -> None:
        """Pair the items of a grid, in which no field is a key but several together are."""
        sides = self.left, self.right
        if not all(isinstance(item, dict) for side in sides for item in side.values()):
            return
        names = list(next(iter(self.left.values())))[:_MOST_FIELDS]
        was, now = (
            {n: [content(it.get(n), n) for it in side.values()] for n in names} for side in sides
        )
        fewest = min(map(len, sides))
        lasting = [n for n in names if 2 * (Counter(was[n]) & Counter(now[n])).total() > fewest]
        best: list[tuple[int, int]] = []
        # A field may keep its set of values and still change in each item, so try without each.
        for key in (lasting, *([n for n in lasting if n != other] for other in lasting)):
            if len(key) > 1:
                olds, news = (
                    _unique(
                        dict(zip(side, zip(*(values[n] for n in key), strict=True), strict=True))
                    )
                    for side, values in zip(sides, (was, now), strict=True)
                )
                best = max(best, [(olds[it], news[it]) for it in olds if it in news], key=len)
        # A few items could agree by chance, so the key must pair most of them.
        if 2 * len(best) > fewest:
            self._settle(best)

    def too_alike(self, field: str) -> tuple[list[int], list[int]]:
        """Return the unpaired items of each list, if `alike_pairs` could not search them fully."""
        if not self.left or len(self.right) <= _MOST_HOLDERS:
            return [], []
        holders = Counter(chain(*(traits(item, field) for item in self.right.values())))
        for said in (traits(item, field) for item in self.left.values()):
            common = sum(weight for it, weight in said.items() if holders[it] > _MOST_HOLDERS)
            if common > ALIKE * sum(said.values()):
                return list(self.left), list(self.right)
        return [], []

    def pair_by_meaning(self, field: str, *, have_keys: bool) -> None:
        """Pair the items that are alike, then by a weaker key, then the one left on each side."""
        old, new = self.old, self.new
        first = next((item for item in old if isinstance(item, dict)), {})
        counters = [name for name in first if len(old) > 1 and counts_positions(old, new, name)]
        others = [traits(old[index], field) for index in sorted(self.pairs)[:_ITEMS_SAMPLED]]
        was = {index: traits(item, field, counters) for index, item in self.left.items()}
        now = {index: traits(item, field, counters) for index, item in self.right.items()}
        self._settle(alike_pairs(was, now, others))
        if self.left and self.right:
            self._pair_by_weaker_keys(counters, have_keys)
        if len(self.left) == len(self.right) == 1:
            (one,), (other,) = self.left, self.right
            common = was[one].keys() & now[other].keys()
            # A trait that every item has does not show that these two are the same.
            telling = [it for it in common if len(others) < 2 or not all(it in o for o in others)]
            if telling and _shape(old[one]) == _shape(new[other]):
                self._settle([(one, other)])

    def _pair_by_weaker_keys(self, counters: list[str], have_keys: bool) -> None:
        old, new = self.old, self.new
        for name in sorted({*text_keys(old)}.intersection(text_keys(new)) - {*counters}):
            text = partial(key_value, key=[name])
            shared = len({*map(text, old)} & {*map(text, new)})
            if shared > max(1, min(len(old), len(new)) / 2):
                # Where the ids differ, one shared word, such as a type, needs the same shape too.
                self.pair_equal(partial(_shaped, text) if have_keys else text)
        for counter in (name for name in counters if key_rank(name) is not None):
            number = partial(key_value, key=[counter])
            # A number that stayed with most items is a key, and otherwise only a position.
            is_stable = all(number(old[i]) == number(new[j]) for i, j in self.pairs.items())
            if is_stable and len(self.pairs) >= len(self.left) - 1:
                self.pair_equal(number)

    def _settle(self, found: Iterable[tuple[int, int]]) -> None:
        for one, other in list(found):
            self.pairs[one] = other
            del self.left[one], self.right[other]


def _unique(keys: Mapping[int, Hashable]) -> dict[Hashable, int]:
    """Return the place of each key that only one item has."""
    counts = Counter(keys.values())
    return {key: place for place, key in keys.items() if counts[key] == 1}


def equal_pairs(
    left: Mapping[_Old, Any], right: Mapping[_New, Any], by: Callable[[Any], Hashable]
) -> Iterator[tuple[_Old, _New]]:
    """Pair those for which `by` gives the same, each once. A result of None is never paired."""
    waiting: dict[Hashable, deque[_New]] = defaultdict(deque)
    for place, item in right.items():
        waiting[by(item)].append(place)
    waiting.pop(None, None)
    for one, item in left.items():
        if found := waiting.get(by(item)):
            yield one, found.popleft()


def alike_pairs(
    left: Mapping[_Old, Traits], right: Mapping[_New, Traits], others: Sequence[Traits] = ()
) -> Iterator[tuple[_Old, _New]]:
    """Pair those that share enough, best first. A trait counts less the more items have it."""
    uses = Counter(chain(*left.values(), *right.values(), *others))
    rarity = {trait: math.sqrt(2 / count) for trait, count in uses.items() if count > 2}

    def weighted(it: Traits) -> Traits:
        return it | {trait: it[trait] * rarity[trait] for trait in it.keys() & rarity}

    olds = [(place, weighted(it)) for place, it in left.items()]
    news = [(place, weighted(it)) for place, it in right.items()]
    weights = [math.fsum(it.values()) for _, it in news]
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for j, (_, it) in enumerate(news if len(news) > _MOST_CANDIDATES else ()):
        for trait in it:
            holders[trait].append(j)

    def candidates(was: Traits) -> Sequence[int]:
        if not holders:
            return range(len(news))[:_MOST_CANDIDATES]
        near: dict[int, float] = defaultdict(float)
        for trait, weight in was.items():
            for j in found if len(found := holders.get(trait, ())) <= _MOST_HOLDERS else ():
                near[j] += weight
        return sorted(near, key=lambda j: (-round(near[j], 9), j))[:_MOST_CANDIDATES]

    scored = []
    for i, (_, was) in enumerate(olds):
        own = math.fsum(was.values())
        for j in candidates(was) if own else ():
            now = news[j][1]
            shared = math.fsum([min(was[trait], now[trait]) for trait in was.keys() & now])
            if (score := round(2 * shared / (own + weights[j]), 9)) >= ALIKE:
                scored.append((-score, i, j))
    taken_old, taken_new = set(), set()
    for _, i, j in sorted(scored):
        if i not in taken_old and j not in taken_new:
            taken_old.add(i)
            taken_new.add(j)
            yield olds[i][0], news[j][0]


def content(value: Any, field: str = "") -> Hashable:
    """Return what a value says, whatever its order, spelling, empty parts and random ids."""
    if isinstance(value, dict):
        said = [(k, (_said if isinstance(v, str) else content)(v, k)) for k, v in value.items()]
        return frozenset([pair for pair in said if pair[1] is not None]) or None
    if isinstance(value, list):
        items = [it for item in value if (it := content(item, field)) is not None]
        is_a_set = len(unique := frozenset(items)) == len(items)
        return (unique if is_a_set else frozenset(Counter(items).items())) or None
    return _said(value, field)


@lru_cache(maxsize=65_536)
def _said(value: Any, field: str) -> Hashable:
    return _RANDOM if is_random_id(value, field) else meaning(value, field)


def traits(item: Any, field: str = "", faint: Sequence[str] = ()) -> Traits:
    """Return an item's traits. The fields in `faint` weigh so little that they only break ties."""
    found: Traits = {}
    waiting = [(field, item)]
    for name, value in waiting:
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(name, inner) for inner in value]
        elif name in faint:
            found[name, value] = _FAINT
        else:
            found.update(_value_traits(value, name, name != field))
    return found


@lru_cache(maxsize=65_536)
def _value_traits(value: Any, name: str, is_own_name: bool) -> Traits:
    if (said := _said(value, name)) is None or said is _RANDOM:
        return {}
    stems = subject(" ".join(name_words(value[:2000]))) if isinstance(said, str) else frozenset()
    if len(stems) > 1:
        return dict.fromkeys(stems, 2 / len(stems))
    # Half of it counts under any name, so that an item whose keys were renamed is known.
    return {(name, said): 1, (None, said): 1} if is_own_name else {(None, said): 2}


def is_renumbered(old: Sequence[Any], new: Sequence[Any], field: str) -> bool:
    """Return whether an id only counts positions, and the items have words to be known by."""
    if len(old) < 2 or not counts_positions(old, new, field):
        return False
    return any(type(value) is str and at != (field,) for at, value in leaves(old[0]))


def _stable_key(old: Sequence[Any], new: Sequence[Any]) -> tuple[str, ...]:
    """Return the key field under which paired items agree most. A counter is no key."""
    candidates = [field for field in key_fields(old) if not is_renumbered(old, new, field)]
    in_new = key_fields(new) if candidates else []
    candidates = [field for field in candidates if field in in_new]

    def agreement(field: str) -> int:
        sides = dict(enumerate(old)), dict(enumerate(new))
        pairs = equal_pairs(*sides, lambda item: key_value(item, [field]))
        return sum(new[j].get(name) == value for i, j in pairs for name, value in old[i].items())

    return (max(candidates, key=agreement),) if len(candidates) > 1 else tuple(candidates)


def _shaped(by: Callable[[Any], Hashable], item: Any) -> Hashable:
    return None if (value := by(item)) is None else (value, _shape(item))


def _shape(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _shape(inner)) for key, inner in value.items())
    return is_container(value)

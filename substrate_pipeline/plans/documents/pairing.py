"""Which item of an old list is which of a new one: by key, by content, and then by meaning."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from substrate_pipeline.plans.documents.document import is_counter, key_fields, key_value
from substrate_pipeline.plans.documents.values import (
    field_of,
    is_container,
    is_empty,
    is_random_id,
    leaves,
    meaning,
    name_words,
)
from substrate_pipeline.plans.text.words import subject

ALIKE = 0.5
"""The share of two items' weight that they must have in common to be one item."""
# Bounds the work for one item. A trait that more items have than this finds no candidates.
_MOST_HOLDERS = 24
_MOST_CANDIDATES = 6
_ITEMS_SAMPLED = 16

Traits = dict[Hashable, float]
"""What an item says. Each value weighs 1, which a text shares out among its words."""
_Old, _New = TypeVar("_Old", bound=Hashable), TypeVar("_New", bound=Hashable)


def pair_items(
    old: Sequence[Any], new: Sequence[Any], field: str, key: Sequence[str] = ()
) -> dict[int, int]:
    """Return the position in `new` of each item of `old` that has a counterpart.

    `field` is the list's own name. Items with a given `key` are paired by nothing else.
    """
    left, right = (
        {index: item for index, item in enumerate(items) if not is_empty(item)}
        for items in (old, new)
    )
    pairs: dict[int, int] = {}

    def settle(found: Iterable[tuple[int, int]]) -> None:
        for one, other in list(found):
            pairs[one] = other
            del left[one], right[other]

    if key:
        settle(equal_pairs(left, right, lambda item: (key_value(item, key), content(item))))
    if chosen := key or _stable_key(old, new):
        settle(equal_pairs(left, right, lambda item: key_value(item, chosen)))
    if key:
        left = {index: item for index, item in left.items() if key_value(item, key) is None}
    if left and right:
        settle(equal_pairs(left, right, repr))
    if left and right:
        settle(equal_pairs(left, right, lambda item: content(item, field)))
    if not (left and right):
        return pairs
    counters = [f for f in key_fields(old) if is_counter(old, f)]
    others = [traits(old[index], field) for index in sorted(pairs)[:_ITEMS_SAMPLED]]
    was, now = (
        {index: traits(item, field, faint=counters) for index, item in side.items()}
        for side in (left, right)
    )
    settle(alike_pairs(was, now, others))
    for counter in counters:
        number = partial(key_value, key=[counter])
        # A number that stayed with most items is a key, and otherwise only a position.
        is_stable = all(number(old[i]) == number(new[j]) for i, j in pairs.items())
        if is_stable and len(pairs) >= len(left) - 1:
            settle(equal_pairs(left, right, number))
    if len(left) == len(right) == 1:
        (one,), (other,) = left, right
        shared = was[one].keys() & now[other].keys()
        telling = [it for it in shared if len(others) < 2 or not all(it in o for o in others)]
        if telling and _shape(old[one]) == _shape(new[other]):
            settle([(one, other)])
    return pairs


def equal_pairs(
    left: Mapping[_Old, Any], right: Mapping[_New, Any], by: Callable[[Any], Hashable]
) -> Iterator[tuple[_Old, _New]]:
    """Pair those for which `by` gives the same, each once. None equals nothing."""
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
    uses = Counter(trait for it in (*left.values(), *right.values(), *others) for trait in it)
    rarity = {trait: min(1, math.sqrt(2 / count)) for trait, count in uses.items()}

    def weight(it: Traits) -> float:
        return math.fsum(share * rarity[trait] for trait, share in it.items())

    olds, news = list(left.items()), list(right.items())
    weights = [weight(it) for _, it in news]
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for j, (_, it) in enumerate(news):
        for trait in it:
            holders[trait].append(j)
    scored = []
    for i, (_, was) in enumerate(olds):
        near: dict[int, float] = defaultdict(float)
        for trait, share in was.items():
            for j in found if len(found := holders.get(trait, ())) <= _MOST_HOLDERS else ():
                near[j] += share * rarity[trait]
        own = weight(was)
        for j in sorted(near, key=near.__getitem__, reverse=True)[:_MOST_CANDIDATES]:
            now = news[j][1]
            shared = weight({trait: min(was[trait], now[trait]) for trait in was.keys() & now})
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
        said = ((key, content(inner, key)) for key, inner in value.items())
        return frozenset(pair for pair in said if pair[1] is not None) or None
    if isinstance(value, list):
        counts = Counter(content(item, field) for item in value)
        return frozenset(pair for pair in counts.items() if pair[0] is not None) or None
    return "random id" if is_random_id(value, field) else meaning(value, field)


def traits(item: Any, field: str = "", faint: Sequence[str] = ()) -> Traits:
    """Return what an item says. The fields in `faint` only break ties."""
    found: Traits = defaultdict(float)
    for at, value in leaves(item):
        name = field_of(at)
        if is_random_id(value, name or field):
            continue
        said = meaning(value, name or field)
        stems = subject(" ".join(name_words(value[:2000]))) if isinstance(said, str) else ()
        if len(stems) < 2 or name in faint:
            stems = ()
            found[name, said] += 0.1 if name in faint else 1
        # A value also counts under no name, so that an item whose keys were renamed is known.
        for stem in stems:
            found[name, stem] += 1 / len(stems)
        if name and name not in faint:
            for part in stems or [said]:
                found[None, part] += 1 / (len(stems) or 1)
    return found


def _stable_key(old: Sequence[Any], new: Sequence[Any]) -> tuple[str, ...]:
    """Return the key field under which paired items agree most. A counter is no key."""
    candidates = [f for f in key_fields(old) if not (is_counter(old, f) and is_counter(new, f))]
    if not candidates:
        return ()
    in_new = key_fields(new)
    candidates = [field for field in candidates if field in in_new]

    def agreement(field: str) -> int:
        sides = dict(enumerate(old)), dict(enumerate(new))
        pairs = equal_pairs(*sides, lambda item: key_value(item, [field]))
        return sum(new[j].get(name) == value for i, j in pairs for name, value in old[i].items())

    return (max(candidates, key=agreement),) if len(candidates) > 1 else tuple(candidates)


def _shape(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _shape(inner)) for key, inner in value.items())
    return is_container(value)

"""Where a value's place matters: lists whose order counts, and values that slid to other keys."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from substrate_pipeline.plans.documents.prose import UNSPACED
from substrate_pipeline.plans.documents.values import is_container, meaning
from substrate_pipeline.plans.text.json_lines import JsonPath

_MOST_WORDS_IN_A_LABEL = 3
_WORD = re.compile(rf"[{UNSPACED}]{{1,4}}|[^\s{UNSPACED}]+")
_FEWEST_TEXTS_SHIFTED, _FEWEST_NUMBERS_SHIFTED = 2, 3


def order_counts(items: Sequence[Any], at: JsonPath) -> bool:
    """Return whether a list holds plain items that are more than a set of labels."""
    if any(map(is_container, items)):
        return False
    # A list that is itself an item is a tuple, such as an edge or a point.
    if (at and isinstance(at[-1], int)) or len(set(items)) < len(items):
        return True
    if not all(isinstance(meaning(item), str) and item[0] != "-" for item in items):
        return True
    labels = [_WORD.findall(item) for item in items]
    names = [said for said in labels if len(said) == 1 or all(word[0].isupper() for word in said)]
    return 2 * len(names) < len(labels) or max(map(len, labels), default=0) > _MOST_WORDS_IN_A_LABEL


def is_reordered(old: Sequence[Any], new: Sequence[Any], pairs: Mapping[int, int]) -> bool:
    """Return whether the paired items are in another order."""
    # Of equal items that differ in number, nobody can say which one stayed.
    before, after = (Counter(map(repr, side)) for side in (old, new))
    sure = (
        i
        for i in sorted(pairs)
        if max(before[it := repr(old[i])], after[it]) < 2 or before[it] == after[it]
    )
    return any(one > other for one, other in pairwise(pairs[i] for i in sure))


def origins(
    changed: Mapping[JsonPath, tuple[Any, Any]], olds: Mapping[JsonPath, Any]
) -> dict[JsonPath, JsonPath]:
    """Return, for each changed place that now has the old value of a fellow, that fellow's place.

    `changed` has each place's old and new value, and `olds` each value that changed or went.
    Fellows are the values of one object, or those of one field in the items of a list.
    """
    places: dict[Hashable, list[JsonPath]] = {}
    for at, old in olds.items():
        for group in _groups(at):
            places.setdefault((group, meaning(old)), []).append(at)
    found = {}
    for at, (_, new) in changed.items():
        for group in _groups(at):
            if len(holders := places.get((group, meaning(new)), [])) == 1 and holders != [at]:
                found[at] = holders[0]
    return found


def shifts(
    changed: Mapping[JsonPath, tuple[Any, Any]], came_from: Mapping[JsonPath, JsonPath]
) -> Iterator[list[JsonPath]]:
    """Yield each chain of places that took the next one's value. The first lost its own."""
    taken = set(came_from.values())
    for head in (at for at in came_from if at not in taken):
        chain = dict.fromkeys([at := head])
        while (at := came_from.get(at, head)) not in chain:
            chain[at] = None
        said = [meaning(changed[at][1]) for at in chain if at in came_from]
        numbers = [each for each in said if isinstance(each, Decimal)]
        # Numbers that all rose by one step, as when items are counted again, only look shifted.
        is_a_count = len(numbers) > 1 and len({b - a for a, b in pairwise(numbers)}) == 1
        if (
            len(said) >= (_FEWEST_NUMBERS_SHIFTED if numbers else _FEWEST_TEXTS_SHIFTED)
            and not is_a_count
        ):
            yield list(chain)


def _groups(at: JsonPath) -> list[Hashable]:
    return [at[:-1], (at[:-2], at[-1])] if len(at) > 1 else [()]

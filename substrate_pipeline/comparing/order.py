"""Where a value's place matters: lists whose order counts, and values that slid to other keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import pairwise, product
from typing import Any

from substrate_pipeline.comparing.prose import UNSPACED
from substrate_pipeline.comparing.text.json_lines import JsonPath
from substrate_pipeline.comparing.values import is_container, meaning, members, value_at

_MOST_WORDS_IN_A_LABEL = 3
_HAS_A_PLACE = re.compile(r"-|\d+[_.)]\D")
"""An option of a command, or a numbered step."""
_WORD = re.compile(rf"[\u30a0-\u30ff]+|[{UNSPACED}]{{1,4}}|[^\s{UNSPACED}]+")
_FEWEST_TEXTS_SHIFTED, _FEWEST_NUMBERS_SHIFTED = 2, 3


def order_counts(items: Sequence[Any], at: JsonPath) -> bool:
    """Return whether a list's order matters: it holds plain values that are not just labels."""
    if any(map(is_container, items)):
        return False
    # A list that is itself an item is a tuple, such as an edge or a point.
    if (at and isinstance(at[-1], int)) or len(set(items)) < len(items):
        return True
    texts = [item for item in items if isinstance(meaning(item), str)]
    if any(_HAS_A_PLACE.match(text) for text in texts):
        return True
    labels = [_WORD.findall(text) for text in texts]
    names = [said for said in labels if len(said) == 1 or all(word[0].isupper() for word in said)]
    return 2 * len(names) < len(items) or max(map(len, labels), default=0) > _MOST_WORDS_IN_A_LABEL


def is_reordered(old: Sequence[Any], new: Sequence[Any], pairs: Mapping[int, int]) -> bool:
    """Return whether the paired items are in another order."""
    # If a repeated item is there more or less often, it is unknown which copy stayed.
    before, after = (Counter(map(repr, side)) for side in (old, new))
    sure = (
        i
        for i in sorted(pairs)
        if max(before[it := repr(old[i])], after[it]) < 2 or before[it] == after[it]
    )
    return any(one > other for one, other in pairwise(pairs[i] for i in sure))


def shifts(changed: Mapping[JsonPath, tuple[Any, Any]], root: Any) -> Iterator[list[JsonPath]]:
    """Yield each chain of places that took their neighbour's value. The first lost its own.

    `changed` has the old and the new value of each place that changed.
    A neighbour is the same place under the next key or item, at any level of the old tree `root`.
    """
    steps_of = cache(lambda at: [step for step, _ in members(value_at(root, at))])
    place_in = cache(lambda at: {step: place for place, step in enumerate(steps_of(at))})
    came_from: dict[tuple[int, int], dict[JsonPath, JsonPath]] = defaultdict(dict)
    for at, (_, new) in changed.items():
        for level, way in product(range(len(at)), (1, -1)):
            steps, place = steps_of(at[:level]), place_in(at[:level])[at[level]] + way
            with suppress(LookupError, TypeError):
                beside = (*at[:level], steps[place], *at[level + 1 :])
                old = value_at(root, beside)
                if place >= 0 and not is_container(old) and meaning(old) == meaning(new):
                    came_from[level, way][at] = beside
    for links in came_from.values():
        for head in sorted(links.keys() - links.values(), key=str):
            chain = [head]
            while chain[-1] in links:
                chain.append(links[chain[-1]])
            if _is_beyond_chance([meaning(changed[at][1]) for at in chain[:-1]]):
                yield chain


def _is_beyond_chance(slid: Sequence[Hashable]) -> bool:
    numbers = [each for each in slid if isinstance(each, Decimal)]
    # Numbers that all rose by one step, as when items are counted again, only look shifted.
    is_a_count = len(numbers) > 1 and len({b - a for a, b in pairwise(numbers)}) == 1
    fewest = _FEWEST_NUMBERS_SHIFTED if numbers else _FEWEST_TEXTS_SHIFTED
    return len(set(slid)) >= fewest and not is_a_count

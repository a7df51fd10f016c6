"""What a name or a sentence is about, and how alike two of them are."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

from substrate_pipeline.comparing.text.units import MEASURES, singular

Subject = frozenset[str]
"""The word stems that say what a text is about."""


def words(text: str) -> list[str]:
    """Split text into lower-case words, so that `year1_cost` and `Year 1 cost` are equal."""
    return re.findall(r"[^\W\d_]+|\d+", text.lower())


# The vocabulary of modelling in general. Nothing here may come from what a plan is about.
CEILING_WORDS = frozenset(words("max maximum cap ceiling upper"))
FLOOR_WORDS = frozenset(words("min minimum floor lower"))
LIMIT_WORDS = frozenset(
    [*CEILING_WORDS, *FLOOR_WORDS, *words("limit threshold target goal deadline trigger")]
)
REALISED_WORDS = frozenset(
    words("actual realised realized achieved observed measured expected projected estimated")
    + words("forecast simulated")
)
MARGIN_WORDS = frozenset(words("margin surplus headroom slack cushion shortfall"))
SHORTFALL_WORDS = frozenset(words("shortfall deficit overrun excess gap"))
_GRAMMAR = words(
    "a an the of in on at to by for from with within and or not no if then than that this it its"
    " is are be was will must can does do has have as per vs against after before over under"
    " above below less more least most up exceed exceeds exceeding each all any s"
)
_ROLES_AND_UNITS = LIMIT_WORDS | REALISED_WORDS | MARGIN_WORDS | {*words("q calc gate"), *MEASURES}
_NO_SUBJECT = _ROLES_AND_UNITS | {*_GRAMMAR}

# Long enough to tell words apart, short enough that `recovery` meets `recovered`.
_STEM_LETTERS = 6


def subject(text: str) -> Subject:
    """Return the stems of the words that say what is measured, leaving out roles and units."""
    return frozenset(filter(None, map(_stem, words(text))))


def letter_triples(text: str) -> Subject:
    """Return the runs of three letters in a text's subject, so that `opt_in` meets `optin`."""
    joined = "".join(word for word in words(text) if singular(word) not in _ROLES_AND_UNITS)
    return frozenset(joined[start : start + 3] for start in range(len(joined) - 2))


def about(text: str | None) -> Subject:
    """Return the subject of a text without its numbers."""
    return without_numbers(subject(text or ""))


def without_numbers(stems: Subject) -> Subject:
    """Return a subject without its numbers, which in prose are compared as amounts instead."""
    return frozenset(word for word in stems if not word.isdigit())


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str | None:
    if word in _NO_SUBJECT or singular(word) in _NO_SUBJECT:
        return None
    return re.sub(r"(?<=...)(?:ing|ed|e|y)$", "", singular(word))[:_STEM_LETTERS]


class Rarity:
    """Weights for words, which are higher the fewer of the given texts use the word."""

    def __init__(self, texts: Collection[Subject]) -> None:
        uses = Counter(word for text in texts for word in text)
        self._unseen = math.log(len(texts) + 2)
        self._weights = {word: math.log((len(texts) + 2) / (n + 1)) for word, n in uses.items()}

    def weight(self, text: Iterable[str]) -> float:
        """Return the total weight of the words."""
        # `fsum` gives the same total in any order, and sets have none.
        return math.fsum(self._weights.get(word, self._unseen) for word in text)

    def likeness(self, one: Subject, other: Subject) -> float:
        """Return the weighted cosine similarity of two subjects, from 0 to 1."""
        shared = self.weight(one & other)
        return shared and shared / math.sqrt(self.weight(one) * self.weight(other))

    def coverage(self, part: Subject, whole: Subject) -> float:
        """Return the share of the weight of `part` that also occurs in `whole`."""
        shared = self.weight(part & whole)
        return shared and shared / self.weight(part)

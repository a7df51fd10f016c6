"""What a name or a sentence is about, and how alike two of them are."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

from substrate_pipeline.plans.units import MEASURES, singular

Subject = frozenset[str]


def words(text: str) -> list[str]:
    """Lower-case words, so that `year1_cost` and `Year 1 cost` give the same."""
    return re.findall(r"[^\W\d_]+|\d+", text.lower())


# The vocabulary of modelling in general. Nothing here may come from what a plan is about.
CEILING_WORDS = frozenset(words("max maximum cap ceiling upper"))
FLOOR_WORDS = frozenset(words("min minimum floor lower"))
LIMIT_WORDS = CEILING_WORDS | FLOOR_WORDS | {*words("limit threshold target deadline trigger")}
REALISED_WORDS = frozenset(
    words("actual realised realized achieved observed measured expected projected estimated")
)
MARGIN_WORDS = frozenset(words("margin surplus headroom slack shortfall"))
_GRAMMAR = words(
    "a an the of in on at to by for from with within and or not no if then than that this it its"
    " is are be was will must can does do has have as per vs against after before over under"
    " above below less more least most up exceed exceeds exceeding each all any s q calc gate"
)
_NO_SUBJECT = LIMIT_WORDS | REALISED_WORDS | MARGIN_WORDS | {*_GRAMMAR, *MEASURES}

# Long enough to tell words apart, short enough that `recovery` meets `recovered`.
_STEM_LETTERS = 6


def subject(text: str) -> Subject:
    """The stems of the words that say what is measured, not in which role or unit."""
    return frozenset(filter(None, map(_stem, words(text))))


def without_numbers(about: Subject) -> Subject:
    """For comparing with prose, whose numbers are compared as amounts."""
    return frozenset(word for word in about if not word.isdigit())


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str | None:
    if word in _NO_SUBJECT or singular(word) in _NO_SUBJECT:
        return None
    return re.sub(r"(?<=...)(?:ing|ed|e|y)$", "", singular(word))[:_STEM_LETTERS]


class Rarity:
    """Weighs each word by how few of the given texts use it, so no list of common words is kept."""

    def __init__(self, texts: Collection[Subject]) -> None:
        uses = Counter(word for text in texts for word in text)
        self._unseen = math.log(len(texts) + 2)
        self._weights = {word: math.log((len(texts) + 2) / (n + 1)) for word, n in uses.items()}

    def weight(self, text: Iterable[str]) -> float:
        # `fsum` gives the same total in any order, and sets have none.
        return math.fsum(self._weights.get(word, self._unseen) for word in text)

    def likeness(self, one: Subject, other: Subject) -> float:
        """The cosine of the two texts, from 0 to 1."""
        shared = self.weight(one & other)
        return shared and shared / math.sqrt(self.weight(one) * self.weight(other))

    def coverage(self, part: Subject, whole: Subject) -> float:
        """How much of `part` occurs in `whole`, from 0 to 1."""
        shared = self.weight(part & whole)
        return shared and shared / self.weight(part)

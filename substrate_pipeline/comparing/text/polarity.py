"""Whether one English text says the opposite of another, in otherwise the same words."""

import re

from substrate_pipeline.comparing.text.units import singular
from substrate_pipeline.comparing.text.words import words

NEGATION = re.compile(r"\b(?:not|no|never|none|nothing|nobody|neither|without|cannot)\b|n['’]t\b")
OPPOSITES = [
    (frozenset(words(one)), frozenset(words(other)))
    for one, other in (
        ("before earlier", "after later"),
        ("above over more higher greater", "below under less fewer lower"),
        ("least min minimum", "most max maximum"),
        ("increase increases increased raise", "decrease decreases decreased reduce reduces"),
        ("allow allows allowed accept approve", "deny denies denied forbidden reject block"),
        ("enable enables enabled", "disable disables disabled"),
        ("include includes included including", "exclude excludes excluded excluding"),
    )
]
_SIDES = {
    word: (min(sides[0]), is_opposite)
    for sides in OPPOSITES
    for is_opposite, side in enumerate(sides)
    for word in side
}
# A negation often comes or goes with these: "does not need", "no permit", "won't".
_HELPERS = frozenset(
    words("a an the any some with do does did is are was were be been has have had will wo can ca")
    + words("must shall may should would could to than always longer")
)
_CONDITION = re.compile(r"\b(?:if|when|unless|whether|otherwise|in case)\b[^,;.:]*")
_PREFIX = re.compile(r"\b(?:non-?|un(?!der|i[^nm]))(?=[a-z]{5})")
# In "must not go above", the negation belongs to `above`.
_BEFORE_A_SIDE = re.compile(rf"\bnot +(\w+) (?=(?:{'|'.join(_SIDES)})\b)")
_STEM_LETTERS = 5


def negates(text: str, other: str) -> bool:
    """Return whether a word is negated in one text and not in the other.

    "Costs must not exceed 5" is what "if costs exceed 5, stop" means, so a condition is left out
    unless both texts have one.
    """
    texts = [text.lower(), other.lower()]
    if not all(map(_CONDITION.search, texts)):
        texts = [_CONDITION.sub(";", each) for each in texts]
    said, says = (_polarities(each) for each in texts)
    flipped = [word for word in said.keys() & says.keys() if said[word].isdisjoint(says[word])]
    # "No diesel is used" and "diesel is not used" only put the negation elsewhere.
    return len(flipped) % 2 == 1


def _polarities(text: str) -> dict[str, set[bool]]:
    """Return each word's stem, with whether it stands negated, plain or both."""
    found: dict[str, set[bool]] = {}
    for clause in re.split(r"[;:]|[,.]\s", re.sub(r"\bnot only\b", "", text)):
        is_negated = False
        clause = _PREFIX.sub("not ", NEGATION.sub(" not ", clause))
        for word in words(_BEFORE_A_SIDE.sub(r"\1 not ", clause)):
            if word == "not":
                is_negated = not is_negated
            elif word not in _HELPERS:
                word, is_opposite = _SIDES.get(word, (word, False))
                stem = re.sub(r"(?<=...)(?:ing|ed|e)$", "", singular(word))[:_STEM_LETTERS]
                found.setdefault(stem, set()).add(is_negated != is_opposite)
                is_negated = False
    return found

"""Whether one English text says the opposite of another, in otherwise the same words."""

import re
from collections.abc import Iterator

from substrate_pipeline.plans.text.amounts import singular
from substrate_pipeline.plans.text.words import words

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
    + words("must shall may should would could to than always")
)
_CONDITION = re.compile(r"\b(?:if|when|unless|whether|otherwise|in case)\b[^,;.:]*")
_STEM_LETTERS = 5


def negates(text: str, other: str) -> bool:
    """Return whether a word is negated in one text and not in the other, beside the same words.

    "Costs must not exceed 5" is what "if costs exceed 5, stop" means, so a condition is left out
    unless both texts have one.
    """
    texts = [text.lower(), other.lower()]
    if not all(map(_CONDITION.search, texts)):
        texts = [_CONDITION.sub(";", each) for each in texts]
    said, says = (set(_phrases(each)) for each in texts)
    return any((*words_, not is_negated) in says for *words_, is_negated in said - says)


def _phrases(text: str) -> Iterator[tuple[str, str, str, bool]]:
    """Yield each run of three words, and whether it holds an odd number of negations."""
    for clause in re.split(r"[;:]|[,.]\s", text):
        run, is_negated = [("", False)], False
        for word in words(NEGATION.sub(" not ", clause)):
            if word == "not":
                is_negated = not is_negated
            elif word not in _HELPERS:
                word, is_opposite = _SIDES.get(word, (word, False))
                stem = re.sub(r"(?<=...)(?:ing|ed|e)$", "", singular(word))[:_STEM_LETTERS]
                run.append((stem, is_negated != is_opposite))
                is_negated = False
        run.append(("", False))
        for (first, _), (middle, flipped), (last, _) in zip(run, run[1:], run[2:], strict=False):
            if first or last:
                yield first, middle, last, flipped

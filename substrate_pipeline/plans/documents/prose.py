"""Whether two different texts say the same in other words, and if not, what sets them apart."""

import re
from collections import Counter
from typing import Any

from substrate_pipeline.plans.documents.values import DATE, Date, as_date, meaning
from substrate_pipeline.plans.text.figures import figures
from substrate_pipeline.plans.text.words import about, words

_FEWEST_WORDS = 4
# Of the shorter text's subject, the share that the other must repeat.
_REWORDED = 0.4
_STEM_LETTERS = 5
_NEGATION = re.compile(r"\b(?:not|no|never|none|nothing|nobody|neither|without|cannot)\b|n['’]t\b")
_GRAMMAR = frozenset(
    words("a an the of in on at to by for from with and or is are be was will must if that it")
    + words("not never all each every within when before after")
)
_OPPOSITES = [
    (frozenset(words(one)), frozenset(words(other)))
    for one, other in (
        ("before earlier", "after later"),
        ("above over more higher greater", "below under less fewer lower"),
        ("least min minimum", "most max maximum"),
        ("increase increases increased raise", "decrease decreases decreased reduce reduces"),
        ("allow allows allowed accept approve", "deny denies denied forbidden reject block"),
        ("enable enables enabled", "disable disables disabled"),
        ("include includes included including", "exclude excludes excluded excluding"),
        ("must shall required mandatory", "may optional"),
    )
]
# Words that name one thing: capitalised within a sentence, or spelt as only code is.
_NAME = re.compile(
    r"(?<=[\w,] )[A-Z][\w-]+|(?<!\S)(?:--?[a-z]\S*|[^\s_=@{}<>|\\]*[_=@{}<>|\\]\S*|\S*://\S*)"
)


def is_prose(value: Any) -> bool:
    """Return whether a value is English text of some length."""
    if not isinstance(value, str) or len(value.split(maxsplit=_FEWEST_WORDS)) < _FEWEST_WORDS:
        return False
    return not _GRAMMAR.isdisjoint(words(value))


def what_differs(old: Any, new: Any) -> str | None:
    """Return None if a text was only reworded, and otherwise a remark, which may be empty."""
    was, now = meaning(old), meaning(new)
    if isinstance(was, Date) and isinstance(now, Date):
        one, other = was.month_first, now.month_first
        is_swap = (one.year, one.day, one.month) == (other.year, other.month, other.day)
        return "day and month are swapped" * (is_swap and one.day != one.month)
    if not (isinstance(old, str) and isinstance(new, str) and (is_prose(old) or is_prose(new))):
        return ""
    before, after = ({stem[:_STEM_LETTERS] for stem in about(text)} for text in (old, new))
    if len(before & after) < max(1, _REWORDED * min(len(before), len(after))):
        return "it is about something else"
    if _amounts(old) != _amounts(new):
        return "its numbers changed"
    if len(_NEGATION.findall(old.lower())) != len(_NEGATION.findall(new.lower())):
        return "its negation changed"
    gone, come = (Counter(words(a)) - Counter(words(b)) for a, b in ((old, new), (new, old)))
    for sides in _OPPOSITES:
        for one_side, other_side in (sides, sides[::-1]):
            if (said := one_side & gone.keys()) and (says := other_side & come.keys()):
                return f"“{min(said)}” became “{min(says)}”"
    if any(
        name.rstrip(".,;:").lower() not in new.lower()
        for name in {*_NAME.findall(DATE.sub("", old))}
    ):
        return "a name in it is gone"
    return "most of it is gone" if 2 * len(after) < len(before) else None


def _amounts(text: str) -> set[tuple[object, ...]]:
    dates = {(as_date(date) or date,) for date in DATE.findall(text)}
    text = DATE.sub(" ", text) if dates else text
    # `one` and `single` are as often articles as numbers.
    found = (f for f in figures(text) if f.number != 1 or f.measure != "count" or "1" in f.text)
    marks = re.findall(r"[$€£₹¥]|(?<!\S)[-−](?=\d)", text)
    return (
        {(float(f"{f.amount:.12g}"), f.measure) for f in found}
        | {(mark,) for mark in marks}
        | dates
    )

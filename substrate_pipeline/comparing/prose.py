"""Whether two different texts may say the same in other words, and if not, what sets them apart."""

import re
from collections import Counter
from difflib import SequenceMatcher
from itertools import chain, product
from typing import Any

from substrate_pipeline.comparing.text.numbers import figures
from substrate_pipeline.comparing.text.polarity import NEGATION, OPPOSITES
from substrate_pipeline.comparing.text.words import about, words
from substrate_pipeline.comparing.values import DATE, Date, as_date, meaning

_FEWEST_WORDS, _WORDS_WITHOUT_A_STOP = 4, 8
_STEM_LETTERS = 4
_MOST_WORDS_EDITED, _MOST_EDITS, _LONGEST_SENTENCE = 3, 2, 200
_LONGEST_PHRASE = 6
_GRAMMAR = frozenset(
    words("a an the of in on at to by for from with and or is are be was will must if that it")
    + words("not never all each every within when before after")
)
_ONLY_ENGLISH = _GRAMMAR - {*words("a an in on was will all")} | {*words("you your have this")}
_OBLIGATION = (frozenset(words("must shall required mandatory")), frozenset(words("may optional")))
# Words that name one thing: capitalised within a sentence, or spelt as only code is.
_NAME = re.compile(
    r"(?<=[\w,] )[A-Z][\w-]+|(?<!\S)(?:--?[a-z]\S*|[^\s_=@{}<>|\\]*[_=@{}<>|\\]\S*|\S*://\S*)"
)
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""The scripts that put no space between words. Each of their letters is taken for one."""
_STOPS = ".!?…。！？؟।"
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}{_STOPS},;:、，；：،()\"“”„«»]+")
_SENTENCE_END = re.compile(rf"(?<=[{_STOPS}])\s+|(?<=[。！？])|\n")


def is_prose(value: Any) -> bool:
    """Return whether a value is a sentence or more, in any language."""
    if not isinstance(value, str) or len(value) < _FEWEST_WORDS:
        return False
    said = _WORD.findall(value[:500])
    if len(said) < _FEWEST_WORDS:
        return False
    is_a_sentence = value.rstrip()[-1] in _STOPS or len(said) >= _WORDS_WITHOUT_A_STOP
    is_mostly_words = 2 * sum(not word.isascii() or word.isalpha() for word in said) > len(said)
    return (is_a_sentence and is_mostly_words) or not _GRAMMAR.isdisjoint(words(value))


def what_differs(old: Any, new: Any) -> str | None:
    """Return None if a text was reworded, and otherwise a remark, which may be empty."""
    was, now = meaning(old), meaning(new)
    if isinstance(was, Date) and isinstance(now, Date):
        one, other = was.month_first, now.month_first
        is_swap = (one.year, one.day, one.month) == (other.year, other.month, other.day)
        return "day and month are swapped" * (is_swap and one.day != one.month)
    if not (isinstance(old, str) and isinstance(new, str) and (is_prose(old) or is_prose(new))):
        return ""
    is_english = not _ONLY_ENGLISH.isdisjoint(words(f"{old} {new}"))
    before, after = (_stems(text, is_english) for text in (old, new))
    # Two short sentences can say the same without a word in common.
    is_short = len(old.split()) < _WORDS_WITHOUT_A_STOP and is_prose(old) and is_prose(new)
    if before.isdisjoint(after) and not is_short:
        return "it is about something else"
    if _amounts(old) != _amounts(new):
        return "its numbers changed"
    remark = _in_english(old, new) if is_english else None
    sentences = [_SENTENCE_END.split(text.strip()) for text in (old, new)]
    if sorted(sentences[0]) == sorted(sentences[1]):
        return "its sentences changed places"
    remark = remark or next(
        filter(None, (_edit(*pair, is_english) for pair in _pairs(old, new))), None
    )
    return remark or ("most of it is gone" if 2 * len(after) < len(before) else None)


def _stems(text: str, is_english: bool) -> set[str]:
    return {word[:_STEM_LETTERS] for word in (about(text) if is_english else _words(text.lower()))}


def _words(text: str) -> list[str]:
    return _WORD.findall(text)


def _in_english(old: str, new: str) -> str | None:
    if len(NEGATION.findall(old.lower())) != len(NEGATION.findall(new.lower())):
        return "its negation changed"
    gone, come = (Counter(words(a)) - Counter(words(b)) for a, b in ((old, new), (new, old)))
    for sides in (*OPPOSITES, _OBLIGATION):
        for one_side, other_side in (sides, sides[::-1]):
            if (said := one_side & gone.keys()) and (says := other_side & come.keys()):
                return f"“{min(said)}” became “{min(says)}”"
    names = {name.rstrip(".,;:").lower() for name in _NAME.findall(DATE.sub("", old))}
    return "a name in it is gone" if any(name not in new.lower() for name in names) else None


def _pairs(old: str, new: str) -> list[tuple[list[str], list[str]]]:
    """Return the words of each sentence that changed, with those of the one in its place."""
    before, after = ([it for it in _SENTENCE_END.split(text) if it.strip()] for text in (old, new))
    same = {*before} & {*after}
    was, now = ([_words(it) for it in side if it not in same] for side in (before, after))
    if len(was) != len(now):
        return [([*chain(*was)], [*chain(*now)])]
    return list(zip(was, now, strict=True))


def _edit(old: list[str], new: list[str], is_english: bool) -> str | None:
    """Say which few words were replaced or exchanged, if the rest of a sentence is the same."""
    was, now = ([word.casefold() for word in side] for side in (old, new))
    if max(len(was), len(now)) > _LONGEST_SENTENCE:
        return None
    if exchanged := _exchanged(was, now):
        return "“{}” and “{}” changed places".format(*map(_spelt, exchanged))
    if sorted(was) == sorted(now):
        return None
    steps = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
    edits = {(_spelt(was[a:b]), _spelt(now[c:d])): a for tag, a, b, c, d in steps if tag != "equal"}
    sizes = [max(b - a, d - c) for tag, a, b, c, d in steps if tag != "equal"]
    if (
        not 0 < len(edits) <= _MOST_EDITS
        or max(sizes) > _MOST_WORDS_EDITED
        or 2 * sum(sizes) > len(was)
    ):
        return None
    for (said, says), place in edits.items():
        if not (said and says):
            # English negations were checked above. In another language any word may be one.
            if not is_english:
                return f"“{said or says}” {'is gone' if said else 'is new'}"
        elif _is_a_replacement(said, says) and (is_english or place or not _greets(old, says)):
            return f"“{said}” became “{says}”"
    return None


def _greets(sentence: list[str], new_first: str) -> bool:
    """Return whether an opening adjective gave way to another, as `Vielen` to `Besten Dank`."""
    first, noun = sentence[:2]
    return noun.istitle() and min(len(first), len(new_first)) > 5 and first[-2:] == new_first[-2:]


def _is_a_replacement(said: str, says: str) -> bool:
    """Return whether one word replaced another, unlike a contraction such as `im` → `in dem`."""
    if NEGATION.search(said) and NEGATION.search(says):
        return False
    sides = said.split(), says.split()
    is_one_for_one = len(sides[0]) == len(sides[1])
    return is_one_for_one or all(max(map(len, side)) > 2 for side in sides)


def _exchanged(was: list[str], now: list[str]) -> tuple[list[str], list[str]] | None:
    """Return two short phrases that changed places around some words that stayed."""
    if was == now or sorted(was) != sorted(now):
        return None
    differing = [place for place, (a, b) in enumerate(zip(was, now, strict=True)) if a != b]
    if len(swapped := {was[place] for place in differing}) == 2 < len(differing):
        return [min(swapped)], [max(swapped)]
    was, now = (side[differing[0] : differing[-1] + 1] for side in (was, now))
    for first, last in product(range(1, _LONGEST_PHRASE + 1), repeat=2):
        one, between, other = was[:first], was[first:-last], was[-last:]
        if between and now == other + between + one:
            return None if {*between} - {"the", "a"} in ({"and"}, {"or"}) else (one, other)
    return None


def _spelt(phrase: list[str]) -> str:
    return re.sub(rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])", "", " ".join(phrase))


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

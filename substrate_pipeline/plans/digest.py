"""The digest that a version was extracted from, as statements that know where they stand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from substrate_pipeline.plans.mentions import Mention, mentions
from substrate_pipeline.plans.words import Rarity, Subject, subject, without_numbers

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_LEDGER = re.compile(r"prior signal ledger\b", re.IGNORECASE)
_DECORATION = re.compile(r"^\s*(?:[-*+•]|\d+[.)])\s+|\[\w+ \| e=[^\]]{0,80}\]|\*\*")
_LATEX_BOUND = re.compile(r"\$\\([lg])eq? ?([^$]{0,20})\$")
_SENTENCE_END = re.compile(r"(?<=[^.]{2}[^.A-Z][.!?])(?<!approx\.)(?<! vs\.)\s+(?=[A-Z])")
_CLAUSE_END = re.compile(r"(?<=[,;])\s+(?!20\d\d)|\s+(?=(?:and|while)\s+[^\s\d]+\s)")
_MIN_CLAUSE_WORDS = 4


@dataclass(frozen=True, slots=True, eq=False)
class Statement:
    """A sentence, or one clause of a sentence that gives several numbers."""

    line: int
    section: str
    heading: str
    text: str
    numbers: tuple[Mention, ...]
    subject: Subject
    context: Subject
    """The subject of the whole sentence."""


class Digest:
    def __init__(self, text: str) -> None:
        self.statements = list(_statements(text))
        self.rarity = Rarity([statement.subject for statement in self.statements])
        self._by_amount: dict[str, list[tuple[Statement, Mention]]] = {}
        for statement in self.statements:
            for number in statement.numbers:
                self._by_amount.setdefault(f"{number.amount:.9g}", []).append((statement, number))

    def stating(self, number: Mention) -> Iterator[Statement]:
        """The statements that give this number in this unit, about whatever subject."""
        nearby = self._by_amount.get(f"{number.amount:.9g}", [])
        return (statement for statement, found in nearby if found.states(number))


@lru_cache(maxsize=4)
def read_digest(text: str) -> Digest:
    """Remembered, because the scan for claims and the audit both read it."""
    return Digest(text)


def _statements(text: str) -> Iterator[Statement]:
    section = heading = ""
    for line, content in enumerate(text.split("\n"), 1):
        if found := _HEADING.match(content):
            heading = found[2].strip("*#: \t")
            if _LEDGER.match(heading):
                return  # It lists the prior version's names, which are no claims of this one.
            section = heading if found[1] == "#" else section
            continue
        for sentence in _SENTENCE_END.split(_plain(content)):
            context = _about(sentence)
            for clause in _clauses(sentence) if context else ():
                numbers = tuple(mentions(clause))
                yield Statement(line, section, heading, clause, numbers, _about(clause), context)


def _plain(markdown: str) -> str:
    text = _LATEX_BOUND.sub(lambda found: "≤≥"[found[1] == "g"] + found[2], markdown)
    return " ".join(_DECORATION.sub("", text).split())


def _about(text: str) -> Subject:
    return without_numbers(subject(text))


def _clauses(sentence: str) -> list[str]:
    """The sentence, cut wherever the parts on both sides have a number and a subject."""
    if sentence.lower().startswith("if ") or len(re.findall(r"\d+", sentence)) < 2:
        return [sentence]
    clauses = [""]
    for part in _CLAUSE_END.split(sentence):
        if any(mentions(part)) and _stands_alone(clauses[-1]):
            clauses.append("")
        clauses[-1] = f"{clauses[-1]} {part}".lstrip()
    return [clause.removeprefix("and ").rstrip(",;") for clause in clauses]


def _stands_alone(clause: str) -> bool:
    return len(subject(clause)) >= _MIN_CLAUSE_WORDS and any(mentions(clause))

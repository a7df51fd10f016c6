"""The text that a version was made from, cut into statements and looked up by number or subject."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from substrate_pipeline.comparing.text.numbers import Figure, figures
from substrate_pipeline.comparing.text.words import Rarity, Subject, about, subject
from substrate_pipeline.plans.text.mentions import Mention, mentions
from substrate_pipeline.plans.text.sought import ROUNDING, Sought

_SENTENCE_END = re.compile(r"(?<=[^.]{2}[^.A-Z][.!?])(?<!approx\.)(?<! vs\.)\s+(?=[A-Z])")
_CLAUSE_END = re.compile(r"(?<=[,;])\s+(?!20\d\d)|\s+(?=(?:and|while)\s+[^\s\d]+\s)")
_MIN_CLAUSE_WORDS = 4
# Bounds the work of one look-up. A word or a number on more lines than this tells nothing.
_MAX_LINES_TRIED = 300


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
    item: str = ""
    """The heading of the numbered item that it is part of, such as `Risk 5 - Supply`."""


@dataclass(frozen=True, slots=True, eq=False)
class Passage:
    """One line of a source text."""

    line: int
    text: str
    item: str
    subject: Subject
    """The subject of the line and of the heading above it."""
    figures: tuple[Figure, ...]


class Source:
    """The statements of a source text, with the rarity of each word among them."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self.statements = list(statements)
        self.rarity = Rarity([statement.subject for statement in self.statements])
        self._by_amount: dict[str, list[tuple[Statement, Mention]]] = {}
        for statement in self.statements:
            for number in statement.numbers:
                self._by_amount.setdefault(f"{number.amount:.9g}", []).append((statement, number))

    def stating(self, number: Mention) -> Iterator[Statement]:
        """Return the statements that give this amount, whatever their subject."""
        nearby = self._by_amount.get(f"{number.amount:.9g}", [])
        return (statement for statement, found in nearby if found.states(number))

    @cached_property
    def passages(self) -> list[Passage]:
        """The lines that have a statement, in order."""
        found = []
        for line, group in groupby(self.statements, key=lambda statement: statement.line):
            first, *rest = group
            text = " ".join(statement.text for statement in (first, *rest))
            on = about(f"{first.heading} {text}")
            found.append(Passage(line, text, first.item, on, tuple(figures(text))))
        return found

    def giving(self, sought: Sought) -> list[Passage]:
        """Return the lines that give a value, or a range that has it as its middle."""
        amounts, places = self._amounts
        found: dict[Passage, None] = {}
        for amount in dict.fromkeys((sought.amount, sought.number)):
            start = bisect_left(amounts, amount * (1 - 2 * ROUNDING))
            end = bisect_right(amounts, amount * (1 + 2 * ROUNDING))
            # Of very many close amounts, those around the exact one are tried.
            start = max(start, bisect_left(amounts, amount) - _MAX_LINES_TRIED)
            nearby = places[start : min(end, start + 3 * _MAX_LINES_TRIED)]
            found |= {passage: None for passage, figure in nearby if sought.is_given_by(figure)}
        return sorted(found, key=lambda passage: passage.line)

    def on_subject(self, sought: Subject, most: int = 1) -> list[Passage]:
        """Return the lines that repeat most of a subject, best first."""
        shared: Counter[Passage] = Counter()
        for word in sorted(sought):
            weight = round(1000 * self.rarity.weight([word]))
            shared.update(dict.fromkeys(self._by_word.get(word, [])[:_MAX_LINES_TRIED], weight))
        # Of lines that repeat as much, the shortest says least about anything else.
        return sorted(shared, key=lambda p: (-shared[p], len(p.subject), p.line))[:most]

    def known(self, sought: Subject) -> Subject:
        """Return the words of a subject that occur anywhere in the source."""
        return frozenset(word for word in sought if word in self._by_word)

    def share(self, sought: Subject, passages: Iterable[Passage]) -> float:
        """Return the most of a subject, from 0 to 1, that any one of these lines repeats."""
        return max((self.rarity.coverage(sought, p.subject) for p in passages), default=0)

    @cached_property
    def _amounts(self) -> tuple[list[float], list[tuple[Passage, Figure]]]:
        found = [
            (a, p, f) for p in self.passages for f in p.figures for a in {f.number, *f.amounts}
        ]
        found.sort(key=lambda each: each[0])
        return [each[0] for each in found], [each[1:] for each in found]

    @cached_property
    def _by_word(self) -> dict[str, list[Passage]]:
        found: dict[str, list[Passage]] = {}
        for passage in self.passages:
            for word in passage.subject:
                found.setdefault(word, []).append(passage)
        return found


def statements_in(
    text: str, line: int, section: str = "", heading: str = "", item: str = ""
) -> Iterator[Statement]:
    """Yield the statements in one line of plain text."""
    for sentence in _SENTENCE_END.split(text):
        context = about(sentence)
        for clause in _clauses(sentence) if context else ():
            numbers = tuple(mentions(clause))
            yield Statement(line, section, heading, clause, numbers, about(clause), context, item)


def _clauses(sentence: str) -> list[str]:
    """Cut a sentence wherever the parts on both sides have a number and a subject."""
    if sentence.lower().startswith("if ") or len(re.findall(r"\d+", sentence)) < 2:
        return [sentence]
    clauses = [""]
    for part in _CLAUSE_END.split(sentence):
        if mentions(part) and _stands_alone(clauses[-1]):
            clauses.append("")
        clauses[-1] = f"{clauses[-1]} {part}".lstrip()
    return [clause.removeprefix("and ").rstrip(",;") for clause in clauses]


def _stands_alone(clause: str) -> bool:
    return len(subject(clause)) >= _MIN_CLAUSE_WORDS and bool(mentions(clause))

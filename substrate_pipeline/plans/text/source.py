"""The text that a version was made from, cut into statements that can be looked up by number."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from substrate_pipeline.plans.text.amounts import Mention, mentions
from substrate_pipeline.plans.text.words import Rarity, Subject, subject, without_numbers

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


def statements_in(
    text: str, line: int, section: str = "", heading: str = ""
) -> Iterator[Statement]:
    """Yield the statements in one line of plain text."""
    for sentence in _SENTENCE_END.split(text):
        context = _about(sentence)
        for clause in _clauses(sentence) if context else ():
            numbers = tuple(mentions(clause))
            yield Statement(line, section, heading, clause, numbers, _about(clause), context)


def _about(text: str) -> Subject:
    return without_numbers(subject(text))


def _clauses(sentence: str) -> list[str]:
    """Cut a sentence wherever the parts on both sides have a number and a subject."""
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

"""Threshold claims in a digest: a number with a floor, cap, target, deadline or trigger."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from substrate_pipeline.plans.digest import Digest, Statement
from substrate_pipeline.plans.mentions import Mention

# Claims from other lines, most often stated first, fill the list only up to this length.
MAX_CLAIMS = 45
SAME_SUBJECT = 0.3

_LIMIT = r"minimum|maximum|max|cap(?:ped)?|ceiling|floor|limit(?:ed)?|threshold|target|deadline"
_BOUND_BEFORE = re.compile(
    rf"""(?:\b(?:exceed\w*|below|above|under|beyond|at\ (?:least|most)|up\ to
        |(?:less|more|fewer|greater|longer|later)\ than)\b|[<>≤≥]|\\[lg]e)\W*(?:\w+\W+)?$
        |\b(?:{_LIMIT}|trigger)\b\W*(?:\w+\W+){{0,4}}$""",
    re.IGNORECASE | re.VERBOSE,
)
_BOUND_AFTER = re.compile(
    rf"\W*(?:\w+\W+){{0,2}}(?:{_LIMIT}|or (?:more|less|higher|lower))\b", re.IGNORECASE
)
_DEADLINE_BEFORE = re.compile(r"\b(?:within|by|before|until)\W+(?:the\W+)?(?:\w+ of )?$", re.I)
_OBLIGATION = re.compile(
    r"\b(?:must|shall|require[sd]?|mandat\w+|completion|success\w*|goal|allows?)\b", re.I
)
_RANGE_BEFORE = re.compile(r"\d\w?%? ?(?:[-–]|to) ?$")
_RANGE_AFTER = re.compile(r"%? ?(?:[-–]|to) ?\W?\d")
_PRIMARY_HEADING = re.compile(r"gates (?:and|&) thresholds|\bsmart\b", re.IGNORECASE)
_COMMITTED_HEADING = re.compile(r"load-bearing|mitigation|milestone", re.IGNORECASE)
_SPECULATION = re.compile(r"risks and shocks|missing data|^(?:impact|sensitivity):", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Threshold:
    """A claim: its number, and every statement of it, of which the first gives its text."""

    number: Mention
    statements: list[Statement]

    @property
    def id(self) -> str:
        first = self.statements[0]
        parts = (" ".join(part.casefold().split()) for part in (first.section, first.text))
        return "claim_" + hashlib.sha1("\n".join(parts).encode()).hexdigest()[:12]

    @property
    def lines(self) -> list[int]:
        return sorted({statement.line for statement in self.statements})


def find_thresholds(digest: Digest) -> list[Threshold]:
    """Gates first, then SMART objectives, then the other lines that are worded strongly."""
    primary: list[Threshold] = []
    others: list[Threshold] = []
    merged: set[tuple[int, str, float]] = set()
    for statement, number in sorted(_candidates(digest), key=lambda found: _rank(found[0])):
        if (statement.line, statement.text, number.amount) in merged:
            continue
        restated = [
            other
            for other in digest.stating(number)
            if other is not statement
            and (other.line, other.text, number.amount) not in merged
            and _same_subject(statement, other, digest)
        ]
        threshold = Threshold(number, [statement, *restated])
        merged.update((s.line, s.text, number.amount) for s in threshold.statements)
        (primary if _PRIMARY_HEADING.search(statement.heading) else others).append(threshold)
    others.sort(key=lambda threshold: -len(threshold.lines))
    found = primary + others[: max(0, MAX_CLAIMS - len(primary))]
    return list({threshold.id: threshold for threshold in found}.values())


def _rank(statement: Statement) -> tuple[bool, bool]:
    return not _is_gate(statement), not _PRIMARY_HEADING.search(statement.heading)


def _is_gate(statement: Statement) -> bool:
    return statement.heading.lower().startswith("gates")


def _same_subject(one: Statement, other: Statement, digest: Digest) -> bool:
    shorter, longer = sorted((one.subject, other.subject), key=digest.rarity.weight)
    return digest.rarity.coverage(shorter, longer) >= SAME_SUBJECT


def _candidates(digest: Digest) -> Iterator[tuple[Statement, Mention]]:
    for statement in digest.statements:
        if _SPECULATION.search(statement.heading) or _SPECULATION.match(statement.text):
            continue
        strengths = [_strength(statement, number) for number in statement.numbers]
        if any(strengths):
            yield statement, statement.numbers[strengths.index(max(strengths))]


def _strength(statement: Statement, number: Mention) -> int:
    """How plainly the number is the statement's threshold; 0 if it is none."""
    text = statement.text
    before, after = text[max(0, number.start - 60) : number.start], text[number.end :][:60]
    if text.lower().startswith("if ") and ", then " in text[: number.start]:
        return 0  # Part of the consequence, not of the condition.
    is_primary = bool(_PRIMARY_HEADING.search(statement.heading))
    if _RANGE_BEFORE.search(before) or (_RANGE_AFTER.match(after) and not is_primary):
        return 0
    if _BOUND_BEFORE.search(before) or _BOUND_AFTER.match(after):
        return 4
    is_binding = is_primary or bool(_OBLIGATION.search(text))
    if is_binding and number.measure == "share":
        return 3
    if number.measure in ("time", "date") and _DEADLINE_BEFORE.search(before):
        return 2 * (is_binding or bool(_COMMITTED_HEADING.search(statement.heading)))
    is_substantial = number.measure != "count" or number.amount >= 10
    return int(_is_gate(statement) or (is_binding and is_substantial))

"""The digest, which is the Markdown that a version was extracted from, and its thresholds.

A threshold is a number that is stated as a floor, cap, target, deadline or trigger.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import islice

from substrate_pipeline.plans.text.mentions import Mention
from substrate_pipeline.plans.text.source import Source, Statement, statements_in

# Claims outside the gates and the SMART objectives fill the list only up to this length.
MAX_CLAIMS = 45
# Merging compares statements of one number in pairs. Real digests repeat one some 50 times.
_MAX_COMPARED = 200
# The strength of a number that a word such as `exceeds` or `minimum` makes a limit.
_BOUND = 4

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_ITEM = re.compile(r"(?:risk|issue|question|assumption|decision) \d+\b", re.IGNORECASE)
_LEDGER = re.compile(r"prior signal ledger\b", re.IGNORECASE)
_DECORATION = re.compile(r"^\s*(?:[-*+•]|\d+[.)])\s+|\[\w+ \| e=[^\]]{0,80}\]|\*\*")
_LATEX_BOUND = re.compile(r"\$\\([lg])eq? ?([^$]{0,20})\$")

_LIMIT = r"minimum|maximum|max|cap(?:ped)?|ceiling|floor|limit|threshold|target|deadline"
_BOUND_BEFORE = re.compile(
    rf"""(?:\b(?:exceed\w*|below|above|under|beyond|at\ (?:least|most)|up\ to|limited\ to
        |(?:less|more|fewer|greater|longer|later)\ than)\b|[<>≤≥])\W*(?:\w+\W+)?$
        |\b(?:{_LIMIT})\b[^\w)]+(?:\w+\W+){{0,4}}$""",
    re.IGNORECASE | re.VERBOSE,
)
_BOUND_AFTER = re.compile(
    rf"\W*(?:\w+\W+){{0,2}}(?:{_LIMIT}|trigger|or (?:more|less|higher|lower))\b", re.IGNORECASE
)
_DEADLINE_BEFORE = re.compile(r"\b(?:within|by|before|until)\W+(?:the\W+)?(?:\w+ of )?$", re.I)
_OBLIGATION = re.compile(r"\b(?:must|shall|requires?|completion:|success \w+:|goal \w+:)", re.I)
_RANGE_BEFORE = re.compile(r"\d\w?%? ?(?:[-–]|to) ?$")
_RANGE_AFTER = re.compile(r"%? ?(?:[-–]|to) ?(?:\W|\w\+)?\d")
_TO_DO = re.compile(r"(?:by|within) [^,]{1,30},|(?:recommendation|action): (?!if )", re.I)
_SPECULATION = re.compile(
    r"risks and shocks|key risks|missing data|\bsteps$|^feedback|^(?:impact|sensitivity):", re.I
)


class _Standing(IntEnum):
    """How firmly the lines under a heading commit the plan, firmest first."""

    GATE = 0
    OBJECTIVE = 1
    COMMITMENT = 2
    OTHER = 3


_HEADINGS = {
    _Standing.GATE: re.compile(r"gates (?:and|&) thresholds", re.IGNORECASE),
    _Standing.OBJECTIVE: re.compile(r"\bsmart\b", re.IGNORECASE),
    _Standing.COMMITMENT: re.compile(r"load-bearing|mitigation plan|milestone", re.IGNORECASE),
}


@dataclass(frozen=True, slots=True)
class Threshold:
    """A threshold's number and every statement of it. The first statement gives its text."""

    number: Mention
    statements: list[Statement]

    @property
    def id(self) -> str:
        """The claim's id, which depends only on the first statement's section and text."""
        first = self.statements[0]
        parts = (" ".join(part.casefold().split()) for part in (first.section, first.text))
        return "claim_" + hashlib.sha1("\n".join(parts).encode()).hexdigest()[:12]

    @property
    def lines(self) -> list[int]:
        """The lines that state the threshold, in order."""
        return sorted({statement.line for statement in self.statements})

    @property
    def standing(self) -> _Standing:
        """How firmly the heading above the first statement commits the plan."""
        return _standing(self.statements[0])

    @property
    def weight(self) -> float:
        """How likely it is to change a decision. It is 0 for a fragment, a to-do or a remark."""
        first = self.statements[0]
        is_trigger, is_gate = first.text.lower().startswith("if "), self.standing == _Standing.GATE
        strength = max(
            _strength(statement, number)
            for statement in self.statements
            for number in statement.numbers
            if number.states(self.number)
        )
        is_bound = strength == _BOUND
        # `If the window is 60 minutes, then…` weighs an option, and sets no limit.
        is_firm = is_bound or (is_trigger and strength > 1)
        is_firm |= is_gate and bool(_OBLIGATION.search(first.text))
        is_fragment = not first.subject or (first.text[0].islower() and not is_trigger)
        if not is_firm or (not is_gate and (is_fragment or _TO_DO.match(first.text))):
            return 0
        # A plan's model seldom has a schedule, so amounts weigh more than times and dates.
        is_amount = self.number.measure not in ("time", "date")
        return 2 * (is_trigger + is_bound) + is_gate + is_amount + min(len(self.lines), 4) / 2


@lru_cache(maxsize=4)
def read_digest(text: str) -> Source:
    """Return the digest's statements. It is cached, since the claims and the audit both need it."""
    return Source(_statements(text))


@lru_cache(maxsize=4)
def find_thresholds(digest: Source) -> list[Threshold]:
    """Return the thresholds under the gates, then the SMART objectives, then other headings."""
    found: list[Threshold] = []
    merged: set[tuple[Statement, float]] = set()
    for statement, number in sorted(_candidates(digest), key=lambda each: _standing(each[0])):
        if (statement, number.amount) not in merged:
            same_number = islice(digest.stating(number), _MAX_COMPARED)
            unclaimed = [s for s in same_number if (s, number.amount) not in merged]
            found.append(Threshold(number, _restatements(statement, number, unclaimed, digest)))
            merged.update((restated, number.amount) for restated in found[-1].statements)
    primary = [threshold for threshold in found if threshold.standing <= _Standing.OBJECTIVE]
    others = sorted(found[len(primary) :], key=lambda other: (other.standing, -len(other.lines)))
    kept = primary + others[: max(0, MAX_CLAIMS - len(primary))]
    return list({threshold.id: threshold for threshold in kept}.values())


def _statements(text: str) -> Iterator[Statement]:
    section = heading = item = ""
    item_level = 0
    for line, content in enumerate(text.split("\n"), 1):
        if found := _HEADING.match(content):
            heading = found[2].strip("*#: \t")
            if _LEDGER.match(heading):
                return  # It lists the prior version's names, which are no claims of this one.
            section = heading if found[1] == "#" else section
            if _ITEM.match(heading):
                item, item_level = heading, len(found[1])
            elif len(found[1]) <= item_level:
                item = ""
            continue
        yield from statements_in(_plain(content), line, section, heading, item)


def _plain(markdown: str) -> str:
    text = _LATEX_BOUND.sub(lambda found: "≤≥"[found[1] == "g"] + found[2], markdown)
    return " ".join(_DECORATION.sub("", text).split())


def _restatements(
    statement: Statement, number: Mention, others: list[Statement], digest: Source
) -> list[Statement]:
    """Return the statement, followed by those of `others` that are on its subject."""
    # Unrelated things often share a deadline or a small count, and seldom a sum of money.
    is_commonplace = number.measure in ("time", "date", "share") or number.amount <= 100
    least = 0.2 if is_commonplace else 0.1
    likeness = digest.rarity.likeness
    alike = [other for other in others if likeness(statement.subject, other.subject) >= least]
    # A restatement can bridge two wordings that share too little themselves.
    bridged = [
        other
        for other in others
        if any(likeness(bridge.subject, other.subject) >= 2 * least for bridge in alike)
    ]
    return list(dict.fromkeys([statement, *alike, *bridged]))


def _standing(statement: Statement) -> _Standing:
    matching = (s for s, heading in _HEADINGS.items() if heading.search(statement.heading))
    return next(matching, _Standing.OTHER)


def _candidates(digest: Source) -> Iterator[tuple[Statement, Mention]]:
    for statement in digest.statements:
        strengths = [_strength(statement, number) for number in statement.numbers]
        if any(strengths) and not any(
            map(_SPECULATION.search, (statement.heading, statement.text))
        ):
            yield statement, statement.numbers[strengths.index(max(strengths))]


def _strength(statement: Statement, number: Mention) -> int:
    """Score how clearly the number is the statement's threshold. 0 means that it is not."""
    text, standing = statement.text, _standing(statement)
    before, after = text[max(0, number.start - 60) : number.start], text[number.end :][:60]
    is_consequence = text.lower().startswith("if ") and ", then " in text[: number.start]
    is_range = _RANGE_BEFORE.search(before) or _RANGE_AFTER.match(after)
    if is_consequence or (is_range and standing != _Standing.GATE):
        return 0
    if _BOUND_BEFORE.search(before) or _BOUND_AFTER.match(after):
        return _BOUND
    is_binding = standing <= _Standing.OBJECTIVE or bool(_OBLIGATION.search(text))
    if number.measure in ("time", "date") and _DEADLINE_BEFORE.search(before):
        return 2 * (is_binding or standing == _Standing.COMMITMENT)
    if number.measure == "share":
        return 3 * is_binding
    is_substantial = number.measure != "count" or number.amount >= 10
    return standing == _Standing.GATE or (is_binding and is_substantial)

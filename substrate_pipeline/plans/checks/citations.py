"""Whether a version's quotes, values and ranges are true to the text that it was made from.

Most honest quotes are paraphrases, so a quote needs only its figures and part of its subject on
one line. Words count by their rarity in the source.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from substrate_pipeline.comparing.rules import VALUE_UNSUPPORTED
from substrate_pipeline.comparing.text.numbers import Figure, figures
from substrate_pipeline.comparing.text.polarity import negates
from substrate_pipeline.comparing.text.words import Rarity, Subject, about, without_numbers
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.model import Range
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import BOUNDS, PARAMETERS
from substrate_pipeline.plans.quantities import Quantity
from substrate_pipeline.plans.text.formatting import figure, quoted, with_unit
from substrate_pipeline.plans.text.sought import Sought, is_about
from substrate_pipeline.plans.text.source import Passage, Source

QUOTE_UNSUPPORTED = Rule(
    "quote_unsupported",
    "plans",
    "warning",
    meaning="A signal quotes something that its source does not say even in other words, or "
    "says the opposite of.",
    advice="Compare it with the nearest line. Correct the quote, or remove a made-up signal.",
    details="A paraphrase passes. A figure matches within 1.5%, on any scale, on a line with the "
    "same subject.",
)
CITATION_UNSUPPORTED = Rule(
    "citation_unsupported",
    "plans",
    "warning",
    meaning="A range's rationale cites a numbered item of the source, such as Risk 5, that is not "
    "there or is about something else.",
    advice="Cite the item that does support the range, or call the range an assumption.",
)
RANGE_UNSUPPORTED = Rule(
    "range_unsupported",
    "plans",
    "warning",
    meaning="A range is marked as the source's data, but the source gives none of its figures.",
    advice="Take the figures from the source, or call the range an assumption.",
    details="A range passes if it lies around a figure of the source that its rationale names.",
)

# The share of a subject that a line must repeat: if it also gives the figure, and in words alone.
_WITH_FIGURE = 0.2
_IN_WORDS = 0.5
# The share of a citing clause's subject, or of its signal's, that the cited item must repeat.
_CITED = 0.2

_MAX_REWORDED = 2
_LINES_ON_A_SUBJECT = 10
_MAX_QUOTE_CHARACTERS = 2000
_MAX_FIGURES_COMBINED = 6
_CITATION = re.compile(r"\b([A-Za-z]{3,20}?)s?[- ]#?(\d{1,3})\b(?![.,]\d|%)")
_AFTER_AN_EXPERT = re.compile(r"expert\W*(?:\w+(?:['’]s)?\W+)?$", re.IGNORECASE)
_CLAUSE_END = re.compile(r";|\.\s")


def citation_findings(version: PlanVersion) -> Iterator[Finding]:
    """Yield the findings about what the version takes from its source, if it has one."""
    if version.source is None:
        return
    checker = _Checker(version, version.source)
    for quantity in version.graph.quantities.values():
        yield from checker.quote_findings(quantity)
        yield from checker.value_findings(quantity)
        if given := version.range_of(quantity):
            yield from checker.range_findings(quantity, given)


@dataclass(frozen=True)
class _Checker:
    """Looks up one version's quotes, values and ranges in its source."""

    version: PlanVersion
    source: Source

    def quote_findings(self, quantity: Quantity) -> Iterator[Finding]:
        quote = (quantity.quote or "")[:_MAX_QUOTE_CHARACTERS]
        if fault := self._quote_fault(quote, quantity):
            message = f"`{quantity.name}` quotes {quoted(quote)}, but the digest {fault}"
            yield self._finding(QUOTE_UNSUPPORTED, quantity, message, about(quote))

    def value_findings(self, quantity: Quantity) -> Iterator[Finding]:
        # A source gives a value of 0 by saying `no`, or by saying nothing.
        if not quantity.value or quantity.formula:
            return
        sought = Sought.value(quantity.value, quantity.unit)
        in_quote = [*figures((quantity.quote or "")[:_MAX_QUOTE_CHARACTERS])]
        if _follows_from(sought, in_quote) or self._gives(sought, quantity):
            return
        where = "neither its quote nor the digest gives"
        where = where if quantity.quote else "the digest does not give"
        message = f"`{quantity.name}` is {with_unit(quantity.value, quantity.unit)}, which {where}"
        on = about(quantity.quote) or quantity.title
        yield self._finding(VALUE_UNSUPPORTED, quantity, message, on)

    def range_findings(self, quantity: Quantity, given: Range) -> Iterator[Finding]:
        name = quantity.name
        if faults := list(dict.fromkeys(self._citation_faults(quantity, given))):
            message = f"the range of `{name}` cites {'; and '.join(faults[:3])}"
            yield self._finding(CITATION_UNSUPPORTED, quantity, message, quantity.title, BOUNDS)
        if given.is_from_source and any(given.points) and not self._anchors(given, quantity):
            points = ", ".join(map(figure, dict.fromkeys(given.points)))
            message = (
                f"the range of `{name}` is marked as data, but the digest gives none of its "
                f"figures ({points}) on that subject"
            )
            yield self._finding(RANGE_UNSUPPORTED, quantity, message, quantity.title, BOUNDS)

    def _finding(
        self, rule: Rule, quantity: Quantity, brief: str, on: Subject, file: str = PARAMETERS
    ) -> Finding:
        nearest = [
            f"; nearest is digest line {passage.line}: {quoted(passage.text)}"
            for passage in self.source.on_subject(without_numbers(on))
        ]
        place = self.version.place(quantity.name, file=file)
        return rule.finding(quantity.name, "".join([brief, *nearest]), brief=brief, **place)

    def _quote_fault(self, quote: str, quantity: Quantity) -> str | None:
        source, on = self.source, about(quote)
        if not on:
            return None
        readings: dict[str, list[Passage]] = {}
        for found in _stated(quote):
            readings.setdefault(found.text, []).extend(source.giving(Sought.figure(found)))
        for text, lines in readings.items():
            if not source.share(on, lines):
                return f"does not give {text} on that subject"
        giving = [passage for lines in readings.values() for passage in lines]
        if not readings and quantity.value:
            # A line with the signal's value supports the quote, if only a few words differ.
            giving = source.giving(Sought.value(quantity.value, quantity.unit))
            giving = [line for line in giving if len(on - line.subject) <= _MAX_REWORDED]
        if readings:
            # A free paraphrase keeps little but the figure and what the signal is about.
            is_said = source.share(source.known(on & quantity.title), giving) >= _IN_WORDS
        else:
            is_said = source.share(on, source.on_subject(on)) >= _IN_WORDS
        is_said |= source.share(on, giving) >= _WITH_FIGURE
        if not is_said:
            return "does not say that"
        nearest = {*source.on_subject(on, _LINES_ON_A_SUBJECT), *giving}
        best = source.share(on, nearest)
        quoted_lines = [line for line in nearest if source.share(on, [line]) == best]
        return "says the opposite" if all(negates(quote, it.text) for it in quoted_lines) else None

    def _gives(self, sought: Sought, quantity: Quantity) -> bool:
        lines = self.source.giving(sought)
        subjects = (self.source.known(on) for on in (quantity.called, quantity.title))
        return any(self.source.share(on, lines) >= _IN_WORDS for on in subjects)

    def _anchors(self, given: Range, quantity: Quantity) -> bool:
        """Return whether a line on a range's subject gives one of its figures.

        Its figures are its points, and those between its ends that its rationale names.
        """
        source = self.source
        points = [Sought.value(point, given.unit or quantity.unit) for point in given.points]
        low, high = min(p.amount for p in points), max(p.amount for p in points)
        points = [point for point in points if point.amount] + [
            Sought.figure(named)
            for named in _stated((given.rationale or "")[:_MAX_QUOTE_CHARACTERS])
            if low <= named.amount <= high and named.measure in (points[0].measure, "count")
        ]
        subjects = [without_numbers(quantity.title), about(quantity.quote)]
        lines = [line for point in points for line in source.giving(point)]
        if any(source.share(on, lines) >= _WITH_FIGURE for on in subjects):
            return True
        nearby = [line for on in subjects for line in source.on_subject(on, _LINES_ON_A_SUBJECT)]
        nearby += [line for *_, item in self._citations(given) for line in item]
        stated = [found for line in nearby for found in line.figures]
        return any(point.is_given_by(found) for found in stated for point in points)

    @cached_property
    def _items(self) -> dict[str, dict[int, list[Passage]]]:
        """The lines of each numbered item, by its kind and then its number."""
        found: dict[str, dict[int, list[Passage]]] = {}
        for passage in self.source.passages:
            if heading := _CITATION.match(passage.item):
                numbered = found.setdefault(heading[1].lower(), {})
                numbered.setdefault(int(heading[2]), []).append(passage)
        return found

    def _citations(self, given: Range) -> Iterator[tuple[str, str, list[Passage]]]:
        """Yield each item that a rationale cites, with the citing clause and the item's lines."""
        for clause in _CLAUSE_END.split((given.rationale or "")[:_MAX_QUOTE_CHARACTERS]):
            citations = [c for c in _CITATION.finditer(clause) if c[1].lower() in self._items]
            for index, found in enumerate(citations):
                # An expert's own list of issues is numbered apart from the source's.
                if not _AFTER_AN_EXPERT.search(clause, 0, found.start()):
                    item = self._items[found[1].lower()].get(int(found[2]), [])
                    yield f"{found[1]} {found[2]}", self._cited_for(citations, index), item

    def _cited_for(self, citations: list[re.Match[str]], index: int) -> str:
        """Return the words after a citation, up to the next one, or failing that its clause."""
        clause, ends = citations[index].string, [c.start() for c in citations[index + 1 :]]
        after = clause[citations[index].end() : min(ends, default=len(clause))]
        return after if self.source.known(about(after)) else _CITATION.sub("", clause)

    @cached_property
    def _item_rarity(self) -> Rarity:
        return Rarity([_said(item) for kind in self._items.values() for item in kind.values()])

    def _citation_faults(self, quantity: Quantity, given: Range) -> Iterator[str]:
        for cited, clause, item in self._citations(given):
            if not item:
                yield f"{cited}, which the digest does not have"
            elif not self._discusses(item, clause, quantity):
                shown = f"line {item[0].line}: {quoted(item[0].item)}"
                yield f"{cited}, which is about something else ({shown})"

    def _discusses(self, item: list[Passage], clause: str, quantity: Quantity) -> bool:
        said = _said(item)
        # Words that the source never uses are the rationale's own, such as `spread` or `skewed`.
        subjects = [self.source.known(on) for on in (about(clause), quantity.called)]
        shares = [self._item_rarity.coverage(on, said) for on in subjects]
        has_figure = any(
            Sought.figure(cited).is_given_by(found)
            for cited in _stated(clause)
            if cited.measure != "count"
            for line in item
            for found in line.figures
        )
        return shares[0] >= _CITED or shares[1] >= _IN_WORDS or (has_figure and any(shares))


def _said(item: list[Passage]) -> Subject:
    return about(item[0].item).union(*(line.subject for line in item))


def _stated(text: str) -> list[Figure]:
    """Return the figures that a text surely states. A paraphrase adds words such as `one`."""
    return [f for f in figures(text) if not f.is_name and any(map(str.isdigit, f.text))]


def _follows_from(sought: Sought, quote: Sequence[Figure]) -> bool:
    """Return whether the quote gives the value, spans it, or gives it by one step of arithmetic."""
    if any(sought.is_given_by(f) or sought.is_given_by(f, or_spanned=True) for f in quote):
        return True
    stated = [found for found in quote if not found.is_name][:_MAX_FIGURES_COMBINED]
    results = [
        replace(f, amount=1 + s * f.amount) for f in stated if f.measure == "share" for s in (1, -1)
    ]
    for a, b in combinations(stated, 2):
        if a.low is not None or b.low is not None:
            continue  # The two ends of a range are not added up.
        if a.measure == b.measure:
            results += [replace(a, amount=(a.amount + b.amount) / n) for n in (1, 2)]
        elif "share" in (a.measure, b.measure) or "count" in (a.measure, b.measure):
            results.append(replace(a, amount=a.amount * b.amount))
    return any(is_about(sought.amount, result.amount) for result in results)

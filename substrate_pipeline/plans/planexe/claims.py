"""Whether a version's signals carry the thresholds that its digest states."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from substrate_pipeline.comparing.text.numbers import figures
from substrate_pipeline.comparing.text.words import Subject, about
from substrate_pipeline.plans.model import Range, Signal
from substrate_pipeline.plans.planexe.digest import Threshold, find_thresholds
from substrate_pipeline.plans.planexe.drops import read_drops, valid_drops
from substrate_pipeline.plans.planexe.files import UNMODELLED_GATES, Document
from substrate_pipeline.plans.planexe.signals import signals_of
from substrate_pipeline.plans.text import formulas
from substrate_pipeline.plans.text.mentions import Mention, mentions, stated
from substrate_pipeline.plans.text.sought import Sought
from substrate_pipeline.plans.text.source import Source
from substrate_pipeline.results.plans import Claim

# The share of a signal's subject that a statement of the claim must repeat.
CARRIED_SUBJECT = 0.25
# The share of a statement's subject that a quote of it repeats.
_QUOTED_SUBJECT = 0.8


def claims_of(digest: Source, parameters: Document, ranges: Mapping[str, Range]) -> Iterator[Claim]:
    """Yield a claim for each threshold in the digest, with the signals that carry it."""
    carriers = [_Carrier.of(signal, ranges.get(signal.name)) for signal in signals_of(parameters)]
    excuses = valid_drops(read_drops(parameters), "source_digest")
    for threshold in find_thresholds(digest):
        first, claim_id = threshold.statements[0], threshold.id
        carried_by = [
            carrier.signal.name
            for carrier in carriers
            if claim_id in carrier.signal.source_claim_ids or carrier.carries(threshold, digest)
        ]
        yield Claim(
            id=claim_id,
            section=first.section,
            text=first.text,
            line=first.line,
            lines=threshold.lines,
            amount=threshold.number.amount,
            measure=threshold.number.measure,
            carried_by=carried_by,
            excused=not carried_by and claim_id in excuses,
        )


@dataclass(frozen=True, slots=True)
class _Carrier:
    """A signal, with the numbers and subjects by which it may carry a claim."""

    signal: Signal
    numbers: list[Mention]
    subjects: list[Subject]
    quote: Subject
    """The subject of its quote, if the quote still gives its value."""
    quoted_numbers: list[Mention]

    @classmethod
    def of(cls, signal: Signal, given: Range | None) -> "_Carrier":
        numbers = list(_numbers(signal))
        if given:
            numbers += [stated(point, given.unit or signal.unit) for point in given.points]
        subjects = [about(text) for text in (signal.name, signal.label, signal.source_text) if text]
        quote = signal.source_text or ""
        value = Sought.value(signal.value or 0, signal.unit)
        is_current = signal.value is not None and any(map(value.is_given_by, figures(quote)))
        return cls(signal, numbers, subjects, about(quote * is_current), mentions(quote))

    def carries(self, threshold: Threshold, digest: Source) -> bool:
        """Return whether number, unit and subject all agree, since plans reuse round numbers."""
        coverage, statements = digest.rarity.coverage, threshold.statements
        if any(number.states(threshold.number) for number in self.numbers):
            pairs = product(self.subjects, statements)
            return any(coverage(on, said.context) >= CARRIED_SUBJECT for on, said in pairs)
        # A signal that quotes the claim may hold it in another form: 18 months, and not a date.
        return any(number.states(threshold.number) for number in self.quoted_numbers) and any(
            coverage(self.quote, said.context) >= _QUOTED_SUBJECT for said in statements
        )


def _numbers(signal: Signal) -> Iterator[Mention]:
    """Yield the numbers that a signal states. Its value overrides prose, which may be stale."""
    if signal.value is not None:
        yield (value := stated(signal.value, signal.unit))
        yield from (m for m in mentions(signal.label or "") if m.measure != value.measure)
    elif signal.formula_hint:
        # A number in a formula is in the unit of its result, or is a plain factor or share.
        literals = formulas.literals(signal.formula_hint)
        yield from (stated(n, unit) for n in literals for unit in (signal.unit, None))
    elif signal.value_text:
        yield from mentions(signal.value_text)
    elif signal.section == UNMODELLED_GATES:
        yield from mentions(f"{signal.label or ''}. {signal.notes or ''}")

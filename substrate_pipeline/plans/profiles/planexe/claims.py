"""Whether a version's signals carry the thresholds that its digest states. This is advisory."""

from collections.abc import Iterator
from dataclasses import dataclass

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.profiles.planexe.digest import Threshold, find_thresholds
from substrate_pipeline.plans.profiles.planexe.drops import read_drops, valid_drops
from substrate_pipeline.plans.profiles.planexe.files import Document
from substrate_pipeline.plans.profiles.planexe.signals import signals_of
from substrate_pipeline.plans.text import formulas
from substrate_pipeline.plans.text.amounts import Mention, mentions, stated
from substrate_pipeline.plans.text.source import Source
from substrate_pipeline.plans.text.words import Subject, subject, without_numbers
from substrate_pipeline.results.plans import Claim

CLAIM_NOT_CARRIED = Rule(
    "claim_not_carried",
    "plans",
    "warning",
    meaning="The digest states a threshold that no signal carries and no drop excuses.",
    advice="Model it, add the claim's id to the `source_claim_ids` of the entry that carries it, "
    "or record it in `dropped_signals` with origin `source_digest`.",
)

# The share of a signal's subject that a statement of the claim must repeat.
CARRIED_SUBJECT = 0.25


def claims_of(digest: Source, parameters: Document) -> Iterator[Claim]:
    """Yield a claim for each threshold in the digest, with the signals that carry it."""
    carriers = [_Carrier(s, list(_numbers(s)), _about(s)) for s in signals_of(parameters)]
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


def claim_findings(claims: list[Claim], file: str) -> Iterator[Finding]:
    """Yield a finding for each claim that no signal carries and no drop excuses."""
    for claim in claims:
        if not claim.carried_by and not claim.excused:
            message = f"no signal carries “{claim.text}”"
            yield CLAIM_NOT_CARRIED.finding(claim.id, message, file=file, line=claim.line)


@dataclass(frozen=True, slots=True)
class _Carrier:
    """A signal, with the numbers and subjects by which it may carry a claim."""

    signal: Signal
    numbers: list[Mention]
    about: list[Subject]

    def carries(self, threshold: Threshold, digest: Source) -> bool:
        """Return whether number, unit and subject all agree, since plans reuse round numbers."""
        return any(number.states(threshold.number) for number in self.numbers) and any(
            digest.rarity.coverage(about, statement.context) >= CARRIED_SUBJECT
            for about in self.about
            for statement in threshold.statements
        )


def _about(signal: Signal) -> list[Subject]:
    texts = (signal.name, signal.label, signal.source_text)
    return [without_numbers(subject(text)) for text in texts if text]


def _numbers(signal: Signal) -> Iterator[Mention]:
    """Yield the numbers that a signal states. Its value overrides prose, which may be stale."""
    if signal.value is not None:
        yield (value := stated(signal.value, signal.unit))
        yield from (m for m in mentions(signal.label or "") if m.measure != value.measure)
    elif signal.formula_hint:
        yield from (stated(n, signal.unit) for n in formulas.literals(signal.formula_hint))
    elif signal.value_text:
        yield from mentions(signal.value_text)
    elif signal.section == "unmodelled_gates":
        yield from mentions(f"{signal.label or ''}. {signal.notes or ''}")

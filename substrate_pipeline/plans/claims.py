"""Whether a version's signals carry the threshold claims of its digest. This is advisory."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import pandera.polars as pa
import polars as pl

from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.plans import formulas
from substrate_pipeline.plans.digest import Digest, read_digest
from substrate_pipeline.plans.discovery import DIGEST, PARAMETERS
from substrate_pipeline.plans.documents import Document
from substrate_pipeline.plans.drops import read_drops, valid_drops
from substrate_pipeline.plans.ledger import Signal, signals_of
from substrate_pipeline.plans.mentions import Mention, mentions, stated
from substrate_pipeline.plans.plan_files import NOT_EMPTY, VersionTable, documents
from substrate_pipeline.plans.thresholds import Threshold, find_thresholds
from substrate_pipeline.plans.words import Subject, subject, without_numbers
from substrate_pipeline.tables import holds

CLAIM_NOT_CARRIED = Rule(
    "claim_not_carried",
    "plans",
    "warning",
    meaning="The digest states a threshold that no signal carries and no drop excuses.",
    advice="Model it, add the claim's id to the `source_claim_ids` of the entry that carries it, "
    "or record it in `dropped_signals` with origin `source_digest`.",
)

CARRIED_SUBJECT = 0.25


class SourceClaims(VersionTable):
    """One row per plan, version and threshold claim in that version's digest."""

    id: str = pa.Field(
        str_matches=r"^claim_[0-9a-f]{12}$", description="From SHA-1 of its section and text."
    )
    section: str = pa.Field(description="The top-level heading that it stands under.")
    text: str = pa.Field(str_length=NOT_EMPTY, description="Its plainest statement.")
    line: int = pa.Field(ge=1, description="The line of that statement.")
    lines: list[int] = pa.Field(description="Every line that states it.")
    amount: float = pa.Field(ge=0, description="Its number, in seconds, fractions, metres etc.")
    measure: str = pa.Field(description="`time`, `date`, `share`, `count`, a currency etc.")
    carried_by: list[str] = pa.Field(description="The signals that carry it.")
    excused: bool = pa.Field(description="Whether a valid drop accounts for its absence.")

    class Config:
        unique = ("plan", "version", "id")

    @pa.dataframe_check
    @classmethod
    def its_line_is_among_its_lines(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("lines").list.contains(pl.col("line")))

    @pa.dataframe_check
    @classmethod
    def a_carried_claim_needs_no_excuse(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, ~pl.col("excused") | (pl.col("carried_by").list.len() == 0))


@dataclass(frozen=True, slots=True)
class Claim:
    """A row of `SourceClaims`."""

    id: str
    section: str
    text: str
    line: int
    lines: list[int]
    amount: float
    measure: str
    carried_by: list[str]
    excused: bool


def source_claims(files: pl.DataFrame) -> pl.DataFrame:
    parameters = documents(files, PARAMETERS)
    return SourceClaims.of(
        {"plan": plan, "version": version, **asdict(claim)}
        for (plan, version), text in documents(files, DIGEST).items()
        if (plan, version) in parameters
        for claim in _claims(read_digest(text), parameters[plan, version])
    )


def claim_findings(claims: list[Claim], file: str) -> Iterator[Finding]:
    for claim in claims:
        if not claim.carried_by and not claim.excused:
            message = f"no signal carries “{claim.text}”"
            yield CLAIM_NOT_CARRIED.finding(claim.id, message, file=file, line=claim.line)


def _claims(digest: Digest, parameters: Document) -> Iterator[Claim]:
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


@dataclass(frozen=True, slots=True)
class _Carrier:
    signal: Signal
    numbers: list[Mention]
    about: list[Subject]

    def carries(self, threshold: Threshold, digest: Digest) -> bool:
        """Number, unit and subject must all agree: plans reuse the same round numbers."""
        return any(number.states(threshold.number) for number in self.numbers) and any(
            digest.rarity.coverage(about, statement.context) >= CARRIED_SUBJECT
            for about in self.about
            for statement in threshold.statements
        )


def _about(signal: Signal) -> list[Subject]:
    texts = (signal.name, signal.label, signal.source_text)
    return [without_numbers(subject(text)) for text in texts if text]


def _numbers(signal: Signal) -> Iterator[Mention]:
    """The numbers that a signal stands by. Prose beside a value may be stale, so the value wins."""
    if signal.value is not None:
        yield (value := stated(signal.value, signal.unit))
        yield from (m for m in mentions(signal.label or "") if m.measure != value.measure)
    elif signal.formula_hint:
        yield from (stated(n, signal.unit) for n in formulas.literals(signal.formula_hint))
    elif signal.value_text:
        yield from mentions(signal.value_text)
    elif signal.section == "unmodelled_gates":
        yield from mentions(f"{signal.label or ''}. {signal.notes or ''}")

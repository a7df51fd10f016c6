"""What every check here returns, and the `call_symptoms` table that counts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table
from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.formats import Format, formats_that
from substrate_pipeline.calls.model_names import MODEL
from substrate_pipeline.findings.finding import Findings, Rule

IS_NUMBERED = pl.col("request_id").is_not_null() & pl.col("attempt").is_not_null()


class CallSymptoms(Table):
    """One row per day and check that needs no chain: how many calls it saw, and what it found."""

    day: pl.Date = pa.Field(description="The day that the calls are filed under.")
    rule: str = pa.Field(description="The check.")
    calls: int = pa.Field(ge=0, description="How many calls had the evidence that it needs.")
    findings: int = pa.Field(ge=0, description="How many findings it raised.")

    class Config:
        unique = ("day", "rule")


@dataclass(frozen=True)
class Linking:
    """How a source's attempts are linked."""

    by_order: bool
    formats: Mapping[str, Format]

    @property
    def is_linked(self) -> pl.Expr:
        """Whether a call's log shows the other attempts of its request."""
        is_routed = pl.col("format").is_in(formats_that("links_attempts", self.formats))
        return IS_NUMBERED | (pl.col("request_id").is_not_null() & (is_routed | self.by_order))


@dataclass(frozen=True)
class Observed:
    """What one check found."""

    rule: str
    has_evidence: pl.Expr
    """Whether a call has what the check needs."""
    findings: pl.DataFrame


def observed(
    rule: Rule, has_evidence: pl.Expr, faulty: pl.DataFrame, **columns: pl.Expr
) -> Observed:
    """Return a finding for each own call among `faulty`. By default, it wasted that call."""
    if faulty.is_empty():
        return Observed(rule.name, has_evidence, Findings.of())
    usual = {"wasted_usd": pl.col("usd"), "wasted_call": pl.col("call_key"), "model": MODEL}
    findings = rule.rows(faulty.filter("is_own"), subject=call_subject(), **usual | columns)
    return Observed(rule.name, has_evidence, findings)


def call_symptoms(calls: pl.DataFrame, observations: Sequence[Observed]) -> pl.DataFrame:
    """Return the rows of `CallSymptoms` for the own calls."""
    evidence = [each.has_evidence.alias(each.rule) for each in observations]
    checked = calls.lazy().filter("is_own").select(*evidence, pl.col("day").alias(" day"))
    counts = checked.group_by(" day").sum().collect(engine="streaming").unpivot(index=" day")
    counts.columns = ["day", "rule", "calls"]
    found = (
        pl.concat(each.findings for each in observations).group_by("day", "rule").len("findings")
    )
    both = counts.join(found, on=["day", "rule"], how="left").fill_null(0)
    return both.cast(CallSymptoms.dtypes()).sort("day", "rule")

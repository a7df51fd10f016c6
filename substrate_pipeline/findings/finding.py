"""A rule, and the findings it raises: one at a time as records, or by the million as a table."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.results.findings import Severity

Repair = Literal["subject", "carrier", "file", "nothing"]
"""The signal that a finding is about, a signal that carries its claim, the file that it misses, or
nothing at all."""


class Findings(Table):
    """One row per finding, before any waiver is applied."""

    rule: str = pa.Field(str_length={"min_value": 1}, description="The rule that fired.")
    severity: str = pa.Field(isin=["error", "warning"], description="`error` or `warning`.")
    subject: str = pa.Field(description="What it is about. A waiver names the rule and this.")
    message: str = pa.Field(str_length={"min_value": 1}, description="What is wrong.")
    file: str = pa.Field(nullable=True, description="The file that shows it.")
    line: int = pa.Field(nullable=True, ge=1, description="The line in that file, from 1.")
    file_id: str = pa.Field(nullable=True, description="That log's id, which a rotation keeps.")
    request_id: str = pa.Field(nullable=True, description="The call's request.")
    attempt: int = pa.Field(nullable=True, ge=0, description="The call's attempt number.")
    before: str = pa.Field(nullable=True, description="The earlier value, as JSON.")
    after: str = pa.Field(nullable=True, description="The later value, as JSON.")
    expected: str = pa.Field(nullable=True, description="What the chain prescribes.")
    actual: str = pa.Field(nullable=True, description="What happened instead.")
    call_key: pl.UInt64 = pa.Field(nullable=True, description="The call, in `call_fixtures`.")
    day: pl.Date = pa.Field(nullable=True, description="The day that it is filed under.")
    version: str = pa.Field(nullable=True, description="The plan version that brought it.")
    gate: str = pa.Field(nullable=True, description="For an unearned band, the gates that won it.")
    brief: str = pa.Field(
        nullable=True, description="The message without its explanation or remedy, if it has one."
    )
    remedy: str = pa.Field(
        nullable=True, description="Lines to add to `substrate.toml` that would allow it."
    )
    cause: str = pa.Field(
        nullable=True, description="What lies behind it. Findings that share one are one incident."
    )
    model: str = pa.Field(nullable=True, description="The call's model.")
    tags: str = pa.Field(nullable=True, description="The call's tags, as a JSON object.")
    wasted_usd: float = pa.Field(nullable=True, ge=0, description="What the fault cost.")
    wasted_call: pl.UInt64 = pa.Field(
        nullable=True, description="The call that has that cost, if it is one call's."
    )
    harm: int = pa.Field(
        nullable=True, ge=0, description="Its harm, where that is not the same for all of its rule."
    )
    stands_for: int = pa.Field(
        nullable=True, ge=2, description="How many it counts as, if it stands for unlisted ones."
    )

    @pa.dataframe_check
    @classmethod
    def a_line_has_a_file(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("line").is_null() | pl.col("file").is_not_null())


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong. Its identity is its rule and subject, so rewording breaks no waiver."""

    rule: str
    severity: Severity
    subject: str
    message: str
    file: str | None = None
    line: int | None = None
    before: Any = None
    after: Any = None
    version: str | None = None
    gate: str | None = None
    brief: str | None = None
    cause: str | None = None
    harm: int | None = None


@dataclass(frozen=True, slots=True)
class Rule:
    """One kind of finding. Declare it at module level, beside the code that raises it."""

    name: str
    lane: Literal["reading", "contract", "symptoms", "chain", "replay", "plans"]
    severity: Severity
    meaning: str
    advice: str
    details: str = field(default="", kw_only=True)
    """For the reference page: what the check needs, its thresholds, and what it lets pass."""
    harm: int = field(default=0, kw_only=True)
    """Of two incidents of one severity, that with more harm comes first."""
    repaired_by: Repair = field(default="subject", kw_only=True)
    """What a plan's newest version needs, besides not raising it, to show that it has ended."""

    def __post_init__(self) -> None:
        _DECLARED.setdefault(self.name, self)

    def finding(self, subject: str, message: str, **details: Any) -> Finding:
        """Return one finding of this rule. `details` are the other fields of `Finding`."""
        return Finding(
            self.name, details.pop("severity", self.severity), subject, message, **details
        )

    def rows(self, faulty: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
        """Return a finding per row of `faulty`. A column not given is taken from it, or is null."""
        given = {"rule": pl.lit(self.name), "severity": pl.lit(self.severity)} | columns
        return faulty.with_columns(
            given.get(name, pl.col(name) if name in faulty.columns else pl.lit(None))
            .cast(dtype)
            .alias(name)
            for name, dtype in Findings.dtypes().items()
        ).select(Findings.dtypes().names())


_DECLARED: dict[str, Rule] = {}


def known_rule(name: str) -> Rule | None:
    """Return the rule with this name, if the code that raises it has been imported."""
    return _DECLARED.get(name)


def as_table(findings: Iterable[Finding]) -> pl.DataFrame:
    """Return findings as rows of `Findings`."""
    return Findings.of(_as_row(finding) for finding in findings)


def _as_row(finding: Finding) -> dict[str, Any]:
    row = {it.name: getattr(finding, it.name) for it in fields(finding)}
    return row | {side: as_json(row[side]) for side in ("before", "after")}


def as_json(value: Any) -> str | None:
    """Return the text that the `before` and `after` columns hold for a value."""
    return None if value is None else json.dumps(value, ensure_ascii=False, sort_keys=True)

"""The audit of a whole plan: each readable version against the readable one before it."""

from dataclasses import dataclass, replace
from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.errors import InputError
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import unreadable
from substrate_pipeline.plans.audit import audit_pair
from substrate_pipeline.plans.discovery import PARAMETERS, natural_order
from substrate_pipeline.plans.documents import SECTIONS
from substrate_pipeline.plans.fates import FATES
from substrate_pipeline.plans.ledger import KINDS
from substrate_pipeline.plans.plan_files import NOT_EMPTY
from substrate_pipeline.plans.snapshot import Snapshot, snapshot
from substrate_pipeline.plans.status import MIN_JACCARD, STATUSES
from substrate_pipeline.tables import Table, holds


class PreservationAudits(Table):
    """One row per prior signal, for each consecutive pair of a plan's readable versions."""

    plan: str = pa.Field(str_length=NOT_EMPTY, description="The name of the plan's folder.")
    prior_version: str = pa.Field(str_length=NOT_EMPTY, description="The version that had it.")
    current_version: str = pa.Field(str_length=NOT_EMPTY, description="The version audited.")
    prior_name: str = pa.Field(str_length=NOT_EMPTY, description="The signal.")
    prior_kind: str = pa.Field(isin=KINDS, description="`id` or `output_name`.")
    prior_section: str = pa.Field(isin=SECTIONS, description="The section of its entry.")
    status: str = pa.Field(isin=STATUSES, description="What became of it, by name.")
    candidates: list[str] = pa.Field(description="For `likely_renamed`, similar names, best first.")
    jaccard: float = pa.Field(
        nullable=True, ge=MIN_JACCARD, le=1, description="The first candidate's share of words."
    )
    fate: str = pa.Field(isin=FATES, description="What became of it, by meaning.")
    successors: list[str] = pa.Field(description="The names that it lives on in, best first.")
    evidence: str = pa.Field(str_length=NOT_EMPTY, description="The reasons for that fate.")
    calculations: list[str] = pa.Field(
        description="If lost or reworked, what was computed from it."
    )
    gates: list[str] = pa.Field(description="If lost or reworked, the gates that it was or fed.")
    lost_at: str = pa.Field(
        nullable=True,
        isin=["in extraction", "before extraction"],
        description="If lost, `in extraction` where the current digest still states it.",
    )
    digest_line: int = pa.Field(nullable=True, ge=1, description="The line that still states it.")

    class Config:
        unique = ("plan", "current_version", "prior_name")

    @pa.dataframe_check
    @classmethod
    def the_versions_differ(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("prior_version") != pl.col("current_version"))

    @pa.dataframe_check
    @classmethod
    def kept_means_still_declared(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, (pl.col("fate") == "kept") == pl.col("status").is_in(STATUSES[:2]))

    @pa.dataframe_check
    @classmethod
    def only_a_likely_rename_has_candidates(cls, data: pa.PolarsData) -> pl.LazyFrame:
        has_candidates = pl.col("candidates").list.len() > 0
        return holds(data, has_candidates == (pl.col("status") == "likely_renamed"))

    @pa.dataframe_check
    @classmethod
    def the_successors_fit_the_fate(cls, data: pa.PolarsData) -> pl.LazyFrame:
        fate, has_none = pl.col("fate"), pl.col("successors").list.len() == 0
        return holds(data, (fate == "explained") | (has_none == (fate == "lost")))


@dataclass(frozen=True, slots=True)
class PlanAudit:
    table: pl.DataFrame
    findings: list[Finding]
    """Of every pair, oldest first. Each names the version that brought it."""
    pairs: list[dict[str, Any]]
    """`plan`, `prior_version` and `current_version`, with the pair's report."""
    signal_map: dict[str, dict[str, str]]
    """For each name and version: `new`, `returned` or its fate. Nothing while it is absent."""


def audit_versions(
    files: pl.DataFrame, ledgers: pl.DataFrame, gates: pl.DataFrame, claims: pl.DataFrame
) -> PlanAudit:
    versions = sorted(set(files["version"]), key=natural_order)
    readable: list[Snapshot] = []
    findings: list[Finding] = []
    for version in versions:
        try:
            readable.append(snapshot(version, files, ledgers, gates, claims))
        except InputError as error:
            findings.append(unreadable(error, f"{version}/{PARAMETERS}", version))

    pairs: list[dict[str, Any]] = []
    # A first version is only a baseline, unless there is nothing to compare it with.
    for index in range(len(readable) > 1, len(readable)):
        prior, current = readable[index - 1] if index else None, readable[index]
        audit = audit_pair(prior, current, readable[: max(0, index - 1)])
        findings += [replace(finding, version=current.version) for finding in audit.findings]
        if prior:
            names = {"prior_version": prior.version, "current_version": current.version}
            pairs.append({"plan": files["plan"][0]} | names | audit.report())

    findings.sort(key=lambda finding: natural_order(finding.version or ""))
    table = PreservationAudits.of(_row(pair, d) for pair in pairs for d in pair["details"])
    return PlanAudit(table, findings, pairs, _signal_map(readable, table))


def _row(pair: dict[str, Any], detail: dict[str, Any]) -> dict[str, Any]:
    candidates = detail.get("candidates", [])
    return {
        **{key: pair[key] for key in ("plan", "prior_version", "current_version")},
        **{"calculations": [], "gates": []} | detail,
        "candidates": [candidate["id"] for candidate in candidates],
        "jaccard": candidates[0]["jaccard"] if candidates else None,
    }


def _signal_map(readable: list[Snapshot], table: pl.DataFrame) -> dict[str, dict[str, str]]:
    states: dict[str, dict[str, str]] = {}
    for version in readable:
        fates = table.filter(current_version=version.version).select("prior_name", "fate")
        arrivals = {s.name: "returned" if s.name in states else "new" for s in version.signals}
        for name, state in (arrivals | dict(fates.rows())).items():
            states.setdefault(name, {})[version.version] = state
    return dict(sorted(states.items()))

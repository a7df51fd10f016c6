"""Every open finding of one source or plan, however many there are."""

import polars as pl

from substrate_pipeline.base.errors import InputError, did_you_mean
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.findings.totals import as_listed
from substrate_pipeline.pipeline.endings import seen
from substrate_pipeline.pipeline.overview import new_marked
from substrate_pipeline.pipeline.scan import last_scan
from substrate_pipeline.pipeline.why import audited
from substrate_pipeline.project import Project
from substrate_pipeline.results.history import Lane, OpenFindings


def open_findings_of(project: Project, lane: Lane, name: str, rule: str | None) -> OpenFindings:
    """Return the findings of the last verdict, or those of one rule: unwaived errors first."""
    partition, basis = audited(project, lane, name)
    if rule and rule not in (known := {*all_rules(), *basis.fired}):
        raise InputError(f"there is no rule called `{rule}`{did_you_mean(rule, sorted(known))}")
    findings = seen(partition).filter(pl.col("rule") == rule if rule else True)
    findings = findings.with_columns(waived=pl.col("state") != "open")
    findings = findings.sort("waived", "severity", "rule", "file", "line", maintain_order=True)
    since = scan.at if (scan := last_scan(project.store)) else basis.at
    marked = new_marked(as_listed(findings), since, basis.at)
    return OpenFindings(lane=lane, name=name, at=basis.at, findings=marked)

"""`audit`: one version of a plan against another, with no store."""

from datetime import date
from pathlib import Path

from substrate_pipeline.catalog import could_match
from substrate_pipeline.findings.baseline import WaiverFiles
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.findings.totals import totals_of
from substrate_pipeline.findings.waivers import matching, stale_waivers, waive
from substrate_pipeline.plans.api import audit_files
from substrate_pipeline.results.plans import AuditResult


def audit(
    prior: Path | None, current: Path, digest: Path | None, waiver_files: WaiverFiles, today: date
) -> AuditResult:
    """Audit one pair of versions. Raises InputError if either cannot be read."""
    audited = audit_files(prior, current, digest)
    folder = current.resolve() if current.is_dir() else current.resolve().parent
    findings = as_table(audited.findings)
    waivers = waiver_files.read([findings], {"plan": folder.name}, today)
    used = {waiver.key for waiver in matching(findings, waivers)}
    return AuditResult(
        **audited.report.given(),
        **dict(totals_of(waive(findings, waivers, today))),
        stale_waivers=stale_waivers((w for w in waivers if could_match(w, ["plans"])), used, today),
    )

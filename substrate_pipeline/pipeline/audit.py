"""`audit`: one version of a plan against another, with no store."""

from datetime import date
from pathlib import Path

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.catalog import is_for
from substrate_pipeline.config import load_config
from substrate_pipeline.findings.baseline import WaiverFiles
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.findings.levels import Levels, turned_off
from substrate_pipeline.findings.totals import totals_of
from substrate_pipeline.pipeline.levels import levels_of
from substrate_pipeline.plans.discovery import is_another_layout
from substrate_pipeline.plans.reading import audit_files
from substrate_pipeline.results.plans import AuditResult


def audit(
    prior: Path | None,
    current: Path,
    digest: Path | None,
    waiver_files: WaiverFiles,
    today: date,
    levels: Levels,
) -> AuditResult:
    """Audit one pair of versions. Raises InputError if either cannot be read."""
    try:
        audited = audit_files(prior, current, digest)
    except InputError as error:
        if not is_another_layout(Path(error.file or "")):
            raise
        problem = f"{error.problem}; for other files and whole folders, see `substrate compare`"
        raise InputError(problem, error.file, error.line) from None
    folder = current.resolve() if current.is_dir() else current.resolve().parent
    findings = as_table(audited.findings)
    policy = waiver_files.policy([findings], {"plan": folder.name}, levels, today)
    return AuditResult(
        **audited.report.given(),
        **dict(totals_of(policy.applied(findings))),
        rules_off=turned_off(levels),
        stale_waivers=policy.stale(is_for("plans")),
    )


def waivers_and_levels(config: Path | None, waivers: Path | None) -> tuple[Path | None, Levels]:
    """Return the waivers' file, which is the config's unless one is given, and its `[rules]`."""
    settings = load_config(config)
    return waivers or settings.waivers, levels_of(settings)

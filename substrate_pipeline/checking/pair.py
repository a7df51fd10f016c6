"""`audit`: one version of a plan against another."""

from pathlib import Path

from substrate_pipeline.checking.checked import Checked
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.plans.audit import audit_files


def check_pair(prior: Path | None, current: Path, digest: Path | None) -> Checked:
    audit = audit_files(prior, current, digest)
    folder = current.resolve() if current.is_dir() else current.resolve().parent
    return Checked(audit.report(), as_table(audit.findings), ["plans"], {"plan": folder.name})

"""The findings that either lane raises about its input."""

from pathlib import Path

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.findings.finding import Finding, Rule

UNREADABLE_INPUT = Rule(
    "unreadable_input",
    "reading",
    "error",
    meaning="A log, chain or plan file is missing or cannot be read, so it was not audited.",
    advice="Repair the file or its path. The other sources and plans were still audited.",
    harm=2,
)
NOTHING_CHECKED = Rule(
    "nothing_checked",
    "reading",
    "error",
    meaning="The input holds nothing that a check could judge, so a pass would mean nothing. That "
    "includes 95% of 20 or more lines being rejected, and a chain that can judge no call.",
    advice="Check the path, any `request_key`, and that the log records how each call ended.",
    harm=2,
)


def unreadable(error: InputError, subject: str, version: str | None = None) -> Finding:
    """Return the finding for an input that could not be read."""
    return UNREADABLE_INPUT.finding(
        subject, error.problem, file=error.file, line=error.line, version=version
    )


def unreadable_file(error: InputError) -> Finding:
    """Return that finding, with the file's name as its subject."""
    return unreadable(error, Path(error.file or "").name)

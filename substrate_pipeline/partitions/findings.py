"""The stored findings of each lane."""

from substrate_pipeline.findings.finding import Findings


class SourceFindings(Findings):
    """One row per finding about a source's calls, open or not, before any waiver."""


class PlanFindings(Findings):
    """One row per finding about a plan's versions, open or not, before any waiver."""

"""All the checks that need no prior version."""

from collections.abc import Iterator

from substrate_pipeline.comparing.findings import duplicate_keys
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.plans.checks.citations import citation_findings
from substrate_pipeline.plans.checks.definitions import conflicts, cycles, undefined_inputs
from substrate_pipeline.plans.checks.excuses import (
    invalid_drops,
    uncarried_claims,
    unrelated_carriers,
    unrelated_replacements,
)
from substrate_pipeline.plans.checks.gates import gate_findings
from substrate_pipeline.plans.checks.ranges import range_findings
from substrate_pipeline.plans.checks.units import fractions_out_of_range, unit_mismatches
from substrate_pipeline.plans.plan_version import PlanVersion


def check_version(version: PlanVersion, prior: PlanVersion | None = None) -> list[Finding]:
    """Return what is wrong with one version, in itself and against its source.

    `prior` only tells more of what a dropped signal was about than its name does.
    """
    return [
        *undefined_inputs(version),
        *cycles(version),
        *conflicts(version),
        *unit_mismatches(version),
        *fractions_out_of_range(version),
        *range_findings(version),
        *gate_findings(version),
        *citation_findings(version),
        *unrelated_replacements(prior, version),
        *unrelated_carriers(version),
        *_repeated_keys(version),
        *invalid_drops(version),
        *uncarried_claims(version),
    ]


def _repeated_keys(version: PlanVersion) -> Iterator[Finding]:
    for name, found in version.json_lines.items():
        yield from duplicate_keys(found.repeated, version.files.paths[name])

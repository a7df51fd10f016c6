"""The counts by which `compare` says whether a batch of plans got better or worse."""

from collections import Counter

from substrate_pipeline.comparing.rules import VALUE_UNSUPPORTED
from substrate_pipeline.comparing.values import count_filled
from substrate_pipeline.plans.checks.citations import QUOTE_UNSUPPORTED, citation_findings
from substrate_pipeline.plans.checks.definitions import conflicts, cycles, undefined_inputs
from substrate_pipeline.plans.checks.gates import cannot_fail
from substrate_pipeline.plans.checks.units import unit_mismatches
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.results.comparison import HIGHER_IS_BETTER, Measure


def pair_measures(prior: PlanVersion, current: PlanVersion) -> dict[str, Measure]:
    """Return the measures that both versions have evidence for."""
    before, after = _counts(prior), _counts(current)
    if prior.gates is not None or current.gates is not None:
        # A version that was not simulated has no gates, and that is a loss.
        before["gates"], after["gates"] = len(prior.gates or ()), len(current.gates or ())
    known = (name for name in HIGHER_IS_BETTER if name in before and name in after)
    return {name: Measure(before=before[name], after=after[name]) for name in known}


def _counts(version: PlanVersion) -> dict[str, int]:
    checks = (undefined_inputs, cycles, conflicts, unit_mismatches)
    counts = {"unsound_formulas": sum(1 for check in checks for _ in check(version))}
    counts["filled_fields"] = count_filled(version.parameters)
    if version.gates is not None:
        counts["gates_that_cannot_fail"] = sum(cannot_fail(g, version) for g in version.gates)
    if version.claims is not None:
        counts["claims_carried"] = sum(bool(claim.carried_by) for claim in version.claims)
    if version.source:
        raised = Counter(finding.rule for finding in citation_findings(version))
        counts["unsupported_quotes"] = raised[QUOTE_UNSUPPORTED.name]
        counts["unsupported_values"] = raised[VALUE_UNSUPPORTED.name]
    return counts

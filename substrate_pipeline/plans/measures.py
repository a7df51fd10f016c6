"""What each version has by itself, counted, and those counts summed over a batch."""

from collections import Counter
from collections.abc import Sequence

from substrate_pipeline.comparing.rules import VALUE_UNSUPPORTED
from substrate_pipeline.plans.checks.citations import QUOTE_UNSUPPORTED, citation_findings
from substrate_pipeline.plans.checks.definitions import conflicts, cycles, undefined_inputs
from substrate_pipeline.plans.checks.gates import cannot_fail
from substrate_pipeline.plans.checks.units import unit_mismatches
from substrate_pipeline.plans.profile import PlanVersion
from substrate_pipeline.results.comparison import (
    HIGHER_IS_BETTER,
    BatchMeasure,
    Measure,
    PairTally,
)


def pair_measures(prior: PlanVersion, current: PlanVersion) -> dict[str, Measure]:
    """Return the measures that both versions have evidence for."""
    before, after = _counts(prior), _counts(current)
    if prior.gates is not None or current.gates is not None:
        # A version that was not simulated has no gates, and that is a loss.
        before["gates"], after["gates"] = len(prior.gates or ()), len(current.gates or ())
    known = (name for name in HIGHER_IS_BETTER if name in before and name in after)
    return {name: Measure(before=before[name], after=after[name]) for name in known}


def batch_measures(pairs: Sequence[PairTally]) -> dict[str, BatchMeasure]:
    """Sum each measure over the pairs that have it."""
    summed = {}
    for name, is_higher_better in HIGHER_IS_BETTER.items():
        if measures := [pair.measures[name] for pair in pairs if name in pair.measures]:
            rose = sum(measure.after > measure.before for measure in measures)
            fell = sum(measure.after < measure.before for measure in measures)
            summed[name] = BatchMeasure(
                before=sum(measure.before for measure in measures),
                after=sum(measure.after for measure in measures),
                better=rose if is_higher_better else fell,
                worse=fell if is_higher_better else rose,
                p_value=sign_test(rose, fell),
            )
    return summed


def sign_test(one_way: int, other_way: int) -> float:
    """Return the chance that tosses of a fair coin fall at least this unevenly."""
    tosses, ways, tail = one_way + other_way, 1, 0
    for heads in range(min(one_way, other_way) + 1):
        tail += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return min(1.0, 2 * tail / (1 << tosses))


def _counts(version: PlanVersion) -> dict[str, int]:
    checks = (undefined_inputs, cycles, conflicts, unit_mismatches)
    counts = {"unsound_formulas": sum(1 for check in checks for _ in check(version))}
    if (filled := version.profile.filled_fields(version.files)) is not None:
        counts["filled_fields"] = filled
    if version.gates is not None:
        counts["gates_that_cannot_fail"] = sum(cannot_fail(g, version) for g in version.gates)
    if version.claims is not None:
        counts["claims_carried"] = sum(bool(claim.carried_by) for claim in version.claims)
    if version.source:
        raised = Counter(finding.rule for finding in citation_findings(version))
        counts["unsupported_quotes"] = raised[QUOTE_UNSUPPORTED.name]
        counts["unsupported_values"] = raised[VALUE_UNSUPPORTED.name]
    return counts

"""The two latest versions side by side, gathered from the plans' stored verdicts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from substrate_pipeline.comparing.causes import with_causes
from substrate_pipeline.comparing.files import natural_order
from substrate_pipeline.comparing.generic import Generic
from substrate_pipeline.comparing.measures import batch_measures
from substrate_pipeline.findings.finding import Finding, as_table
from substrate_pipeline.findings.totals import totals_of
from substrate_pipeline.findings.waivers import Policy
from substrate_pipeline.results.comparison import Comparison
from substrate_pipeline.results.findings import Incident
from substrate_pipeline.results.verdicts import PlanVerdict

_COMPARED = {"rule", "severity", "subject", "message", "file", "line", "before", "after"}


def latest_comparison(
    newest: Mapping[str, list[str]], verdicts: Sequence[PlanVerdict]
) -> Comparison | None:
    """Compare the two versions in `newest`, which lists the plans of each, if there are two."""
    if len(newest) != 2:
        return None
    old, new = sorted(newest, key=natural_order)
    before, after = set(newest[old]), set(newest[new])
    compared = [
        (verdict, verdict.tally)
        for verdict in verdicts
        if verdict.tally and verdict.latest and verdict.latest.current_version == new
        if verdict.name in before
    ]
    pairs = [tally for _, tally in compared]
    return Comparison(
        old=old,
        new=new,
        pairs=pairs,
        measures=batch_measures(pairs),
        missing=sorted(before - after),
        added=sorted(after - before),
        sources_changed=sum(bool(pair.source_changed) for pair in pairs),
        incidents=_across_files([v for v, tally in compared if tally.profile == Generic.name]),
    )


def _across_files(verdicts: Sequence[PlanVerdict]) -> list[Incident]:
    """Return the incidents that span several files. Each verdict already has its own."""
    found = [
        (verdict.name, Finding(**it.model_dump(include=_COMPARED)))
        for verdict in verdicts
        for it in verdict.findings
        if not it.waived
    ]
    grouped, names = with_causes(found, named=True), defaultdict[str | None, set[str]](set)
    for (name, _), finding in zip(found, grouped, strict=True):
        names[finding.cause].add(name)
    shared = [finding for finding in grouped if len(names[finding.cause]) > 1]
    return totals_of(Policy().applied(as_table(shared))).incidents if shared else []

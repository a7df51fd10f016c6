"""The profile `planexe`, by which `compare` and `run` treat a folder as a plan."""

from substrate_pipeline.comparing.files import VersionFiles
from substrate_pipeline.comparing.profile import Compared, Comparer
from substrate_pipeline.plans.audit import PairAudit, audit_pair
from substrate_pipeline.plans.measures import pair_measures
from substrate_pipeline.plans.plan_version import PlanVersion
from substrate_pipeline.plans.planexe.files import DIGEST, PARAMETERS, PARSERS


class PlanExe(Comparer):
    """A `parameters.json`, with the simulation, the bounds and the digest that lie beside it."""

    name = "planexe"
    main_file = PARAMETERS
    source_file = DIGEST
    parsers = PARSERS

    def compare(self, old: VersionFiles, new: VersionFiles) -> Compared:
        """Audit the new version against the old one."""
        prior, current = PlanVersion(old), PlanVersion(new)
        return with_measures(audit_pair(prior, current), prior, current)


PLANEXE = PlanExe()


def with_measures(audit: PairAudit, prior: PlanVersion, current: PlanVersion) -> Compared:
    """Return the audit of two versions, with the measures that a batch sums."""
    return Compared(
        PlanExe.name,
        audit.findings,
        list(audit.report.not_checked),
        audit.report.summary,
        pair_measures(prior, current),
        audit.report.source_changed,
    )

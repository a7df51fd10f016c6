"""The profile that reads PlanExe's plans."""

from collections.abc import Iterator, Mapping

from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.plans.files import VersionFiles
from substrate_pipeline.plans.model import Explanation, Gate, Range, Signal
from substrate_pipeline.plans.profile import PlanVersion, Profile
from substrate_pipeline.plans.profiles.planexe.claims import claim_findings, claims_of
from substrate_pipeline.plans.profiles.planexe.digest import read_digest
from substrate_pipeline.plans.profiles.planexe.drops import drop_findings, explanations_of
from substrate_pipeline.plans.profiles.planexe.files import (
    BOUNDS,
    DIGEST,
    PARAMETERS,
    PARSERS,
    SIMULATION,
    Document,
    parse_bounds,
    parse_digest,
    parse_parameters,
    parse_simulation,
)
from substrate_pipeline.plans.profiles.planexe.gates import gate_findings, gates_of
from substrate_pipeline.plans.profiles.planexe.signals import signals_of
from substrate_pipeline.plans.profiles.planexe.status import with_statuses
from substrate_pipeline.plans.text.source import Source
from substrate_pipeline.results.plans import Claim, SignalDetail


class PlanExe(Profile):
    """A `parameters.json`, with the simulation, the bounds and the digest that lie beside it."""

    main_file = PARAMETERS
    parsers = PARSERS
    gates_file = SIMULATION
    ranges_file = BOUNDS
    source_file = DIGEST
    source_noun = "digest"
    gate_sections = ("unmodelled_gates",)
    question_sections = ("derived_questions",)

    def signals(self, files: VersionFiles) -> list[Signal]:
        """Return the ids and output names of the entries in `parameters.json`."""
        return signals_of(_parameters(files))

    def gates(self, files: VersionFiles) -> list[Gate]:
        """Return the thresholds that `montecarlo.json` tested."""
        return gates_of(files.parsed(SIMULATION, parse_simulation))

    def ranges(self, files: VersionFiles) -> Mapping[str, Range]:
        """Return the ranges in `bounds.json`."""
        return files.parsed(BOUNDS, parse_bounds)

    def source(self, files: VersionFiles) -> Source:
        """Return the statements of the digest, up to any Prior Signal Ledger."""
        return read_digest(files.parsed(DIGEST, parse_digest))

    def claims(self, files: VersionFiles) -> list[Claim]:
        """Return the thresholds that the digest states."""
        return list(claims_of(self.source(files), _parameters(files)))

    def explanations(self, files: VersionFiles) -> Mapping[str, Explanation]:
        """Return the valid entries of `dropped_signals` that are about prior signals."""
        return explanations_of(_parameters(files))

    def with_statuses(
        self, details: list[SignalDetail], current: PlanVersion
    ) -> list[SignalDetail]:
        """Return the details with the statuses that PlanExe's own audit would give."""
        return with_statuses(details, current.names, _parameters(current.files))

    def check(self, version: PlanVersion) -> Iterator[Finding]:
        """Yield the findings about the version's drops, gates and claims."""
        yield from drop_findings(_parameters(version.files), version.path)
        yield from gate_findings(version)
        if version.claims is not None:
            yield from claim_findings(version.claims, version.files.path(DIGEST))


def _parameters(files: VersionFiles) -> Document:
    return files.parsed(PARAMETERS, parse_parameters)

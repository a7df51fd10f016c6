"""The profile that reads PlanExe's plans."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from substrate_pipeline.comparing.files import VersionFiles
from substrate_pipeline.comparing.findings import duplicate_keys
from substrate_pipeline.comparing.values import count_filled
from substrate_pipeline.findings.finding import Finding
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
    lines_by_key,
    lines_by_name,
    parse_bounds,
    parse_digest,
    parse_parameters,
    parse_simulation,
    repeated_keys,
)
from substrate_pipeline.plans.profiles.planexe.gates import gates_of, ignored_ranges
from substrate_pipeline.plans.profiles.planexe.signals import declarations_of, signals_of
from substrate_pipeline.plans.profiles.planexe.status import with_statuses
from substrate_pipeline.plans.text.source import Source
from substrate_pipeline.results.plans import Claim, SignalDetail


class PlanExe(Profile):
    """A `parameters.json`, with the simulation, the bounds and the digest that lie beside it."""

    name = "planexe"
    main_file = PARAMETERS
    parsers = PARSERS
    gates_file = SIMULATION
    ranges_file = BOUNDS
    source_file = DIGEST
    source_noun = "digest"
    gate_sections = ("unmodelled_gates",)
    question_sections = ("derived_questions",)
    estimate_sections = ("missing_values_to_estimate",)

    def signals(self, files: VersionFiles) -> list[Signal]:
        """Return the ids and output names of the entries in `parameters.json`."""
        return signals_of(_parameters(files))

    def filled_fields(self, files: VersionFiles) -> int:
        """Return how many values of `parameters.json` are not empty."""
        return count_filled(_parameters(files))

    def declarations(self, files: VersionFiles) -> list[Signal]:
        """Return the id and the output name of every entry, even if a name repeats."""
        return declarations_of(_parameters(files))

    def line(self, files: VersionFiles, file: str, names: Sequence[str]) -> int:
        """Return the line of the first name that is there, or else where it would belong."""
        lines = files.parsed(file, lines_by_name if file == PARAMETERS else lines_by_key)
        return next(filter(None, map(lines.get, [*names, "thresholds"])), 1)

    def gates(self, files: VersionFiles) -> list[Gate]:
        """Return the thresholds that `montecarlo.json` tested."""
        return gates_of(files.parsed(SIMULATION, parse_simulation))

    def ranges(self, files: VersionFiles) -> Mapping[str, Range]:
        """Return the ranges in `bounds.json`."""
        ranges = files.parsed(BOUNDS, parse_bounds)
        if not files.is_readable(SIMULATION):
            return ranges
        ignored = ignored_ranges(files.parsed(SIMULATION, parse_simulation))
        return {n: replace(r, drawn=None) if n in ignored else r for n, r in ranges.items()}

    def source(self, files: VersionFiles) -> Source:
        """Return the statements of the digest, up to any Prior Signal Ledger."""
        return read_digest(files.parsed(DIGEST, parse_digest))

    def claims(self, files: VersionFiles) -> list[Claim]:
        """Return the thresholds that the digest states."""
        ranges = files.parsed(BOUNDS, parse_bounds) if files.is_readable(BOUNDS) else {}
        parameters = _parameters(files) if files.is_readable(PARAMETERS) else {}
        return list(claims_of(self.source(files), parameters, ranges))

    def explanations(self, files: VersionFiles) -> Mapping[str, Explanation]:
        """Return the valid entries of `dropped_signals` that are about prior signals."""
        return explanations_of(_parameters(files), "prior_baseline")

    def claim_explanations(self, files: VersionFiles) -> Mapping[str, Explanation]:
        """Return the valid entries of `dropped_signals` that are about the digest's claims."""
        return explanations_of(_parameters(files), "source_digest")

    def with_statuses(
        self, details: list[SignalDetail], current: PlanVersion
    ) -> list[SignalDetail]:
        """Return the details with the statuses that PlanExe's own audit would give."""
        return with_statuses(details, current.names, _parameters(current.files))

    def check(self, version: PlanVersion) -> Iterator[Finding]:
        """Yield the findings about the version's repeated keys, drops and claims."""
        files = version.files
        for name in filter(files.is_readable, (PARAMETERS, SIMULATION, BOUNDS)):
            yield from duplicate_keys(files.parsed(name, repeated_keys), files.path(name))
        yield from drop_findings(_parameters(files), version)
        if version.claims and version.source:
            yield from claim_findings(version.claims, version.source, files.path(DIGEST))


def _parameters(files: VersionFiles) -> Document:
    return files.parsed(PARAMETERS, parse_parameters)

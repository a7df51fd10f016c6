"""The seam between the audit and a layout of files: a `Profile` reads a `PlanVersion`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from substrate_pipeline.comparing.files import Parser, VersionFiles
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.plans.arithmetic.intervals import ANY
from substrate_pipeline.plans.arithmetic.reach import Reach
from substrate_pipeline.plans.model import Explanation, Gate, Range, Signal, band_of
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.text.source import Source
from substrate_pipeline.results.comparison import Measure, PairTally, ValueDifference
from substrate_pipeline.results.plans import Claim, SignalDetail


@dataclass(frozen=True, slots=True)
class Extracted:
    """What a profile's `signals`, `gates` and `claims` gave for one version."""

    signals: list[Signal]
    gates: list[Gate]
    claims: list[Claim]


@dataclass(frozen=True, slots=True)
class Compared:
    """What comparing two versions found. The fields are those of `ComparedPair`."""

    findings: list[Finding]
    not_checked: list[str]
    summary: dict[str, int] = field(default_factory=dict)
    measures: dict[str, Measure] = field(default_factory=dict)
    source_changed: bool | None = None
    differences: list[ValueDifference] = field(default_factory=list)
    details: Iterable[SignalDetail] = ()
    """The fate of each prior signal. It may be worked out only as it is read."""

    def tally(self, name: str, profile: str) -> PairTally:
        """Return its counts."""
        counts: dict[str, Any] = {"summary": self.summary, "measures": self.measures}
        return PairTally(name=name, profile=profile, source_changed=self.source_changed, **counts)


class Profile(ABC):
    """One layout of a plan's files. A subclass must give `main_file`, `parsers` and `signals`.

    Everything else is optional. A method that reads an optional file is called only for a version
    in which that file is readable. Where the layout has such a file and a version lacks it, the
    audit says what it could not check.
    """

    name: str = "other"
    main_file: str
    """The name of the file that declares the signals. A version cannot be audited without it."""
    parsers: Mapping[str, Parser[object]]
    """The name of every file in the layout, with the parser that decides whether it is usable."""
    gates_file: str | None = None
    ranges_file: str | None = None
    source_file: str | None = None
    """The name of the file with the text that the version was made from."""
    source_noun: str = "source text"
    """What messages call that text."""
    gate_sections: Collection[str] = ()
    """The sections whose entries are conditions that no simulation tests."""
    question_sections: Collection[str] = ()
    """The sections in which an entry that computes nothing is an open question."""
    estimate_sections: Collection[str] = ()
    """The sections whose entries have no value, and need a range in its place."""

    @property
    def file_names(self) -> tuple[str, ...]:
        """The names of all files in the layout, with the main file first."""
        return self.main_file, *(name for name in self.parsers if name != self.main_file)

    def read(self, files: VersionFiles, extracted: Extracted | None = None) -> "PlanVersion":
        """Return the version that the files hold. Raise `InputError` if its main file is unusable.

        A caller that has stored the signals, gates and claims passes them as `extracted`, and
        they are then not worked out again.
        """
        if self.main_file in files.errors:
            raise files.errors[self.main_file]
        has_gates, has_source = map(files.is_readable, (self.gates_file, self.source_file))
        extracted = extracted or Extracted(
            self.signals(files),
            self.gates(files) if has_gates else [],
            self.claims(files) if has_source else [],
        )
        return PlanVersion(
            profile=self,
            files=files,
            signals=sorted(extracted.signals, key=lambda signal: signal.name),
            gates={gate.name: gate for gate in extracted.gates} if has_gates else None,
            claims=extracted.claims if has_source else None,
        )

    @abstractmethod
    def signals(self, files: VersionFiles) -> list[Signal]:
        """Return the signals that the main file declares, each name once."""

    def compare(self, prior: VersionFiles | None, current: VersionFiles) -> Compared | None:
        """Compare two versions, if the signals are no quantities that the core could match."""
        return None

    def with_causes(self, findings: list[Finding]) -> list[Finding]:
        """Return the findings that `compare` gave for one pair, each with any cause."""
        return findings

    def filled_fields(self, files: VersionFiles) -> int | None:
        """Return how many values of the main file are not empty."""
        return None

    def declarations(self, files: VersionFiles) -> list[Signal]:
        """Return a signal for each place that declares a name, so that repeats can be compared."""
        return []

    def line(self, files: VersionFiles, file: str, names: Sequence[str]) -> int | None:
        """Return the line of the first of these signals, gates or sections that a file has."""
        return None

    def gates(self, files: VersionFiles) -> list[Gate]:
        """Return the gates in `gates_file`."""
        return []

    def ranges(self, files: VersionFiles) -> Mapping[str, Range]:
        """Return the range of each input in `ranges_file`."""
        return {}

    def source(self, files: VersionFiles) -> Source | None:
        """Return the statements of `source_file`, which tell at which step a signal was lost."""
        return None

    def claims(self, files: VersionFiles) -> list[Claim]:
        """Return the claims that `source_file` makes, each with the signals that carry it."""
        return []

    def explanations(self, files: VersionFiles) -> Mapping[str, Explanation]:
        """Return the version's valid explanations, by the prior signal that each is about."""
        return {}

    def claim_explanations(self, files: VersionFiles) -> Mapping[str, Explanation]:
        """Return the version's valid explanations, by the source claim that each is about."""
        return {}

    def with_statuses(
        self, details: list[SignalDetail], current: "PlanVersion"
    ) -> list[SignalDetail]:
        """Return the details with this layout's own statuses by name.

        They arrive as `preserved_by_id` or `preserved_by_output_name` where the current version
        declares the name, and otherwise as `absent_unexplained`.
        """
        return details

    def check(self, version: "PlanVersion") -> Iterable[Finding]:
        """Return the findings of this layout's own checks, which need no prior version."""
        return ()


@dataclass(frozen=True)
class PlanVersion:
    """One version of a plan, as the audit sees it.

    Its gates, claims, ranges and source are None where no readable file gives them.
    """

    profile: Profile
    files: VersionFiles
    signals: list[Signal]
    """The signals, sorted by name."""
    gates: dict[str, Gate] | None
    claims: list[Claim] | None

    @property
    def version(self) -> str:
        """The version's name, such as `v2`."""
        return self.files.version

    @property
    def path(self) -> str:
        """The path of the main file."""
        return self.files.path(self.profile.main_file)

    def place(self, *names: str, file: str | None = None) -> dict[str, Any]:
        """Return the `file` and `line` of a finding about the first of these names that is there.

        The file is the main one, unless another is named.
        """
        file = file or self.profile.main_file
        named = self.graph.named
        aliases = [alias for n in names for alias in (n, *(named[n].names if n in named else ()))]
        return {"file": self.files.path(file), "line": self.profile.line(self.files, file, aliases)}

    def range_of(self, quantity: Quantity) -> Range | None:
        """Return the range that is given for a quantity, under any of its names."""
        return next(filter(None, map((self.ranges or {}).get, quantity.names)), None)

    def drawn(self, quantity: Quantity) -> tuple[float, float] | None:
        """Return the least and the greatest value that a quantity is drawn as, if it is drawn."""
        found = self.range_of(quantity)
        return found.drawn if found else None

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of the signals."""
        return frozenset(signal.name for signal in self.signals)

    @cached_property
    def graph(self) -> FormulaGraph:
        """The quantities that the signals stand for, linked by their formulas."""
        profile = self.profile
        return FormulaGraph(self.signals, profile.gate_sections, profile.question_sections)

    @cached_property
    def ranges(self) -> Mapping[str, Range] | None:
        """The range of each input that has one."""
        is_readable = self.files.is_readable(self.profile.ranges_file)
        return self.profile.ranges(self.files) if is_readable else None

    @cached_property
    def source(self) -> Source | None:
        """The text that the version was made from. Reading it is slow, so it is done on demand."""
        is_readable = self.files.is_readable(self.profile.source_file)
        return self.profile.source(self.files) if is_readable else None

    @cached_property
    def explanations(self) -> Mapping[str, Explanation]:
        """The version's valid explanations, by the prior signal that each is about."""
        return self.profile.explanations(self.files)

    @cached_property
    def pass_rates(self) -> dict[str, float]:
        """The pass rate of each gate that has one, worst first."""
        rated = {n: g.pass_rate for n, g in (self.gates or {}).items() if g.pass_rate is not None}
        return dict(sorted(rated.items(), key=lambda gate: (gate[1], gate[0])))

    @property
    def band(self) -> str | None:
        """The risk band, which is that of the worst gate, if any gate has a pass rate."""
        return band_of(min(self.pass_rates.values())) if self.pass_rates else None

    @cached_property
    def reach(self) -> Reach:
        """What each quantity can come to within the ranges.

        Without a file of ranges nothing is known, since any stated value may have been drawn.
        """
        unknown = None if self.ranges is not None else ANY
        return Reach(self.graph, lambda quantity: self.drawn(quantity) or unknown)

    def gates_on(self, name: str) -> list[str]:
        """Return the gates that test this quantity or one computed from it, its own first."""
        reached = [self.graph.quantities[n] for n in [name, *self.graph.downstream(name)]]
        return [gate for q in reached for gate in q.names if gate in (self.gates or ())]

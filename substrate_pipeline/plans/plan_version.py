"""One version of a plan, as the audit sees it."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from substrate_pipeline.comparing.files import VersionFiles
from substrate_pipeline.comparing.text.json_lines import JsonLines, json_lines
from substrate_pipeline.plans.arithmetic.intervals import ANY
from substrate_pipeline.plans.arithmetic.reach import Reach
from substrate_pipeline.plans.model import Gate, Range, Signal, band_of
from substrate_pipeline.plans.planexe.claims import claims_of
from substrate_pipeline.plans.planexe.digest import read_digest
from substrate_pipeline.plans.planexe.drops import Drop, read_drops, valid_drops
from substrate_pipeline.plans.planexe.files import (
    BOUNDS,
    DIGEST,
    JSON_FILES,
    PARAMETERS,
    SIMULATION,
    Document,
    lines_by_name,
    parse_bounds,
    parse_parameters,
    parse_simulation,
)
from substrate_pipeline.plans.planexe.gates import gates_of, ignored_ranges
from substrate_pipeline.plans.planexe.signals import signals_of
from substrate_pipeline.plans.quantities import FormulaGraph, Quantity
from substrate_pipeline.plans.text.source import Source
from substrate_pipeline.results.plans import Claim


class PlanVersion:
    """What a version's files say. Raises `InputError` if its `parameters.json` is unusable.

    Its gates, ranges, source and claims are None where no readable file gives them.
    """

    def __init__(self, files: VersionFiles) -> None:
        self.files, self.version = files, files.version
        self.parameters = parse_parameters(files.text(PARAMETERS), files.paths[PARAMETERS])

    @classmethod
    def stored(
        cls, files: VersionFiles, signals: list[Signal], gates: list[Gate], claims: list[Claim]
    ) -> Self:
        """Return a version whose signals, gates and claims come from the store's tables."""
        version = cls(files)
        version.signals = sorted(signals, key=lambda signal: signal.name)
        version.gates = {gate.name: gate for gate in gates} if SIMULATION in files.texts else None
        version.claims = claims if DIGEST in files.texts else None
        return version

    @cached_property
    def signals(self) -> list[Signal]:
        """The ids and output names of its entries, sorted by name."""
        return signals_of(self.parameters)

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of the signals."""
        return frozenset(signal.name for signal in self.signals)

    @cached_property
    def graph(self) -> FormulaGraph:
        """The quantities that the signals stand for, linked by their formulas."""
        return FormulaGraph(self.signals)

    @cached_property
    def gates(self) -> dict[str, Gate] | None:
        """The thresholds that its simulation tested."""
        if self._simulation is None:
            return None
        return {gate.name: gate for gate in gates_of(self._simulation)}

    @cached_property
    def ranges(self) -> dict[str, Range] | None:
        """The range of each input that has one."""
        if BOUNDS not in self.files.texts:
            return None
        ranges = parse_bounds(self.files.texts[BOUNDS], BOUNDS)
        ignored = ignored_ranges(self._simulation or {})
        return {n: replace(r, drawn=None) if n in ignored else r for n, r in ranges.items()}

    @cached_property
    def source(self) -> Source | None:
        """The statements of the digest that it was made from."""
        return read_digest(self.files.texts[DIGEST]) if DIGEST in self.files.texts else None

    @cached_property
    def claims(self) -> list[Claim] | None:
        """The thresholds that the digest states, each with the signals that carry it."""
        if self.source is None:
            return None
        return list(claims_of(self.source, self.parameters, self.ranges or {}))

    @cached_property
    def drops(self) -> list[Drop]:
        """The entries of `dropped_signals`, valid or not."""
        return read_drops(self.parameters)

    @cached_property
    def explanations(self) -> dict[str, Drop]:
        """The valid drops of prior signals, by the signal that each is about."""
        return valid_drops(self.drops, "prior_baseline")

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

    @cached_property
    def json_lines(self) -> dict[str, JsonLines]:
        """Where the keys and items are in each of its usable JSON files."""
        texts = self.files.texts
        return {name: json_lines(texts[name]) for name in JSON_FILES if name in texts}

    def place(self, *names: str, file: str = PARAMETERS) -> dict[str, Any]:
        """Return the `file` and `line` of a finding about the first of these names that is there.

        If none is, the line is where a gate would belong, or else the first.
        """
        named = self.graph.named
        aliases = [alias for n in names for alias in (n, *(named[n].names if n in named else ()))]
        lines = filter(None, map(self._lines[file].get, [*aliases, "thresholds"]))
        return {"file": self.files.paths[file], "line": next(lines, 1)}

    def range_of(self, quantity: Quantity) -> Range | None:
        """Return the range that is given for a quantity, under any of its names."""
        return next(filter(None, map((self.ranges or {}).get, quantity.names)), None)

    def drawn(self, quantity: Quantity) -> tuple[float, float] | None:
        """Return the least and the greatest value that a quantity is drawn as, if it is drawn."""
        found = self.range_of(quantity)
        return found.drawn if found else None

    def gates_on(self, name: str) -> list[str]:
        """Return the gates that test this quantity or one computed from it, its own first."""
        reached = [self.graph.quantities[n] for n in [name, *self.graph.downstream(name)]]
        return [gate for q in reached for gate in q.names if gate in (self.gates or ())]

    @cached_property
    def _lines(self) -> dict[str, dict[str, int]]:
        return {
            name: lines_by_name(found, self.parameters if name == PARAMETERS else {})
            for name, found in self.json_lines.items()
        }

    @cached_property
    def _simulation(self) -> Document | None:
        text = self.files.texts.get(SIMULATION)
        return parse_simulation(text, SIMULATION) if text else None

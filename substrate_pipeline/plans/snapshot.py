"""One version of a plan, gathered from the tables for an audit."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import polars as pl

from substrate_pipeline.errors import InputError
from substrate_pipeline.plans.claims import Claim
from substrate_pipeline.plans.digest import Digest, read_digest
from substrate_pipeline.plans.discovery import BOUNDS, DIGEST, PARAMETERS, SIMULATION
from substrate_pipeline.plans.documents import Document
from substrate_pipeline.plans.drops import Drop, read_drops
from substrate_pipeline.plans.gates import Gate
from substrate_pipeline.plans.ledger import Signal
from substrate_pipeline.plans.plan_files import documents, problems
from substrate_pipeline.plans.quantities import FormulaGraph

_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Snapshot:
    """What comes from a sibling file is None where that file is missing or unreadable."""

    version: str
    paths: dict[str, str]
    problems: dict[str, InputError]
    parameters: Document
    signals: list[Signal]
    gates: dict[str, Gate] | None
    bounds: dict[str, list[float | None]] | None
    claims: list[Claim] | None
    digest_text: str | None

    @cached_property
    def graph(self) -> FormulaGraph:
        return FormulaGraph(self.signals)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(signal.name for signal in self.signals)

    @cached_property
    def drops(self) -> list[Drop]:
        return read_drops(self.parameters)

    @cached_property
    def digest(self) -> Digest | None:
        return None if self.digest_text is None else read_digest(self.digest_text)

    @cached_property
    def pass_rates(self) -> dict[str, float]:
        """The gates that have a pass rate, worst first."""
        rated = {n: g.pass_rate for n, g in (self.gates or {}).items() if g.pass_rate is not None}
        return dict(sorted(rated.items(), key=lambda gate: (gate[1], gate[0])))

    def gates_on(self, name: str) -> list[str]:
        """The gates that test this quantity or one computed from it, its own first."""
        reached = [self.graph.quantities[n] for n in [name, *self.graph.downstream(name)]]
        return [gate for q in reached for gate in q.names if gate in (self.gates or ())]


def snapshot(
    version: str,
    files: pl.DataFrame,
    ledgers: pl.DataFrame,
    gates: pl.DataFrame,
    claims: pl.DataFrame,
) -> Snapshot:
    """Raises the version's `InputError` if its `parameters.json` cannot be used."""
    files = files.filter(version=version)
    unusable = problems(files)
    if PARAMETERS in unusable:
        raise unusable[PARAMETERS]
    parsed = {
        name: document
        for name in (PARAMETERS, BOUNDS, DIGEST)
        for document in documents(files, name).values()
    }
    paths = dict(files.select("name", "file").rows())
    simulated = SIMULATION in paths and SIMULATION not in unusable
    return Snapshot(
        version=version,
        paths=paths,
        problems=unusable,
        parameters=parsed[PARAMETERS],
        signals=_records(Signal, ledgers.sort("name"), version),
        gates={gate.name: gate for gate in _records(Gate, gates, version)} if simulated else None,
        bounds=parsed.get(BOUNDS),
        claims=_records(Claim, claims, version) if DIGEST in parsed else None,
        digest_text=parsed.get(DIGEST),
    )


def _records(record: type[_Row], table: pl.DataFrame, version: str) -> list[_Row]:
    rows = table.filter(version=version).drop("plan", "version")
    return [record(**row) for row in rows.iter_rows(named=True)]

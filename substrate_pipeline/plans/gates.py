"""A version's gates: the outputs that its own simulation tests, and how often each passes."""

from dataclasses import asdict, dataclass

import pandera.polars as pa
import polars as pl

from substrate_pipeline.plans.discovery import SIMULATION
from substrate_pipeline.plans.documents import Document, as_number, as_object, as_text
from substrate_pipeline.plans.plan_files import VersionTable, documents
from substrate_pipeline.tables import holds

BAND_FLOORS = {"doom": 0.0, "fragile": 0.2, "marginal": 0.5, "viable": 0.8}


class PlanGates(VersionTable):
    """One row per plan, version and gate of that version's `montecarlo.json`."""

    name: str = pa.Field(description="The output that the gate tests.")
    operator: str = pa.Field(nullable=True, description="How it is compared with the threshold.")
    threshold: float = pa.Field(nullable=True, description="The number that it is compared with.")
    pass_rate: float = pa.Field(
        nullable=True, ge=0, le=1, description="The share of runs that passed, if any was valid."
    )
    band: str = pa.Field(
        nullable=True, isin=list(BAND_FLOORS), description="The risk band of that pass rate."
    )
    varies: bool = pa.Field(nullable=True, description="Whether the output differs between runs.")

    class Config:
        unique = ("plan", "version", "name")

    @pa.dataframe_check
    @classmethod
    def the_band_follows_from_the_pass_rate(cls, data: pa.PolarsData) -> pl.LazyFrame:
        reached = [
            pl.when(pl.col("pass_rate") >= floor).then(pl.lit(band))
            for band, floor in reversed(BAND_FLOORS.items())
        ]
        return holds(data, pl.col("band").eq_missing(pl.coalesce(reached)))


@dataclass(frozen=True, slots=True)
class Gate:
    """A row of `PlanGates`."""

    name: str
    operator: str | None
    threshold: float | None
    pass_rate: float | None
    band: str | None
    varies: bool | None


def plan_gates(files: pl.DataFrame) -> pl.DataFrame:
    return PlanGates.of(
        {"plan": plan, "version": version, **asdict(_gate(name, simulation))}
        for (plan, version), simulation in documents(files, SIMULATION).items()
        for name in sorted(as_object(simulation["thresholds"]))
    )


def band_of(pass_rate: float) -> str:
    return next(band for band, floor in reversed(BAND_FLOORS.items()) if pass_rate >= floor)


def is_failing(pass_rate: float | None) -> bool:
    return pass_rate is not None and pass_rate < BAND_FLOORS["marginal"]


def _gate(name: str, simulation: Document) -> Gate:
    test = simulation["thresholds"][name]
    pass_rate = as_number(test.get("probability"))
    return Gate(
        name=name,
        operator=as_text(test.get("operator")),
        threshold=as_number(test.get("value")),
        pass_rate=pass_rate,
        band=None if pass_rate is None else band_of(pass_rate),
        varies=_varies(as_object(as_object(simulation.get("outputs")).get(name))),
    )


def _varies(output: Document) -> bool | None:
    low, high, deviation = (as_number(output.get(key)) for key in ("min", "max", "std"))
    if deviation == 0 or (low is not None and low == high):  # Rounding can leave a tiny deviation.
        return False
    return None if deviation is None and None in (low, high) else True

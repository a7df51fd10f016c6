"""A step, the graph that steps make, and the view of a partition that a step is handed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.tables import InvalidTableError, Table
from substrate_pipeline.config import Config, Source
from substrate_pipeline.store.parquet import Part
from substrate_pipeline.store.products import (
    WHOLE,
    AnyTable,
    Product,
    R,
    Readable,
    Saved,
    WorkTable,
    Writable,
    name_of,
)

S = TypeVar("S")


@dataclass(frozen=True)
class Subject:
    """The source or plan that steps work on, with the config that their settings come from."""

    name: str
    config: Config
    store: Path | None = None
    against: Path | None = None
    """For `verify`, a second chain that the source's calls are judged by."""

    @property
    def source(self) -> Source:
        """Its table in the config. Raises InputError if there is none."""
        return self.config.source(self.name)


@dataclass(frozen=True, eq=False)
class Step(Generic[S]):
    """One step of a lane. Its asset, its place in the order and its staleness all follow."""

    outputs: tuple[Product, ...]
    """Its public table, which names the step, then any working tables and records."""
    inputs: tuple[Product, ...]
    """All that it may read of other steps' outputs."""
    version: int
    """Raise it when the same inputs give other outputs. A golden test holds it to that."""
    function: Callable[["StepIO", S], object]
    settings: Callable[[Subject], S]
    """Picks all that it may know of the config. A change in that makes the step outdated."""
    built_ins: Callable[[], object] = lambda: None
    """The shipped data that it applies, such as the log formats, which counts as its code."""
    outside_changed: Callable[["StepIO", S], bool] | None = None
    """For a step that reads the user's files: whether they differ from what it last read."""
    copied: tuple[tuple[type[Table], str], ...] = ()
    """Each input table, with the names of the columns that pass through unchanged."""

    @property
    def table(self) -> type[Table]:
        """Its public table."""
        return cast(type[Table], self.outputs[0])

    @property
    def name(self) -> str:
        """The name of its table, and of its asset."""
        return name_of(self.table)

    @cached_property
    def code_version(self) -> str:
        """Its version, with a hash of its built-in data if it has any."""
        data = self.built_ins()
        return f"{self.version}" if data is None else f"{self.version}-{hash_of(data)[:8]}"

    def setup(self, settings: S) -> str:
        """Return a hash of its version and these settings."""
        return hash_of(self.code_version, settings)


AnyStep = Step[Any]


@dataclass(frozen=True)
class Graph:
    """Some steps, with the order that their inputs and outputs imply."""

    declared: tuple[AnyStep, ...]

    @cached_property
    def parents(self) -> dict[AnyStep, list[AnyStep]]:
        """For each step, the steps that make its inputs."""
        makers = {product: step for step in self.declared for product in step.outputs}
        return {s: list(dict.fromkeys(makers[p] for p in s.inputs)) for s in self.declared}

    @cached_property
    def steps(self) -> list[AnyStep]:
        """All the steps, each after its parents."""
        return list(TopologicalSorter(self.parents).static_order())

    @property
    def verdict_step(self) -> AnyStep:
        """The last step, which in a whole lane records the verdict."""
        return self.steps[-1]

    @cached_property
    def code_version(self) -> str:
        """A hash of all the steps' versions, which is a verdict's ingredient `code`."""
        return hash_of({step.name: step.code_version for step in self.steps})[:16]


def no_settings(_: Subject) -> None:
    """The settings of a step that needs nothing from the config."""


@dataclass(frozen=True)
class Occasion:
    """When, and as part of what, a step is run."""

    as_of: datetime
    run_id: str | None = None
    code: str = ""
    """A hash of the versions of all the lane's steps."""


class StepIO:
    """Lets a step read only its inputs and outputs, and write only its outputs."""

    def __init__(
        self,
        step: AnyStep,
        place: Writable,
        settings: object,
        occasion: Occasion,
        done: Mapping[str, str] | None = None,
    ) -> None:
        self._step, self._place, self.occasion = step, place, occasion
        self.name, self.as_of = place.name, occasion.as_of
        self.setup = step.setup(settings)
        """A hash of the step's version and settings."""
        self.done = dict(done or {})
        """The fingerprint of each day that is up to date."""
        self.due_at: datetime | None = None
        """When time alone will change the outputs, which the step sets if it will."""

    @property
    def scratch(self) -> Path:
        """A folder for temporary files."""
        return self._place.scratch

    def path(self, table: AnyTable, part: str = WHOLE) -> Path:
        """Return where a part lies, for a message about it."""
        return self._place.path(table, part)

    def parts(self, table: AnyTable) -> dict[str, Part]:
        """Return a table's parts in the order of their names."""
        self._allow(table, self._step.inputs)
        return self._place.parts(table)

    def read(
        self,
        table: AnyTable,
        parts: Iterable[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> pl.DataFrame:
        """Return the rows of these parts, or of all."""
        self._allow(table, self._step.inputs)
        return self._place.read(table, parts, columns)

    def load(self, record: type[R]) -> R | None:
        """Return a saved record, or None if it was never saved."""
        self._allow(record, self._step.inputs)
        return self._place.load(record)

    def save(self, record: Saved) -> None:
        """Replace a saved record."""
        self._allow(type(record))
        self._place.save(record)

    def publish(self, table: AnyTable, frame: pl.DataFrame, part: str = WHOLE) -> None:
        """Validate one part, and replace it."""
        self._allow(table)
        self._place.write(table, part, _checked(table, frame))

    def publish_days(self, table: AnyTable, frame: pl.DataFrame, days: Iterable[str]) -> None:
        """Validate and replace the parts of `days` with the rows of each. No rows, no part."""
        self._allow(table)
        try:
            split = by_day(_checked(table, frame))
        except InvalidTableError:
            # The whole batch was only a short cut: a key need be unique only within its part.
            split = {day: _checked(table, rows) for day, rows in by_day(frame).items()}
        for day in days:
            if day in split:
                self._place.write(table, day, split[day])
            else:
                self._place.remove(table, day)

    def keep_only(self, table: AnyTable, parts: Iterable[str]) -> None:
        """Delete a table's other parts."""
        self._allow(table)
        for part in self._place.parts(table).keys() - set(parts):
            self._place.remove(table, part)

    def outdated(self, made_from: Mapping[str, object]) -> dict[str, str]:
        """Return the fingerprints of the days that must be computed, to add to `done` after."""
        now = {day: hash_of(self.setup, made_from[day]) for day in sorted(made_from)}
        self.done = dict(sorted(now.items() & self.done.items()))
        return {day: fingerprint for day, fingerprint in now.items() if day not in self.done}

    def _allow(self, product: Product, also: tuple[Product, ...] = ()) -> None:
        if name_of(product) not in map(name_of, (*self._step.outputs, *also)):
            raise RuntimeError(f"step {self._step.name} does not declare {name_of(product)}")


def need(place: Readable, record: type[R]) -> R:
    """Return a record that an earlier step saved. Raises InputError if it is not there."""
    if (saved := place.load(record)) is None:
        raise InputError(f"`{place.name}` has no `{record.saved_as}` yet; launch its whole job")
    return saved


def by_day(frame: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Split rows by their `day`, keeping their order. Those with none are under `None`'s text."""
    return {str(day): rows for (day,), rows in frame.partition_by("day", as_dict=True).items()}


def _checked(table: AnyTable, frame: pl.DataFrame) -> pl.DataFrame:
    if isinstance(table, WorkTable):
        return frame.select(list(table.columns)).cast(table.dtypes())
    return table.checked(frame)

"""Working through a source's days: in batches, and only those whose inputs changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.pipeline.steps import StepIO
from substrate_pipeline.store.products import WHOLE, AnyTable, Readable

ROWS_PER_BATCH = 500_000
"""Days are worked on together up to this many rows, since each pass has a fixed cost."""
BY_DAY = None
Outputs = Mapping[AnyTable, Sequence[str] | None]
"""For each table, `BY_DAY` if it has a file a day, or else the order of the rows in its one file.
One file is quicker to read where a day has only a few rows."""
Rows = Mapping[AnyTable, pl.DataFrame]


def update_days(
    io: StepIO,
    made_from: Mapping[str, object],
    compute: Callable[[list[str]], Rows],
    outputs: Outputs,
    sized_by: Sequence[AnyTable] = (CallFixtures,),
) -> None:
    """Compute the days that are outdated, given what each is made from, and drop all others.

    If `compute` raises, the days that it did not reach keep their rows and stay outdated.
    """
    outdated = io.outdated(made_from)
    is_current = is_among(made_from.keys() - outdated)
    whole = {table: [io.read(table).filter(is_current)] for table in outputs if outputs[table]}
    for table in outputs.keys() - whole.keys():
        io.keep_only(table, made_from)
    for days in batches_of(io, outdated, *sized_by):
        for table, rows in compute(days).items():
            if table in whole:
                whole[table].append(rows)
            else:
                io.publish_days(table, rows, days)
        io.done.update({day: outdated[day] for day in days})
    for table, frames in whole.items():
        io.publish(table, pl.concat(frames).sort(outputs[table]))
        io.keep_only(table, [WHOLE])


def hashes_by_day(place: Readable, *tables: AnyTable) -> dict[str, list[str | None]]:
    """Return each day that any of the tables has, with the hash of its part in each."""
    parts = [place.parts(table) for table in tables]
    days = {day for each in parts for day in each}
    return {day: [each[day].hash if day in each else None for each in parts] for day in days}


def batches(rows: Mapping[str, int]) -> Iterator[list[str]]:
    """Yield the days in order, in groups of one day or of up to `ROWS_PER_BATCH` rows."""
    batch: list[str] = []
    size = 0
    for day in sorted(rows):
        if batch and size + rows[day] > ROWS_PER_BATCH:
            yield batch
            batch, size = [], 0
        batch.append(day)
        size += rows[day]
    if batch:
        yield batch


def batches_of(place: Readable, days: Iterable[str], *tables: AnyTable) -> Iterator[list[str]]:
    """Yield `days` in batches, by the rows that these tables have for them."""
    parts = [place.parts(table) for table in tables]
    return batches({day: sum(each[day].rows for each in parts if day in each) for day in days})


def is_among(days: Iterable[str]) -> pl.Expr:
    """Return whether a row's `day` is one of these."""
    return pl.col("day").is_in(pl.Series(list(days), dtype=pl.String).str.to_date("%F").implode())

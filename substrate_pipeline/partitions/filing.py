"""Merging staged parts into the stored days. Doing it twice changes nothing."""

from datetime import date

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.reading.assembly import as_calls, merge, number_repeats
from substrate_pipeline.partitions.staging import Stage
from substrate_pipeline.store.partition import Partition

_KEY, _LINE_KEY = pl.col("call_key"), pl.col("line_key")


def stored_among(partition: Partition, keys: pl.Series, column: str = "call_key") -> pl.DataFrame:
    """The identity and day of each stored call whose `column` is one of `keys`."""
    columns = ["call_key", "line_key", "day"]
    days = [] if keys.is_empty() else partition.parts(CallFixtures)
    stored = [partition.read(CallFixtures, day, columns) for day in days]
    every = pl.concat([CallFixtures.of().select(columns), *stored])
    return every.filter(pl.col(column).is_in(keys.implode())) if stored else every


def file_calls(partition: Partition, stage: Stage, today: date, *, reinterpreted: bool) -> None:
    """`reinterpreted`: the lines were read in a new way, and replace what they gave before."""
    stage.close()
    untimed = number_repeats(stage.parts(None))
    moves = _moves(partition, stage, untimed, today, reinterpreted)
    leaving = moves.drop_nulls("day")["day"].unique()
    movers = [untimed, *(number_repeats(stage.parts(day)) for day in leaving)]
    arriving = _moved(pl.concat(movers), moves).partition_by("day", as_dict=True)
    filed = []
    for day in sorted({*stage.days(), *(day for (day,) in arriving)}):
        staying = number_repeats(stage.parts(day))
        if day in leaving:
            staying = staying.join(moves, on=["call_key", "day"], how="anti")
        new = as_calls(pl.concat([staying, arriving.get((day,), staying.clear())]))
        stored = partition.read(CallFixtures, str(day))
        if reinterpreted:
            stored = stored.filter(~_LINE_KEY.is_in(new["line_key"].implode()))
            filed.append(new.select("line_key", "day"))
        _publish(partition, str(day), merge(pl.concat([stored, new])))
    if filed:
        _drop_earlier_readings(partition, pl.concat(filed))


def _moves(
    partition: Partition, stage: Stage, untimed: pl.DataFrame, today: date, reinterpreted: bool
) -> pl.DataFrame:
    """Parts that belong to another day than their own: a call stays where it was first filed."""
    named = stage.named_calls()
    movable = pl.concat([named, untimed.select(named.columns)])
    stored = stored_among(partition, movable["call_key"])
    if reinterpreted:
        stored = stored.filter(~_LINE_KEY.is_in(named.drop_nulls("day")["line_key"].implode()))
    keys = movable["call_key"].sort()
    contested = pl.concat([keys.filter(keys == keys.shift()), stored["call_key"]])
    return (
        movable.filter(pl.col("day").is_null() | _KEY.is_in(contested.implode()))
        .join(stored.select("call_key", home="day").unique("call_key"), on="call_key", how="left")
        .select("call_key", "day", pl.coalesce("home", pl.col("day").min().over(_KEY), today))
        .filter(pl.col("day").ne_missing(pl.col("home")))
        .unique()
    )


def _moved(parts: pl.DataFrame, moves: pl.DataFrame) -> pl.DataFrame:
    moved = parts.join(moves, on=["call_key", "day"], nulls_equal=True, maintain_order="left")
    no_time = pl.lit(None, parts.schema["started_at"])
    return moved.with_columns(day="home", started_at=no_time).drop("home")


def _drop_earlier_readings(partition: Partition, filed: pl.DataFrame) -> None:
    """Last, so that a crash can leave a call twice until the next run, but never not at all."""
    earlier = stored_among(partition, filed["line_key"], "line_key")
    for (day,), gone in earlier.join(filed, on=["line_key", "day"], how="anti").group_by("day"):
        stored = partition.read(CallFixtures, str(day))
        _publish(partition, str(day), stored.filter(~_KEY.is_in(gone["call_key"].implode())))


def _publish(partition: Partition, day: str, calls: pl.DataFrame) -> None:
    if calls.is_empty():
        partition.path(CallFixtures, day).unlink(missing_ok=True)
    else:
        notes = {"newest": calls["started_at"].max(), "sampled": calls["finish"].count()}
        in_order = calls.sort("started_at", "file", "line", "call_key")
        partition.publish(CallFixtures, in_order, day, **notes)

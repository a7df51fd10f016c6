"""A source's stored calls, and how newly read fragments are merged into them.

A call leaves the store only when a new reading of its own line, or a line that restates it, takes
its place. Truncating or deleting a log never removes one.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from typing import NamedTuple

import polars as pl
from pydantic import Field

from substrate_pipeline.base.records import Moment, Record
from substrate_pipeline.calls.assembly import as_calls, joined
from substrate_pipeline.calls.checks import reason_is_unrecorded
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.identity import FAR_APART, with_chance_twins_parted, with_own_keys
from substrate_pipeline.calls.merging import merge_into
from substrate_pipeline.calls.overlaps import SIGHTING, Overlaps
from substrate_pipeline.chain.linking import FIRST_NUMBERS
from substrate_pipeline.logs.fragments.making import FRAGMENTS, id_keys
from substrate_pipeline.logs.reader import LogReader
from substrate_pipeline.logs.shapes import spans
from substrate_pipeline.pipeline.source.days import (
    batches,
    batches_of,
)
from substrate_pipeline.pipeline.steps import StepIO, by_day
from substrate_pipeline.store.memory import Buckets
from substrate_pipeline.store.products import WorkTable

SPAN_DAYS = 7
"""A span is matched with parents and children that start within this many days of it."""
CALL_INDEX = WorkTable(
    "call_index", {name: FRAGMENTS[name] for name in SIGHTING} | {"id_key": pl.UInt64}
)
"""The calls that a later line may belong to without naming their day: those with an id or with no
time. `id_key` is the key that such a line is read with. Only a call with no id has its line's
columns. A part covers up to ten days, and is named by all but the last digit of their dates."""
SPANS = WorkTable(
    "spans",
    {"span": pl.String, "parent": pl.String, "day": pl.Date, "is_call": pl.Boolean}
    | {"line_key": pl.UInt64},
)
"""Every span that was read, with the `line_key` of the call that is stored for it, if any."""

_KEY, _LINE, _DAY = pl.col("call_key"), pl.col("line_key"), pl.col("day")
_UNTIMED = str(None)
_IS_INDEXED = pl.col("call_id").is_not_null() | pl.col("started_at").is_null()
_IS_IDENTIFIED = pl.col("call_id").is_not_null() | pl.col("started_at").is_not_null()
_IS_NEAR_MIDNIGHT = (pl.col("started_at") - FAR_APART).dt.date() != (
    pl.col("started_at") + FAR_APART
).dt.date()
_ORIGIN = ("line_key", "file_id", "file", "line", "day")


class StoredDay(Record):
    """What later steps need to know of one day's calls without reading them."""

    hash: str
    rows: int
    sampled: int
    untimed: int
    indexed: int
    newest: Moment | None
    first_numbers: dict[str, tuple[int, int]]
    """For each log with calls on that day, how many of them are numbered 0, and how many 1."""
    without_reasons: dict[str, int] = Field({})
    """By format, the answered calls of the logs that recorded no finish reason on that day."""
    logs: dict[str, tuple[int, int]] = Field({})
    """By file id, a mark that a log's calls have in any source, and how many they are."""


@dataclass(frozen=True)
class Replaced:
    """The stored calls whose lines were read again, and may now give other calls or none."""

    from_line: Mapping[str, int]
    """For each file id, the first such line."""
    line_keys: pl.Series | None = None
    """The keys of such lines, which also finds the calls that have no file id or an older one."""

    def includes(self, still_untimed: pl.Series) -> pl.Expr:
        """Return whether a stored call is one of them, given the lines that now give no time."""
        first = pl.col("file_id").replace_strict(
            self.from_line, default=None, return_dtype=pl.Int64
        )
        by_place = (pl.col("line") >= first).fill_null(False)
        if self.line_keys is None:
            return by_place
        # An identical line may be another call's, which only `Overlaps` can tell.
        may_be_another = _LINE.is_duplicated() | (
            _LINE.is_in(still_untimed.implode()) & pl.col("file_id").is_not_null() & ~_IS_IDENTIFIED
        )
        return by_place | (_LINE.is_in(self.line_keys.implode()) & ~may_be_another).fill_null(False)


class _Moves(NamedTuple):
    arriving: dict[str, pl.DataFrame]
    """By their day, the rows that were taken out. `was_stored` marks the stored ones."""
    leaving: pl.DataFrame
    """The key and the old day of each of those stored ones."""
    shared: pl.Series
    """One list of the keys that rows were read with on more than one day."""
    taken: pl.Series
    """The keys of the stored calls that have the id of a new row."""


class StoredCalls:
    """The table `call_fixtures` during one ingest: `stage` fragments, then `file` them."""

    def __init__(self, io: StepIO, described: Mapping[str, StoredDay]) -> None:
        self._io = io
        self._staged = Buckets(FRAGMENTS, io.scratch)
        self._named = [FRAGMENTS.to_frame().select("call_key", "day", is_near_midnight=False)]
        origin_columns = pl.Schema({name: CallFixtures.dtypes()[name] for name in _ORIGIN})
        self._origins = Buckets(origin_columns, io.scratch)
        parts = io.parts(CallFixtures)
        self.days = {
            d: was for d, was in described.items() if d in parts and was.hash == parts[d].hash
        }
        """Each stored day, kept up to date as calls are filed."""
        for days in batches_of(io, parts.keys() - self.days.keys(), CallFixtures):
            self._describe(io.read(CallFixtures, days), days)

    def stage(self, fragments: pl.DataFrame) -> None:
        """Hold fragments by their day, so that memory need not hold a whole log."""
        if fragments["call_id"].count():
            named = fragments.select("call_key", "day", is_near_midnight=_IS_NEAR_MIDNIGHT)
            self._named.append(named.filter(fragments["call_id"].is_not_null()).unique())
        for day, rows in by_day(fragments).items():
            self._staged.add(day, rows)

    def unstage(self) -> None:
        """Forget all that was staged."""
        del self._named[1:]
        for day in list(self._staged.rows):
            self._staged.remove(day)

    def has_any(self, calls: pl.DataFrame) -> bool:
        """Return whether any of these unnamed calls, given by `call_key` and `day`, is stored."""
        keys = calls["call_key"]
        timed = self._io.read(CallFixtures, by_day(calls.drop_nulls("day")), ["call_key"])
        untimed = self._look_up(keys.filter(calls["day"].is_null()))
        return bool(untimed.height or timed["call_key"].is_in(keys.implode()).any())

    def file(
        self,
        reader: LogReader,
        replaced: Replaced,
        overlaps: Overlaps,
        untimed_days: Mapping[str, date],
    ) -> None:
        """Merge all that was staged, and the reader's spans, into the stored days.

        `untimed_days` has the day for each log's calls that have no time.
        """
        live_ids = overlaps.live_ids
        if replaced.from_line:
            holding = (
                d for d, it in self.days.items() if it.first_numbers.keys() & replaced.from_line
            )
            untimed = joined(self._staged.read([_UNTIMED])).filter(~_IS_IDENTIFIED)
            self.withdraw(
                self.days if replaced.line_keys is not None else holding,
                replaced.includes(untimed["line_key"]),
            )
        if reader.spans:
            self._stage_innermost_spans(reader)
        arriving, leaving, shared, taken = self._moves(untimed_days, overlaps)
        rows = {day: n for day, n in self._staged.rows.items() if day != _UNTIMED}
        for day in (*arriving, *by_day(leaving)):
            rows[day] = rows.get(day, 0) + (arriving[day].height if day in arriving else 0)
        rows = {d: n + (self.days[d].rows if d in self.days else 0) for d, n in rows.items()}
        for days in batches(rows):
            stored = _without(self._io.read(CallFixtures, days), leaving)
            new = joined(self._staged.read(days))
            for day in days:
                self._staged.remove(day)
            if moved := [arriving[day] for day in days if day in arriving]:
                both = pl.concat(moved)
                stored = pl.concat([stored, both.filter("was_stored").drop("was_stored")])
                new = pl.concat([new, both.filter(~pl.col("was_stored")).drop("was_stored")])
            new = with_own_keys(new, stored, live_ids, taken)
            origins = self._origins.read([*days, _UNTIMED])
            new = with_chance_twins_parted(overlaps.timed(new, stored, origins), stored)
            taken = pl.concat([taken, new["call_key"].filter(new["call_key"].is_in(shared))])
            new = _as_first_read(as_calls(new), origins, "file", ["line_key", "line"], live_ids)
            self._publish(merge_into(stored, new, live_ids, origins), days)
        self.days = dict(sorted(self.days.items()))
        self._refresh_index()

    def withdraw(self, days: Iterable[str], is_withdrawn: pl.Expr) -> None:
        """Take calls out, and remember where they were first read for those that come back."""
        for batch in batches_of(self._io, days, CallFixtures):
            stored = self._io.read(CallFixtures, batch)
            mask = stored.select(is_withdrawn).to_series()
            if mask.any():
                gone = stored.filter(mask)
                for day, rows in by_day(gone.drop_nulls("started_at").select(_ORIGIN)).items():
                    self._origins.add(day, rows)
                self._origins.add(_UNTIMED, gone.filter(pl.col("started_at").is_null())[_ORIGIN])
                self._publish(stored.filter(~mask), batch)

    def _stage_innermost_spans(self, reader: LogReader) -> None:
        """Drop spans around other calls: frameworks repeat the usage there, and rewrite the reason.

        A stored call goes too, if the span within it comes later.
        """
        fragments = pl.concat(
            reader.span_fragments or [FRAGMENTS.to_frame().with_columns(span=pl.lit(""))]
        )
        keys = fragments.select("span", "line_key").unique("span", keep="first")
        new = (
            pl.concat(reader.spans)
            .join(keys, on="span", how="left", maintain_order="left")
            .with_columns(_DAY.fill_null(self._io.as_of.date()), is_call=_LINE.is_not_null())
        )
        reach = range(-SPAN_DAYS, SPAN_DAYS + 1)
        near = sorted({str(day + timedelta(step)) for day in new["day"].unique() for step in reach})
        stored = self._io.read(SPANS, near)
        family = pl.concat([stored, new.select(stored.columns)])
        family = family.unique("span", keep="last", maintain_order=True)
        outer = spans.ancestors(family.filter("is_call")["span"], family)
        is_outer = pl.col("span").is_in(outer.implode())
        superseded = stored.filter(is_outer).drop_nulls("line_key")
        self.withdraw(by_day(superseded), _LINE.is_in(superseded["line_key"].implode()))
        self.stage(fragments.filter(~is_outer).drop("span"))
        family = family.with_columns(line_key=pl.when(~is_outer).then(_LINE))
        self._io.publish_days(SPANS, family, [*by_day(new), *by_day(superseded)])

    def _moves(self, untimed_days: Mapping[str, date], overlaps: Overlaps) -> _Moves:
        """Take out the rows that may belong to a call on another day, and find each one's day.

        A call's day is that of its earliest fragment with a time. If it has none, it stays where
        it was first filed.
        """
        untimed, live_ids = joined(self._staged.read([_UNTIMED])), overlaps.live_ids
        if (unnamed := untimed.filter(pl.col("call_id").is_null())).height:
            alike = self._indexed(_LINE.is_in(unnamed["line_key"].implode()))
            logs = pl.concat([alike["file_id"], unnamed["file_id"]]).unique().implode()
            is_of_those = _LINE.is_not_null() & pl.col("file_id").is_in(logs, nulls_equal=True)
            origins = self._origins.read([_UNTIMED])
            gone = alike["file_id"].filter(~alike["file_id"].is_in(list(live_ids))).unique()
            heirs = self._heirs(gone) if len(gone) else set()
            untimed = overlaps.untimed(untimed, self._indexed(is_of_those), origins, heirs)
        named = pl.concat(self._named).drop_nulls("day")
        stored = self._look_up(pl.concat([named["call_key"], untimed["call_key"]]))
        sightings = pl.concat(
            [named.select("call_key", "day"), stored.select(call_key="id_key", day="day")]
        ).unique()
        keys = pl.concat([sightings["call_key"], untimed["call_key"].unique()])
        shared = keys.filter(keys.is_duplicated()).unique().implode()
        has_no_time = _KEY.is_in(untimed["call_key"].implode())

        movers = [self._under_their_logs_day(untimed, untimed_days, live_ids)]
        may_move = _KEY.is_in(shared) & (has_no_time | pl.col("is_near_midnight"))
        held_days = stored.filter(pl.col("id_key").is_in(shared))
        earlier = [CallFixtures.of()]
        for day, those in by_day(held_days).items():
            calls = self._io.read(CallFixtures, [day])
            earlier.append(calls.filter(_KEY.is_in(those["call_key"].implode())))
        held = pl.concat(earlier).with_columns(id_key=_KEY)
        held = held.with_columns(id_key=id_keys(held["call_id"], held["call_key"]))
        meets_no_time = _KEY.is_in(held.filter(pl.col("started_at").is_null())["id_key"].implode())
        for day in by_day(named.filter(may_move | meets_no_time)):
            rows = self._staged.read([day]).with_columns(is_near_midnight=_IS_NEAR_MIDNIGHT)
            is_going = pl.col("call_id").is_not_null() & (may_move | meets_no_time)
            self._staged.remove(day)
            self._staged.add(day, rows.filter(~is_going).select(*FRAGMENTS))
            movers.append(joined(rows.filter(is_going).select(*FRAGMENTS)))
        new = pl.concat(movers)
        held = held.filter(pl.col("id_key").is_in(new["call_key"].implode())).drop("id_key")

        keyed = with_own_keys(new, held, live_ids, stored["call_key"].clear())
        new = new.with_columns(call=keyed["call_key"], was_stored=False)
        held = held.filter(_KEY.is_in(new["call"].implode()))
        moved = pl.concat([held.with_columns(call=_KEY, was_stored=True), new])
        is_timed = pl.col("started_at").is_not_null()
        home = pl.coalesce(_DAY.filter(is_timed).min(), _DAY.filter("was_stored").min(), _DAY.min())
        moved = moved.with_columns(day=home.over("call")).drop("call")
        return _Moves(by_day(moved), held.select("call_key", "day"), shared, stored["call_key"])

    def _heirs(self, gone: pl.Series) -> set[tuple[str | None, str | None]]:
        """Return each new log with each of the `gone` ones whose timed lines it has."""
        pairs, columns = set(), ["line_key", "file_id"]
        for day in self._staged.rows.keys() - {_UNTIMED}:
            stored = self._io.read(CallFixtures, [day], columns)
            old = pl.concat([stored, self._origins.read([day])[columns]])
            old = old.filter(pl.col("file_id").is_in(gone.implode()))
            both = self._staged.read([day])[columns].join(old, on="line_key")
            pairs.update(both.drop("line_key").unique().rows())
        return pairs

    def _under_their_logs_day(
        self, untimed: pl.DataFrame, untimed_days: Mapping[str, date], live_ids: Collection[str]
    ) -> pl.DataFrame:
        if untimed.is_empty():
            return untimed
        own_day = pl.col("file").replace_strict(untimed_days, return_dtype=pl.Date)
        untimed, origins = (
            untimed.with_columns(day=own_day),
            self._origins.read([_UNTIMED]),
        )
        return _as_first_read(untimed, origins, "day", ["line_key"], live_ids)

    def _look_up(self, keys: pl.Series) -> pl.DataFrame:
        """Return the rows of the index for the calls that lines with these keys may belong to."""
        wanted = pl.col("id_key").is_in(keys.implode())
        return self._indexed(wanted) if len(keys) else CALL_INDEX.of()

    def _indexed(self, wanted: pl.Expr) -> pl.DataFrame:
        self._refresh_index()
        parts = batches_of(self._io, self._io.parts(CALL_INDEX), CALL_INDEX)
        found = (self._io.read(CALL_INDEX, batch).filter(wanted) for batch in parts)
        return pl.concat([CALL_INDEX.of(), *found])

    def _refresh_index(self) -> None:
        indexed = sorted(day for day, stored in self.days.items() if stored.indexed)
        groups = {part: list(days) for part, days in groupby(indexed, key=lambda day: day[:-1])}
        made_from = {part: [self.days[day].hash for day in days] for part, days in groups.items()}
        self._io.keep_only(CALL_INDEX, groups)
        for part, fingerprint in self._io.outdated(made_from).items():
            calls = self._io.read(CallFixtures, groups[part], [*SIGHTING, "call_id", "started_at"])
            rows = calls.filter(_IS_INDEXED)
            rows = rows.with_columns(
                pl.when(pl.col("call_id").is_null()).then(
                    pl.col("line_key", "file_id", "file", "line")
                ),
                id_key=id_keys(rows["call_id"], rows["call_key"]),
            )
            self._io.publish(CALL_INDEX, rows, part)
            self._io.done[part] = fingerprint

    def _publish(self, calls: pl.DataFrame, days: list[str]) -> None:
        calls = calls.sort("day", "started_at", maintain_order=True)
        self._io.publish_days(CallFixtures, calls, days)
        self._describe(calls, days)

    def _describe(self, calls: pl.DataFrame, days: list[str]) -> None:
        numbers: dict[date, dict[str, tuple[int, int]]] = {}
        by_log = calls.select("day", **FIRST_NUMBERS).group_by("day", "log").sum()
        for day, log, zeros, ones in by_log.sort("log").rows():
            numbers.setdefault(day, {})[log] = zeros, ones
        facts = {
            "sampled": pl.col("finish").count(),
            "untimed": pl.col("started_at").null_count(),
            "indexed": _IS_INDEXED.sum(),
            "newest": pl.col("started_at").max(),
        }
        silent: dict[date, dict[str, int]] = {}
        by_format = calls.select("day", "format").filter(reason_is_unrecorded(calls))
        for day, name, count in by_format.group_by("day", "format").len().sort("format").rows():
            silent.setdefault(day, {})[name] = count
        logs: dict[date, dict[str, tuple[int, int]]] = {}
        # A line with neither an id nor a time may be in any log, so it takes them all to mark one.
        mark = pl.coalesce(_LINE.filter(_IS_IDENTIFIED).first(), _LINE.bitwise_xor())
        marks = calls.group_by("day", "file_id").agg(mark, pl.len()).drop_nulls()
        for day, log, key, count in marks.sort("file_id").rows():
            logs.setdefault(day, {})[log] = key, count
        for name in days:
            self.days.pop(name, None)
        parts = self._io.parts(CallFixtures)
        for row in calls.group_by("day").agg(**facts).to_dicts():
            hash_, rows = parts[str(day := row.pop("day"))]
            self.days[str(day)] = StoredDay(
                hash=hash_,
                rows=rows,
                first_numbers=numbers[day],
                without_reasons=silent.get(day, {}),
                logs=logs.get(day, {}),
                **row,
            )


def _as_first_read(
    calls: pl.DataFrame,
    origins: pl.DataFrame,
    column: str,
    on: list[str],
    live_ids: Collection[str],
) -> pl.DataFrame:
    """Give a call that is read again the value that it had, in its own log or one that is gone."""
    has_log = pl.col("file_id").is_in(list(live_ids)).fill_null(False)
    for earlier, keys in ((origins.filter(~has_log), on), (origins, [*on, "file_id"])):
        if earlier.height:
            calls = calls.update(earlier.select(*keys, column).unique(keys, keep="first"), on=keys)
    return calls


def _without(rows: pl.DataFrame, leaving: pl.DataFrame) -> pl.DataFrame:
    if leaving.is_empty():
        return rows
    return rows.join(leaving, on=["call_key", "day"], how="anti", maintain_order="left")

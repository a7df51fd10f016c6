"""A source's stored calls, and how newly read fragments are merged into them.

A call leaves the store only when a new reading of its own line, or a line that restates it, takes
its place. Truncating or deleting a log never removes one.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.reading import spans
from substrate_pipeline.calls.reading.assembly import as_calls, number_repeats
from substrate_pipeline.calls.reading.fragments import FRAGMENTS
from substrate_pipeline.calls.reading.log_file import LogReader
from substrate_pipeline.calls.restating import merge_into
from substrate_pipeline.chain.linking import FIRST_NUMBERS
from substrate_pipeline.pipeline.steps import StepIO, batches, batches_of, by_day
from substrate_pipeline.records import Moment, Record
from substrate_pipeline.store.memory import Buckets
from substrate_pipeline.store.products import WorkTable

SPAN_DAYS = 7
"""A span is matched with parents and children that start within this many days of it."""
CALL_INDEX = WorkTable(
    "call_index", {"call_key": pl.UInt64, "day": pl.Date, "is_timed": pl.Boolean}
)
"""The calls that a later line may belong to without naming their day: those with an id or with no
time. A part covers up to ten days, and is named by all but the last digit of their dates."""
SPANS = WorkTable(
    "spans",
    {"span": pl.String, "parent": pl.String, "day": pl.Date, "is_call": pl.Boolean}
    | {"call_key": pl.UInt64},
)
"""Every span that was read, with the key of the stored call that was made from it, if any."""

_KEY, _DAY = pl.col("call_key"), pl.col("day")
_UNTIMED = str(None)
_IS_INDEXED = pl.col("call_id").is_not_null() | pl.col("started_at").is_null()
_ORIGIN = ("line_key", "file", "line", "day")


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


@dataclass(frozen=True)
class Replaced:
    """The stored calls whose lines were read again, and may now give other calls or none."""

    from_line: Mapping[str, int]
    """For each file id, the first such line."""
    line_keys: pl.Series | None = None
    """The keys of such lines, which also finds the calls that have no file id or an older one."""

    def includes(self) -> pl.Expr:
        """Return whether a stored call is one of them."""
        first = pl.col("file_id").replace_strict(
            self.from_line, default=None, return_dtype=pl.Int64
        )
        by_place = (pl.col("line") >= first).fill_null(False)
        if self.line_keys is None:
            return by_place
        return by_place | pl.col("line_key").is_in(self.line_keys.implode()).fill_null(False)


class StoredCalls:
    """The table `call_fixtures` during one ingest: `stage` fragments, then `file` them."""

    def __init__(self, io: StepIO, described: Mapping[str, StoredDay]) -> None:
        self._io = io
        self._staged = Buckets(FRAGMENTS, io.scratch)
        self._named = [FRAGMENTS.to_frame().select("call_key", "day")]
        origin_columns = pl.Schema({name: CallFixtures.dtypes()[name] for name in _ORIGIN})
        self._origins = Buckets(origin_columns, io.scratch)
        parts = io.parts(CallFixtures)
        self.days = {
            d: was for d, was in described.items() if d in parts and was.hash == parts[d].hash
        }
        """Each stored day, kept up to date as calls are filed."""
        for days in batches_of(io, CallFixtures, parts.keys() - self.days.keys()):
            self._describe(io.read(CallFixtures, days), days)

    def stage(self, fragments: pl.DataFrame) -> None:
        """Hold fragments by their day, so that memory need not hold a whole log."""
        named = fragments.select("call_key", "day").filter(fragments["call_id"].is_not_null())
        self._named.append(named.unique())
        for day, rows in by_day(fragments).items():
            self._staged.add(day, rows)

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
        live_ids: Collection[str],
        untimed_days: Mapping[str, date],
    ) -> None:
        """Merge all that was staged, and the reader's spans, into the stored days.

        `live_ids` are the ids of the logs that exist, and `untimed_days` has the day for each
        log's calls that have no time.
        """
        if replaced.from_line:
            holding = (
                d for d, it in self.days.items() if it.first_numbers.keys() & replaced.from_line
            )
            self._withdraw(
                self.days if replaced.line_keys is not None else holding, replaced.includes()
            )
        if reader.spans:
            self._stage_innermost_spans(reader)
        arriving, leaving = self._moves(untimed_days)
        rows = {day: n for day, n in self._staged.rows.items() if day != _UNTIMED}
        for day in (*arriving, *by_day(leaving)):
            rows[day] = rows.get(day, 0) + (arriving[day].height if day in arriving else 0)
        rows = {d: n + (self.days[d].rows if d in self.days else 0) for d, n in rows.items()}
        for days in batches(rows):
            stored = _without(self._io.read(CallFixtures, days), leaving)
            new = _without(number_repeats(self._staged.read(days)), leaving)
            for day in days:
                self._staged.remove(day)
            if moved := [arriving[day] for day in days if day in arriving]:
                both = pl.concat(moved)
                stored = pl.concat([stored, both.filter("was_stored").drop("was_stored")])
                new = pl.concat([new, both.filter(~pl.col("was_stored")).drop("was_stored")])
            new = self._with_origins(as_calls(new), days)
            self._publish(merge_into(stored, new, live_ids), days)
        self.days = dict(sorted(self.days.items()))
        self._refresh_index()

    def _withdraw(self, days: Iterable[str], is_withdrawn: pl.Expr) -> None:
        """Take calls out, and remember where they were first read for those that come back."""
        for batch in list(batches_of(self._io, CallFixtures, days)):
            stored = self._io.read(CallFixtures, batch)
            mask = stored.select(is_withdrawn).to_series()
            if mask.any():
                gone = stored.filter(mask)
                for day, rows in by_day(gone.drop_nulls("started_at").select(_ORIGIN)).items():
                    self._origins.add(day, rows)
                self._origins.add(_UNTIMED, gone.filter(pl.col("started_at").is_null())[_ORIGIN])
                self._publish(stored.filter(~mask), batch)

    def _with_origins(self, calls: pl.DataFrame, days: list[str]) -> pl.DataFrame:
        if not self._origins.rows:
            return calls
        origins = self._origins.read([*days, _UNTIMED], ["line_key", "file", "line"])
        return calls.update(origins.unique("line_key", keep="first"), on="line_key")

    def _stage_innermost_spans(self, reader: LogReader) -> None:
        """Drop spans around other calls: frameworks repeat the usage there, and rewrite the reason.

        A stored call goes too, if the span within it comes later.
        """
        fragments = pl.concat(
            reader.span_fragments or [FRAGMENTS.to_frame().with_columns(span=pl.lit(""))]
        )
        keys = fragments.select("span", "call_key").unique("span", keep="first")
        new = (
            pl.concat(reader.spans)
            .join(keys, on="span", how="left", maintain_order="left")
            .with_columns(_DAY.fill_null(self._io.as_of.date()), is_call=_KEY.is_not_null())
        )
        reach = range(-SPAN_DAYS, SPAN_DAYS + 1)
        near = sorted({str(day + timedelta(step)) for day in new["day"].unique() for step in reach})
        stored = self._io.read(SPANS, near)
        family = pl.concat([stored, new.select(stored.columns)])
        family = family.unique("span", keep="last", maintain_order=True)
        outer = spans.ancestors(family.filter("is_call")["span"], family)
        is_outer = pl.col("span").is_in(outer.implode())
        superseded = stored.filter(is_outer).drop_nulls("call_key")
        self._withdraw(by_day(superseded), _KEY.is_in(superseded["call_key"].implode()))
        self.stage(fragments.filter(~is_outer).drop("span"))
        family = family.with_columns(call_key=pl.when(~is_outer).then(_KEY))
        self._io.publish_days(SPANS, family, [*by_day(new), *by_day(superseded)])

    def _moves(
        self, untimed_days: Mapping[str, date]
    ) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
        """Find the rows that belong to another day than the one they are under.

        A call's day is that of its earliest fragment with a time. If it has none, it stays where
        it was first filed. Returns those rows by their new day, and the key and old day of each.
        """
        untimed = number_repeats(self._staged.read([_UNTIMED]))
        named = pl.concat(self._named).drop_nulls("day").with_columns(is_timed=True)
        stored = self._look_up(pl.concat([named["call_key"], untimed["call_key"]]))
        keys = pl.concat([named["call_key"], stored["call_key"], untimed["call_key"]]).sort()
        contested = keys.filter(keys == keys.shift()).implode()
        sightings = pl.concat([named.filter(_KEY.is_in(contested)), stored]).unique()
        homes = sightings.group_by("call_key").agg(
            home=pl.coalesce(_DAY.filter("is_timed").min(), _DAY.min())
        )
        leaving = sightings.join(homes, on="call_key").filter(_DAY.ne(pl.col("home")))
        leaving = leaving.select("call_key", "day").unique()

        earlier = self._origins.read([_UNTIMED]).select("line_key", was="day").unique("line_key")
        own_day = pl.col("file").replace_strict(untimed_days, return_dtype=pl.Date)
        untimed = untimed.join(earlier, on="line_key", how="left", maintain_order="left")
        untimed = untimed.with_columns(day=pl.coalesce("was", own_day).min().over(_KEY)).drop("was")
        movers = [untimed.with_columns(was_stored=False)]
        for day, going in by_day(leaving).items():
            is_going = _KEY.is_in(going["call_key"].implode())
            staged = number_repeats(self._staged.read([day]).filter(is_going))
            movers.append(staged.with_columns(was_stored=False))
            held = self._io.read(CallFixtures, [day]).filter(is_going)
            movers.append(held.with_columns(was_stored=True))
        moved = pl.concat(movers).update(homes.rename({"home": "day"}), on="call_key")
        return by_day(moved), leaving

    def _look_up(self, keys: pl.Series) -> pl.DataFrame:
        """Return the rows of the index that have these keys."""
        found = [CALL_INDEX.of()]
        if len(keys):
            self._refresh_index()
            wanted = _KEY.is_in(keys.implode())
            for parts in batches_of(self._io, CALL_INDEX, self._io.parts(CALL_INDEX)):
                found.append(self._io.read(CALL_INDEX, parts).filter(wanted))
        return pl.concat(found)

    def _refresh_index(self) -> None:
        indexed = sorted(day for day, stored in self.days.items() if stored.indexed)
        groups = {part: list(days) for part, days in groupby(indexed, key=lambda day: day[:-1])}
        made_from = {part: [self.days[day].hash for day in days] for part, days in groups.items()}
        self._io.keep_only(CALL_INDEX, groups)
        for part in self._io.outdated(made_from):
            calls = self._io.read(
                CallFixtures, groups[part], ["call_key", "day", "call_id", "started_at"]
            )
            rows = calls.filter(_IS_INDEXED).with_columns(
                is_timed=pl.col("started_at").is_not_null()
            )
            self._io.publish(CALL_INDEX, rows, part)

    def _publish(self, calls: pl.DataFrame, days: list[str]) -> None:
        # Most logs are in this order already, and finding that out is cheaper than sorting.
        if calls["started_at"].has_nulls() or not calls["started_at"].is_sorted():
            calls = calls.sort("day", "started_at", maintain_order=True)
        self._io.publish_days(CallFixtures, calls, days)
        self._describe(calls, days)

    def _describe(self, calls: pl.DataFrame, days: list[str]) -> None:
        numbers: dict[date, dict[str, tuple[int, int]]] = {}
        by_log = calls.select("day", **FIRST_NUMBERS).group_by("day", "log").sum()
        for day, log, zeros, ones in by_log.sort("log").rows():
            numbers.setdefault(day, {})[log] = zeros, ones
        facts = calls.group_by("day").agg(
            sampled=pl.col("finish").count(),
            untimed=pl.col("started_at").null_count(),
            indexed=_IS_INDEXED.sum(),
            newest=pl.col("started_at").max(),
        )
        for name in days:
            self.days.pop(name, None)
        parts = self._io.parts(CallFixtures)
        for row in facts.to_dicts():
            hash_, rows = parts[str(day := row.pop("day"))]
            self.days[str(day)] = StoredDay(
                hash=hash_, rows=rows, first_numbers=numbers[day], **row
            )


def _without(rows: pl.DataFrame, leaving: pl.DataFrame) -> pl.DataFrame:
    if leaving.is_empty():
        return rows
    return rows.join(leaving, on=["call_key", "day"], how="anti", maintain_order="left")

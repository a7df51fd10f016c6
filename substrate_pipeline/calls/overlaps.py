"""Whether identical lines in two logs are one call or two, where no id says.

A copy or an overlapping export repeats calls. Replicas, and days whose lines have no time, write
identical lines for different calls. The lines around them show which it is.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from substrate_pipeline.calls.assembly import text_numbers
from substrate_pipeline.calls.identity import unused_key

SIGHTING = ("call_key", "line_key", "file_id", "file", "line", "day")
"""The columns that are needed of the stored calls that have no time."""
_FEWEST_TELLING_LINES = 10
_ONE_IN = 100
"""Lines agree beyond chance if that would happen in fewer than one in this many sources."""
_CHARACTERS_PER_LINE = 9
_FACTS = ("started_at", "model", "input_tokens", "output_tokens", "request_id", "attempt")
_OWN_LINE = ["file_id", "line_key"]
_HAS_NO_ID = pl.col("call_id").is_null()


@dataclass(eq=False)
class _Log:
    """One log's calls that have no id: those of one day, or all that have no time."""

    file_id: str | None
    file: str
    line_key: list[int]
    line: list[int]
    text: list[int]
    """A number that identical lines share."""
    time: list[int]
    call_key: list[int | None]
    """None where a new line has no call yet."""
    row: list[int | None]
    """Each new line's place among the new rows."""
    had_call: list[bool | None]
    """Whether a line had a call of its own, which was withdrawn so that it can be read again."""

    @cached_property
    def places(self) -> dict[int, int]:
        return {key: place for place, key in enumerate(self.line_key)}

    @cached_property
    def repeats(self) -> int:
        return len(self.text) - len(set(self.text))


_Pairs = Iterable[tuple[int, int]]
"""The places, in a log and in another, of lines that are one call."""
_Heirs = Collection[tuple[str | None, str | None]]
"""The ids of a log and of one that is gone, where the first took the other's timed lines over."""
_Evidence = Callable[[_Log], Iterator[tuple[_Log, _Pairs]]]


@dataclass
class Overlaps:
    """Gives each new line that has no id the key of the call that it repeats, or a new key."""

    live_ids: Collection[str]
    begin_alike: Callable[[str, str], bool]
    """Given two logs' ids, whether one log begins with all the bytes of the other."""
    shared: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For each log, how many of its lines were taken to repeat those of each other one."""

    def timed(
        self, new: pl.DataFrame, stored: pl.DataFrame, withdrawn: pl.DataFrame
    ) -> pl.DataFrame:
        """Key the new rows that have a time, given the stored calls of their days."""
        is_timed = pl.col("started_at").is_not_null()
        stored = stored.select(*SIGHTING, *_FACTS, "call_id").filter(is_timed, _HAS_NO_ID)
        new, pool = _with_keys_kept(new, stored, is_timed)
        for day in pool.partition_by("day") if pool.height else ():
            if (day := _of_logs_that_share(day)).height:
                logs = _logs(day.sort("time", "line", maintain_order=True), withdrawn)
                new = self._keyed(new, logs, self._by_time(logs))
        return _with_respelt_calls(new, stored.filter(pl.col("file_id").is_in(list(self.live_ids))))

    def untimed(
        self, new: pl.DataFrame, stored: pl.DataFrame, withdrawn: pl.DataFrame, heirs: _Heirs
    ) -> pl.DataFrame:
        """Key new rows that have no time, given the `SIGHTING` of each such stored call."""
        new, pool = _with_keys_kept(new, stored.with_columns(started_at=None), pl.lit(True))
        if (pool := _of_logs_that_share(pool)).is_empty():
            return new
        logs = _logs(pool.sort("line", maintain_order=True), withdrawn)
        return self._keyed(new, logs, self._by_order(logs, heirs))

    def _keyed(self, new: pl.DataFrame, logs: list[_Log], evidence: _Evidence) -> pl.DataFrame:
        used = {key for log in logs for key in log.call_key if key is not None}
        last_keys: dict[int, int] = {}
        rows, keys = [], []
        for log in (log for log in logs if None in log.call_key):
            self._match(log, evidence)
            for place, (row, line_key) in enumerate(zip(log.row, log.line_key, strict=True)):
                if (key := log.call_key[place]) is None:
                    key = unused_key(last_keys.get(line_key, line_key), 0, used)
                    log.call_key[place] = last_keys[line_key] = key
                    used.add(key)
                if row is not None:
                    rows.append(row)
                    keys.append(key)
        keyed = new["call_key"].clone().scatter(rows, pl.Series(keys, dtype=pl.UInt64))
        return new.with_columns(keyed)

    def _match(self, log: _Log, evidence: _Evidence) -> None:
        taken = set(log.call_key)
        for other, pairs in evidence(log):
            is_gone = other.file_id not in self.live_ids
            for own, theirs in pairs:
                # It was told apart from that call while both logs were there to show it.
                if is_gone and log.had_call[own]:
                    continue
                if log.call_key[own] is None and (key := other.call_key[theirs]) not in taken:
                    log.call_key[own] = key
                    taken.add(key)
                    self.shared[log.file_id or ""][other.file_id or ""] += 1
            if None not in log.call_key:
                return

    def _by_time(self, logs: list[_Log]) -> _Evidence:
        holders: dict[int, list[_Log]] = defaultdict(list)
        for log in logs:
            for key in log.line_key:
                holders[key].append(log)

        def evidence(log: _Log) -> Iterator[tuple[_Log, _Pairs]]:
            sharing = Counter(other for key in log.line_key for other in holders[key])
            for other, _ in sharing.most_common():
                if other is not log:
                    pairs = _identical(log, other)
                    # A log that is gone may have been rewritten, with any of its lines changed.
                    if other.file_id not in self.live_ids or _overlap(log, other, pairs):
                        yield other, pairs

        return evidence

    def _by_order(self, logs: list[_Log], heirs: _Heirs) -> _Evidence:
        counts = Counter(text for log in logs for text in log.text)
        shifted = _stretches(logs, counts)
        by_start, by_rare_text, gone = (defaultdict[object, list[_Log]](list) for _ in range(3))
        for log in logs:
            by_start[log.line[0], log.text[0]].append(log)
            gone[log.file] += [log] if log.file_id not in self.live_ids else []
            for text in (text for text in log.text if counts[text] == 2):
                by_rare_text[text].append(log)

        def evidence(log: _Log) -> Iterator[tuple[_Log, _Pairs]]:
            yield from shifted[log]
            for other in (it for it in logs if (log.file_id, it.file_id) in heirs) if heirs else ():
                yield other, _identical(log, other)
            starts = zip(log.line, log.text, strict=True)
            for other in (other for start in starts for other in by_start.get(start, ())):
                if other is not log and (pairs := self._as_copy(log, other)):
                    yield other, pairs
            telling = Counter(other for text in log.text for other in by_rare_text.get(text, ()))
            for other in (it for it, count in telling.items() if count >= _FEWEST_TELLING_LINES):
                # One of the two is the other, sorted or filtered.
                if len(pairs := _identical(log, other)) == min(len(log.line), len(other.line)):
                    yield other, pairs
            for other in gone[log.file]:
                # It was edited in place. Lines that often repeat would agree by chance.
                if len(pairs := _identical(log, other)) - other.repeats >= 0.75 * len(other.line):
                    yield other, pairs

        return evidence

    def _as_copy(self, log: _Log, other: _Log) -> _Pairs:
        """Pair the lines of two logs if one is a copy, or the start, of the other."""
        pairs, own = [], bisect_left(log.line, other.line[0])
        for theirs, (line, text) in enumerate(zip(other.line, other.text, strict=True)):
            if line > log.line[-1]:
                break
            own = bisect_left(log.line, line, own)
            if own == len(log.line) or (log.line[own], log.text[own]) != (line, text):
                return ()
            pairs.append((own, theirs))
            own += 1
        is_gone = other.file_id not in self.live_ids
        return pairs if is_gone or self.begin_alike(log.file_id or "", other.file_id or "") else ()


def _with_keys_kept(
    new: pl.DataFrame, stored: pl.DataFrame, is_wanted: pl.Expr
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give each line that was read before the key that its call got then.

    Also return the new and stored lines together, or none of them if no two are identical.
    """
    rows = new.select(*SIGHTING, "started_at", "call_id").with_row_index("row")
    rows = rows.filter(is_wanted, _HAS_NO_ID)
    columns = [
        *(pl.col(name) for name in SIGHTING),
        pl.col("started_at").cast(pl.Int64).alias("time"),
    ]
    rows, stored = rows.select(*columns, "row"), stored.select(columns)
    line_keys = pl.concat([stored["line_key"], rows["line_key"]])
    if rows.is_empty() or line_keys.n_unique() == len(line_keys):
        return new, rows.clear()
    known = stored.select(*_OWN_LINE, "call_key").unique(
        _OWN_LINE, keep="first", maintain_order=True
    )
    rows = rows.drop("call_key").join(known, on=_OWN_LINE, how="left", maintain_order="left")
    if (kept := rows.drop_nulls("call_key")).height:
        new = new.with_columns(new["call_key"].clone().scatter(kept["row"], kept["call_key"]))
    others = stored.join(rows, on=_OWN_LINE, how="anti", maintain_order="left")
    return new, pl.concat([others, rows], how="diagonal")


def _with_respelt_calls(new: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Give one key to lines of different logs that differ in text but record the same call."""
    if pl.concat([stored["file_id"], new["file_id"]]).n_unique() < 2:
        return new
    is_telling = (pl.col("started_at").dt.microsecond() > 0) & (pl.col("output_tokens") > 0)
    columns = ("call_key", "file_id", "file", "line_key", *_FACTS)
    rows = pl.concat(
        each.select(*columns, "call_id", is_new=each is new).filter(is_telling, _HAS_NO_ID)
        for each in (stored, new)
    )
    rows = rows.filter(pl.col("started_at").is_duplicated()).sort(
        "is_new", "file", maintain_order=True
    )
    same = rows.group_by(_FACTS).agg(
        "call_key",
        first=pl.col("call_key").first(),
        is_one=pl.col("file_id").is_unique().all() & (pl.col("line_key").n_unique() > 1),
    )
    keys = same.filter("is_one").explode("call_key").unique("call_key")
    return new.with_columns(pl.col("call_key").replace(keys["call_key"], keys["first"]))


def _of_logs_that_share(pool: pl.DataFrame) -> pl.DataFrame:
    """Keep the logs that have a line that another has too, if any such line is still unkeyed."""
    twins = pool.filter(pl.col("line_key").is_duplicated())
    if not twins["call_key"].has_nulls():
        return pool.clear()
    return pool.filter(pl.col("file_id").is_in(twins["file_id"].implode(), nulls_equal=True))


def _logs(pool: pl.DataFrame, withdrawn: pl.DataFrame) -> list[_Log]:
    """Return the logs by name, so that a call has the same key whenever all are read."""
    lists = ("line_key", "line", "text", "time", "call_key", "row", "had_call")
    had_calls = withdrawn.select(_OWN_LINE).unique().with_columns(had_call=True)
    pool = pool.join(had_calls, on=_OWN_LINE, how="left", maintain_order="left")
    pool = pool.with_columns(text=text_numbers(pool["line_key"]))
    logs = pool.group_by("file_id", maintain_order=True).agg(pl.col("file").last(), *lists)
    return [_Log(**log) for log in logs.sort("file", maintain_order=True).to_dicts()]


def _identical(log: _Log, other: _Log) -> list[tuple[int, int]]:
    shared = log.places.keys() & other.places.keys()
    return sorted((log.places[key], other.places[key]) for key in shared)


def _overlap(log: _Log, other: _Log, pairs: list[tuple[int, int]]) -> bool:
    """Return whether two logs that share these timed lines record the same traffic."""
    if len(pairs) == min(len(log.time), len(other.time)):
        return True
    shared = [log.time[own] for own, _ in pairs]
    is_precise = any(time % 10**6 for time in shared)
    if is_precise and not log.repeats + other.repeats:
        return True
    first, last = shared[0], shared[-1]

    def counts(times: list[int]) -> tuple[int, int, int]:
        """Count the lines up to the first shared one, those after the last, and those between."""
        start, stop = bisect_right(times, first), bisect_left(times, last)
        return start, stop - start, len(times) - stop

    # One export may start earlier and the other end later. Replicas differ over the same time.
    stretches = zip(counts(shared), counts(log.time), counts(other.time), strict=True)
    return first < last and all(both in own for both, *own in stretches)


def _stretches(logs: list[_Log], counts: Counter[int]) -> dict[_Log, list[tuple[_Log, _Pairs]]]:
    """Find each log that starts within another, and goes on like it until one of the two ends.

    Each log is spelt as one string, so that Polars can search all of them for all openings at once.
    """
    total, found = counts.total(), defaultdict[_Log, list[tuple[_Log, _Pairs]]](list)
    spelt = {log: "".join(f"{text:08x} " for text in log.text) for log in logs}
    by_opening: dict[str, list[_Log]] = defaultdict(list)
    for log in logs:
        # Its opening is the fewest first lines that would not turn up elsewhere by chance.
        surprise = -math.log(total * len(logs) * _ONE_IN)
        for length, text in enumerate(log.text, 1):
            if (surprise := surprise + math.log(total / max(counts[text] - 1, 1))) >= 0:
                by_opening[spelt[log][: length * _CHARACTERS_PER_LINE]].append(log)
                break
    whole, openings = pl.Series(list(spelt.values())).str, list(by_opening)
    if not openings:
        return found
    texts, starts = (
        find(openings, overlapping=True) for find in (whole.extract_many, whole.find_many)
    )
    for outer, own_texts, own_starts in zip(logs, texts.to_list(), starts.to_list(), strict=True):
        for opening, start in zip(own_texts, own_starts, strict=True):
            for inner in (log for log in by_opening[opening] if log is not outer):
                shift = start // _CHARACTERS_PER_LINE
                length = min(len(inner.text), len(outer.text) - shift)
                if spelt[outer].startswith(spelt[inner][: length * _CHARACTERS_PER_LINE], start):
                    within, around = range(length), range(shift, shift + length)
                    found[inner].append((outer, zip(within, around, strict=True)))
                    found[outer].append((inner, zip(around, within, strict=True)))
    return found

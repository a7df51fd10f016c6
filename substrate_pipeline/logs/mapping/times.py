"""Which columns say when a call was made and how long it took, and how they spell that."""

import re
from contextlib import suppress
from itertools import pairwise
from statistics import median

from substrate_pipeline.base.dates import readings
from substrate_pipeline.calls.values import DATE_SERIALS, DAY_AND_MONTH
from substrate_pipeline.logs.mapping.columns import Column, Table, vocabulary

_TIME = vocabulary("time timestamp ts date datetime at when started created")
_ANOTHER_TIME = vocabulary("expires expiry reset deadline due birth until cutoff release id")
_DURATION = vocabulary("latency duration elapsed took")
_MILLISECONDS = vocabulary("ms msec millis milliseconds")
_SECONDS = vocabulary("s sec secs seconds")
_A_PART = vocabulary(
    "first ttft queue wait retry delay timeout backoff per max min avg mean limit load eval tool "
    "embed embedding retrieve retrieval rerank search sleep audio video session cumulative after"
)
_LIKE_A_TIME = re.compile(
    r"(?=.*\d:\d\d)(?=.*\b20\d\d(?!\d)).{,45}|20\d{6}[T_-]\d{6}Z?|\d{4}[-/]\d\d?[-/]\d\d?"
    r"|\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d(?:,? .{,15})?"
    r"|[\w, ]{,14}[A-Z][a-z]{2}[\w, ]{1,12}\d{4}"
)
_THIS_ERA = 1.4e9, 2.5e9


def find_times(table: Table) -> None:
    """Find the time and the duration, and settle how the dates are written."""
    times = [it for it in table.free if holds_times(it) and not it.says(_ANOTHER_TIME)]
    # A call's other times are close to its start, so it matters little which is taken.
    table.choose("time", sorted(times, key=lambda it: -len(it.values))[:1])
    for column in table.columns_of("time", "end_time")[:1]:
        _settle_dates(table, column)
    if table.fields.keys().isdisjoint(("duration_ms", "seconds", "end_time")):
        durations = [(unit, it) for it in table.free if (unit := _unit_of_duration(it))]
        for unit, column in sorted(durations, key=lambda it: not it[1].says(_DURATION))[:1]:
            table.assign(unit, column)


def holds_times(column: Column) -> bool:
    """Return whether a column's values are times, as text or as numbers."""
    if not column.numbers:
        return column.mostly(_LIKE_A_TIME.fullmatch) and _is_a_time(
            next(iter(column.texts.values()))
        )
    numbers = list(column.numbers.values())
    rises = sum(later >= earlier for earlier, later in pairwise(numbers))
    is_likely = column.says(_TIME) or rises >= max(0.8 * (len(numbers) - 1), 1)
    first, last = _THIS_ERA
    is_epoch = any(
        first <= min(numbers) / it and max(numbers) / it <= last for it in (1, 1e3, 1e6, 1e9)
    )
    return is_likely and (is_epoch or (_are_serials(column) and not column.is_whole))


def _is_a_time(text: str) -> bool:
    with suppress(ValueError):
        return bool(readings(text))
    return False


def _are_serials(column: Column) -> bool:
    first, last = DATE_SERIALS
    return bool(column.numbers) and all(first <= it <= last for it in column.numbers.values())


def _settle_dates(table: Table, column: Column) -> None:
    """One date such as `13/12/2026` settles every `01/02/2026`."""
    found = [*filter(None, (re.match(DAY_AND_MONTH, text) for text in column.texts.values()))]
    # With two digits for each, the year may come first. It changes the least.
    if len({each[3] for each in found}) > len({each[1] for each in found}) + 1:
        found = [each for each in found if re.search(r"\d{4}", each[0])]
    pairs = {(int(each[1]), int(each[2])) for each in found}
    orders = {
        "day first": any(a > 12 for a, _ in pairs),
        "month first": any(b > 12 for _, b in pairs),
    }
    if _are_serials(column):
        table.settings["dates"] = "serial"
    elif sum(orders.values()) == 1:
        table.settings["dates"] = max(orders, key=orders.__getitem__)
    elif any(one != other for one, other in pairs):
        told = f"the dates in `{column.name}` may have the day first, and are not read"
        table.doubt("time", told, dates="day first")


def _unit_of_duration(column: Column) -> str | None:
    if not column.numbers or column.says(_A_PART) or holds_times(column):
        return None
    if column.says(_MILLISECONDS):
        return "duration_ms"
    if column.says(_DURATION | {"time"}) and column.says(_SECONDS):
        return "seconds"
    # With no unit, only a size that one of the two rules out will do.
    typical = median(column.numbers.values())
    if column.says(_DURATION) and 0 < typical < 60 and not column.is_whole:
        return "seconds"
    return "duration_ms" if column.says(_DURATION) and 300 < typical < 300_000 else None

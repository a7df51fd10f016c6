"""Calls that two sources hold, because a log was moved from one of them to the other."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime

import polars as pl

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.pipeline.source.ingest import CALL_FIXTURES, Reading
from substrate_pipeline.pipeline.source.stored_calls import StoredCalls
from substrate_pipeline.pipeline.steps import Occasion, StepIO, need
from substrate_pipeline.store.partition import Partition


def counted_twice(readings: Mapping[str, Reading]) -> dict[str, Counter[str]]:
    """Return, for each source, how many calls of the logs that left it each other source has."""
    holders: dict[int, set[str]] = defaultdict(set)
    for name, reading in readings.items():
        for day in reading.days.values():
            for mark, _ in day.logs.values():
                holders[mark].add(name)
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for name, reading in readings.items():
        live = {log.file_id for log in reading.logs}
        for day in reading.days.values():
            for mark, calls in (it for file_id, it in day.logs.items() if file_id not in live):
                found[name].update(dict.fromkeys(holders[mark] - {name}, calls))
    return {name: others for name, others in found.items() if others}


def hand_over(giver: Partition, taker: Partition, now: datetime) -> int:
    """Drop the calls of logs that have left `giver`, if `taker` stores them. Needs both locks."""
    reading = need(giver, Reading)
    live = [log.file_id for log in reading.logs]
    has_left = ~pl.col("file_id").is_in(live).fill_null(False)
    untimed = [day for day, stored in need(taker, Reading).days.items() if stored.untimed]
    with giver.transaction():
        calls = StoredCalls(StepIO(CALL_FIXTURES, giver, None, Occasion(now)), reading.days)
        for day in list(calls.days):
            # A call with no time may be filed under any day.
            near = {day, *(untimed if calls.days[day].untimed else ())}
            theirs = taker.read(CallFixtures, near, ["line_key"])["line_key"]
            calls.withdraw([day], has_left & pl.col("line_key").is_in(theirs.implode()))
        # With no `setup`, the logs that remain are read again, in case one has such a call too.
        giver.save(reading.model_copy(update={"days": calls.days, "setup": None}))
    return sum(it.rows for it in reading.days.values()) - sum(it.rows for it in calls.days.values())

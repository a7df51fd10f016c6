"""Narrowing `verify` to a period. Retries and drift are judged first, as they need all the log."""

import re
from dataclasses import dataclass
from datetime import MAXYEAR, datetime, timedelta

import polars as pl

from substrate_pipeline.base.dates import parse_moment
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.calls.drift import ContractDrift
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.chain import verdicts
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.pipeline.source.decisions import CHAIN_FINDINGS, Decisions
from substrate_pipeline.pipeline.steps import need
from substrate_pipeline.results.calls import DecisionTotals
from substrate_pipeline.store.memory import MemoryPartition
from substrate_pipeline.store.products import WHOLE

_HAS_A_TIME_OF_DAY = re.compile(r":|\dT\d")


@dataclass(frozen=True)
class Window:
    """From one moment to just before another. Either may be open."""

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(cls, since: str | None, until: str | None) -> "Window":
        """Read the two options. A day with no time is included, at either end."""
        moments = {}
        for name, text in (("since", since), ("until", until)):
            try:
                moments[name] = parse_moment(text) if text else None
            except ValueError as error:
                raise InputError(f"--{name}: {error}") from None
        if (end := moments["until"]) and not _HAS_A_TIME_OF_DAY.search(until or ""):
            moments["until"] = end + timedelta(days=end.year < MAXYEAR)
        return cls(**moments)

    def __bool__(self) -> bool:
        return bool(self.since or self.until)


def narrow(place: MemoryPartition, window: Window) -> None:
    """Keep only the calls that started in the window, with their verdicts and their days' drift."""
    start = pl.col("started_at")
    is_inside = (start >= window.since if window.since else start.is_not_null()) & (
        start < window.until if window.until else True
    )
    totals: list[DecisionTotals] = []
    times: list[datetime] = []
    for day in place.parts(CallFixtures):
        calls = place.read(CallFixtures, [day])
        times += filter(None, calls.select(start.min(), last=start.max()).row(0))
        is_kept = pl.col("call_key").is_in(calls.filter(is_inside)["call_key"].implode())
        for table in (CallFixtures, ChainVerdicts, CHAIN_FINDINGS):
            rows = place.read(table, [day]).filter(is_kept)
            place.remove(table, day)
            if rows.height:
                place.write(table, day, rows)
        totals += verdicts.summarize(place.read(ChainVerdicts, [day])).values()
    if not (days := list(place.parts(CallFixtures))):
        span = times and f"its calls run from {min(times):%F %H:%M} to {max(times):%F %H:%M} UTC"
        raise InputError(f"no call lies in that period: {span or 'no call has a time'}")
    drift = place.read(ContractDrift).filter(pl.col("day").cast(pl.String).is_in(days))
    place.write(ContractDrift, WHOLE, drift)
    place.save(need(place, Decisions).model_copy(update={"totals": verdicts.add_up(totals)}))

"""The steps `dispatch_chain` and `chain_verdicts`: the policy, replayed over the stored calls."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, lru_cache, partial
from pathlib import Path

import polars as pl
from pydantic import JsonValue

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.base.records import Moment, Problem, Record
from substrate_pipeline.calls.checks import with_extensions
from substrate_pipeline.calls.contracts import ModelContract
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.price_list import price_list_version
from substrate_pipeline.calls.prices import Price
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.dispatch_chain import (
    DispatchChain,
    chain_from_table,
    chain_settings,
    chain_table,
)
from substrate_pipeline.chain.linking import LINKED_DAYS, link_days, logs_counting_from_zero
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from substrate_pipeline.chain.verdicts import add_up, judge, summarize
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.pipeline.source.days import BY_DAY, Rows, update_days
from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.pipeline.source.stored_calls import StoredDay
from substrate_pipeline.pipeline.steps import Step, StepIO, Subject, need
from substrate_pipeline.results.calls import DecisionTotals
from substrate_pipeline.store.products import Readable, Saved, WorkTable

CHAIN_FINDINGS = WorkTable("chain_findings", Findings.dtypes())
"""The wrong decisions and the disagreements with the reference, by day."""


class ChainFile(Saved):
    """What the rules in `dispatch_chain` do not say of their chain."""

    saved_as = "chain"
    file: Path | None
    """None for the default chain."""
    hash: str
    """Of all that decides its verdicts, or of its problem."""
    problem: Problem | None = None
    reference: str | None = None
    witness: str = "none"
    settings: dict[str, JsonValue] | None = None
    groups: dict[str, tuple[str, ...]] | None = None


class _JudgedDay(Record):
    at: Moment
    due_at: Moment | None
    totals: DecisionTotals


class Decisions(Saved):
    """What the chain verdicts add up to, and what spares the next night from reading them."""

    saved_as = "decisions"
    totals: DecisionTotals
    problem: Problem | None
    """Why the chain could not be used. The earlier verdicts then stay."""
    days: dict[str, _JudgedDay]
    sharing: dict[str, bool]
    """For pairs of nearby days, by their hashes: whether any request has calls on both."""


@dataclass(frozen=True)
class DecisionSettings:
    """What replaying a chain needs from the config."""

    contracts: tuple[ModelContract, ...]
    pending_minutes: float | None
    """None if the logs are finished."""
    link_by_order: bool
    formats: Mapping[str, Format]
    prices: tuple[Price, ...]

    @classmethod
    def of(cls, subject: Subject) -> "DecisionSettings":
        """Return the settings of a source."""
        config, source = subject.config, subject.source
        by_order = source.request_key is not None
        pending = None if source.finished else config.pending_minutes
        return cls(config.contracts_of(source), pending, by_order, config.formats, config.prices)


class LinkedDays:
    """Reads stored days with the attempts that their requests have on the days around them."""

    def __init__(
        self,
        place: Readable,
        days: Mapping[str, StoredDay],
        settings: DecisionSettings,
        known_sharing: Mapping[str, bool] | None = None,
    ) -> None:
        self._place, self._days, self._settings = place, days, settings
        self._names = sorted(days)
        self._numbers = {day: number for number, day in enumerate(self._names)}
        self._known = known_sharing or {}
        self.sharing: dict[str, bool] = {}
        self._requests = lru_cache(LINKED_DAYS + 2)(self._read_requests)
        self._from_zero = counting_from_zero(days.values())

    def made_from(self, day: str) -> object:
        """Return all that linking one day's calls depends on."""
        return [
            (
                self._numbers[other] - self._numbers[day],
                self._days[other].hash,
                sorted(self._from_zero & self._days[other].first_numbers.keys()),
            )
            for other in (day, *self._sharing_with(day))
        ]

    def linked(self, days: list[str]) -> pl.DataFrame:
        """Return the calls of these days, as `link_days` gives them."""
        frames = [self._place.read(CallFixtures, days)]
        is_shared = pl.col("request_id").is_in(frames[0]["request_id"].drop_nulls().implode())
        for other in sorted({it for day in days for it in self._sharing_with(day)} - {*days}):
            frames.append(self._place.read(CallFixtures, [other]).filter(is_shared))
        return link_days(
            with_extensions(pl.concat(frames), self._settings.contracts),
            [*map(date.fromisoformat, days)],
            [*map(date.fromisoformat, self._names)],
            link_by_order=self._settings.link_by_order,
            from_zero=self._from_zero,
            formats=self._settings.formats,
        )

    def _sharing_with(self, day: str) -> list[str]:
        number = self._numbers[day]
        near = self._names[max(number - LINKED_DAYS, 0) : number + LINKED_DAYS + 1]
        return [other for other in near if other != day and self._share(*sorted((day, other)))]

    def _share(self, earlier: str, later: str) -> bool:
        if (pair := self._pair(earlier, later)) not in self.sharing:
            self._compare_with_the_days_before(later)
        return self.sharing[pair]

    def _pair(self, earlier: str, later: str) -> str:
        return f"{self._days[earlier].hash[:12]} {self._days[later].hash[:12]}"

    def _compare_with_the_days_before(self, day: str) -> None:
        number = self._numbers[day]
        pairs = {d: self._pair(d, day) for d in self._names[max(number - LINKED_DAYS, 0) : number]}
        self.sharing |= {pair: self._known.get(pair, False) for pair in pairs.values()}
        if unknown := [earlier for earlier, pair in pairs.items() if pair not in self._known]:
            before = pl.concat(map(self._requests, unknown), rechunk=False)
            is_shared = before["request"].is_in(self._requests(day)["request"].implode())
            for earlier in before["day"].filter(is_shared).unique():
                self.sharing[pairs[str(earlier)]] = True

    def _read_requests(self, day: str) -> pl.DataFrame:
        calls = self._place.read(CallFixtures, [day], ["day", "request_id"]).drop_nulls()
        return pl.DataFrame({"day": calls["day"], "request": calls["request_id"].hash()})


def counting_from_zero(days: Iterable[StoredDay]) -> set[str]:
    """Return the logs whose attempts count from 0, judged from all their stored calls."""
    numbers: dict[str, tuple[int, int]] = {}
    for day in days:
        for log, (zeros, ones) in day.first_numbers.items():
            so_far = numbers.get(log, (0, 0))
            numbers[log] = so_far[0] + zeros, so_far[1] + ones
    return logs_counting_from_zero(numbers)


def stored_chain(place: Readable) -> Chain:
    """Return the chain that `dispatch_chain` holds. Raises InputError if it cannot be used."""
    described = need(place, ChainFile)
    if described.problem:
        raise described.problem.error()
    rules = place.read(DispatchChain)
    return chain_from_table(rules, described.file, described.reference, described.groups or {})


def _read_chain(file: Path | None) -> tuple[pl.DataFrame, ChainFile]:
    try:
        chain = load_chain(file)
    except InputError as error:
        broken = ChainFile(file=file, hash=hash_of(str(error)), problem=Problem.of(error))
        return DispatchChain.of(), broken
    return chain_table(chain), ChainFile(
        file=file,
        hash=chain.content_hash,
        reference=chain.function and chain.function.name,
        witness=chain.witness,
        settings=chain_settings(chain),
        groups=dict(chain.groups.members),
    )


def _publish_chain(io: StepIO, file: Path | None) -> None:
    rules, described = _read_chain(file)
    io.publish(DispatchChain, rules)
    io.save(described)


def _chain_changed(io: StepIO, file: Path | None) -> bool:
    return need(io, ChainFile).hash != _read_chain(file)[1].hash


def _judge_days(io: StepIO, settings: DecisionSettings) -> None:
    reading, last, chain_hash = need(io, Reading), io.load(Decisions), need(io, ChainFile).hash
    judged = {day: was for day, was in last.days.items() if day in reading.days} if last else {}
    stored = LinkedDays(io, reading.days, settings, last.sharing if last else None)
    # A retry is late only if it had not come by the time that the logs were read.
    at, minutes = reading.at, settings.pending_minutes
    pending = None if minutes is None else timedelta(minutes=minutes)
    for day, was in judged.items():
        if was.at > at or (was.due_at and was.due_at <= at):
            io.done.pop(day, None)
    chain = cache(partial(stored_chain, io))

    def of_days(days: list[str]) -> Rows:
        result = judge(
            stored.linked(days), chain(), as_of=at, pending=pending, prices=settings.prices
        )
        due = dict(result.verdicts.group_by("day").agg(pl.col("due_at").min()).rows())
        for day, counts in summarize(result.verdicts).items():
            judged[str(day)] = _JudgedDay(at=at, due_at=due[day], totals=counts)
        return {ChainVerdicts: result.verdicts, CHAIN_FINDINGS: result.findings}

    made_from = {day: (chain_hash, stored.made_from(day)) for day in reading.days}
    problem = None
    try:
        update_days(io, made_from, of_days, {ChainVerdicts: BY_DAY, CHAIN_FINDINGS: BY_DAY})
        chain()  # A chain that cannot be used is a finding, even where there is nothing to judge.
        io.due_at = min((day.due_at for day in judged.values() if day.due_at), default=None)
    except InputError as error:
        problem = Problem.of(error)
    totals = add_up(day.totals for day in judged.values())
    io.save(Decisions(totals=totals, problem=problem, days=judged, sharing=stored.sharing))


DISPATCH_CHAIN = Step(
    outputs=(DispatchChain, ChainFile),
    inputs=(),
    version=1,
    function=_publish_chain,
    settings=lambda subject: subject.source.chain,
    outside_changed=_chain_changed,
)
CHAIN_VERDICTS = Step(
    outputs=(ChainVerdicts, CHAIN_FINDINGS, Decisions),
    inputs=(CallFixtures, Reading, DispatchChain, ChainFile),
    version=4,
    function=_judge_days,
    settings=DecisionSettings.of,
    built_ins=price_list_version,
    copied=((CallFixtures, "call_key day file line request_id"),),
)

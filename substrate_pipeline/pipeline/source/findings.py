"""The step `source_findings`, and all that is found about one source."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

import polars as pl

from substrate_pipeline.calls import samples
from substrate_pipeline.calls.checks import MISSING_FINISH_REASON
from substrate_pipeline.calls.drift import ContractDrift, drift_findings
from substrate_pipeline.calls.usage_samples import UsageSamples
from substrate_pipeline.findings.finding import Findings, as_table
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED, unreadable_file
from substrate_pipeline.logs.rejects import (
    CLOCK_AHEAD,
    RejectedLines,
    reject_findings,
    unrecognised_findings,
)
from substrate_pipeline.pipeline.source.contracts import (
    CONTRACT_DRIFT,
    CONTRACT_FINDINGS,
    CONTRACT_SAMPLES,
)
from substrate_pipeline.pipeline.source.days import (
    BY_DAY,
    Rows,
    batches_of,
    hashes_by_day,
    update_days,
)
from substrate_pipeline.pipeline.source.decisions import (
    CHAIN_FINDINGS,
    CHAIN_VERDICTS,
    DISPATCH_CHAIN,
    ChainFile,
    Decisions,
)
from substrate_pipeline.pipeline.source.ingest import (
    CALL_FIXTURES,
    REJECTED_LINES,
    Reading,
    days_ahead,
)
from substrate_pipeline.pipeline.source.raw_logs import RAW_LOGS
from substrate_pipeline.pipeline.source.symptoms import (
    CALL_SYMPTOMS,
    FAILURES,
    LONGEST_ANSWERS,
    SYMPTOM_FINDINGS,
    USAGE_SAMPLES,
)
from substrate_pipeline.pipeline.steps import Graph, Step, StepIO, need, no_settings
from substrate_pipeline.reports.formatting import counted, in_words
from substrate_pipeline.store.products import AnyTable, Readable, Saved
from substrate_pipeline.symptoms.failures import failure_findings
from substrate_pipeline.symptoms.pile_ups import pile_up_findings

DRIFT_PART = "drift"
"""The part that has the findings of drift, and of the other checks that span days."""
_NEARLY_ALL, _FEWEST_TO_TELL = 0.95, 20
_CAN_BE_CHECKED = (
    pl.col("finish_reason").is_not_null()
    | pl.col("failed")
    | (pl.col("input_calls") + pl.col("output_calls") > 0)
)
_BY_DAY = (CONTRACT_FINDINGS, SYMPTOM_FINDINGS, CHAIN_FINDINGS)


class SourceFindings(Findings):
    """One row per finding on a source's calls, open or not, before any waiver or `[rules]`."""


class Waste(Saved):
    """What each day's findings cost, with no call counted twice."""

    saved_as = "waste"
    usd: dict[str, float]


def _gather(io: StepIO, _: None) -> None:
    made_from, last = hashes_by_day(io, *_BY_DAY), io.load(Waste)
    wasted = dict(last.usd) if last else {}

    def of_days(days: list[str]) -> Rows:
        findings = pl.concat(io.read(table, days) for table in _BY_DAY)
        wasted.update(dict.fromkeys(days, 0.0) | _wasted_by_day(findings))
        return {SourceFindings: findings}

    update_days(io, made_from, of_days, {SourceFindings: BY_DAY}, sized_by=_BY_DAY)
    io.save(Waste(usd={day: wasted[day] for day in sorted(made_from) if wasted.get(day)}))
    across_days = [
        drift_findings(io.read(ContractDrift)),
        failure_findings(io.read(FAILURES), calls_by_day(io)),
        pile_up_findings(io.read(LONGEST_ANSWERS)),
    ]
    io.publish(SourceFindings, pl.concat(across_days), DRIFT_PART)


def calls_by_day(place: Readable) -> dict[date, int]:
    """Return how many calls each day has."""
    return dict(place.read(UsageSamples).group_by("day").agg(pl.col("calls").sum()).rows())


def _wasted_by_day(findings: pl.DataFrame) -> dict[str, float]:
    costly = findings.filter(pl.col("wasted_usd") > 0)
    is_first = pl.col("wasted_call").is_null() | pl.struct("day", "wasted_call").is_first_distinct()
    sums = costly.filter(is_first).group_by("day").agg(pl.col("wasted_usd").sum().round(9))
    return {str(day): usd for day, usd in sums.rows()}


def newest_call(reading: Reading, as_of: datetime) -> datetime | None:
    """Return when the newest call started. One from a wrong clock must not age all the others."""
    ahead = days_ahead(reading.days, as_of)
    times = (day.newest for name, day in reading.days.items() if day.newest and name not in ahead)
    return max(times, default=None)


def wrong_clock(place: Readable) -> pl.DataFrame:
    """Return a finding if calls are dated in the future. `--as-of` does not make the past one."""
    reading = need(place, Reading)
    if not (ahead := days_ahead(reading.days, max(reading.at, datetime.now(UTC)))):
        return Findings.of()
    calls, total = (sum(day.rows for day in it.values()) for it in (ahead, reading.days))
    message = f"{calls:,} of {counted(total, 'call')} lie in the future, up to {max(ahead)}"
    return as_table([CLOCK_AHEAD.finding(place.name, message)])


def first_open_day(reading: Reading, open_days: int, as_of: datetime) -> date:
    """Return the first day whose findings are still open."""
    days = (day for day in map(date.fromisoformat, reading.days) if day <= as_of.date())
    newest = newest_call(reading, as_of)
    last_day = min(newest.date(), as_of.date()) if newest else max(days, default=as_of.date())
    return last_day - timedelta(open_days - 1)


def unreadable_logs(reading: Reading) -> pl.DataFrame:
    """Return a finding for each log that cannot be read. It is open until that is repaired."""
    return as_table(unreadable_file(each.error()) for each in reading.problems)


def unusable_chain(decisions: Decisions) -> pl.DataFrame:
    """Return a finding if the chain cannot be used."""
    return as_table([unreadable_file(decisions.problem.error())] if decisions.problem else [])


def unrecognised_lines(reading: Reading) -> pl.DataFrame:
    """Return a finding for each log whose calls gave way to unknown rows."""
    return as_table(f for log in reading.logs for f in unrecognised_findings(log.name, log.others))


def nothing_sampled(place: Readable, since: date) -> pl.DataFrame:
    """Return one finding if the open days have nothing to check, or have lost finish reasons."""
    source, days = place.name, need(place, Reading).days
    every = place.read(samples.ContractSamples)
    recent = every.filter(pl.col("day") >= since)
    why = None
    if recent.is_empty():
        why = "no call was found, so nothing was checked"
    # A source that was never answered has an error that names the cause.
    elif recent["failed"].all() and not every["failed"].all():
        why = "every call failed, so no answer was checked"
    elif not recent.select(_CAN_BE_CHECKED.any()).item():
        why = "no call has a finish reason, a count of tokens or an error, so nothing was checked"
    if why:
        return as_table([NOTHING_CHECKED.finding(source, why)])
    open_days = (days[str(day)] for day in recent["day"].unique())
    silent = sum((Counter(day.without_reasons) for day in open_days), Counter[str]())
    # A source that never had a finish reason is told so among its totals.
    if not silent or not every["finish_reason"].count():
        return Findings.of()
    message = (
        f"the {', '.join(sorted(silent))} rows record no finish reason for {silent.total():,} of "
        "the calls, so how those ended was not checked"
    )
    return as_table([MISSING_FINISH_REASON.finding(source, message)])


def nearly_all_rejected(place: Readable, since: date) -> pl.DataFrame:
    """Return a finding if the open days have hardly any call among their bad lines."""
    days = need(place, Reading).days
    calls = sum(stored.rows for day, stored in days.items() if day >= since.isoformat())
    rejected = place.read(RejectedLines, columns=["day", "present"]).filter(_is_open(since)).height
    if (
        calls
        and rejected + calls >= _FEWEST_TO_TELL
        and rejected >= _NEARLY_ALL * (rejected + calls)
    ):
        told = f"{rejected:,} of {rejected + calls:,} lines were rejected"
        return as_table([NOTHING_CHECKED.finding("lines", told)])
    return Findings.of()


def nothing_judged(place: Readable, request_key: str | None) -> pl.DataFrame:
    """Return a finding if a chain was given, and production could be judged on no call."""
    decisions, chain = need(place, Decisions), need(place, ChainFile)
    production, compared = decisions.totals.production, decisions.totals.chain
    if not production.cannot_tell or production.as_expected + production.wrong + production.pending:
        return Findings.of()
    subject, why = "chain", in_words(production.doubts)
    if production.doubts.keys() == {"unlinked"}:
        why = "the log links no attempts; name the key that they share as `request_key`"
        if request_key:
            subject, why = request_key, need(place, Reading).lacks(request_key)
        elif chain.reference and compared.matched + compared.mismatched:
            return Findings.of()
    return as_table([NOTHING_CHECKED.finding(subject, f"no retry was checked: {why}")])


def bad_lines(place: Readable, since: date, *, is_open: bool = True) -> pl.DataFrame:
    """Return the open findings on rejected lines, or the closed ones."""
    rejected = {log.file_id: log.lines.get("rejected", 0) for log in need(place, Reading).logs}
    return reject_findings(place.read(RejectedLines), rejected, _is_open(since) == is_open)


def _is_open(since: date) -> pl.Expr:
    return (pl.col("day") >= since) & pl.col("present")


def open_days_of(place: Readable, table: AnyTable, since: date) -> list[str]:
    """Return the days from `since` on for which a table of findings has a part."""
    return [day for day in place.parts(table) if day != DRIFT_PART and day >= since.isoformat()]


def open_findings(place: Readable, request_key: str | None, since: date) -> Iterator[pl.DataFrame]:
    """Yield, in batches, the findings of the days from `since` on and those that have no day."""
    reading, decisions = need(place, Reading), need(place, Decisions)
    yield pl.concat(
        [
            unreadable_logs(reading),
            unrecognised_lines(reading),
            wrong_clock(place),
            unusable_chain(decisions),
            nothing_sampled(place, since),
            nearly_all_rejected(place, since),
            nothing_judged(place, request_key),
            bad_lines(place, since),
            place.read(SourceFindings, [DRIFT_PART]).filter(pl.col("day") >= since),
        ]
    )
    for days in batches_of(place, open_days_of(place, SourceFindings, since), SourceFindings):
        yield place.read(SourceFindings, days)


SOURCE_FINDINGS = Step(
    outputs=(SourceFindings, Waste),
    inputs=(*_BY_DAY, ContractDrift, FAILURES, LONGEST_ANSWERS, UsageSamples),
    version=4,
    function=_gather,
    settings=no_settings,
)
UP_TO_FINDINGS = Graph(
    (
        *(RAW_LOGS, CALL_FIXTURES, REJECTED_LINES, CONTRACT_SAMPLES, USAGE_SAMPLES),
        *(CONTRACT_DRIFT, CALL_SYMPTOMS, DISPATCH_CHAIN, CHAIN_VERDICTS, SOURCE_FINDINGS),
    )
)
"""The steps that `verify` and `run` share."""

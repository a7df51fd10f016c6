"""What reports show of a source, over all that is stored."""

from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta
from typing import Any

import polars as pl

from substrate_pipeline.calls import samples
from substrate_pipeline.calls.accounts import RejectedLines, nothing_sampled, reject_findings
from substrate_pipeline.calls.drift import ContractDrift, drift_summary
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.chain import verdicts
from substrate_pipeline.errors import InputError
from substrate_pipeline.findings.finding import as_table
from substrate_pipeline.findings.reading import unreadable_file
from substrate_pipeline.partitions.findings import SourceFindings
from substrate_pipeline.store.partition import WHOLE, Partition

KINDS = ("lines", "contract", "drift", "chain")
DAYS_CHARTED = 90
_REQUESTS_SHOWN = 25
_ATTEMPT = (
    "request_id",
    "attempt",
    "model",
    "max_tokens",
    "finish_reason",
    "error",
    "file",
    "line",
)


def totals(partition: Partition, binned: pl.DataFrame) -> dict[str, Any]:
    """The keys of `verify --json`, without the findings."""
    return samples.summarize(binned) | {
        "drift": drift_summary(partition.read(ContractDrift)),
        "rejected": partition.read(RejectedLines).height,
        "lines": partition.state.load("reading")["lines"],
        **decisions(partition),
    }


def decisions(partition: Partition) -> dict[str, Any]:
    total = verdicts.summarize(verdicts.ChainVerdicts.of())
    for notes in partition.notes(verdicts.ChainVerdicts).values():
        total = _added(total, notes["summary"])
    return total


def _added(total: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    return total | {
        key: _added(total.get(key, {}), value)
        if isinstance(value, dict)
        else total.get(key, 0) + value
        for key, value in more.items()
    }


def newest_call(partition: Partition, as_of: datetime) -> datetime | None:
    """One call from a wrong clock, or with no time, must not make all the others look old."""
    newest = (notes["newest"] for notes in partition.notes(CallFixtures).values())
    times = map(datetime.fromisoformat, filter(None, newest))
    return max((at for at in times if at <= as_of + timedelta(days=1)), default=None)


def first_open_day(partition: Partition, open_days: int, as_of: datetime) -> date:
    days = [
        day for day in map(date.fromisoformat, partition.parts(CallFixtures)) if day <= as_of.date()
    ]
    newest = newest_call(partition, as_of)
    return (newest.date() if newest else max(days, default=as_of.date())) - timedelta(open_days - 1)


def file_findings(partition: Partition) -> pl.DataFrame:
    """Like the next two, these are about things as they are now, and stay open until repaired."""
    problems = partition.state.load("reading")["problems"]
    return as_table(unreadable_file(InputError(*problem)) for problem in problems)


def chain_findings(problem: InputError | None) -> pl.DataFrame:
    return as_table([unreadable_file(problem)] if problem else [])


def sampling_findings(partition: Partition, since: date) -> pl.DataFrame:
    recent = [notes for day, notes in partition.notes(CallFixtures).items() if day >= str(since)]
    counts = {
        "calls": sum(notes["rows"] for notes in recent),
        "sampled": sum(notes["sampled"] for notes in recent),
    }
    return as_table(nothing_sampled(partition.name, counts))


def dated_findings(
    partition: Partition, since: date, *, is_open: bool, kinds: Collection[str] = KINDS
) -> Iterator[pl.DataFrame]:
    """The open findings or the closed ones, a part at a time, newest day first."""
    is_recent = pl.col("day") >= since
    if "lines" in kinds:
        rejected = partition.read(RejectedLines)
        yield reject_findings(rejected.filter((is_recent & pl.col("present")) == is_open))
    parts = [part.split("-", 1) for part in partition.parts(SourceFindings)]
    for kind, day in sorted(parts, key=lambda part: part[1], reverse=True):
        if kind in kinds and (day == WHOLE or (day >= str(since)) == is_open):
            yield partition.read(SourceFindings, f"{kind}-{day}").filter(is_recent == is_open)


def daily_finishes(binned: pl.DataFrame) -> list[dict[str, Any]]:
    ending = pl.when("failed").then(pl.lit("error")).otherwise(pl.col("finish").fill_null("none"))
    by_ending = (
        binned.group_by("day", ending=ending).agg(pl.col("calls").sum()).sort("day", "ending")
    )
    days: dict[date, dict[str, int]] = {}
    for day, name, calls in by_ending.rows():
        days.setdefault(day, {})[name] = calls
    return [{"day": str(day), "finishes": days[day]} for day in list(days)[-DAYS_CHARTED:]]


def wrong_requests(partition: Partition, findings: pl.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """Every attempt of the first requests in which production took a wrong decision."""
    wrong = findings.drop_nulls(["expected", "request_id"])
    shown = wrong.filter(pl.int_range(pl.len()).over("rule") < _REQUESTS_SHOWN)
    near = {str(day + timedelta(days=step)) for day in shown["day"] for step in (-1, 0, 1)}
    attempts = [
        partition.read(CallFixtures, day, [*_ATTEMPT, "started_at"]).filter(
            pl.col("request_id").is_in(shown["request_id"].implode())
        )
        for day in sorted(near & set(partition.parts(CallFixtures)))
    ]
    requests: dict[str, list[dict[str, Any]]] = {}
    if attempts:
        for row in pl.concat(attempts).sort("attempt", "started_at").select(_ATTEMPT).to_dicts():
            requests.setdefault(row.pop("request_id"), []).append(row)
    return {request: rows[:20] for request, rows in requests.items()}

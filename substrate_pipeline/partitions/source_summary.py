"""What reports show of a source, over all that is stored."""

from collections.abc import Iterator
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
from substrate_pipeline.store.partition import Partition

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
    decisions = verdicts.summarize(verdicts.ChainVerdicts.of())
    for notes in partition.notes(verdicts.ChainVerdicts).values():
        decisions = _added(decisions, notes["summary"])
    return samples.summarize(binned) | {
        "drift": drift_summary(partition.read(ContractDrift)),
        "rejected": partition.read(RejectedLines).height,
        "lines": partition.state.load("reading")["lines"],
        **decisions,
    }


def _added(total: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    return total | {
        key: _added(total.get(key, {}), value)
        if isinstance(value, dict)
        else total.get(key, 0) + value
        for key, value in more.items()
    }


def first_open_day(binned: pl.DataFrame, open_days: int, as_of: datetime) -> date:
    # One call from a wrong clock must not close every other finding.
    past = binned["day"].filter(binned["day"] <= as_of.date() + timedelta(days=1))
    newest = max(past, default=as_of.date())
    return newest - timedelta(days=open_days - 1)


def reading_findings(
    partition: Partition, summary: dict[str, Any], chain_problem: InputError | None
) -> pl.DataFrame:
    """Findings about the files as they are now, which stay open until they are repaired."""
    problems = [InputError(*problem) for problem in partition.state.load("reading")["problems"]]
    unread = [unreadable_file(error) for error in (*problems, chain_problem) if error]
    return as_table([*unread, *nothing_sampled(partition.name, summary)])


def dated_findings(partition: Partition, since: date, *, is_open: bool) -> Iterator[pl.DataFrame]:
    """The open findings or the closed ones, a part at a time, newest day first."""
    is_recent = pl.col("day") >= since
    rejected = partition.read(RejectedLines)
    yield reject_findings(rejected.filter((is_recent & pl.col("present")) == is_open))
    for part in sorted(partition.parts(SourceFindings), key=lambda p: p[-10:], reverse=True):
        if part == "drift-all" or (part[-10:] >= str(since)) == is_open:
            yield partition.read(SourceFindings, part).filter(is_recent == is_open)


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

"""The end of a night: the `audit_report` table, the HTML page, and the alerts that are due."""

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import pandera.polars as pa
import polars as pl

from substrate_pipeline.alerts.webhook import WebhookError, post_changes
from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.pipeline.lanes import open_for_writing
from substrate_pipeline.pipeline.overview import overview
from substrate_pipeline.pipeline.scan import record_scan
from substrate_pipeline.pipeline.source.changes import CHAIN, CONTRACT
from substrate_pipeline.pipeline.verdict import CODE
from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from substrate_pipeline.results.history import (
    STATUSES,
    Change,
    ChangeCounts,
    ChangeItem,
    Headline,
    NamedChange,
)
from substrate_pipeline.results.verdicts import Overview, Verdict
from substrate_pipeline.store import parquet
from substrate_pipeline.store.atomic import replace_file
from substrate_pipeline.store.store import Store

REPORT_VERSION = 1

_FAILURE = ("message", "file")
"""What tells one failure of a run from another."""


class AuditReport(Table):
    """One row per source and plan: its latest verdict."""

    lane: str = pa.Field(isin=["source", "plan"], description="`source` or `plan`.")
    name: str = pa.Field(description="The name of the source or plan.")
    status: str = pa.Field(isin=STATUSES, description="`error`, `stale`, `warning` or `clean`.")
    errors: int = pa.Field(ge=0, description="Open errors that no waiver accepts.")
    warnings: int = pa.Field(ge=0, description="Open warnings that no waiver accepts.")
    waived: int = pa.Field(ge=0, description="Open findings that a waiver accepts.")
    stale: str = pa.Field(nullable=True, description="Why the verdict may be out of date.")

    class Config:
        unique = ("lane", "name")

    @pa.dataframe_check
    @classmethod
    def clean_means_nothing_is_wrong(cls, data: pa.PolarsData) -> pl.LazyFrame:
        is_clean = (pl.col("errors") + pl.col("warnings") == 0) & pl.col("stale").is_null()
        return holds(data, (pl.col("status") == "clean") == is_clean)


def report_page(store: Store) -> Path:
    """Return the file of the HTML report."""
    return store.root / "report.html"


def report_table(store: Store) -> Path:
    """Return the file of `audit_report`."""
    return store.root / AuditReport.table_name() / "all.parquet"


def publish_report(project: Project, now: datetime) -> Overview:
    """Write the table and the page, and return the overview that they show."""
    store = project.store
    open_for_writing(store)
    record_scan(project, at=None)
    with store.state.lock("report"):
        latest = overview(store, now)
        rows = AuditReport.checked(AuditReport.of(map(_row, latest.verdicts)))
        replace_file(report_table(store), parquet.encode(rows)[0], store.state.folder)
        replace_file(report_page(store), html_report(latest).encode(errors="replace"))
    return latest


def send_alerts(project: Project, latest: Overview) -> int:
    """Post the alerts that are due, and return their number. Raises WebhookError.

    With no webhook they count as sent, so that one added later starts afresh.
    """
    webhook = project.config_to_report_with.webhook

    def send(changes: list[NamedChange]) -> None:
        if webhook is None:
            return
        if not (url := webhook.url or os.environ.get(webhook.url_env or "")):
            raise WebhookError(f"the environment variable {webhook.url_env} is not set")
        timeout, retries = webhook.timeout_seconds, webhook.retries
        post_changes(url, changes, timeout_seconds=timeout, retries=retries, ui_url=latest.ui_url)

    return alert_once(project.store, latest, send)


def alert_once(store: Store, latest: Overview, send: Callable[[list[NamedChange]], None]) -> int:
    """Send what has not been sent. If `send` raises, the next call offers the same changes."""
    with store.state.lock("alerts"):
        sent = alerts_sent(store)
        marks, unsent = {}, []
        for verdict in latest.verdicts:
            key = f"{verdict.lane}/{verdict.name}"
            last_change, last_failure = sent.get(key, (0, None))
            failure = verdict.findings[0].as_json() if verdict.failed else None
            due = [c for c in verdict.changes if c.change > last_change and _deserves_an_alert(c)]
            if failure and any(failure.get(it) != (last_failure or {}).get(it) for it in _FAILURE):
                due.insert(0, _failure_as_change(verdict, latest.at))
            unsent += [_as_alert(verdict, change) for change in due]
            marks[key] = max(last_change, verdict.change), failure
        if unsent:
            send(unsent)
        # Forget the failure of a source or plan that has left, so that a new one is sent.
        store.state.save(
            "alerts", {key: (change, None) for key, (change, _) in sent.items()} | marks
        )
    return len(unsent)


def alerts_sent(store: Store) -> dict[str, tuple[int, dict[str, object] | None]]:
    """Return the last change and the last failure that were sent, by lane and name."""
    return store.state.read("alerts", dict[str, tuple[int, dict[str, object] | None]]) or {}


def _as_alert(verdict: Verdict, change: Change) -> NamedChange:
    incidents = [it for it in verdict.incidents if any(when.at == change.at for when in it.opened)]
    incidents = incidents if change.change else verdict.incidents[:1]
    return NamedChange(lane=verdict.lane, name=verdict.name, incidents=incidents, **dict(change))


def _deserves_an_alert(change: Change) -> bool:
    """Return whether it has new errors or another verdict. An upgrade alone never counts."""
    causes = {cause.ingredient for cause in change.causes}
    before, after = change.before, change.after
    if causes == {CODE}:
        return False
    if change.counts.new_errors or before is None:
        return bool(change.counts.new_errors)
    if (before.status, before.risk_band) != (after.status, after.risk_band):
        return True
    # Pruning a plan's old versions changes signals too, but not the fates in its latest.
    is_judged_anew = bool(causes & {CHAIN, CONTRACT}) or before.fates != after.fates
    return is_judged_anew and change.counts.changed > 0


def _failure_as_change(verdict: Verdict, at: datetime) -> Change:
    """A failed run records no change, so its alert needs one made up."""
    before, failure = verdict.headline, verdict.findings[0]
    now = {"errors": verdict.unwaived.error, "warnings": verdict.unwaived.warning, "waived": 0}
    after = (before.as_json() if before else {"finding_counts": {}}) | now | {"status": "error"}
    return Change(
        change=0,
        at=at,
        run_id=None,
        before=before,
        after=Headline.model_validate(after),
        causes=[],
        counts=ChangeCounts(new=1, resolved=0, waived=0, changed=0, new_errors=1),
        new=[ChangeItem.model_validate(failure.as_json())],
        resolved=[],
        waived=[],
        changed=[],
    )


def _row(verdict: Verdict) -> dict[str, object]:
    return {
        "lane": verdict.lane,
        "name": verdict.name,
        "status": verdict.status,
        "errors": verdict.unwaived.error,
        "warnings": verdict.unwaived.warning,
        "waived": verdict.waived,
        "stale": verdict.stale,
    }

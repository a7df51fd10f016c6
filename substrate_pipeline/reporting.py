"""The last step of a night: the `audit_report` table, the HTML page and the alerts."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

import pandera.polars as pa
import polars as pl

from substrate_pipeline.errors import InputError
from substrate_pipeline.partitions.alerts import Change, alert_once
from substrate_pipeline.partitions.overview import overview
from substrate_pipeline.partitions.survey import record_look
from substrate_pipeline.partitions.verdict import STATUSES
from substrate_pipeline.project import Project
from substrate_pipeline.reports.html import html_report
from substrate_pipeline.reports.webhook import WebhookError, post_changes
from substrate_pipeline.store.atomic import replace_file
from substrate_pipeline.store.sealed import seal
from substrate_pipeline.store.store import Store
from substrate_pipeline.tables import Table, holds


class AuditReport(Table):
    """One row per source and plan: its latest verdict."""

    lane: str = pa.Field(isin=["source", "plan"], description="`source` or `plan`.")
    name: str = pa.Field(description="Its name.")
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
    return store.root / "report.html"


def publish_report(project: Project, now: datetime) -> dict[str, Any]:
    """Returns the overview that was published."""
    store = project.store
    record_look(project, at=None)
    with store.state.lock("report"):
        latest = overview(store, now)
        rows = AuditReport.checked(AuditReport.of(map(_row, latest["sources"] + latest["plans"])))
        table = store.root / AuditReport.table_name() / "all.parquet"
        replace_file(table, seal(rows, {}), store.state.folder)
        replace_file(report_page(store), html_report(latest).encode(errors="replace"))
    return latest


def send_alerts(project: Project, latest: dict[str, Any]) -> int:
    """Raises WebhookError. With no webhook, changes are only noted, so a new one starts afresh."""
    try:
        webhook = project.config.webhook
    except InputError as error:
        raise WebhookError(str(error)) from None

    def send(changes: list[Change]) -> None:
        if webhook is None:
            return
        if not (url := webhook.url or os.environ.get(webhook.url_env or "")):
            raise WebhookError(f"the environment variable {webhook.url_env} is not set")
        limits: dict[str, Any] = webhook.model_dump(include={"timeout_seconds", "retries"})
        post_changes(url, changes, ui_url=latest["ui_url"], **limits)

    return alert_once(project.store, latest, send)


def _row(verdict: dict[str, Any]) -> dict[str, Any]:
    return {key: verdict[key] for key in ("lane", "name", "status", "stale")} | {
        "errors": verdict["unwaived"]["error"],
        "warnings": verdict["unwaived"]["warning"],
        "waived": sum(verdict["waived_counts"].values()),
    }

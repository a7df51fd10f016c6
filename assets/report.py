"""The one unpartitioned asset, whose checks speak for every source and plan at once."""

import dagster as dg

from substrate_assets.tables import Result, column_schema, finding_check
from substrate_assets.workspace import Workspace, as_of
from substrate_pipeline.alerts.webhook import WebhookError
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.overview import SCAN_EXPECTED_EVERY
from substrate_pipeline.pipeline.report import (
    REPORT_VERSION,
    AuditReport,
    publish_report,
    report_page,
    send_alerts,
)
from substrate_pipeline.reports.markdown import markdown_report

_PROBLEMS_NAMED = 10
_SPEC = dg.AssetSpec(
    AuditReport.table_name(),
    description=AuditReport.__doc__,
    deps=[graph.verdict_step.name for graph in GRAPHS.values()],
    group_name="report",
    code_version=str(REPORT_VERSION),
    kinds={"parquet"},
    freshness_policy=dg.FreshnessPolicy.time_window(fail_window=SCAN_EXPECTED_EVERY),
    metadata={"dagster/column_schema": column_schema(AuditReport)},
)
_CHECKS = {
    "no_open_error": "No source or plan has an open error.",
    "nothing_is_stale": "Every source logs, and every run ended.",
    "alerts_are_delivered": "The webhook, if any, took its alerts.",
}


@dg.multi_asset(
    specs=[_SPEC],
    check_specs=[dg.AssetCheckSpec(n, asset=_SPEC.key, description=d) for n, d in _CHECKS.items()],
)
def audit_report(context: dg.AssetExecutionContext, substrate: Workspace) -> Result:
    """Write the report of all sources and plans, and send the alerts that are due."""
    project = substrate.project()
    latest = publish_report(project, as_of(context))
    undelivered = []
    try:
        send_alerts(project, latest)
    except WebhookError as error:
        undelivered.append(f"The webhook failed, and the next report will try again: {error}")
    stale = [f"{verdict.name}: {verdict.stale}" for verdict in latest.verdicts if verdict.stale]
    shown = [(v.name, v.status, v.headline and v.headline.as_json()) for v in latest.verdicts]
    return dg.MaterializeResult(
        data_version=dg.DataVersion(hash_of(shown)),
        check_results=[
            finding_check("no_open_error", latest),
            _warning("nothing_is_stale", stale),
            _warning("alerts_are_delivered", undelivered),
        ],
        metadata={
            "report": dg.MetadataValue.md(markdown_report(latest)),
            "page": dg.MetadataValue.path(report_page(project.store)),
            "looked at": latest.scanned_at.isoformat(),
            "dagster/row_count": len(latest.verdicts),
            **{str(status): count for status, count in latest.statuses.items()},
            **_SPEC.metadata,
        },
    )


def _warning(name: str, problems: list[str]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN,
        description="; ".join(problems[:_PROBLEMS_NAMED]) or None,
    )

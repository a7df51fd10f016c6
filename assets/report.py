"""The one unpartitioned asset, whose checks speak for every source and plan at once."""

import dagster as dg

from substrate_assets.described import Result, check, judged, spec
from substrate_assets.workspace import Workspace, as_of
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.partitions.overview import LOOK_EXPECTED_EVERY
from substrate_pipeline.reporting import AuditReport, publish_report, report_page, send_alerts
from substrate_pipeline.reports.markdown import markdown_report
from substrate_pipeline.reports.webhook import WebhookError

NO_ERROR = check(AuditReport, None, "no_open_error", "No source or plan has an open error.")
NOT_STALE = check(AuditReport, None, "nothing_is_stale", "Every source logs, and every run ended.")
ALERTED = check(AuditReport, None, "alerts_are_delivered", "The webhook, if any, took its alerts.")
_NIGHTLY = dg.FreshnessPolicy.time_window(fail_window=LOOK_EXPECTED_EVERY)


@dg.multi_asset(
    specs=[spec(AuditReport, None).replace_attributes(freshness_policy=_NIGHTLY)],
    check_specs=[NO_ERROR, NOT_STALE, ALERTED],
)
def audit_report(context: dg.AssetExecutionContext, substrate: Workspace) -> Result:
    project = substrate.project()
    latest = publish_report(project, as_of(context))
    verdicts = latest["sources"] + latest["plans"]
    undelivered = []
    try:
        send_alerts(project, latest)
    except WebhookError as error:
        undelivered.append(f"The webhook failed, and the next report will try again: {error}")
    stale = [f"{verdict['name']}: {verdict['stale']}" for verdict in verdicts if verdict["stale"]]
    return dg.MaterializeResult(
        data_version=dg.DataVersion(
            hash_of([(v["name"], v["status"], v["headline"]) for v in verdicts])
        ),
        check_results=[
            judged(NO_ERROR, latest),
            _warns(NOT_STALE, stale),
            _warns(ALERTED, undelivered),
        ],
        metadata={
            "report": dg.MetadataValue.md(markdown_report(latest)),
            "page": dg.MetadataValue.path(report_page(project.store)),
            "looked at": latest["looked_at"],
            "dagster/row_count": len(verdicts),
            **latest["statuses"],
            **spec(AuditReport, None).metadata,
        },
    )


def _warns(spec: dg.AssetCheckSpec, problems: list[str]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=spec.name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN,
        description="; ".join(problems[:10]) or None,
    )

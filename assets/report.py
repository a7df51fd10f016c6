"""The unpartitioned assets, whose checks speak for many sources and plans at once."""

from collections import Counter
from collections.abc import Iterator

import dagster as dg

from substrate_assets.partitions import offer_only_what_exists
from substrate_assets.tables import GROUPS, Result, column_schema, incident_table, problem_check
from substrate_assets.workspace import Workspace, as_of
from substrate_pipeline.alerts.webhook import WebhookError
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.overview import INPUTS, NOT_AUDITED, SCAN_EXPECTED_EVERY, overview
from substrate_pipeline.pipeline.report import (
    REPORT_VERSION,
    AuditReport,
    publish_report,
    report_page,
    send_alerts,
)
from substrate_pipeline.pipeline.scan import last_scan, record_scan
from substrate_pipeline.reports.formatting import first_few
from substrate_pipeline.reports.markdown import code, markdown_report, prose
from substrate_pipeline.reports.selection import worst_first
from substrate_pipeline.results.history import STATUSES
from substrate_pipeline.results.verdicts import Verdict, named_incidents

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
    "no_open_error": "Fails if any source or plan has an open error.",
    "nothing_is_stale": "Fails if a source has gone quiet, or a run did not end.",
    "alerts_are_delivered": "Fails if the webhook did not take its alerts.",
}
# The graph colours a partitioned asset by its latest partition alone.
_STATUSES = {
    lane: dg.AssetSpec(
        f"{lane}_status",
        description=f"One row per {lane} in `audit_report`, red if any is stale or in error.",
        deps=[graph.verdict_step.name],
        group_name=GROUPS[lane],
        code_version=str(REPORT_VERSION),
    )
    for lane, graph in GRAPHS.items()
}


@dg.multi_asset(
    specs=[_SPEC],
    check_specs=[dg.AssetCheckSpec(n, asset=_SPEC.key, description=d) for n, d in _CHECKS.items()],
)
def audit_report(context: dg.AssetExecutionContext, substrate: Workspace) -> Result:
    """Write the report of all sources and plans, and send the alerts that are due."""
    project = substrate.project()
    latest = publish_report(project, as_of(context))
    if scan := last_scan(project.store):
        offer_only_what_exists(context.instance, scan)
    undelivered = None
    try:
        send_alerts(project, latest)
    except WebhookError as error:
        undelivered = f"The webhook failed, and the next report will try again: {error}"
    stale = [f"{verdict.name}: {verdict.stale}" for verdict in latest.verdicts if verdict.stale]
    shown = [(v.name, v.status, v.headline and v.headline.as_json()) for v in latest.verdicts]
    return dg.MaterializeResult(
        data_version=dg.DataVersion(hash_of(shown)),
        check_results=[
            _no_open_error(_SPEC, latest.verdicts),
            problem_check("nothing_is_stale", stale),
            dg.AssetCheckResult(
                check_name="alerts_are_delivered",
                passed=not undelivered,
                severity=dg.AssetCheckSeverity.WARN,
                description=undelivered,
            ),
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


@dg.multi_asset(
    specs=list(_STATUSES.values()),
    check_specs=[
        dg.AssetCheckSpec(
            "no_open_error",
            asset=spec.key,
            description=f"Fails if any {lane} has an open error or is stale.",
        )
        for lane, spec in _STATUSES.items()
    ],
    can_subset=True,
)
def lane_status(
    context: dg.AssetExecutionContext, substrate: Workspace
) -> Iterator[Result | dg.AssetCheckResult]:
    """Show the worst verdict of each lane. An asset and its check can each be launched alone."""
    project = substrate.project()
    stopped = record_scan(project, at=None).stopped
    latest = overview(project.store, as_of(context))
    for lane, spec in _STATUSES.items():
        verdicts = [
            verdict
            for verdict in latest.verdicts
            if (lane in stopped if verdict.name == INPUTS else verdict.lane == lane)
        ]
        is_asked = dg.AssetCheckKey(spec.key, "no_open_error") in context.selected_asset_check_keys
        checks = [_no_open_error(spec, verdicts, or_stale=True)] if is_asked else []
        if spec.key in context.selected_asset_keys:
            statuses = Counter(verdict.status for verdict in verdicts)
            yield dg.MaterializeResult(
                asset_key=spec.key,
                data_version=dg.DataVersion(hash_of([(v.name, v.status) for v in verdicts])),
                check_results=checks,
                # A zero is given too, or its plot would stay at the last count.
                metadata={str(status): statuses[status] for status in STATUSES},
            )
        else:
            yield from checks


def _no_open_error(
    asset: dg.AssetSpec, verdicts: list[Verdict], *, or_stale: bool = False
) -> dg.AssetCheckResult:
    """Return the result that says who fails, and why. With `or_stale`, the stale fail too."""
    failing = [verdict for verdict in worst_first(verdicts) if verdict.unwaived.error]
    stale = [verdict for verdict in verdicts if verdict.stale and or_stale]
    unaudited = [verdict for verdict in stale if verdict.stale == NOT_AUDITED]
    description = "No open error."
    if failing:
        stopping = (prose(it.incidents[0].summary) for it in failing if it.name == INPUTS)
        description = next(stopping, f"Open errors in {_names(failing)}.")
    elif stale:
        description = (
            f"{'Not audited yet' if unaudited else 'Stale'}: {_names(unaudited or stale)}."
        )
    return dg.AssetCheckResult(
        asset_key=asset.key,
        check_name="no_open_error",
        passed=not (failing or stale),
        description=description,
        metadata={
            "errors": sum(verdict.unwaived.error for verdict in verdicts),
            "warnings": sum(verdict.unwaived.warning for verdict in verdicts),
            "new errors": sum(verdict.new.error for verdict in verdicts),
            **incident_table(named_incidents(verdicts)),
        },
    )


def _names(verdicts: list[Verdict]) -> str:
    return ", ".join(first_few([code(verdict.name) for verdict in verdicts], _PROBLEMS_NAMED))

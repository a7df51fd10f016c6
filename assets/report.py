"""The unpartitioned assets, whose checks speak for many sources and plans at once."""

from collections import Counter
from collections.abc import Iterator

import dagster as dg

from substrate_assets.tables import GROUPS, Result, column_schema, incident_table
from substrate_assets.workspace import Workspace, as_of, offer_only_what_exists
from substrate_pipeline.alerts.webhook import WebhookError
from substrate_pipeline.hashes import hash_of
from substrate_pipeline.pipeline.lanes import GRAPHS
from substrate_pipeline.pipeline.overview import SCAN_EXPECTED_EVERY, overview
from substrate_pipeline.pipeline.report import (
    REPORT_VERSION,
    AuditReport,
    publish_report,
    report_page,
    send_alerts,
)
from substrate_pipeline.pipeline.scan import last_scan
from substrate_pipeline.reports.formatting import first_few
from substrate_pipeline.reports.markdown import code, markdown_report
from substrate_pipeline.reports.selection import worst_first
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
        description=f"One row per {lane} in `audit_report`. It is red while any has an open error.",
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
    if (scan := last_scan(project.store)) and not scan.problem:
        offer_only_what_exists(context.instance, scan)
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
            _no_open_error(_SPEC, latest.verdicts),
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


@dg.multi_asset(
    specs=list(_STATUSES.values()),
    check_specs=[
        dg.AssetCheckSpec(
            "no_open_error", asset=spec.key, description=f"Fails if any {lane} has an open error."
        )
        for lane, spec in _STATUSES.items()
    ],
    can_subset=True,
)
def lane_status(context: dg.AssetExecutionContext, substrate: Workspace) -> Iterator[Result]:
    """Show the worst verdict of each lane."""
    latest = overview(substrate.project().store, as_of(context))
    for lane, spec in _STATUSES.items():
        verdicts = [verdict for verdict in latest.verdicts if verdict.lane == lane]
        if spec.key in context.selected_asset_keys:
            yield dg.MaterializeResult(
                asset_key=spec.key,
                data_version=dg.DataVersion(hash_of([(v.name, v.status) for v in verdicts])),
                check_results=[_no_open_error(spec, verdicts)],
                metadata=Counter(str(verdict.status) for verdict in verdicts),
            )


def _no_open_error(asset: dg.AssetSpec, verdicts: list[Verdict]) -> dg.AssetCheckResult:
    """Return the result that says who fails, and why."""
    failing = [verdict for verdict in worst_first(verdicts) if verdict.unwaived.error]
    names = ", ".join(first_few([code(verdict.name) for verdict in failing], _PROBLEMS_NAMED))
    return dg.AssetCheckResult(
        asset_key=asset.key,
        check_name="no_open_error",
        passed=not failing,
        description=f"Open errors in {names}." if failing else "No open error.",
        metadata={
            "errors": sum(verdict.unwaived.error for verdict in verdicts),
            "warnings": sum(verdict.unwaived.warning for verdict in verdicts),
            **incident_table(named_incidents(verdicts)),
        },
    )


def _warning(name: str, problems: list[str]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN,
        description="; ".join(problems[:_PROBLEMS_NAMED]) or None,
    )

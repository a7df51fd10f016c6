"""The unpartitioned assets, whose checks speak for many sources and plans at once."""

from collections import Counter
from collections.abc import Iterator, Sequence

import dagster as dg

from substrate_assets.partitions import offer_only_what_exists
from substrate_assets.steps import GROUPS, Result, column_schema, incident_table, problem_check
from substrate_assets.workspace import Workspace, as_of
from substrate_pipeline.alerts.webhook import WebhookError
from substrate_pipeline.base.hashes import hash_of
from substrate_pipeline.pipeline.lanes import GRAPHS, open_for_writing
from substrate_pipeline.pipeline.overview import INPUTS, NOT_AUDITED, SCAN_EXPECTED_EVERY, overview
from substrate_pipeline.pipeline.report import (
    REPORT_VERSION,
    AuditReport,
    publish_report,
    report_page,
    send_alerts,
)
from substrate_pipeline.pipeline.scan import LastScan, record_scan
from substrate_pipeline.project import Project
from substrate_pipeline.reports.formatting import first_few
from substrate_pipeline.reports.markdown import code, markdown_report, prose
from substrate_pipeline.reports.selection import worst_first
from substrate_pipeline.results.history import STATUSES, Lane
from substrate_pipeline.results.verdicts import Overview, Verdict, named_incidents

_PROBLEMS_NAMED = 10
_REPORT = dg.AssetSpec(
    AuditReport.table_name(),
    description=AuditReport.__doc__,
    deps=[graph.verdict_step.name for graph in GRAPHS.values()],
    group_name="report",
    code_version=str(REPORT_VERSION),
    kinds={"parquet"},
    freshness_policy=dg.FreshnessPolicy.time_window(fail_window=SCAN_EXPECTED_EVERY),
    metadata={"dagster/column_schema": column_schema(AuditReport)},
)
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
_CHECKS = [
    dg.AssetCheckSpec(name, asset=spec.key, description=f"Fails if {fault}.")
    for spec, name, fault in (
        (_REPORT, "no_open_error", "any source or plan has an open error"),
        (_REPORT, "nothing_is_stale", "a source has gone quiet, or a run did not end"),
        (_REPORT, "alerts_are_delivered", "the webhook did not take its alerts"),
        (_STATUSES["source"], "no_open_error", "any source has an open error or is stale"),
        (_STATUSES["plan"], "no_open_error", "any plan has an open error or is stale"),
    )
]


@dg.multi_asset(specs=[_REPORT, *_STATUSES.values()], check_specs=_CHECKS, can_subset=True)
def report_assets(
    context: dg.AssetExecutionContext, substrate: Workspace
) -> Iterator[Result | dg.AssetCheckResult]:
    """Write the report, send the alerts that are due, and show the worst verdict of each lane."""
    project, now = substrate.project(), as_of(context)
    open_for_writing(project.store)
    scan = record_scan(project, at=None)
    checked = {check.asset_key for check in context.selected_asset_check_keys}
    is_reported = _REPORT.key in context.selected_asset_keys | checked
    latest = publish_report(project, now) if is_reported else overview(project.store, now)
    # The statuses come first, so that a failure to alert does not take them along.
    for lane in _STATUSES:
        yield from _selected(context, _status(lane, latest, scan))
    if is_reported:
        offer_only_what_exists(context.instance, scan)
        yield from _selected(context, _report(project, latest))


def _selected(
    context: dg.AssetExecutionContext, result: Result
) -> Sequence[Result | dg.AssetCheckResult]:
    """Return what the run asked for of a result: an asset and each check can be launched alone."""
    asset = result.asset_key
    asked = {key.name for key in context.selected_asset_check_keys if key.asset_key == asset}
    checks = [it._replace(asset_key=asset) for it in result.check_results if it.check_name in asked]
    is_asked = asset in context.selected_asset_keys
    return [result._replace(check_results=checks)] if is_asked else checks


def _report(project: Project, latest: Overview) -> Result:
    """Send the alerts, and return the result of `audit_report`."""
    undelivered = None
    try:
        send_alerts(project, latest)
    except WebhookError as error:
        undelivered = f"The webhook failed, and the next report will try again: {error}"
    stale = [f"{verdict.name}: {verdict.stale}" for verdict in latest.verdicts if verdict.stale]
    shown = [(v.name, v.status, v.headline and v.headline.as_json()) for v in latest.verdicts]
    return dg.MaterializeResult(
        asset_key=_REPORT.key,
        data_version=dg.DataVersion(hash_of(shown)),
        check_results=[
            _no_open_error(latest.verdicts),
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
            **_REPORT.metadata,
        },
    )


def _status(lane: Lane, latest: Overview, scan: LastScan) -> Result:
    """Return the result of `source_status` or `plan_status`."""
    verdicts = [
        verdict
        for verdict in latest.verdicts
        if (lane in scan.stopped if verdict.name == INPUTS else verdict.lane == lane)
    ]
    statuses = Counter(verdict.status for verdict in verdicts)
    return dg.MaterializeResult(
        asset_key=_STATUSES[lane].key,
        data_version=dg.DataVersion(hash_of([(v.name, v.status) for v in verdicts])),
        check_results=[_no_open_error(verdicts, or_stale=True)],
        # A zero is given too, or its plot would stay at the last count.
        metadata={str(status): statuses[status] for status in STATUSES},
    )


def _no_open_error(verdicts: list[Verdict], *, or_stale: bool = False) -> dg.AssetCheckResult:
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

"""The report as one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from hashlib import sha256
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from substrate_pipeline.calls.drift import UNITS
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.reports import charts, comparison, selection, source_screen, wording
from substrate_pipeline.reports.formatting import (
    IN_BACKTICKS,
    clipped,
    counted,
    dollars,
    moment,
    percent,
    printable,
    relative,
)
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.history import Lane, NamedChange
from substrate_pipeline.results.plans import SignalDetail
from substrate_pipeline.results.verdicts import (
    Overview,
    PlanVerdict,
    SinceLastRun,
    SourceVerdict,
    Verdict,
    status_of,
)


@dataclass(frozen=True, slots=True)
class Limits:
    """How many of each thing the page shows. It says so wherever it leaves something out."""

    at_a_glance: int = 12
    incidents: int = 5
    further_incidents: int = 100
    trends: int = 3
    changes: int = 30
    causes: int = 5
    change_items: int = 10
    pairs: int = 200
    rows: int = 2000
    sources_in_full: int = 20
    plans_in_full: int = 50
    findings: int = 3000
    signals: int = 120
    versions: int = 8
    gates: int = 40
    drifts: int = 20
    attempts: int = 6
    waivers: int = 200


# These keep the page to a few megabytes.
MOST = Limits()
_DAYS_SUMMED = 7
_FEWEST_DAYS_FOR_A_TREND = 3


@dataclass(frozen=True, slots=True)
class _Section:
    """The sources or the plans that have a row, worst first."""

    lane: Lane
    rows: list[Verdict]
    in_full: set[str]
    """The names of those that open in full. The others get only their row, for lack of room."""
    left_out: int


@dataclass(frozen=True, slots=True)
class _Inline:
    """A style sheet or a script, and the hash by which the page's security policy admits it."""

    text: Markup
    hash: Markup


def html_report(overview: Overview) -> str:
    """Return the page. It loads no other file, and escapes all text from logs and plans."""
    changes = selection.gravest_first(overview.changes)
    sections = [
        _section("source", overview.sources, changes, MOST.sources_in_full),
        _section("plan", overview.plans, changes, MOST.plans_in_full),
    ]
    in_full = [it for section in sections for it in section.rows if it.name in section.in_full]
    groups = [group.findings for it in in_full for group in selection.finding_groups(it)]
    worst = selection.worst_first(verdict for section in sections for verdict in section.rows)
    anchors = {(v.lane, v.name): f"{v.lane}-{n}" for s in sections for n, v in enumerate(s.rows)}
    ui_url = overview.ui_url or ""
    return _page(
        "report.html",
        overview=overview,
        folder=overview.folder,
        changes=changes,
        tiles=_recent_tiles(overview.since_last_run) | _spend_tiles(overview),
        incidents=[incident for incident in overview.incidents if not incident.waived],
        trends=[verdict for verdict in in_full if _has_a_trend(verdict)][: MOST.trends],
        sections=[section for section in sections if section.rows],
        worst=worst,
        not_up_to_date=[verdict for verdict in worst if verdict.stale or verdict.failed],
        anchors=anchors,
        share=selection.largest_share(groups, MOST.findings),
        rules=all_rules(),
        ui_url=ui_url if ui_url.startswith(("http://", "https://")) else None,
        script=_inline("report.js"),
    )


def compare_html(result: CompareResult) -> str:
    """Return a comparison as a page of its own."""
    groups = [group.findings for group in selection.finding_groups(result)]
    share = selection.largest_share(groups, MOST.findings)
    stale = [f"Stale waiver: {wording.waiver_text(it)}" for it in result.stale_waivers]
    notes = [*comparison.not_checked_lines(result), *wording.turned_off(result.rules_off)]
    return _page(
        "compare.html",
        result=result,
        folder="",
        script=None,
        status=status_of(result.unwaived, None),
        notes=notes + stale[: MOST.waivers],
        findings=[finding for group in groups for finding in share.of(group)],
    )


def _page(template: str, **context: object) -> str:
    page = templates().get_template(template)
    return page.render(most=MOST, style=_inline("report.css"), **context)


def _section(
    lane: Lane, verdicts: Sequence[Verdict], changes: Sequence[NamedChange], most_in_full: int
) -> _Section:
    in_full = selection.worst_and_changed(verdicts, changes, most_in_full)
    worst = selection.worst_first(verdicts)
    rows = [verdict for n, verdict in enumerate(worst) if n < MOST.rows or verdict.name in in_full]
    return _Section(lane, rows, in_full, len(verdicts) - len(rows))


@cache
def templates() -> jinja2.Environment:
    """Return the page's templates. They clip and escape every value, and refuse an unknown name."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("substrate_pipeline.reports"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else clipped(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        prose=_prose,
        number="{:,}".format,
        counted=counted,
        dollars=dollars,
        clipped=clipped,
        printable=printable,
        moment=moment,
        percent=percent,
        relative=relative,
    )
    environment.globals.update(
        wording=wording,
        comparison=comparison,
        selection=selection,
        charts=charts,
        screen=source_screen,
        measured=_measured,
        not_kept=_not_kept,
    )
    return environment


def _recent_tiles(recent: SinceLastRun) -> dict[str, str]:
    counts = {
        "new findings": recent.new.error + recent.new.warning,
        "resolved": recent.resolved,
        "errors closed unresolved": recent.closed_errors,
        "calls or signals changed": recent.changed,
    }
    return {what: f"{count:,}" for what, count in counts.items()}


def _spend_tiles(overview: Overview) -> dict[str, str]:
    """Add up the last week that has calls, if any of them has a price."""
    days = [it for source in overview.sources for it in source.days if it.day <= overview.at.date()]
    last = max((it.day for it in days), default=overview.at.date())
    week = [it for it in days if last - it.day < timedelta(_DAYS_SUMMED)]
    if not (costs := [it.cost_usd for it in week if it.cost_usd is not None]):
        return {}
    unpriced = sum(it.unpriced_calls for it in week)
    but = f"; {counted(unpriced, 'call')} unpriced" if unpriced else ""
    return {
        f"spent, week to {charts.short_date(last)}{but}": dollars(sum(costs)),
        "of that wasted": dollars(sum(it.wasted_usd for it in week)),
    }


def _has_a_trend(verdict: Verdict) -> bool:
    return isinstance(verdict, SourceVerdict) and len(verdict.days) >= _FEWEST_DAYS_FOR_A_TREND


def _prose(text: str) -> Markup:
    """Escape text, and mark what it has in backticks as code. The backticks may be a user's."""
    escaped = str(escape(clipped(text)))
    return Markup(IN_BACKTICKS.sub(r"<code><i>`</i>\1<i>`</i></code>", escaped))


def _measured(measure: str, value: float) -> str:
    """Return the value of a drift measure, which is a share if it has no unit."""
    return f"{value:,.0f} {UNITS[measure]}" if measure in UNITS else percent(value)


def _not_kept(plan: PlanVerdict) -> dict[str, SignalDetail]:
    """Return by name the signals that the latest version did not keep as they were."""
    details = plan.latest.details if plan.latest else []
    return {detail.prior_name: detail for detail in details if detail.fate != "kept"}


def _inline(name: str) -> _Inline:
    text = (files("substrate_pipeline.reports") / "templates" / name).read_text(encoding="utf-8")
    content_hash = b64encode(sha256(text.encode()).digest()).decode()
    return _Inline(Markup(text), Markup(f"'sha256-{content_hash}'"))

"""The report as one self-contained HTML page, and the geometry of its chart."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from hashlib import sha256
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from substrate_pipeline.calls.drift import UNITS
from substrate_pipeline.catalog import all_rules
from substrate_pipeline.reports import comparison, selection, wording
from substrate_pipeline.reports.formatting import clipped, counted, moment, percent, relative
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.history import Lane, NamedChange
from substrate_pipeline.results.plans import SignalDetail
from substrate_pipeline.results.verdicts import (
    DayFinishes,
    Overview,
    PlanVerdict,
    Verdict,
    status_of,
)


@dataclass(frozen=True, slots=True)
class Limits:
    """How many of each thing the page shows. It says so wherever it leaves something out."""

    at_a_glance: int = 12
    incidents: int = 8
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
# From the axis up. The bad endings lie on the axis, where a change in them is easiest to see.
_ENDINGS = ("error", "length", "filtered", "other", "none", "tool_call", "stop")
_FEWEST_DAYS = 14
_MOST_DAYS = 120
_CODE = re.compile("`([^`]+)`")


@dataclass(frozen=True, slots=True)
class _Row:
    verdict: Verdict
    anchor: str
    groups: list[selection.FindingGroup] | None
    """None if the verdict gets only its one line, for lack of room."""


@dataclass(frozen=True, slots=True)
class _Section:
    """The sources or the plans, worst first."""

    lane: Lane
    rows: list[_Row]
    most_in_full: int
    left_out: int


@dataclass(frozen=True, slots=True)
class _Inline:
    """A style sheet or a script, and the hash by which the page's security policy admits it."""

    text: Markup
    hash: Markup


@dataclass(frozen=True, slots=True)
class Segment:
    """The part of a bar that stands for the calls with one ending."""

    ending: str
    top: float
    height: float


@dataclass(frozen=True, slots=True)
class Bar:
    """One day's calls, as a stacked bar that is 1 wide and up to 100 high."""

    day: date
    label: str
    segments: list[Segment]


@dataclass(frozen=True, slots=True)
class FinishChart:
    """The chart of how a source's calls ended, day by day."""

    bars: list[Bar]
    peak_calls: int
    totals: dict[str, int]


def html_report(overview: Overview) -> str:
    """Return the page. It loads no other file, and escapes all text from logs and plans."""
    changes = selection.gravest_first(overview.changes)
    sections = [
        _section("source", overview.sources, changes, MOST.sources_in_full),
        _section("plan", overview.plans, changes, MOST.plans_in_full),
    ]
    rows = [row for section in sections for row in section.rows]
    groups = [group for row in rows for group in row.groups or ()]
    worst = selection.worst_first(row.verdict for row in rows)
    ui_url = overview.ui_url or ""
    page = templates().get_template("report.html")
    return page.render(
        overview=overview,
        changes=changes,
        tiles=_tiles(overview),
        sections=[section for section in sections if section.rows],
        worst=worst,
        not_up_to_date=[verdict for verdict in worst if verdict.stale or verdict.failed],
        anchors={(row.verdict.lane, row.verdict.name): row.anchor for row in rows},
        findings_per_group=selection.fair_share(groups, MOST.findings),
        most=MOST,
        rules=all_rules(),
        ui_url=ui_url if ui_url.startswith(("http://", "https://")) else None,
        style=_inline("report.css"),
        script=_inline("report.js"),
    )


def compare_html(result: CompareResult) -> str:
    """Return a comparison as a page of its own."""
    groups = selection.finding_groups(result)
    share = selection.fair_share(groups, MOST.findings)
    stale = [f"Stale waiver: {wording.waiver_text(it)}" for it in result.stale_waivers]
    notes = [*comparison.not_checked_lines(result), *wording.turned_off(result.rules_off)]
    page = templates().get_template("compare.html")
    return page.render(
        result=result,
        status=status_of(result.unwaived, None),
        notes=notes + stale[: MOST.waivers],
        findings=[finding for group in groups for finding in group.findings[:share]],
        most=MOST,
        style=_inline("report.css"),
    )


def _section(
    lane: Lane, verdicts: Sequence[Verdict], changes: Sequence[NamedChange], most_in_full: int
) -> _Section:
    in_full = selection.worst_and_changed(verdicts, changes, most_in_full)
    rows = [
        _Row(v, f"{lane}-{index}", selection.finding_groups(v) if v.name in in_full else None)
        for index, v in enumerate(selection.worst_first(verdicts))
        if index < MOST.rows or v.name in in_full
    ]
    return _Section(lane, rows, most_in_full, len(verdicts) - len(rows))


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
        clipped=clipped,
        moment=moment,
        percent=percent,
        relative=relative,
    )
    environment.globals.update(
        wording=wording,
        comparison=comparison,
        selection=selection,
        finish_chart=finish_chart,
        measured=_measured,
        not_kept=_not_kept,
    )
    return environment


def _tiles(overview: Overview) -> dict[str, int]:
    """Count what has happened since the last scan. A finding that has gone again is not new."""
    changes = [change for change in overview.changes if change.at >= overview.scanned_at]
    came = Counter[tuple[Lane, str]]()
    for change in changes:
        came[change.lane, change.name] += change.counts.new
    return {
        "new findings": sum(
            min(came[each.lane, each.name], each.unwaived.error + each.unwaived.warning)
            for each in overview.verdicts
        ),
        "resolved": sum(change.counts.resolved for change in changes),
        "calls or signals changed": sum(change.counts.changed for change in changes),
    }


def _prose(text: str) -> Markup:
    """Escape text, and mark what it has in backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(clipped(text)))))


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


def finish_chart(days: Sequence[DayFinishes]) -> FinishChart:
    """Lay out a bar for each day, all to one scale. `days` is sorted, and not empty."""
    finishes = {day.day: day.finishes for day in days}
    peak = max(sum(counts.values()) for counts in finishes.values())
    totals = sum(map(Counter[str], finishes.values()), Counter[str]())
    bars = [_bar(day, finishes.get(day, {}), peak) for day in _axis(list(finishes))]
    return FinishChart(bars, peak, dict(totals.most_common()))


def _axis(days: list[date]) -> list[date]:
    """Return the days to draw: also those with no calls, unless they would squeeze out the rest."""
    first, last = days[0].toordinal(), days[-1].toordinal()
    if last - first >= _MOST_DAYS:
        return days
    start = max(1, min(first, last - _FEWEST_DAYS + 1))
    return [date.fromordinal(day) for day in range(start, last + 1)]


def _bar(day: date, finishes: Mapping[str, int], peak: int) -> Bar:
    segments, top = [], 100.0
    for ending in sorted(finishes, key=_ENDINGS.index):
        height = 100 * finishes[ending] / peak
        top -= height
        segments.append(Segment(ending, round(top, 2), round(height, 2)))
    counts = ", ".join(f"{calls:,} {ending}" for ending, calls in finishes.items())
    return Bar(day, f"{day}: {counts or 'no calls'}", segments)

"""The morning's report: one HTML file that needs nothing else."""

import re
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from substrate_pipeline.catalog import all_rules
from substrate_pipeline.reports import selection, wording
from substrate_pipeline.reports.findings_text import totals, waiver_text
from substrate_pipeline.reports.finish_chart import finish_chart
from substrate_pipeline.reports.terminal import counted
from substrate_pipeline.reports.verify_text import source_facts
from substrate_pipeline.reports.wording import Record

# These keep the page to a few megabytes. It says so wherever one of them leaves something out.
MOST = {
    "glance": 12,
    "changes": 30,
    "causes": 5,
    "items": 10,
    "rows": 2000,
    "sources": 20,
    "plans": 50,
    "findings": 3000,
    "signals": 120,
    "versions": 8,
    "gates": 40,
    "drifts": 20,
    "attempts": 6,
    "waivers": 200,
}
_CODE = re.compile("`([^`]+)`")


@dataclass(frozen=True, slots=True)
class _Row:
    verdict: Record
    anchor: str
    groups: list[selection.RuleGroup] | None
    """None if there is no room for more than its one line."""


def html_report(overview: Record) -> str:
    news = selection.gravest_first(overview["news"])
    lanes = {lane: _rows(lane, overview[f"{lane}s"], news) for lane in ("source", "plan")}
    rows = [row for lane in lanes.values() for row in lane]
    groups = [group for row in rows for group in row.groups or ()]
    worst = selection.worst_first(row.verdict for row in rows)
    ui_url = overview["ui_url"] or ""
    page = _templates().get_template("report.html")
    return page.render(
        overview=overview,
        news=news,
        news_counts={kind: sum(c["counts"][kind] for c in news) for kind in wording.CHANGE_KINDS},
        lanes=lanes,
        worst=worst,
        unsure=[verdict for verdict in worst if verdict["stale"] or verdict.get("failed")],
        anchors={(row.verdict["lane"], row.verdict["name"]): row.anchor for row in rows},
        findings_per_rule=selection.fair_share(groups, MOST["findings"]),
        rules=all_rules(),
        ui_url=ui_url if ui_url.startswith(("http://", "https://")) else None,
        style=_inline("report.css"),
        script=_inline("report.js"),
    )


def _rows(lane: str, verdicts: list[Record], news: list[Record]) -> list[_Row]:
    in_full = selection.worst_and_changed(verdicts, news, MOST[f"{lane}s"])
    return [
        _Row(v, f"{lane}-{index}", selection.rule_groups(v) if v["name"] in in_full else None)
        for index, v in enumerate(selection.worst_first(verdicts))
        if index < MOST["rows"] or v["name"] in in_full
    ]


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("substrate_pipeline.reports"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else wording.clipped(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(prose=_prose, number="{:,}".format, counted=counted)
    templates.globals.update(
        most=MOST,
        wording=wording,
        waiver_text=waiver_text,
        selection=selection,
        totals=totals,
        source_facts=source_facts,
        finish_chart=finish_chart,
    )
    return templates


def _prose(text: str) -> Markup:
    """Escaped, with what our messages put in backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(wording.clipped(text)))))


def _inline(name: str) -> dict[str, Markup]:
    """A style sheet or script, and the hash by which the page's policy admits it and no other."""
    text = (files("substrate_pipeline.reports") / "templates" / name).read_text(encoding="utf-8")
    digest = b64encode(sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": Markup(f"'sha256-{digest}'")}

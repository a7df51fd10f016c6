"""The report for a pull request, and one audit or one change for Dagster's pages."""

from collections import Counter
from collections.abc import Iterator, Sequence

from substrate_pipeline.reports import wording
from substrate_pipeline.reports.findings_text import totals, waiver_text
from substrate_pipeline.reports.markdown_parts import (
    LISTED_ON_A_PAGE,
    cause_lines,
    fact_lines,
    fate_table,
    folder_lines,
    gate_table,
    group_lines,
    item_line,
    more,
)
from substrate_pipeline.reports.markdown_text import code, prose, row, table, within
from substrate_pipeline.reports.selection import RuleGroup, gravest_first, rule_groups, worst_first
from substrate_pipeline.reports.wording import Record

# GitHub refuses a comment of over 65,536; the rest is for a note of what was cut.
MOST_CHARACTERS = 64_000
_ROOM_PER_PREAMBLE_PART = 8000
# Findings listed per rule, as (of errors, of the others). The first pair that fits is used.
_SHARES = ((1000, 1000), (1000, 25), (1000, 10), (1000, 5), (1000, 2), (25, 2), (5, 1), (1, 0))
_CAUSES_LISTED = 3
_MARKS = {"error": "🔴", "stale": "🟣", "warning": "🟡", "clean": "🟢"}
_CUT = "Cut to fit. The HTML and JUnit reports (`substrate report --format html`) hold more."


def markdown_report(overview: Record) -> str:
    verdicts = worst_first([*overview["sources"], *overview["plans"]])
    lines = list(_preamble(overview, verdicts))
    room = MOST_CHARACTERS - sum(len(line) + 1 for line in lines)
    grouped = [(verdict, rule_groups(verdict)) for verdict in verdicts if verdict["findings"]]
    for shares in _SHARES:
        made = (_section(*each, shares, overview["folder"]) for each in grouped)
        sections = list(within(room, made))
        if len(sections) == len(grouped):
            break
    lines += sections
    if left_out := len(grouped) - len(sections):
        lines += ["", f"The findings of {left_out:,} more sources and plans are left out."]
    if shares != _SHARES[0]:
        lines += ["", f"_{_CUT}_"]
    return "\n".join(lines) + "\n"


def plan_markdown(audit: Record, findings: Sequence[Record]) -> str:
    """A plan's latest pair of versions, with its open findings."""
    pair = audit["pairs"][-1] if audit["pairs"] else None
    lines = fact_lines(pair) if pair else ["No two readable versions to compare yet."]
    verdict = {
        "findings": findings,
        "finding_counts": Counter(finding["rule"] for finding in findings),
        "waived_counts": Counter(finding["rule"] for finding in findings if finding.get("waived")),
    }
    folder = wording.shared_folder(findings)
    lines += ["", "### Open findings", *(folder_lines(folder) if findings else ["", "None."])]
    for group in rule_groups(verdict):
        lines += group_lines(group, LISTED_ON_A_PAGE, folder)
    if pair:
        lines += [*gate_table(pair), *fate_table(pair)]
    return "\n".join(lines) + "\n"


def change_markdown(change: Record, ui_url: str | None) -> str:
    url = wording.run_url(change, ui_url)
    when = wording.moment(change["at"]) + (f", in [this run]({url})" if url else "")
    lines = [f"**Change {change['change']}**, {when}", ""]
    for side in ("before", "after"):
        lines.append(f"- **{side.title()}:** {prose(wording.headline_text(change[side]))}")
    lines += [f"- **Cause:** {cause}" for cause in cause_lines(change, LISTED_ON_A_PAGE)]
    folder = wording.shared_folder(item for kind in wording.CHANGE_KINDS for item in change[kind])
    for kind in wording.CHANGE_KINDS:
        if count := change["counts"][kind]:
            lines += ["", f"**{kind.title()} ({count:,})**", ""]
            lines += [item_line(item, folder) for item in change[kind]]
            lines += more(count - len(change[kind]))
    return "\n".join([*lines, *folder_lines(folder)]) + "\n"


def _preamble(overview: Record, verdicts: list[Record]) -> Iterator[str]:
    yield f"## {_MARKS[overview['status']]} Substrate: {wording.overall(overview)}"
    yield f"\n{wording.coverage(overview)}. As of {wording.moment(overview['at'])}."
    news, waivers = gravest_first(overview["news"]), overview["stale_waivers"]
    yield from _part("What changed", (_news(c, overview["ui_url"]) for c in news), len(news))
    header = table(("Status", "Name", "Open findings"), [])
    yield from _part("Sources and plans", map(_status, verdicts), len(verdicts), header)
    told = (f"- {prose(waiver_text(waiver))}" for waiver in waivers)
    yield from _part("Stale waivers", told, len(waivers))


def _part(title: str, lines: Iterator[str], count: int, header: Sequence[str] = ()) -> list[str]:
    kept = list(within(_ROOM_PER_PREAMBLE_PART, lines))
    cut = ["", f"… and {count - len(kept):,} more."] if len(kept) < count else []
    return ["", f"### {title}", "", *header, *kept, *cut] if count else []


def _news(change: Record, ui_url: str | None) -> str:
    line = f"- {change['lane']} {code(change['name'])}: {wording.status_change(change)}"
    line += f", at {wording.moment(change['at'])}"
    if counts := wording.change_counts(change):
        line += f"; {counts}"
    if ui_url and (url := wording.run_url(change, ui_url)):
        line += f" ([run]({url}))"
    return "\n  - ".join([line, *cause_lines(change, _CAUSES_LISTED)])


def _status(verdict: Record) -> str:
    stale = f"; stale: {prose(verdict['stale'])}" if verdict["stale"] else ""
    name = f"{verdict['lane']} {code(verdict['name'])}"
    return row([f"{_MARKS[verdict['status']]} {verdict['status']}", name, totals(verdict) + stale])


def _section(verdict: Record, groups: list[RuleGroup], shares: tuple[int, int], root: str) -> str:
    lines = ["", f"### {verdict['lane'].title()} {code(verdict['name'])}"]
    folder = wording.shared_folder(verdict["findings"])
    lines += folder_lines(wording.relative(folder, root))
    for group in groups:
        lines += group_lines(group, shares[group.state != "error"], folder)
    return "\n".join(lines)

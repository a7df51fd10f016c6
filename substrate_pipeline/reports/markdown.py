"""Markdown: the report for a pull request, and one audit or one change for Dagster's pages.

Text from a log or a plan goes through `prose` or `code`, so that it cannot become markup.
"""

import re
from collections.abc import Iterator, Sequence

from substrate_pipeline.reports import comparison, wording
from substrate_pipeline.reports.formatting import (
    LONGEST_NAME,
    LONGEST_TEXT,
    and_more,
    clipped,
    first_few,
    moment,
    percent,
    relative,
    within,
)
from substrate_pipeline.reports.selection import (
    FindingGroup,
    Share,
    finding_groups,
    gravest_first,
    largest_share,
    leading,
    state_of,
    worst_first,
)
from substrate_pipeline.results.comparison import CompareResult, Comparison
from substrate_pipeline.results.findings import FindingTotals, Incident, ListedFinding, StaleWaiver
from substrate_pipeline.results.history import Change, ChangeItem, NamedChange, Status
from substrate_pipeline.results.plans import VersionPair
from substrate_pipeline.results.verdicts import Overview, Verdict, status_of

# GitHub refuses a comment of over 65,536; the rest is for a note of what was cut.
MOST_CHARACTERS = 64_000
_ROOM_PER_OPENING_SECTION = 8000
_ROOM_PER_TABLE_ON_A_PAGE = 30_000
_MOST_FINDINGS = 3000
_CAUSES_LISTED = 3
_INCIDENTS_LISTED = 10
_PAIRS_LISTED = 30
_LISTED_ON_A_PAGE = 100
_MARKS: dict[Status, str] = {"error": "🔴", "stale": "🟣", "warning": "🟡", "clean": "🟢"}
_CUT = "Cut to fit. The HTML and JUnit reports (`substrate report --format html`) hold more."

# A bar ends a table's cell even inside code, so it is never left in any.
_CODE_OR_WORD = re.compile(r"`(?P<code>[^`|]+)`|[^\s`|]+|[`|]")
# GitHub finds mentions, links and emoji after it has undone any escapes, but not inside code.
_MENTION_OR_LINK = re.compile(r"@|://|www\.|(#|GH-)\d|:[\w+-]+:", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*\[\]~$#|]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_report(overview: Overview) -> str:
    """Return the whole report, with as many findings as fit in one comment on GitHub."""
    verdicts = worst_first(overview.verdicts)
    lines = list(_opening(overview, verdicts))
    room = MOST_CHARACTERS - sum(len(line) + 1 for line in lines)
    grouped = [(verdict, finding_groups(verdict)) for verdict in verdicts if verdict.findings]

    def sections(share: Share) -> list[str]:
        made = (_verdict_section(v, groups, share, overview.folder) for v, groups in grouped)
        return list(within(room, made))

    every_group = [group.findings for _, groups in grouped for group in groups]
    share = largest_share(every_group, _MOST_FINDINGS, lambda it: len(sections(it)) == len(grouped))
    kept = sections(share)
    lines += kept
    if left_out := len(grouped) - len(kept):
        lines += ["", f"The findings of {left_out:,} more sources and plans are left out."]
    if left_out or any(len(share.of(group)) < len(group) for group in every_group):
        lines += ["", f"_{_CUT}_"]
    return "\n".join(lines) + "\n"


def compare_markdown(result: CompareResult) -> str:
    """Return a comparison, short enough for one comment on GitHub."""
    mark = _MARKS[status_of(result.unwaived, None)]
    lines = [f"## {mark} Substrate: {wording.totals(result)}", ""]
    lines += [
        f"{code(result.old)} → {code(result.new)}. {comparison.advice_line(result)}",
        *_comparison_lines(result, "To fix first"),
    ]
    notes = [*comparison.not_checked_lines(result), *wording.turned_off(result.rules_off)]
    lines += [f"\n{prose(note)}" for note in notes]
    return "\n".join([*lines, *_waiver_section(result.stale_waivers)]) + "\n"


def _comparison_lines(compared: Comparison, incidents_title: str, folder: str = "") -> list[str]:
    lines = [f"\n{prose(line)}" for line in comparison.scope_lines(compared)]
    lines += _incident_section(incidents_title, comparison.incidents(compared), folder)
    for grid in comparison.grids(compared, _PAIRS_LISTED):
        rows = [_row([prose(clipped(cell, 2 * LONGEST_NAME)) for cell in row]) for row in grid.rows]
        lines += [
            *_section("", rows, [*map(prose, grid.header)]),
            *(f"\n{note}" for note in grid.notes),
        ]
    return lines


def plan_markdown(pair: VersionPair | None, totals: FindingTotals) -> str:
    """Return a page on a plan's latest pair of versions, if it has one, and its open findings."""
    lines = _pair_lines(pair) if pair else [wording.NO_PAIR]
    folder = wording.shared_folder(totals.findings)
    lines += ["", "### Open findings"]
    lines += _folder_lines(folder) if totals.findings else ["", "None."]
    for group in finding_groups(totals):
        lines += _group_lines(group, Share(_LISTED_ON_A_PAGE, _LISTED_ON_A_PAGE), folder)
    if pair:
        lines += [*_gate_table(pair), *_fate_table(pair)]
    return "\n".join(lines) + "\n"


def change_markdown(change: Change, ui_url: str | None) -> str:
    """Return a page on one change: the verdict before and after, its causes and its items."""
    url = wording.run_url(change, ui_url)
    when = moment(change.at) + (f", in [this run]({url})" if url else "")
    lines = [
        f"**Change {change.change}**, {when}",
        "",
        f"- **Before:** {prose(wording.headline_text(change.before))}",
        f"- **After:** {prose(wording.headline_text(change.after))}",
        *(f"- **Cause:** {cause}" for cause in _causes(change, _LISTED_ON_A_PAGE)),
    ]
    folder = wording.shared_folder(item for _, items in change.groups.values() for item in items)
    for kind, (count, items) in change.groups.items():
        if count:
            lines += ["", f"**{kind.title()} ({count:,})**", ""]
            lines += [_item_line(item, folder) for item in items]
            lines += and_more(count - len(items), "- ")
    return "\n".join([*lines, *_folder_lines(folder)]) + "\n"


def _opening(overview: Overview, verdicts: list[Verdict]) -> Iterator[str]:
    """Yield all that comes before the findings."""
    yield f"## {_MARKS[overview.status]} Substrate: {wording.overall(overview)}"
    yield f"\n{wording.coverage(overview)}. As of {moment(overview.at)}."
    yield f"\n{wording.since_last_run_line(overview.since_last_run)}"
    yield from (f"\n{prose(line)}" for line in wording.turned_off(overview.rules_off))
    yield from _incident_section("Incidents", overview.incidents, overview.folder)
    if compared := overview.comparison:
        yield f"\n### Version {code(compared.new)} against {code(compared.old)}"
        yield from _comparison_lines(compared, "In several files", overview.folder)
    changes = [_change_entry(it, overview.ui_url) for it in gravest_first(overview.changes)]
    yield from _section("What changed", changes)
    rows = [_status_row(verdict) for verdict in verdicts]
    yield from _section("Sources and plans", rows, ("Status", "Name", "Open findings"))
    yield from _waiver_section(overview.stale_waivers)


def _section(
    title: str,
    entries: Sequence[str],
    columns: Sequence[str] = (),
    *,
    room: int = _ROOM_PER_OPENING_SECTION,
    left_out: int = 0,
) -> list[str]:
    """Return the entries that fit, and count the others. With `columns` they are a table's rows."""
    if not entries:
        return []
    heading = ["", f"### {title}"] if title else []
    header = [_row(columns), _row(["---"] * len(columns))] if columns else []
    kept = list(within(room, entries))
    more = and_more(left_out + len(entries) - len(kept), "\n", ".")
    return [*heading, "", *header, *kept, *more]


def _waiver_section(waivers: list[StaleWaiver]) -> list[str]:
    return _section("Stale waivers", [f"- {prose(wording.waiver_text(it))}" for it in waivers])


def _incident_section(title: str, incidents: Sequence[Incident], folder: str) -> list[str]:
    first, rest = leading(incidents, _INCIDENTS_LISTED, _INCIDENTS_LISTED)
    return _section(title, [_incident_entry(it, folder) for it in first], left_out=len(rest))


def _incident_entry(incident: Incident, folder: str) -> str:
    where = wording.place_under(folder, incident.example)
    details = [
        prose(wording.incident_facts(incident)),
        " ".join(filter(None, (where and code(where), prose(wording.example(incident))))),
        prose(incident.advice or ""),
    ]
    owner = f"{code(name)}: " if (name := wording.owner(incident)) else ""
    new = f"**{wording.newness(incident)}** " if incident.new else ""
    head = f"- {_MARKS[incident.severity]} {new}{owner}{prose(incident.summary)}"
    return "\n  - ".join([head, *filter(None, details)])


def _change_entry(change: NamedChange, ui_url: str | None) -> str:
    line = f"- {change.lane} {code(change.name)}, at {moment(change.at)}: "
    line += wording.change_text(change)
    if ui_url and (url := wording.run_url(change, ui_url)):
        line += f" ([run]({url}))"
    return "\n  - ".join([line, *_causes(change, _CAUSES_LISTED)])


def _causes(change: Change, most: int) -> list[str]:
    return [prose(line) for line in first_few([cause.detail for cause in change.causes], most)]


def _status_row(verdict: Verdict) -> str:
    status = f"{_MARKS[verdict.status]} {verdict.status}"
    stale = f"; stale: {prose(verdict.stale)}" if verdict.stale else ""
    return _row([status, f"{verdict.lane} {code(verdict.name)}", wording.totals(verdict) + stale])


def _verdict_section(
    verdict: Verdict, groups: list[FindingGroup], share: Share, project_folder: str
) -> str:
    lines = ["", f"### {verdict.lane.title()} {code(verdict.name)}"]
    folder = wording.shared_folder(verdict.findings)
    lines += _folder_lines(relative(folder, project_folder))
    for group in groups:
        lines += _group_lines(group, share, folder)
    return "\n".join(lines)


def _group_lines(group: FindingGroup, share: Share, folder: str) -> list[str]:
    heading = ["", f"**{group.state}** {code(group.rule)} ({group.count:,})"]
    lines = []
    for finding in share.of(group.findings):
        line = f"- {_described(finding, finding.message, folder)}"
        if finding.waived:
            line += f" **Waived:** {prose(finding.waiver_reason)}"
        elif state_of(finding) != group.state:
            line += f" (only a {state_of(finding)})"
        lines.append(line)
    more = and_more(group.count - len(lines), "- ")
    return [*heading, "", *lines, *more] if lines else heading


def _item_line(item: ChangeItem, folder: str) -> str:
    rule = f"**{item.ending or item.severity}** {code(item.rule)} · " if item.rule else ""
    return f"- {rule}{_described(item, wording.item_text(item), folder)}"


def _described(item: ListedFinding | ChangeItem, message: str, folder: str) -> str:
    """Return the message, after the item's subject unless it names it, and before its place."""
    subject = "" if wording.names_subject(item, message) else f"{code(item.subject)}: "
    place = wording.place_under(folder, item)
    return subject + prose(message) + (f" ({code(place, LONGEST_TEXT)})" if place else "")


def _folder_lines(folder: str) -> list[str]:
    return ["", f"Files are in {code(folder, LONGEST_TEXT)}."] if folder else []


def _pair_lines(pair: VersionPair) -> list[str]:
    return [
        f"- **{label}:** {prose(text)}" if label else f"  - {prose(text)}"
        for label, text in wording.pair_lines(pair)
    ]


def _gate_table(pair: VersionPair) -> list[str]:
    rows = []
    for gate in pair.gates:
        names = " → ".join(map(code, wording.gate_names(gate)))
        after = percent(gate.after) + (" **failing**" if gate.failing else "")
        rows.append(_row([names, percent(gate.before), after, prose(gate.cause)]))
    columns = ("Gate", "Before", "After", "The gate…")
    return _section("Gates and their pass rates", rows, columns, room=_ROOM_PER_TABLE_ON_A_PAGE)


def _fate_table(pair: VersionPair) -> list[str]:
    rows = []
    for it in pair.details:
        if it.fate != "kept":
            successors = ", ".join(map(code, it.successors[:3]))
            rows.append(_row([code(it.prior_name), it.fate, successors, prose(it.evidence)]))
    columns = ("Signal", "Fate", "Now", "Evidence")
    return _section("Signals not kept as they were", rows, columns, room=_ROOM_PER_TABLE_ON_A_PAGE)


def _row(cells: Sequence[str]) -> str:
    """Return a row of a table. Its cells must be Markdown already."""
    return f"| {' | '.join(cells)} |"


def prose(text: object) -> str:
    """Return text as one line of Markdown, in which the only markup is code in backticks."""
    escaped = _CODE_OR_WORD.sub(_escaped, clipped(text).strip())
    return _LIST_MARKER.sub(r"\1\\", escaped)


def code(name: object, longest: int = LONGEST_NAME) -> str:
    """Return a name as inline code, or as escaped prose if it holds a backtick or a bar."""
    text = clipped(name, longest)
    return f"`{text}`" if text and "`" not in text and "|" not in text else prose(text)


def _escaped(found: re.Match[str]) -> str:
    word = found[0]
    if found["code"]:
        return word
    if word == "`":
        return "&#96;"
    if _MENTION_OR_LINK.search(word):
        return f"`{word}`"
    return _MARKUP.sub(r"\\\g<0>", word).translate(_ENTITIES)

"""Findings, causes, gates and fates as lines of Markdown."""

from collections.abc import Sequence

from substrate_pipeline.reports import wording
from substrate_pipeline.reports.markdown_text import code, prose, table
from substrate_pipeline.reports.selection import RuleGroup, state_of
from substrate_pipeline.reports.wording import Record

LISTED_ON_A_PAGE = 100


def group_lines(group: RuleGroup, listed: int, folder: str) -> list[str]:
    shown = group.findings[:listed]
    lines = ["", f"**{group.state}** {code(group.rule)} ({group.count:,})", ""]
    for finding in shown:
        line = "- " + _told(finding, finding["message"], folder)
        if finding.get("waived"):
            line += f" **Waived:** {prose(finding['waiver_reason'])}"
        elif state_of(finding) != group.state:
            line += f" (only a {state_of(finding)})"
        lines.append(line)
    return [*lines, *more(group.count - len(shown))] if shown else lines[:-1]


def item_line(item: Record, folder: str) -> str:
    """A finding, a call or a signal in a change."""
    if "rule" not in item:
        return "- " + _told(item, wording.transition(item), folder)
    return f"- **{item['severity']}** {code(item['rule'])} · {_told(item, item['message'], folder)}"


def cause_lines(change: Record, listed: int) -> list[str]:
    causes = [cause["detail"] for cause in change["causes"]]
    return [prose(cause) for cause in wording.first_few(causes, listed)]


def fact_lines(pair: Record) -> list[str]:
    return [
        f"- **{label}:** {prose(text)}" if label else f"  - {prose(text)}"
        for label, text in wording.plan_facts(pair)
    ]


def gate_table(pair: Record) -> list[str]:
    rows = [
        (
            " → ".join(map(code, wording.gate_names(gate))),
            wording.percent(gate["before"]),
            wording.percent(gate["after"]) + (" **failing**" if gate["failing"] else ""),
            prose(gate["cause"]),
        )
        for gate in pair["gates"]
    ]
    return _titled("Gates and their pass rates", ("Gate", "Before", "After", "The gate…"), rows)


def fate_table(pair: Record) -> list[str]:
    rows = [
        (
            code(detail["prior_name"]),
            detail["fate"],
            ", ".join(map(code, detail["successors"][:3])),
            prose(detail["evidence"]),
        )
        for detail in pair["details"]
        if detail["fate"] != "kept"
    ]
    return _titled("Signals not kept as they were", ("Signal", "Fate", "Now", "Evidence"), rows)


def folder_lines(folder: str) -> list[str]:
    return ["", f"Files are in {code(folder, wording.LONGEST_TEXT)}."] if folder else []


def more(left_out: int) -> list[str]:
    return [f"- … and {left_out:,} more"] if left_out > 0 else []


def _told(item: Record, message: str, folder: str) -> str:
    subject = "" if wording.names_subject(item, message) else f"{code(item['subject'])}: "
    place = wording.place_under(folder, item)
    return subject + prose(message) + (f" ({code(place, wording.LONGEST_TEXT)})" if place else "")


def _titled(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    lines = ["", f"### {title}", "", *table(header, rows[:LISTED_ON_A_PAGE])]
    if len(rows) > LISTED_ON_A_PAGE:
        lines += ["", f"… and {len(rows) - LISTED_ON_A_PAGE:,} more."]
    return lines if rows else []

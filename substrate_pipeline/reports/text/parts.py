"""Incidents, findings, tables and the closing counts, as every command prints them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from substrate_pipeline.reports import wording
from substrate_pipeline.reports.formatting import and_more, clipped, counted, listed
from substrate_pipeline.reports.selection import Share, leading, state_of
from substrate_pipeline.reports.source_screen import breakdown_rows
from substrate_pipeline.results.calls import Breakdown, VerifyResult
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.findings import FindingTotals, Incident, ListedFinding
from substrate_pipeline.results.plans import AuditResult
from substrate_pipeline.results.replay import ReplayResult
from substrate_pipeline.results.verdicts import Overview

Detail = Literal["facts", "example", "advice"]
_VALUES_SHOWN = 50
_WAIVERS_SHOWN = 3


def incident_lines(
    incidents: Sequence[Incident], most: int | None, *details: Detail
) -> Iterator[str]:
    """Yield the worst unwaived incidents, and then an empty line. Each detail adds a line."""
    first, rest = leading(incidents, most or len(incidents), most or 0)
    for number, incident in enumerate(first, 1):
        owner = f"{name}: " if (name := wording.owner(incident)) else ""
        new = f"[{wording.newness(incident)}] " if incident.new else ""
        needs_size = incident.count > 1 and "facts" not in details
        size = f" ({counted(incident.count, 'finding')})" if needs_size else ""
        yield clipped(f"{number}. {incident.severity}: {owner}{new}{incident.summary}{size}")
        texts = {
            "facts": wording.incident_facts(incident),
            "example": f"{wording.place(incident.example)} {wording.example(incident)}".strip(),
            "advice": incident.advice,
        }
        yield from (f"   {clipped(texts[detail])}" for detail in details if texts[detail])
    if rest:
        new_errors = {"with new errors": sum(bool(incident.new_errors) for incident in rest)}
        yield f"… and {counted(len(rest), 'more incident')}{listed(new_errors, ', ')}"
    if first:
        yield ""


def check_lines(totals: FindingTotals, share: Share | None) -> Iterator[str]:
    """Yield each check that raised a finding, with its count and its share of them, or all."""
    by_rule = defaultdict[str, list[ListedFinding]](list)
    for finding in totals.findings:
        by_rule[finding.rule].append(finding)
    for rule, findings in by_rule.items():
        count, waived = totals.finding_counts[rule], totals.waived_counts.get(rule)
        severity = findings[0].severity
        yield f"{severity} {rule}: {count:,}" + (f" ({waived:,} waived)" if waived else "")
        shown = share.of(findings) if share else findings
        for finding in shown:
            # Many findings share one remedy, which is shown once, after all of them.
            message = finding.brief if finding.remedy and finding.brief else finding.message
            subject = "" if wording.names_subject(finding, message) else f"[{finding.subject}]"
            mark = "" if state_of(finding) == severity else f"({state_of(finding)})"
            yield "  " + _spaced(wording.place(finding), subject, message, mark)
        yield from and_more(count - len(shown), "  ", " (--verbose)" if share else "")


def finding_line(finding: ListedFinding) -> str:
    """Return a finding as a line that stands alone, with all that a waiver needs to name."""
    what = state_of(finding), finding.rule, wording.place(finding), f"[{finding.subject}]"
    return _spaced(*what, finding.message, "(new)" if finding.new else "")


def _spaced(*parts: str) -> str:
    return " ".join(filter(None, parts))


def labelled_lines(lines: Iterator[tuple[str, str]]) -> Iterator[str]:
    """Return each text after its label, in a column of its own."""
    return (f"{label:<12}{text}" for label, text in lines)


def breakdown_lines(by: Mapping[str, Breakdown], most: int = _VALUES_SHOWN) -> Iterator[str]:
    """Yield a table with a row for each value."""
    yield from table_lines(breakdown_rows(by, most))
    yield from and_more(len(by) - most, after=" (--json)")


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield rows that each have a name and then figures, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()


def closing_lines(
    result: VerifyResult | ReplayResult | AuditResult | CompareResult | Overview,
) -> Iterator[str]:
    """Yield the checks that are off, the first stale waivers, and then the counts of findings."""
    yield from wording.turned_off(result.rules_off)
    stale = result.stale_waivers
    yield from (f"stale waiver: {wording.waiver_text(it)}" for it in stale[:_WAIVERS_SHOWN])
    if len(stale) > _WAIVERS_SHOWN:
        yield f"… and {counted(len(stale) - _WAIVERS_SHOWN, 'more stale waiver')} (--json)"
    yield wording.totals(result) + "."

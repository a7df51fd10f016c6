"""Incidents, breakdowns and other tables, as every command prints them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from substrate_pipeline.reports.formatting import clipped, counted, dollars, listed
from substrate_pipeline.reports.selection import leading
from substrate_pipeline.reports.wording import incident_facts, marked, place
from substrate_pipeline.results.calls import Breakdown
from substrate_pipeline.results.findings import Incident
from substrate_pipeline.results.verdicts import NamedIncident

Part = Literal["facts", "example", "advice"]
_VALUES_SHOWN, _WIDEST_VALUE = 20, 40


def incident_lines(
    incidents: Sequence[Incident],
    most: int | None,
    *,
    parts: Sequence[Part] = ("facts", "example", "advice"),
) -> Iterator[str]:
    """Yield the worst unwaived incidents, and then an empty line. Each of `parts` adds a line."""
    unwaived = [incident for incident in incidents if not incident.waived]
    first, rest = leading(unwaived, most, most) if most else (unwaived, [])
    for number, incident in enumerate(first, 1):
        owner = f"{incident.name}: " if isinstance(incident, NamedIncident) else ""
        size = (
            f" ({counted(incident.count, 'finding')})"
            if incident.count > 1 and "facts" not in parts
            else ""
        )
        yield clipped(f"{number}. {incident.severity}: {owner}{marked(incident)}{size}")
        example = incident.example
        message = "" if example.message in incident.summary else example.message
        details = {
            "facts": incident_facts(incident),
            "example": f"{place(example)} {message}".strip(),
            "advice": incident.advice,
        }
        yield from (f"   {clipped(details[part])}" for part in parts if details[part])
    if rest:
        new = {"with new errors": sum(bool(incident.new_errors) for incident in rest)}
        yield f"… and {counted(len(rest), 'more incident')}{listed(new, ', ')}"
    yield from [""] if unwaived else []


def breakdown_lines(by: Mapping[str, Breakdown]) -> Iterator[str]:
    """Yield a table with a row for each model or value of a tag."""
    rows = [["", "calls", "failed", "tokens in", "tokens out", "latency", "cost"]]
    for value, it in list(by.items())[:_VALUES_SHOWN]:
        counts = (f"{n:,}" for n in (it.calls, it.failed, it.input_tokens, it.output_tokens))
        latency = "" if it.typical_latency_ms is None else f"{it.typical_latency_ms:,} ms"
        cost = dollars(it.cost_usd) + " and unpriced" * bool(it.unpriced_calls)
        cost = "unpriced" if it.unpriced_calls and not it.cost_usd else cost
        rows.append([clipped(value, _WIDEST_VALUE), *counts, latency, cost])
    yield from table_lines(rows)
    if len(by) > _VALUES_SHOWN:
        yield f"… and {len(by) - _VALUES_SHOWN:,} more (--json)"


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield rows that each have a name and then figures, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()

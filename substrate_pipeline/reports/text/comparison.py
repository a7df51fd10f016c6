"""What `substrate compare` prints: the measures, a row for each pair, and what to fix first."""

from collections.abc import Iterator

from substrate_pipeline.reports import comparison
from substrate_pipeline.reports.formatting import clipped, counted, printable
from substrate_pipeline.reports.selection import state_of
from substrate_pipeline.reports.text.closing import closing_lines
from substrate_pipeline.reports.wording import place
from substrate_pipeline.results.comparison import CompareResult
from substrate_pipeline.results.findings import Incident

_ROWS_SHOWN, _HARMLESS_SHOWN, _WIDEST_NAME = 20, 3, 48


def compare_lines(result: CompareResult, *, verbose: bool) -> list[str]:
    """Return about a screen of lines, or with `verbose` every pair and difference."""
    lines = [f"{result.old} → {result.new}", *comparison.scope_lines(result), ""]
    for grid in comparison.grids(result, None if verbose else _ROWS_SHOWN):
        lines += [*_grid_lines(grid), ""]
    incidents = [incident for incident in result.incidents if not incident.waived]
    shown = incidents[: None if verbose else comparison.INCIDENTS_SHOWN]
    for number, incident in enumerate(shown, 1):
        lines += _incident_lines(number, incident)
    if len(shown) < len(incidents):
        lines.append(f"… and {counted(len(incidents) - len(shown), 'more incident')}")
    lines += [""] * bool(shown)
    for pair in result.pairs if verbose else ():
        lines += (f"{place(f)}: {state_of(f)} {f.rule}: {f.message}" for f in pair.findings)
    harmless = comparison.harmless(result)
    if verbose or (len(result.pairs) == 1 and len(harmless) <= _HARMLESS_SHOWN):
        lines += (f"{place(it)}: {it.kind} `{it.path}`" for it in harmless)
        harmless = []
    lines += comparison.not_checked_lines(result, None if verbose else 3)
    if not verbose and (harmless or sum(result.finding_counts.values()) > len(shown)):
        lines.append("--verbose lists everything.")
    return [*map(printable, lines), comparison.advice_line(result), *closing_lines(result)]


def _grid_lines(grid: comparison.Grid) -> Iterator[str]:
    rows = [[_shortened(name), *cells] for name, *cells in (grid.header, *grid.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
    if grid.left_out:
        yield f"({grid.left_out:,} that lost less have no row)"


def _shortened(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _WIDEST_NAME else f"…{text[1 - _WIDEST_NAME :]}"


def _incident_lines(number: int, incident: Incident) -> Iterator[str]:
    example = incident.example
    size = f" ({counted(incident.count, 'finding')})" * (incident.count > 1)
    yield clipped(f"{number}. {incident.severity}: {incident.summary}{size}")
    message = "" if example.message in incident.summary else example.message
    yield f"   {clipped(f'{place(example)} {message}'.strip(), 200)}"

"""What `substrate compare` prints: the measures, a row for each pair, and what to fix first."""

from collections.abc import Iterator

from substrate_pipeline.reports import comparison
from substrate_pipeline.reports.formatting import printable
from substrate_pipeline.reports.selection import state_of
from substrate_pipeline.reports.text.closing import closing_lines
from substrate_pipeline.reports.text.incidents import incident_lines, table_lines
from substrate_pipeline.reports.wording import place
from substrate_pipeline.results.comparison import CompareResult

_ROWS_SHOWN, _HARMLESS_SHOWN, _WIDEST_NAME = 20, 3, 48


def compare_lines(result: CompareResult, *, verbose: bool) -> list[str]:
    """Return about a screen of lines, or with `verbose` every pair and difference."""
    lines = [f"{result.old} → {result.new}", *comparison.scope_lines(result), ""]
    for grid in comparison.grids(result, None if verbose else _ROWS_SHOWN):
        lines += [*_grid_lines(grid), ""]
    most = None if verbose else comparison.INCIDENTS_SHOWN
    lines += incident_lines(result.incidents, most, parts=["example"])
    shown = [incident for incident in result.incidents if not incident.waived][:most]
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
    yield from table_lines(rows)
    if grid.left_out:
        yield f"({grid.left_out:,} that lost less have no row)"


def _shortened(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _WIDEST_NAME else f"…{text[1 - _WIDEST_NAME :]}"

"""What `substrate compare` prints: the measures, a row for each pair, and what to fix first."""

from collections.abc import Iterator

from substrate_pipeline.reports import comparison
from substrate_pipeline.reports.formatting import clipped, printable
from substrate_pipeline.reports.text import parts
from substrate_pipeline.reports.wording import place
from substrate_pipeline.results.comparison import CompareResult

_INCIDENTS_SHOWN, _ROWS_SHOWN, _HARMLESS_SHOWN, _WIDEST_NAME = 10, 20, 3, 48
_HARMLESS = ("added", "reworded")
"""The kinds of difference that raise no finding."""


def compare_lines(result: CompareResult, *, verbose: bool) -> Iterator[str]:
    """Yield about a screen of lines, or with `verbose` every pair and difference."""
    yield from (f"{result.old} → {result.new}", *comparison.scope_lines(result), "")
    for grid in comparison.grids(result, None if verbose else _ROWS_SHOWN):
        rows = [[_shortened(name), *cells] for name, *cells in (grid.header, *grid.rows)]
        lines = parts.table_lines([row[:-1] for row in rows] if grid.ends_in_words else rows)
        if grid.ends_in_words:
            lines = _with_words(list(lines), [row[-1] for row in rows])
        yield from (*lines, *grid.notes, "")
    incidents = comparison.incidents(result)
    yield from parts.incident_lines(incidents, None if verbose else _INCIDENTS_SHOWN, "example")
    if verbose:
        paired = (finding for pair in result.pairs for finding in pair.findings)
        yield from map(parts.finding_line, [*paired, *result.unpaired])
    harmless = [it for pair in result.pairs for it in pair.differences if it.kind in _HARMLESS]
    lists_harmless = verbose or (len(result.pairs) == 1 and len(harmless) <= _HARMLESS_SHOWN)
    if lists_harmless:
        yield from (f"{place(it)}: {it.kind} `{it.path}`" for it in harmless)
    yield from comparison.not_checked_lines(result, None if verbose else 3)
    examples = min(sum(not incident.waived for incident in result.incidents), _INCIDENTS_SHOWN)
    hides_findings = not verbose and sum(result.finding_counts.values()) > examples
    if hides_findings or (harmless and not lists_harmless):
        yield "--verbose lists everything."
    yield comparison.advice_line(result)
    yield from parts.closing_lines(result)


def _with_words(lines: list[str], words: list[str]) -> Iterator[str]:
    width = max(map(len, lines))
    return (
        f"{line:<{width}}  {clipped(it)}".rstrip() for line, it in zip(lines, words, strict=True)
    )


def _shortened(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _WIDEST_NAME else f"…{text[1 - _WIDEST_NAME :]}"

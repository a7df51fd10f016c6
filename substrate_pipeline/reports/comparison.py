"""The words and tables of a comparison, which every format shows alike."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from substrate_pipeline.reports import fields
from substrate_pipeline.reports.formatting import counted
from substrate_pipeline.results.comparison import (
    BatchMeasure,
    CompareResult,
    Comparison,
    PairTally,
    TableChange,
)
from substrate_pipeline.results.findings import Incident

_NAMES_SHOWN = 5
_BY_CHANCE = 0.05
_HEADINGS = {
    "prior_total": "prior",
    "preserved_by_id": "by id",
    "preserved_by_output_name": "by output",
    "preserved_as_formula_dependency": "as input",
    "explained_drop": "explained",
    "likely_renamed": "renamed?",
    "absent_unexplained": "absent",
}
_NOUNS = {"planexe": "plan", "generic": "file", "table": "table"}
_TABLES_IN_FULL = 5
_GRAVE = ("lost", "emptied", "absent_unexplained")


class Grid(NamedTuple):
    """A table whose rows each have a name and then figures."""

    header: list[str]
    rows: list[list[str]]
    left_out: int = 0
    ends_in_words: bool = False
    """Whether the last column has words rather than figures."""

    @property
    def notes(self) -> list[str]:
        """A line that counts the rows that were left out, if any were."""
        return [f"({self.left_out:,} that lost less have no row)"] if self.left_out else []


def advice_line(result: CompareResult) -> str:
    """Return whether to ship the new version, as one sentence."""
    errors, warnings = result.unwaived.error, result.unwaived.warning
    if errors:
        return f"Do not ship it yet: repair or waive {counted(errors, 'error')} first."
    if warnings:
        return f"Review {counted(warnings, 'warning')} before you ship it; there is no error."
    if any(pair.not_checked for pair in result.pairs):
        return "Nothing was found against shipping it, but some things were not checked."
    return "Nothing was found against shipping it."


def incidents(comparison: Comparison) -> list[Incident]:
    """Return the incidents. A table's example loses the start that only repeats the summary."""

    def shortened(it: Incident) -> Incident:
        rows = it.example.message.removeprefix(f"{it.summary}: ")
        return it.model_copy(update={"example": it.example.model_copy(update={"message": rows})})

    has_tables = any(pair.table for pair in comparison.pairs)
    return list(map(shortened, comparison.incidents)) if has_tables else comparison.incidents


def scope_lines(comparison: Comparison) -> Iterator[str]:
    """Yield how much was compared, what only one version has, and how many sources changed."""
    profiles = Counter(pair.profile for pair in comparison.pairs)
    counts = {noun: profiles[profile] for profile, noun in _NOUNS.items()}
    compared = " and ".join(counted(n, noun) for noun, n in counts.items() if n) or "nothing"
    line = f"Compared {compared}"
    if sourced := sum(pair.source_changed is not None for pair in comparison.pairs):
        line += f"; {comparison.sources_changed:,} of {counted(sourced, 'source')} changed"
    yield f"{line}."
    for name, table in tables_in(comparison):
        yield from (f"`{name}`: " * bool(name) + line for line in fields.table_lines(table))
    if within := sum(pair.within_noise or 0 for pair in comparison.pairs):
        yield f"Within noise: {counted(within, 'finding')} of kinds that a rerun raises as often."
    if reworded := sum(it.summary.get("reworded", 0) for it in comparison.pairs if not it.table):
        yield f"{counted(reworded, 'text')} reworded, meaning not checked."
    for label, names in (("Missing", comparison.missing), ("New", comparison.added)):
        if names:
            more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
            yield f"{label}: {', '.join(f'`{name}`' for name in names[:_NAMES_SHOWN])}{more}"


def tables_in(comparison: Comparison) -> list[tuple[str, TableChange]]:
    """Return the tables that are shown field by field, each with its name if there are others."""
    tables = [
        (it.name * (len(comparison.pairs) > 1), it.table) for it in comparison.pairs if it.table
    ]
    tables.sort(key=lambda it: -sum(bool(field.patterns) for field in it[1].fields.values()))
    return tables[:_TABLES_IN_FULL]


def field_charts(table: TableChange) -> list[fields.Chart]:
    """Return each changed field of a table with its bars."""
    return fields.charts(table)


def grids(comparison: Comparison, most_rows: int | None) -> list[Grid]:
    """Return the table of measures, and one of pairs for each profile. Rows that lost most stay."""
    is_batch = len(comparison.pairs) > 1
    header = ["Measure", "before", "after"] + ["better in", "worse in", "beyond chance"] * is_batch
    rows = [
        [name.replace("_", " "), *_measure_cells(measure)][: len(header)]
        for name, measure in comparison.measures.items()
    ]
    found = []
    for name, table in tables_in(comparison):
        heading, *lines = fields.field_rows(table, name)
        left_out = len(lines) - len(lines[:most_rows])
        found += [Grid(heading, lines[:most_rows], left_out, ends_in_words=True)] * bool(lines)
    found += [Grid(header, rows)] * bool(rows)
    by_profile: dict[str, list[PairTally]] = {}
    for pair in comparison.pairs:
        if pair.summary and (is_batch or not pair.table):
            by_profile.setdefault(pair.profile, []).append(pair)
    for profile, pairs in by_profile.items():
        columns = list(pairs[0].summary)
        shown = sorted(sorted(pairs, key=_gravest)[:most_rows], key=lambda pair: pair.name)
        rows = [[pair.name, *(f"{pair.summary[it]:,}" for it in columns)] for pair in shown]
        if len(pairs) > 1:
            rows.append(["all", *(f"{sum(p.summary[it] for p in pairs):,}" for it in columns)])
        title = "Plan, by name" if profile == "planexe" else _NOUNS[profile].title()
        header = [title, *(_HEADINGS.get(column, column) for column in columns)]
        found.append(Grid(header, rows, len(pairs) - len(shown)))
    return found


def not_checked_lines(result: CompareResult, most: int | None = 4) -> Iterator[str]:
    """Yield each thing that was not checked once, with the number of pairs that it holds for."""
    notes = Counter(note for pair in result.pairs for note in pair.not_checked)
    for note, count in notes.most_common(most):
        share = f", in {count:,} of {len(result.pairs):,}" * (len(result.pairs) > 1)
        yield f"Not checked: {note}{share}"
    if most and len(notes) > most:
        yield f"Not checked: {len(notes) - most:,} more things"


def _measure_cells(measure: BatchMeasure) -> list[str]:
    counts = (measure.before, measure.after, measure.better, measure.worse)
    p_value = "p < 0.001" if measure.p_value < 0.001 else f"p = {measure.p_value:.2g}"
    chance = "cannot tell"
    if measure.p_value < _BY_CHANCE:
        chance = "better" if measure.better > measure.worse else "worse"
    has_moved = measure.better or measure.worse
    return [*(f"{count:,}" for count in counts), f"{chance} ({p_value})" if has_moved else ""]


def _gravest(pair: PairTally) -> tuple[int, int]:
    return -sum(pair.summary.get(it, 0) for it in _GRAVE), -sum(pair.summary.values())

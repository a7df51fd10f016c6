"""The words, rows and bars of a table's fields, which every format shows alike."""

from collections.abc import Iterator
from typing import NamedTuple

from substrate_pipeline.reports.formatting import LONGEST_NAME, clipped, counted, listed
from substrate_pipeline.results.comparison import FieldChange, FieldPattern, FieldTruth, TableChange

_STATES = {
    "within_noise": "within noise",
    "better": "closer to the truth",
    "reworded": "reworded",
    "filled": "filled",
    "added": "a new field",
    "untested": "too few to tell",
}
_NAMES_SHOWN, _CHARTS_SHOWN = 8, 24
_BY_CHANCE = 0.05


class Bar(NamedTuple):
    """One bar of a field's chart."""

    label: str
    figure: str
    share: float
    """Its length, from 0 to 1."""
    tone: str


class Chart(NamedTuple):
    """One changed field. Its bars have one scale."""

    name: str
    remark: str
    bars: list[Bar]
    examples: dict[str, list[str]]
    """Some rows, under what happened to them."""


def table_lines(table: TableChange) -> Iterator[str]:
    """Yield how the rows were paired, and which fields changed only as a rerun does."""
    rows, key = table.rows, " and ".join(f"`{name}`" for name in table.key) or "position"
    others = rows.model_dump(include={"missing", "added", "repeated", "unreadable"})
    noise = f", against {counted(table.noise_runs, 'noise run')}" * bool(table.noise_runs)
    yield f"{counted(rows.paired, 'row')} paired by {key}{noise}{listed(others, '; ')}."
    if quiet := [f"`{name}`" for name, it in table.fields.items() if it.state == "within_noise"]:
        more = f" and {len(quiet) - _NAMES_SHOWN:,} more" * (len(quiet) > _NAMES_SHOWN)
        yield f"Within noise: {', '.join(quiet[:_NAMES_SHOWN])}{more}."


def field_rows(table: TableChange, name: str) -> list[list[str]]:
    """Return a header, and then a row for each field. Those with a finding come first."""
    has_truth = any(field.truth for field in table.fields.values())
    header = [f"Field of {name}" if name else "Field", "filled before", "after", "changed"]
    rows = [header + ["noise"] * bool(table.noise_runs) + ["fixed", "broken"] * has_truth + ["how"]]
    for title, it in _gravest_first(table):
        cells = [_figure(count) for count in (it.filled_before, it.filled_after, it.changed)]
        cells += [_figure(it.noise)] * bool(table.noise_runs)
        scores = (it.truth.fixed, it.truth.broken) if it.truth else (None, None)
        rows.append([title, *cells, *map(_figure, scores * has_truth), how(it)])
    return rows


def how(field: FieldChange) -> str:
    """Return what happened to a field, in a few words."""
    said = [f"renamed to `{field.new_name}`"] if field.new_name else []
    said += [f"{it.how.removeprefix('was ')} in {it.rows:,}" for it in field.patterns]
    said += filter(None, [_STATES.get(field.state), _by_the_truth(field.truth)])
    return "; ".join(said)


def charts(table: TableChange) -> list[Chart]:
    """Return a chart for each changed field, those with a finding first."""
    changed = [it for it in _gravest_first(table) if it[1].changed and it[1].state != "added"]
    return [
        Chart(name, _STATES.get(it.state, ""), _bars(it, table), dict(map(_examples, it.patterns)))
        for name, it in changed[:_CHARTS_SHOWN]
    ]


def _examples(found: FieldPattern) -> tuple[str, list[str]]:
    lines = []
    for row in found.examples:
        cells = " → ".join(clipped(it or "empty", LONGEST_NAME) for it in (row.before, row.after))
        key = f" ({clipped(row.key, LONGEST_NAME)})" if row.key else ""
        lines.append(f"Line {row.line}{key}" + f": {cells}" * bool(row.before or row.after))
    return ", ".join(filter(None, (f"It {found.how}", found.where))), lines


def _bars(field: FieldChange, table: TableChange) -> list[Bar]:
    counts = [("changed", field.changed, "renamed"), ("… in a rerun", field.noise, "kept")]
    for it in field.patterns:
        if it.pattern not in ("changed", "broken"):
            label = it.pattern.replace("_", " ")
            counts += [(label, it.rows, it.severity), ("… in a rerun", it.noise, "kept")]
    if field.truth:
        counts += [("fixed", field.truth.fixed, "clean"), ("broken", field.truth.broken, "error")]
    longest = max(count or 0 for _, count, _ in counts)
    return [
        Bar(label, f"{_figure(count)} ({count / table.rows.paired:.1%})", count / longest, tone)
        for label, count, tone in counts
        if count is not None
    ]


def _gravest_first(table: TableChange) -> list[tuple[str, FieldChange]]:
    def rank(field: FieldChange) -> tuple[str, bool]:
        return min((it.severity for it in field.patterns), default="~"), not field.changed

    return sorted(table.fields.items(), key=lambda it: rank(it[1]))


def _by_the_truth(truth: FieldTruth | None) -> str:
    if not truth or not (truth.fixed or truth.broken):
        return ""
    p_value = "p < 0.001" if truth.p_value < 0.001 else f"p = {truth.p_value:.2g}"
    chance = p_value if truth.p_value < _BY_CHANCE else f"may be chance, {p_value}"
    return f"right {truth.before:,} → {truth.after:,} of {truth.cells:,} ({chance})"


def _figure(count: float | None) -> str:
    return "" if count is None else f"{round(count, 1):,.10g}"

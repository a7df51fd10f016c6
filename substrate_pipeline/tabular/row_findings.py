"""The findings about whole rows: missing, added, repeated and unreadable ones."""

from collections.abc import Iterator

import polars as pl

from substrate_pipeline.comparing.chance import PairedCounts
from substrate_pipeline.comparing.document import ROOT
from substrate_pipeline.findings.finding import Finding, Rule
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED
from substrate_pipeline.results.comparison import RowCounts
from substrate_pipeline.tabular.describing import EXAMPLES, Describer, cell_text, lines_text
from substrate_pipeline.tabular.keys import Keyed
from substrate_pipeline.tabular.pairs import Pairs
from substrate_pipeline.tabular.rules import (
    ROWS_ADDED,
    ROWS_MISSING,
    ROWS_REPEATED,
    ROWS_UNREADABLE,
)

_LEAST_OF_A_WHOLE_RUN = 0.9


def row_counts(pairs: Pairs) -> RowCounts:
    """Return what became of the rows."""
    return RowCounts(
        before=pairs.old.table.height,
        after=pairs.new.table.height,
        paired=pairs.height,
        missing=len(pairs.missing),
        added=len(pairs.added),
        repeated=len(pairs.new.repeated),
        unreadable=len(pairs.new.table.rejects) + len(pairs.new.keyless),
    )


def missing_rows_test(pairs: Pairs) -> PairedCounts | None:
    """Count the missing rows against those that noise runs drop too, if they drop any.

    A noise run that lacks many rows was made of a sample, and says nothing of this.
    """
    keys = pairs.old.keys(pairs.old.rows)
    lacking = [run.find(keys).is_null() for run in pairs.noise] if len(pairs.missing) else []
    lacking = [it for it in lacking if it.sum() <= (1 - _LEAST_OF_A_WHOLE_RUN) * len(keys)]
    if not any(it.any() for it in lacking):
        return None
    in_new = pairs.new.find(keys).is_null()
    chance = pl.select(pl.mean_horizontal(in_new, *lacking)).to_series()
    is_open = (chance > 0) & (chance < 1)
    return PairedCounts(
        int(is_open.sum()), int((in_new & is_open).sum()), float(chance.filter(is_open).sum())
    )


def row_findings(pairs: Pairs, describer: Describer, *, drops_are_noise: bool) -> Iterator[Finding]:
    """Yield the findings about rows. Their subject is the key."""
    subject, old, new = ", ".join(pairs.key) or ROOT, pairs.old, pairs.new

    def finding(rule: Rule, side: Keyed, rows: pl.Series, what: str, **details: str) -> Finding:
        first = rows.head(EXAMPLES)
        lines = side.table.lines[first].to_list()
        keys = ", ".join(cell_text(key) for row in first if (key := describer.key(side.table, row)))
        cause = f"{len(rows):,} {'row is' if len(rows) == 1 else 'rows are'} {what}"
        message = f"{cause}: {lines_text(lines, len(rows))}" + f" (`{subject}` {keys})" * bool(keys)
        return rule.finding(
            subject, message, file=side.table.file, line=lines[0], cause=cause, **details
        )

    if not pairs.height:
        message = "the two versions have no row in common"
        yield NOTHING_CHECKED.finding(ROOT, message, file=new.table.file)
    if len(pairs.missing):
        what = "missing from the new version" + ", as in a rerun" * drops_are_noise
        severity = "warning" if drops_are_noise else "error"
        yield finding(ROWS_MISSING, old, pairs.missing, what, severity=severity)
    if len(pairs.added):
        yield finding(ROWS_ADDED, new, pairs.added, "new")
    for side, version in ((new, "new"), (old, "old")):
        if len(side.repeated):
            yield finding(ROWS_REPEATED, side, side.repeated, f"repeated in the {version} version")
        yield from unreadable_rows(side, subject, f"the {version} version")


def unreadable_rows(side: Keyed, subject: str, name: str) -> Iterator[Finding]:
    """Yield one finding for the lines of a table that are no row, or have no key."""
    table, keyless = side.table, side.table.lines[side.keyless.head(EXAMPLES)]
    if count := len(table.rejects) + len(side.keyless):
        first = sorted([*table.rejects, *((it, f"no `{subject}`") for it in keyless)])[:EXAMPLES]
        cause = f"{count:,} {'line' if count == 1 else 'lines'} of {name} could not be used"
        reasons = "; ".join(f"line {line}: {reason}" for line, reason in first)
        yield ROWS_UNREADABLE.finding(
            subject, f"{cause}: {reasons}", file=table.file, line=first[0][0], cause=cause
        )

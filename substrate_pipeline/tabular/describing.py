"""Puts a field's change into words and examples. No secret is shown, and for the store no cell."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import polars as pl

from substrate_pipeline.comparing.findings import shown, side_by_side
from substrate_pipeline.comparing.secrets import CellSeals
from substrate_pipeline.comparing.values import Number
from substrate_pipeline.findings.concentration import Traffic, concentration
from substrate_pipeline.results.comparison import FieldPattern, RowExample
from substrate_pipeline.tabular import patterns
from substrate_pipeline.tabular.cells import Role, is_filled
from substrate_pipeline.tabular.fields import Change, Field
from substrate_pipeline.tabular.pairs import Pairs
from substrate_pipeline.tabular.table import Table, row_numbers, spread

EXAMPLES = 3
_LONGEST_KEPT = 300
_ROWS_SAMPLED = 20_000


class Describer:
    """Describes the changes of one pair of tables. If `is_private`, it gives only their lines."""

    def __init__(self, pairs: Pairs, *, is_private: bool) -> None:
        self._pairs, self.is_private, self._seals = pairs, is_private, CellSeals()

    def pattern(self, field: Field, change: Change) -> FieldPattern:
        """Return a change as results give it."""
        return FieldPattern(
            pattern=change.pattern.name,
            how=self._how(field, change),
            severity=change.severity,
            rows=len(change.rows),
            noise=change.in_noise,
            p_value=change.p_value,
            where=self._where(field, change),
            examples=[self.example(field.name, pair) for pair in change.rows.head(EXAMPLES)],
        )

    def example(self, name: str, pair: int) -> RowExample:
        """Return one pair's cells, with their lines."""
        pairs = self._pairs
        old, new, was, now = (
            pairs.old.table,
            pairs.new.table,
            pairs.old_rows[pair],
            pairs.new_rows[pair],
        )
        lines = {"line": new.lines[now], "old_line": old.lines[was]}
        if self.is_private:
            return RowExample(**lines)
        before, after = (
            self._cell(old, name, was),
            self._cell(new, pairs.renamed.get(name, name), now),
        )
        return RowExample(**lines, key=self.key(old, was), before=before, after=after)

    def key(self, table: Table, row: int) -> str | None:
        """Return a row's key, if it has one that may be shown."""
        if self.is_private:
            return None
        return ", ".join(self._cell(table, name, row) or "" for name in self._pairs.key) or None

    def _cell(self, table: Table, name: str, row: int) -> str | None:
        # A secret that another field of the row marks as one may stand in this cell too.
        for other, column in table.columns.items():
            if other != name and CellSeals.may_name_one(other):
                self._seals.cell(other, column.text(row) or "")
        text = table.column(name).text(row)
        return self._seals.cell(name, text)[:_LONGEST_KEPT] if text else None

    def _how(self, field: Field, change: Change) -> str:
        pattern, details = change.pattern, change.details
        if pattern is patterns.EMPTIED and not self._pairs.new.table.has(field.name):
            return "is gone, and had a value"
        if pattern.private_words and self.is_private:
            return pattern.private_words
        if pattern is patterns.SCALED:
            details = [f"{float(factor):,.12f}".rstrip("0").rstrip(".") for factor in details]
        elif pattern.private_words:
            details = self._values(field, change)
        more = f" and {len(details) - EXAMPLES:,} more" * (len(details) > EXAMPLES)
        return pattern.words.format(", ".join(details[:EXAMPLES]) + more)

    def _values(self, field: Field, change: Change) -> list[str]:
        """Return the values that a change's cells took, commonest first, as the file has them."""
        has_two = change.pattern is patterns.RELABELLED
        moved = field.moves.filter(pl.col("row").is_in(change.rows.implode()))
        groups = moved.group_by(["now_meaning", "was_meaning"][: 1 + has_two])
        firsts = groups.agg(pl.len(), pl.col("row").min()).sort(-pl.col("len").cast(int), "row")[
            "row"
        ]
        examples = [self.example(field.name, pair) for pair in firsts.head(EXAMPLES)]
        spelt = [f"{cell_text(it.before)} into " * has_two + cell_text(it.after) for it in examples]
        return spelt + [""] * (len(firsts) - len(spelt))

    def _where(self, field: Field, change: Change) -> str | None:
        """Name the value of another field that has more of these rows than chance explains."""
        own = self._pairs.before(field.name).values
        could = is_filled(own) != (change.pattern is patterns.FILLED)
        if field.role.is_label:
            could &= own.is_in(own[change.rows].unique().implode()).fill_null(True)
        labels = {name: it for name, it in self._labels.items() if name != field.name}
        cases, rest = spread(change.rows, _ROWS_SAMPLED), spread(could.arg_true(), _ROWS_SAMPLED)
        found = concentration(counted := _traffic(labels, cases), _traffic(labels, rest))
        if not found:
            return None
        name, value = found
        is_all = counted.of[found] == len(cases) and labels[name][change.rows].n_unique() == 1
        said = (
            "has one value" if self.is_private else f"is {cell_text(self._seals.cell(name, value))}"
        )
        return f"{'only' if is_all else 'mostly'} where `{name}` {said}"

    @cached_property
    def _labels(self) -> dict[str, pl.Series]:
        old, some = self._pairs.old.table, spread(row_numbers(self._pairs.old.table.height), 2000)
        few = (name for name, it in old.columns.items() if it.values[some].n_unique() <= 200)
        names = [name for name in few if Role.of(old.columns[name]).is_label]
        return {name: self._pairs.before(name).values.cast(pl.String) for name in names}


def _traffic(labels: dict[str, pl.Series], rows: pl.Series) -> Traffic:
    counts = {
        (name, value): count
        for name, values in labels.items()
        for value, count in values[rows].drop_nulls().alias("value").value_counts().rows()
    }
    return Traffic(len(rows), Counter(counts))


def cell_text(text: str | None) -> str:
    """Return a cell as a message shows it."""
    return shown(_as_value(text)) if text else "empty"


def examples_text(examples: Sequence[RowExample], *, is_private: bool) -> str:
    """Return some rows as the end of a message."""
    if is_private:
        return lines_text([it.line for it in examples])
    return "; ".join(f"line {it.line}: {_before_and_after(it)}" for it in examples)


def _before_and_after(row: RowExample) -> str:
    # A number that only gained or lost its quotes would look the same on both sides.
    if row.before == row.after or not (row.before and row.after):
        return " → ".join(map(cell_text, dict.fromkeys((row.before, row.after))))
    return " → ".join(side_by_side(_as_value(row.before), _as_value(row.after)))


def lines_text(lines: Sequence[int], total: int = 0) -> str:
    """Return some lines, such as "lines 3, 8, 9 and 12 more"."""
    more = f" and {total - len(lines):,} more" * (total > len(lines))
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}{more}"


def _as_value(text: str | None) -> str | None:
    return Number(text) if text and text.lstrip("-").replace(".", "", 1).isdecimal() else text

"""The rows that two versions share, with their counterparts in each noise run and in the truth."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.tabular.cells import is_filled
from substrate_pipeline.tabular.keys import Key, Keyed
from substrate_pipeline.tabular.table import Column, Table, row_numbers, spread


class Pairs:
    """Two versions, row by row. A pair's number is its place in `old_rows` and in `new_rows`."""

    def __init__(self, old: Table, new: Table, noise: Sequence[Table], key: Key) -> None:
        self.key, self.old, self.new = key, Keyed(old, key), Keyed(new, key)
        found = self.new.find(self.old.keys(self.old.rows))
        self.missing = self.old.rows.filter(found.is_null())
        self.old_rows, self.new_rows = self.old.rows.filter(found.is_not_null()), found.drop_nulls()
        is_paired = pl.repeat(False, new.height, eager=True).scatter(self.new_rows, True)
        self.added = self.new.rows.filter(~is_paired[self.new.rows])
        self.keys = self.old.keys(self.old_rows)
        self.noise = [self.keyed(table) for table in noise]
        self.noise_rows = [run.find(self.keys) for run in self.noise]

    @property
    def height(self) -> int:
        """How many pairs there are."""
        return len(self.old_rows)

    @property
    def has_other_rows(self) -> bool:
        """Whether either version has a row that is in no pair."""
        return max(self.old.table.height, self.new.table.height) > self.height

    def keyed(self, table: Table) -> Keyed:
        """Return a noise run or a truth by its keys. Raises `InputError` if it has other rows."""
        if not self.key and table.height != self.old.table.height:
            problem = "has another number of rows, and no key pairs them; name one with `--key`"
            raise InputError(problem, table.file)
        keyed = Keyed(table, self.key)
        keys = keyed.keys(keyed.rows)
        if not (self.old.find(keys).count() or self.new.find(keys).count()):
            named = " and ".join(f"`{name}`" for name in self.key) or "position"
            raise InputError(f"none of its rows has the {named} of a compared row", table.file)
        return keyed

    def before(self, name: str) -> Column:
        """Return a field's old cells, pair by pair."""
        return _at(self.old.table.column(name), self.old_rows)

    def after(self, name: str) -> Column:
        """Return a field's new cells, pair by pair."""
        return _at(self.new.table.column(self.renamed.get(name, name)), self.new_rows)

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The new name of each field that is gone, where a new field has most of its values."""
        old, new, renamed = self.old.table, self.new.table, dict[str, str]()
        some = spread(row_numbers(self.height), 1000)
        arrived = {
            name: column.values[self.new_rows[some]].cast(pl.String)
            for name, column in new.columns.items()
            if not old.has(name)
        }
        for name in (name for name in old.columns if not new.has(name)):
            values = old.columns[name].values[self.old_rows[some]].cast(pl.String)
            filled = is_filled(values)
            kept = {other: ((it == values) & filled).sum() for other, it in arrived.items()}
            best = max(kept, key=kept.__getitem__, default=None)
            if best is not None and kept[best] > 0.7 * int(filled.sum()):
                renamed[name] = best
                del arrived[best]
        return renamed


def _at(column: Column, rows: pl.Series) -> Column:
    is_as_it_lies = len(rows) == len(column.values) and rows.is_sorted()
    return column if is_as_it_lies else column.at(rows)

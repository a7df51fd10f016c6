"""Right values for some rows and fields, and how many of them each version has."""

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.chance import PairedCounts
from substrate_pipeline.results.comparison import FieldTruth
from substrate_pipeline.tabular.cells import is_same, meanings, side_by_side
from substrate_pipeline.tabular.pairs import Pairs
from substrate_pipeline.tabular.table import Column, Table


class Truth:
    """A truth beside two versions. An empty cell in it says nothing."""

    def __init__(self, table: Table, pairs: Pairs) -> None:
        self.keyed, self._pairs = pairs.keyed(table), pairs
        keys = self.keyed.keys(self.keyed.rows)
        self._old_rows, self._new_rows = pairs.old.find(keys), pairs.new.find(keys)
        self._rows = self.keyed.find(pairs.keys)
        self.unmatched_rows = int((self._old_rows.is_null() & self._new_rows.is_null()).sum())
        known = [*(pairs.old.table.columns | pairs.new.table.columns)]
        fields = {name: _field_for(name, known) for name in table.columns if name not in pairs.key}
        self.unmatched_fields = [name for name, field in fields.items() if field is None]
        self._columns = {field: table.columns[name] for name, field in fields.items() if field}
        self.scores = {field: self._score(field) for field in self._columns}
        if not any(score.cells for score in self.scores.values()):
            raise InputError("has no value for any field of the compared files", table.file)

    def column(self, name: str) -> Column | None:
        """Return a field's right values, pair by pair."""
        return self._columns[name].at(self._rows) if name in self._columns else None

    def _score(self, name: str) -> FieldTruth:
        pairs = self._pairs
        new = pairs.new.table.column(pairs.renamed.get(name, name))
        cells = side_by_side(
            true=meanings(self._columns[name].at(self.keyed.rows)),
            was=meanings(pairs.old.table.column(name).at(self._old_rows)),
            now=meanings(new.at(self._new_rows)),
        ).drop_nulls("true_meaning")
        was, now = cells.select(was=is_same("was", "true"), now=is_same("now", "true"))
        fixed, broken = int((now & ~was).sum()), int((was & ~now).sum())
        one_sided = PairedCounts.of_two(max(fixed, broken), min(fixed, broken)).p_value
        return FieldTruth(
            cells=cells.height,
            before=int(was.sum()),
            after=int(now.sum()),
            fixed=fixed,
            broken=broken,
            p_value=min(1.0, 2 * one_sided),
        )


def _field_for(name: str, known: list[str]) -> str | None:
    """The truth's `label` is also the right value of `answer.label`, if no other field ends so."""
    if name in known:
        return name
    ending = [it for it in known if f".{it}".casefold().endswith(f".{name}".casefold())]
    return ending[0] if len(ending) == 1 else None

"""Reads JSON Lines in bulk, by the layout that a log's rows have shown so far.

`shape` decodes the lines, `picking` takes values out of them, `table` holds those as columns, and
`recipes` says which of them are each row's fields.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from substrate_pipeline.calls.reading import content
from substrate_pipeline.calls.reading.batch import Batch, OtherRows
from substrate_pipeline.calls.reading.columns import BulkCalls, Columns
from substrate_pipeline.calls.reading.files.layout.picking import Picker
from substrate_pipeline.calls.reading.files.layout.recipes import Recipe, Recipes, grouped
from substrate_pipeline.calls.reading.files.layout.shape import SCALARS, Shape
from substrate_pipeline.calls.reading.files.layout.table import RowTable, coalesced, picked, without
from substrate_pipeline.calls.reading.recognition import Binding, Path, Recogniser, Row
from substrate_pipeline.calls.reading.streams import depends_on_order

LONGEST_LINE = 2**20
"""A longer line is left to the search, which checks its limits."""


class Layout:
    """The layout of a source's rows, which it learns as it reads them."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._shape = Shape(recogniser)
        self._follow_shape()

    def _follow_shape(self) -> None:
        self._picker = Picker(self._shape, self._recogniser)
        self._recipes = Recipes(self._recogniser)
        self._content_decoders: dict[Path, Callable[[bytes], Row] | None] = {}

    def read(
        self, lines: list[bytes], numbers: Sequence[int], keys: list[int], batch: Batch
    ) -> list[int]:
        """Add lines that each hold one object to `batch`. Return the numbers of those it left."""
        table = RowTable(self._picker, lines)
        if gains := self._shape.learn(picked(lines, table.left)):
            if gains.structure:
                self._follow_shape()
            table = RowTable(self._picker, lines)
        lines, left_numbers = table.lines, picked(numbers, table.left)
        if table.left:
            numbers, keys = without(numbers, table.left), without(keys, table.left)
        if not lines:
            return left_numbers
        recipes = self._recipes.of(table)
        for recipe, indexes in grouped(recipes).items():
            if recipe is None:
                left_numbers += picked(numbers, indexes)
            elif len(indexes) == len(lines):
                self._add(recipe, _Rows(table, recipes, lines, numbers, keys), batch)
            else:
                own: list[Any] = [picked(each, indexes) for each in (recipes, lines, numbers, keys)]
                self._add(recipe, _Rows(table.part(indexes), *own), batch)
        return left_numbers

    def _add(self, recipe: Recipe, rows: "_Rows", batch: Batch) -> None:
        binding = recipe.binding
        batch.lines["call" if binding.is_call else "not_a_call"] += len(rows.keys)
        if not binding.is_call:
            batch.others.append(OtherRows(rows.numbers, rows.keys, recipe.example, binding))
        if binding.format is None:
            return
        if depends_on_order(binding, self._recogniser):
            singly = list(_one_by_one(binding, rows))
            for row, unparsed in zip(singly, self._unparsed(binding, rows.lines), strict=False):
                row.update(content.content_of(unparsed, binding.wrapper))
            batch.ordered_rows += singly
        elif binding.is_call:
            columns = _field_columns(binding, rows.table.field, rows.recipes)
            columns |= {"line": rows.numbers, "line_key": rows.keys}  # type: ignore[dict-item]
            whole, count = self._unparsed(binding, rows.lines), len(rows.lines)
            _add_outcomes(columns, content.outcomes_of_whole(whole, binding.wrapper, count))
            batch.bulk.append(BulkCalls.of(binding.format, columns))

    def _unparsed(self, binding: Binding, texts: list[bytes]) -> Iterator[Row]:
        """Yield each row's request and answer, or nothing if the layout has no place for them."""
        if binding.wrapper not in self._content_decoders:
            self._content_decoders[binding.wrapper] = self._content_decoder(binding.wrapper)
        decode = self._content_decoders[binding.wrapper]
        return map(decode, texts) if decode else iter(())

    def _content_decoder(self, wrapper: Path) -> Callable[[bytes], Row] | None:
        levels = [self._shape.root.members or {}]
        for key in wrapper:
            levels.append(levels[-1][str(key)].members or {})
        members = (member for level in levels for member in level.items())
        if any(content.is_content(key, not node.kinds <= SCALARS) for key, node in members):
            return content.decoder(self._shape.root.keys(wrapper), wrapper)
        return None


class _Rows(NamedTuple):
    """The rows that one recipe reads."""

    table: RowTable
    recipes: list[Any]
    """The recipe that each would have by itself."""
    lines: list[bytes]
    numbers: Sequence[int]
    keys: list[int]


def _add_outcomes(columns: Columns, outcomes: Columns) -> None:
    for name, found in outcomes.items():
        columns[name] = coalesced(iter((columns[name], found)), ()) if name in columns else found


def _field_columns(
    binding: Binding, column: Callable[[str, Sequence[Path]], list[Any]], recipes: list[Recipe]
) -> Columns:
    """Return a column for each field. Of an answer, only whether it is empty is kept."""
    columns = {name: column(name, paths) for name, paths in binding.paths.items()}
    if "answer" in columns or any(recipe.binding.expects_answer for recipe in set(recipes)):
        columns["answer"] = [
            "true" if text else "false" if recipe.binding.expects_answer else None
            for text, recipe in zip(columns.get("answer", repeat(None)), recipes, strict=False)
        ]
    return columns


def _one_by_one(binding: Binding, rows: _Rows) -> Iterator[Row]:
    columns = _field_columns(binding, rows.table.texts, rows.recipes)
    columns = {name: column for name, column in columns.items() if any(column)}
    names = ("format", "item", "line", "line_key", *columns)
    for values in zip(
        repeat(binding.format), repeat(0), rows.numbers, rows.keys, *columns.values()
    ):
        yield {name: value for name, value in zip(names, values, strict=True) if value is not None}

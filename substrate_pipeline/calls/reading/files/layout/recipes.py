"""Rows with the same structure have the same binding, so the search is asked about one of them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from substrate_pipeline.calls.reading.empty_events import (
    EMPTY_EVENT,
    empty_events,
    may_be_empty_event,
)
from substrate_pipeline.calls.reading.files.layout.table import RowTable, picked
from substrate_pipeline.calls.reading.files.text_lines import DOCKER
from substrate_pipeline.calls.reading.json_values import parse
from substrate_pipeline.calls.reading.recognition import Binding, Path, Recogniser, Row
from substrate_pipeline.calls.reading.search import Search

_RECIPES_TRIED = 8
_STRUCTURES_REMEMBERED = 5000


@dataclass(eq=False)
class Recipe:
    """How to read the rows of one structure."""

    binding: Binding
    present: frozenset[Path]
    example: Row
    strings: frozenset[Path]
    """Where a string may hold JSON, which only the search looks into."""
    _served: dict["Recipe", bool] = field(default_factory=dict)

    @cached_property
    def for_empty_events(self) -> "Recipe":
        """The recipe for those of its rows that are no calls, although they have the keys."""
        return Recipe(EMPTY_EVENT, self.present, self.example, self.strings)

    def serves(self, other: "Recipe") -> bool:
        """Return whether this recipe gives the other's rows the fields that their own would."""
        if other not in self._served:
            self._served[other] = self._serves(other)
        return self._served[other]

    def _serves(self, other: "Recipe") -> bool:
        mine, theirs = self.binding, other.binding
        shared = {n: tuple(filter(other.present.__contains__, p)) for n, p in mine.paths.items()}
        return (
            mine.is_call
            and _traits(mine) == _traits(theirs)
            and {name: paths for name, paths in shared.items() if paths} == theirs.paths
        )


class Recipes:
    """The recipe for each structure that has been met since the shape last widened."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self._known: dict[object, dict[object, Recipe | None]] = {}

    def of(self, table: RowTable) -> list[Recipe | None]:
        """Return each row's own recipe, or None if the row must be searched."""
        shared, marks = table.structures(self._recogniser)
        if sum(map(len, self._known.values())) > _STRUCTURES_REMEMBERED:
            self._known.clear()
        known = self._known.setdefault(shared, {})
        try:
            recipes = list(map(known.__getitem__, zip(*marks, strict=True)))
        except KeyError:
            examples = dict(zip(zip(*marks, strict=True), table.lines, strict=True))
            new = {s: self._recipe(line) for s, line in examples.items() if s not in known}
            table.include({path for r in new.values() if r for path in _needed(r, table)})
            known |= new
            recipes = list(map(known.__getitem__, zip(*marks, strict=True)))
        for index in _hiding_json(table, recipes):
            recipes[index] = None
        _pass_over_empty_events(table, recipes)
        return recipes

    def _recipe(self, line: bytes) -> Recipe | None:
        # Any of Docker's lines may be a piece of the one before it.
        if line.startswith(DOCKER.encode()):
            return None
        # The layout skips values that a full parse may refuse, such as half an emoji.
        with suppress(ValueError, RecursionError):
            row = parse(line.decode())
            if plain := Search(self._recogniser).binding_if_plain(row):
                binding, leaves = plain
                strings = self._recogniser.strings_to_open(binding, leaves)
                return Recipe(binding, frozenset(leaves), row, frozenset(strings))
        return None


def _needed(recipe: Recipe, table: RowTable) -> Iterator[Path]:
    yield from chain.from_iterable(recipe.binding.paths.values())
    yield from filter(table.has_text, recipe.strings)


def _hiding_json(table: RowTable, recipes: list[Recipe | None]) -> Iterator[int]:
    """Yield the rows that have JSON in one of the strings that their recipe names."""
    strings = {recipe: recipe.strings for recipe in set(recipes) if recipe and recipe.strings}
    if paths := [path for path in set[Path]().union(*strings.values()) if table.has_text(path)]:
        indexes = [index for index, recipe in enumerate(recipes) if recipe in strings]
        part = table.part(indexes)
        for path in paths:
            for index in picked(indexes, part.holding_json(path)):
                if (recipe := recipes[index]) and path in recipe.strings:
                    yield index


def _pass_over_empty_events(table: RowTable, recipes: list[Recipe | None]) -> None:
    """Change the recipe of each row whose values show it to be no call."""
    rows: dict[Recipe, list[int]] = {
        recipe: [] for recipe in set(recipes) if recipe and may_be_empty_event(recipe.binding)
    }
    for index, recipe in enumerate(recipes if rows else ()):
        if recipe in rows:
            rows[recipe].append(index)
    for recipe, indexes in rows.items():
        for index in picked(indexes, empty_events(recipe.binding, table.part(indexes).texts)):
            recipes[index] = recipe.for_empty_events


def grouped(recipes: list[Recipe | None]) -> dict[Recipe | None, Sequence[int]]:
    """Return the rows' indexes by the recipe that reads them, with as few recipes as will do."""
    distinct = dict.fromkeys(recipes)
    chosen: dict[Recipe | None, Recipe | None] = {None: None}
    kept: list[Recipe] = []
    for recipe in sorted(filter(None, distinct), key=lambda recipe: -len(recipe.present)):
        chosen[recipe] = next(
            (each for each in kept[:_RECIPES_TRIED] if each.serves(recipe)), recipe
        )
        kept += [recipe] if chosen[recipe] is recipe and recipe.binding.is_call else []
    groups: dict[Recipe | None, list[int]] = {chosen[own]: [] for own in distinct}
    if len(groups) == 1:
        return dict.fromkeys(groups, range(len(recipes)))
    for index, own in enumerate(recipes):
        groups[chosen[own]].append(index)
    return {**groups}


def _traits(binding: Binding) -> tuple[object, ...]:
    return binding.format, binding.wrapper, binding.is_bare_error

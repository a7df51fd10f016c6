"""Which of the files that `compare` is given are tables, and comparing those."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.parsing import MAX_CHARACTERS
from substrate_pipeline.comparing.profile import Compared
from substrate_pipeline.comparing.tables import Runs, is_named_as_a_table
from substrate_pipeline.comparing.trees import Target
from substrate_pipeline.logs.json_values import is_valid, parse
from substrate_pipeline.tabular.comparison import Options, compare_tables
from substrate_pipeline.tabular.fields import FEWEST_ROWS
from substrate_pipeline.tabular.keys import NoKeyError, infer_key
from substrate_pipeline.tabular.reading import opened, read_table
from substrate_pipeline.tabular.table import in_threads

MANY_RECORDS = 1000
"""A JSON array of so many flat records is a table, and no longer a document."""


@dataclass(frozen=True)
class TableFiles:
    """Compares the files that are tables."""

    options: Options
    takes_arrays: bool = True
    """Whether a long JSON array is a table without being asked for."""

    def __call__(self, runs: Runs, pairs_in_batch: int) -> Compared | None:
        """Return the comparison, or None if these files are documents."""
        sides = (runs.old, runs.new)
        is_sure = any(is_named_as_a_table(it.file or "") for it in sides)
        if self.options.key or runs.truth:
            is_sure |= pairs_in_batch == 1 or all(_records_in(it) for it in sides)
        is_sure = is_sure or any(map(_is_no_document, sides))
        fewest = FEWEST_ROWS if runs.noise else MANY_RECORDS
        if not (is_sure or (self.takes_arrays and _records_in(runs.old) >= fewest)):
            return None
        layout = self.options.layout
        if not is_sure and not _records_in(runs.new):
            return None
        old, new, *noise = in_threads(lambda it: read_table(it, layout), (*sides, *runs.noise))
        if not is_sure:
            with suppress(NoKeyError):
                is_sure = bool(infer_key(old, new))
        if not is_sure:
            return None
        rate = self.options.false_alarm_rate / pairs_in_batch
        truth = runs.truth and read_table(runs.truth, layout)
        return compare_tables(old, new, noise, truth, replace(self.options, false_alarm_rate=rate))


def _start(target: Target) -> str:
    """Return as much of a `.json` file as a document may have, and one byte more."""
    if not (target.file or "").lower().endswith(".json"):
        return ""
    with suppress(InputError), opened(target) as stream:
        return stream.read(MAX_CHARACTERS + 1).decode("utf-8-sig", errors="replace")
    return ""


def _is_no_document(target: Target) -> bool:
    """Return whether a `.json` file is JSON Lines, or an array that is too long for a document."""
    text = _start(target)
    if len(text.encode()) > MAX_CHARACTERS:
        return text.lstrip()[:1] == "[" or _are_objects(text.split("\n", 2)[:2])
    return _are_objects(text.split("\n", 2)[:2])


def _are_objects(lines: Sequence[str]) -> bool:
    return len(lines) > 1 and all(line.startswith("{") and is_valid(line) for line in lines)


def _records_in(target: Target) -> int:
    """Return the length of a JSON array whose items are objects without lists of objects."""
    with suppress(ValueError):
        items = parse(text) if (text := _start(target).lstrip()).startswith("[") else []
        if all(
            type(item) is dict and not any(map(_lists_objects, item.values())) for item in items
        ):
            return len(items)
    return 0


def _lists_objects(value: object) -> bool:
    return type(value) is list and any(type(item) is dict for item in value)

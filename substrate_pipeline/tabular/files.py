"""Which of the files that `compare` is given are tables, and comparing those."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import TOO_LARGE
from substrate_pipeline.comparing.parsing import MAX_CHARACTERS
from substrate_pipeline.comparing.profile import Compared
from substrate_pipeline.comparing.tables import Runs, is_named_as_a_table
from substrate_pipeline.comparing.trees import Target
from substrate_pipeline.logs.json_values import is_valid, parse
from substrate_pipeline.tabular.comparison import Options, compare_tables
from substrate_pipeline.tabular.fields import FEWEST_ROWS
from substrate_pipeline.tabular.keys import NoKeyError, infer_key
from substrate_pipeline.tabular.reading import opened, read_table
from substrate_pipeline.tabular.table import Table, in_threads

MANY_RECORDS = 1000
"""A JSON array of so many flat records is a table, and no longer a document."""


@dataclass(frozen=True)
class TableFiles:
    """Compares the files that are tables. This is a `TableComparer`."""

    options: Options
    takes_arrays: bool = True
    """Whether a long JSON array is a table without being asked for."""

    def __call__(
        self, runs: Runs, pairs: int, texts: Sequence[str | InputError]
    ) -> Compared | None:
        """Return the comparison, or None if nothing so far shows that these files are tables."""
        names = [(it.file or "").lower() for it in (runs.old, runs.new)]
        is_asked_for = bool(self.options.key or runs.truth)
        if not texts:
            is_sure = any(map(is_named_as_a_table, names)) or (is_asked_for and pairs == 1)
            return self._compared(runs, pairs, self._read(runs)) if is_sure else None
        if not all(name.endswith(".json") for name in names):
            return None
        old, new = texts
        if any(map(_is_no_document, texts, (runs.old, runs.new))) or (
            is_asked_for and all(map(_has_records, texts))
        ):
            return self._compared(runs, pairs, self._read(runs))
        fewest = FEWEST_ROWS if runs.noise else MANY_RECORDS
        if self.takes_arrays and _has_records(old, fewest) and _has_records(new):
            tables = self._read(runs)
            with suppress(NoKeyError):
                return (
                    self._compared(runs, pairs, tables) if infer_key(tables[0], tables[1]) else None
                )
        return None

    def _read(self, runs: Runs) -> list[Table]:
        targets = (runs.old, runs.new, *runs.noise)
        return in_threads(lambda it: read_table(it, self.options.layout), targets)

    def _compared(self, runs: Runs, pairs: int, tables: list[Table]) -> Compared:
        old, new, *noise = tables
        truth = runs.truth and read_table(runs.truth, self.options.layout)
        # The files of a batch share the one chance of a false alarm.
        options = replace(self.options, false_alarm_rate=self.options.false_alarm_rate / pairs)
        return compare_tables(old, new, noise, truth, options)


def _is_no_document(text: str | InputError, target: Target) -> bool:
    """Return whether a `.json` file is JSON Lines, or has too many records for a document."""
    is_too_long = (
        text.problem == TOO_LARGE if isinstance(text, InputError) else len(text) > MAX_CHARACTERS
    )
    if isinstance(text, InputError):
        if not is_too_long:
            return False
        with opened(target) as stream:
            text = stream.read(MAX_CHARACTERS).decode("utf-8-sig", errors="replace")
    if is_too_long and text.lstrip().startswith("["):
        return True
    lines = text.split("\n", 2)[:2]
    return len(lines) > 1 and all(line.startswith("{") and is_valid(line) for line in lines)


def _has_records(text: str | InputError, fewest: int = 1) -> bool:
    """Return whether a text is an array of objects that hold no list of objects."""
    if isinstance(text, str) and text.lstrip().startswith("[") and text.count("{") >= fewest:
        with suppress(ValueError):
            items = parse(text)
            return len(items) >= fewest and all(map(_is_flat, items))
    return False


def _is_flat(item: object) -> bool:
    if type(item) is not dict:
        return False
    return not any(type(it) is list and dict in map(type, it) for it in item.values())

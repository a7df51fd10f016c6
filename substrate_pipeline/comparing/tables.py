"""The profile `table`, which marks a file of rows. `tabular` reads and compares those."""

import re
from collections.abc import Callable, Sequence
from posixpath import dirname, join
from typing import NamedTuple

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.profile import Compared, Profile
from substrate_pipeline.comparing.trees import Target

_NAME = re.compile(r"(?i)\.(?:jsonl|ndjson|csv|tsv|parquet)(?:\.(?:gz|xz|bz2|zstd?))?$")


class Runs(NamedTuple):
    """The files of one comparison."""

    old: Target
    new: Target
    noise: list[Target]
    truth: Target | None


TableComparer = Callable[[Runs, int, Sequence[str | InputError]], Compared | None]
"""Takes some files and the size of their batch, and compares them if they are tables.

It is asked before they are read, and if it declines, again with the old and the new text.
"""


class TableProfile(Profile):
    """One table, perhaps with a second run and a truth beside it."""

    name = "table"

    def __init__(self, main_file: str, layout: Layout) -> None:
        self.main_file, self.layout = main_file, layout
        beside = filter(None, (layout.noise_of(main_file), layout.truth_of(main_file)))
        self.parsers = dict.fromkeys((main_file, *beside), lambda text, _: text)


def is_named_as_a_table(file: str) -> bool:
    """Return whether a file's ending is that of a table."""
    return _NAME.search(file) is not None


def runs_by_profile(old: Target, new: Target, layout: Layout) -> Runs:
    """Return two versions, with the noise run and the truth that the profile finds beside them."""

    def beside(target: Target, name_for: Callable[[str], str | None]) -> Target | None:
        file = target.file or ""
        path = (name := name_for(file)) and join(dirname(file), name)
        return target._replace(file=path) if path and target.tree.has(path) else None

    noise = beside(old, layout.noise_of)
    truth = beside(new, layout.truth_of) or beside(old, layout.truth_of)
    return Runs(old, new, [noise] if noise else [], truth)

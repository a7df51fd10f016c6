"""Nests the cells of a table whose headings are paths, as `pandas.json_normalize` writes them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from substrate_pipeline.calls.fields import TAG
from substrate_pipeline.logs.content import answers, is_content
from substrate_pipeline.logs.files import reprs
from substrate_pipeline.logs.json_values import require_sparse
from substrate_pipeline.logs.paths import Row, spelling
from substrate_pipeline.logs.shapes.recognition import Recogniser
from substrate_pipeline.logs.shapes.spans import is_span

_PATH = re.compile(r"[^.]+(?:\.[^. ][^.]*){1,30}")
# `1.234` stays a text, since its point may group thousands.
_NUMBER = re.compile(r"(?![1-9][0-9]{0,2}\.[0-9]{3}$)-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")
_TRUTHS = {"True": True, "False": False, "true": True, "false": False}


class DottedHeadings:
    """Turns the rows under one header back into the objects that they were made from."""

    def __init__(self, names: list[str], recogniser: Recogniser) -> None:
        # The names of a span's attributes have dots of their own.
        is_of_spans = is_span(dict.fromkeys(names))
        self._paths = {
            name: name.split(".")
            for name in names
            if _PATH.fullmatch(name) and not is_of_spans and not is_content(name, holds_more=True)
        }
        self.are_nested = bool(self._paths)
        whole = self._placed(dict.fromkeys(names, "").items())
        self.binding = recogniser.bind(recogniser.leaves(whole))
        """Where the fields are in a row that has every cell."""
        # An empty cell is a key that the row lacked, but a call that lost its reason is still one.
        self._reasons = self._headings_of("finish_reason")
        # To the user's own format an empty cell is present, whatever its heading.
        self._mapped = set(filter(recogniser.is_mapped_by_user, names))
        tags = (name for name in self.binding.paths if name.startswith(TAG))
        self._texts = self._reasons | self._headings_of("request_id", *tags)
        self._errors = self._headings_of("error")
        above = heading_of(self.binding.wrapper) + "."
        self._beside_reason = [n for n in names if n.startswith(above) and n not in self._reasons]

    def nested(self, row: Row) -> Row:
        """Return a row of texts as an object."""
        has_response = not self._beside_reason or any(map(row.get, self._beside_reason))
        kept = self._mapped | self._reasons if has_response else self._mapped
        return self._placed(
            (name, cell if self._is_text(name, cell) else _value(name.rpartition(".")[2], cell))
            for name, cell in row.items()
            if cell or name in kept or name not in self._paths
        )

    def _is_text(self, name: str, cell: str) -> bool:
        if name in self._texts or (name in self._errors and cell != "[]"):
            return True
        return name in self._mapped and not cell.startswith("[")

    def _headings_of(self, *fields: str) -> set[str]:
        return {heading_of(path) for name in fields for path in self.binding.paths.get(name, ())}

    def _placed(self, cells: Iterable[tuple[str, Any]]) -> Row:
        row: Row = {}
        for name, value in cells:
            *above, last = self._paths.get(name, [name])
            holder = row
            while above and type(inner := holder.get(above[0]) or {}) is dict:
                holder[above.pop(0)] = inner
                holder = inner
            # Where a key has both a value and members, one of them keeps its dots.
            if type(members := holder.get(key := ".".join([*above, last]))) is not dict:
                holder[key] = value
            elif value:
                holder |= {f"{key}.{name}": each for name, each in members.items()} | {key: value}
        return {key: _with_lists(value) for key, value in row.items()}


def heading_of(path: Iterable[str | int]) -> str:
    """Return the heading of the column that a path in a nested row came from."""
    return ".".join(map(str, path))


def _with_lists(value: Any) -> Any:
    """Other tools spread a list over columns too, as in `choices.0.finish_reason`."""
    if type(value) is not dict:
        return value
    members = {key: _with_lists(each) for key, each in value.items()}
    indexes = list(map(str, range(len(members))))
    return [members[index] for index in indexes] if members.keys() == set(indexes) else members


def _value(key: str, cell: str) -> Any:
    """Return a cell as the list, number or truth that it spells. An answer stays a text."""
    may_be_answer = spelling(key) in answers.KEYS
    if cell.startswith("[") and (items := _list(cell)) is not None:
        return items if not may_be_answer or all(type(item) is dict for item in items) else cell
    if may_be_answer:
        return cell
    if (
        _NUMBER.fullmatch(cell)
        and repr(number := float(cell) if "." in cell else int(cell)) == cell
    ):
        return number
    return _TRUTHS.get(cell, cell)


def _list(cell: str) -> list[Any] | None:
    for as_json in (str, reprs.as_json):
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            require_sparse(cell)
            return msgspec.json.decode(as_json(cell), type=list)
    return None

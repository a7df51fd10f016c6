"""The files of one version, each with its text or the reason why it cannot be used."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from substrate_pipeline.comparing.rules import FILE_MISSING
from substrate_pipeline.errors import InputError
from substrate_pipeline.files import read_text
from substrate_pipeline.findings.finding import Finding

MISSING = "it is missing from this version"
"""The `problem` of the main file of a plan that the newest version lacks altogether."""
_Parsed = TypeVar("_Parsed")

Parser = Callable[[str, object], _Parsed]
"""Takes a file's text and path, and returns what the text holds or raises `InputError`."""


@dataclass(frozen=True, slots=True)
class PlanFile:
    """One file of a version, with either its text or the reason why it cannot be used."""

    name: str
    file: str
    digest: str
    """The hash of the text. The field is named after its column in `PlanFiles`."""
    content: str | None = None
    problem: str | None = None
    problem_line: int | None = None


class VersionFiles:
    """The files of one version of a plan, by name, as they were when they were read."""

    def __init__(self, version: str, files: Iterable[PlanFile]) -> None:
        self.version = version
        self._files = {file.name: file for file in files}
        self._parsed: dict[tuple[str, Parser[Any]], Any] = {}
        self.errors = {
            name: InputError(file.problem, file.file, file.problem_line)
            for name, file in self._files.items()
            if file.problem is not None
        }

    def is_readable(self, name: str | None) -> bool:
        """Return whether the version has a file of this name that can be used."""
        return name in self._files and name not in self.errors

    def path(self, name: str) -> str:
        """Return the path that a file was read from."""
        return self._files[name].file

    def parsed(self, name: str, parser: Parser[_Parsed]) -> _Parsed:
        """Return what a file holds, parsing it only once. Raise its error if it is unusable."""
        file = self._files[name]
        if file.content is None:
            raise self.errors[name]
        if (name, parser) not in self._parsed:
            self._parsed[name, parser] = parser(file.content, file.file)
        found: _Parsed = self._parsed[name, parser]
        return found


def file_missing(name: str, file: str | None, version: str | None = None) -> Finding:
    """Return the finding for a plan or a file that is not where `file` says."""
    return FILE_MISSING.finding(name, f"`{name}` is missing", file=file, version=version)


def read_file(name: str, path: Path, parser: Parser[object]) -> PlanFile:
    """Read one file. If it is unreadable or its parser refuses it, record that and do not raise."""
    file = os.fsencode(path).decode(errors="replace")
    try:
        return checked_file(name, file, read_text(path), parser)
    except InputError as error:
        return checked_file(name, file, error, parser)


def checked_file(name: str, file: str, text: str | InputError, parser: Parser[object]) -> PlanFile:
    """Return the record of a file's text, or of why it could not be read or parsed."""
    if isinstance(text, InputError):
        return PlanFile(name, file, _hash(text.problem), None, text.problem, text.line)
    try:
        parser(text, file)
    except InputError as error:
        return PlanFile(name, file, _hash(text), problem=error.problem, problem_line=error.line)
    return PlanFile(name, file, _hash(text), content=text)


def paths_at(path: Path, names: Sequence[str]) -> dict[str, Path]:
    """Return the paths of a version's files by name. The first of `names` is the main file.

    A folder gives its main file, even if that is missing, and those others that it has. Any other
    path is taken as the main file alone.
    """
    main, *others = names
    if not os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises where access is denied.
        return {main: path}
    present = [main, *(name for name in others if os.path.lexists(path / name))]
    return {name: path / name for name in present}


def natural_order(name: str) -> tuple[list[int | str], str]:
    """Return a sort key that puts `v9` before `v10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

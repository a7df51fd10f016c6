"""The files of one version, each with its text or the reason why it cannot be used."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.rules import FILE_MISSING
from substrate_pipeline.findings.finding import Finding

MISSING = "it is missing from this version"
"""The `problem` of a main file that the newest version lacks altogether."""

Parser = Callable[[str, object], object]
"""Takes a file's text and path, and returns what the text holds or raises `InputError`."""


@dataclass(frozen=True, slots=True)
class File:
    """One file of a version. Its fields are columns of the table `plan_files`."""

    name: str
    file: str
    digest: str
    """The hash of the text."""
    content: str | None = None
    problem: str | None = None
    problem_line: int | None = None


class VersionFiles:
    """The files of one version, by name. Each has a path, and either a text or an error."""

    def __init__(self, version: str, files: Sequence[File]) -> None:
        self.version = version
        self.paths = {it.name: it.file for it in files}
        self.texts = {it.name: it.content for it in files if it.content is not None}
        self.errors = {
            it.name: InputError(it.problem, it.file, it.problem_line) for it in files if it.problem
        }

    def text(self, name: str) -> str:
        """Return a file's text, or raise the error that makes it unusable."""
        if name in self.errors:
            raise self.errors[name]
        return self.texts[name]


def file_missing(name: str, file: str | None, version: str | None = None) -> Finding:
    """Return the finding for a plan or a file that is not where `file` says."""
    return FILE_MISSING.finding(name, f"`{name}` is missing", file=file, version=version)


def checked_file(name: str, file: str, text: str | InputError, parser: Parser) -> File:
    """Return the record of a file's text, or of why it could not be read or parsed."""
    if isinstance(text, InputError):
        return File(name, file, _hash(text.problem), None, text.problem, text.line)
    try:
        parser(text, file)
    except InputError as error:
        return File(name, file, _hash(text), problem=error.problem, problem_line=error.line)
    return File(name, file, _hash(text), content=text)


def natural_order(name: str) -> tuple[list[int | str], str]:
    """Return a sort key that puts `v9` before `v10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

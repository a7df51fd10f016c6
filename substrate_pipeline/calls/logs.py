"""Where logs are kept: which ones a pattern stands for, and how to get their bytes."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import quote, unquote_to_bytes

from substrate_pipeline.errors import InputError
from substrate_pipeline.files import file_signature, path_text
from substrate_pipeline.records import Record

_LOG_NAME = re.compile(r"(?i)\.(jsonl|ndjson|json|log|csv|tsv|parquet)([.-].*)?$|\.gz$")
_ROTATED = r"([.-]\d[\d_.-]*)?(\.gz)?"


class Log(Record):
    """One log, as it was when it was found."""

    name: str
    """What findings and tables call it."""
    url: str
    """What its storage opens it by. The scheme names the storage."""
    target: str
    """The same for all the names of one log, as with a link and its file."""
    signature: str
    """Differs whenever the content may, and costs no reading."""
    size_bytes: int | None
    written_on: date | None
    """The UTC day on which it was last changed."""
    is_stray: bool
    """Whether it is a `.json` file that merely lies in a folder of logs, and may be anything."""

    def open(self) -> BinaryIO:
        """Return its bytes as a stream. Raises OSError."""
        return storage_of(self.url).open(self)

    def signature_now(self) -> str | None:
        """Return the signature that it has now, or None if it is gone."""
        return storage_of(self.url).signature(self)


class Storage(Protocol):
    """A kind of place that holds logs. To add one, put it in `STORAGES` under its URL scheme."""

    def find(self, pattern: str, *, with_rotated: bool, outside: Path | None) -> list[Log]:
        """Return the logs that a pattern stands for. Raises InputError if there are none.

        `with_rotated` is for logs that are read night after night: `app.log.1` may hold lines of
        `app.log` that were never read. Nothing in the folder `outside` is a log.
        """

    def open(self, log: Log) -> BinaryIO:
        """Return a log's bytes as a stream. Raises OSError."""

    def signature(self, log: Log) -> str | None:
        """Return the signature that a log has now, or None if it is gone."""


class LocalFiles:
    """Logs in this machine's file system. A pattern is a file, a folder or a glob."""

    def find(self, pattern: str, *, with_rotated: bool, outside: Path | None) -> list[Log]:
        """Return the files that a pattern stands for. Raises InputError if there are none."""
        path = Path(pattern)
        matched = [path] if path.exists() else _glob(path)
        if with_rotated and path.is_fifo():
            problem = "a pipe can be read only once: save it to a file, or use `verify`"
            raise InputError(problem, path_text(path))
        if with_rotated and not path.is_dir():
            matched += _rotated(path)
        files = [file for each in matched for file in (_walk(each) if each.is_dir() else [each])]
        if outside:
            files = [file for file in files if not _target(file).is_relative_to(outside)]
        if not files:
            problem = "holds no log file" if matched else "no such file, and no file matches it"
            raise InputError(problem, path_text(path))
        named = set(matched)
        return [_described(f, f not in named and f.suffix.lower() == ".json") for f in files]

    def open(self, log: Log) -> BinaryIO:
        """Return a file's bytes as a stream. Raises OSError."""
        return _path(log).open("rb")

    def signature(self, log: Log) -> str | None:
        """Return the signature that a file has now, or None if it is gone."""
        return file_signature(_path(log)) if os.path.lexists(_path(log)) else None


STORAGES: dict[str, Storage] = {"": LocalFiles()}


def is_url(pattern: str) -> bool:
    """Return whether a pattern names logs that are not local files."""
    scheme, separator, _ = pattern.partition("://")
    return bool(scheme and separator) and scheme in STORAGES


def storage_of(pattern: str) -> Storage:
    """Return the storage that a pattern or a log's URL belongs to."""
    return STORAGES[pattern.partition("://")[0] if is_url(pattern) else ""]


@dataclass
class FoundLogs:
    """The logs of some patterns, each once, and why any pattern has none."""

    logs: list[Log] = field(default_factory=list)
    missing: list[InputError] = field(default_factory=list)


def find_logs(
    patterns: Iterable[str], *, with_rotated: bool = False, outside: Path | None = None
) -> FoundLogs:
    """Return the logs that the patterns stand for, in the order of their names."""
    by_target: dict[str, Log] = {}
    missing = []
    for pattern in patterns:
        try:
            for log in storage_of(pattern).find(
                pattern, with_rotated=with_rotated, outside=outside
            ):
                by_target.setdefault(log.target, log)
        except InputError as error:
            missing.append(error)
    return FoundLogs(sorted(by_target.values(), key=lambda log: log.name.split("/")), missing)


def source_name(pattern: Path) -> str:
    """Return a source's default name, which is its file's stem or its folder's name."""
    if pattern.is_dir():
        return pattern.resolve().name
    if pattern.exists() or not glob.has_magic(str(pattern)):
        return Path(re.sub(r"(?i)\.gz$", "", pattern.name)).stem
    stem = re.split(r"[*?\[.]", pattern.name)[0].rstrip("-_")
    return stem or source_name(pattern.parent)


def _described(path: Path, is_stray: bool) -> Log:
    try:
        stat = path.stat()
        size, day = stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC).date()
    except (OSError, ValueError, OverflowError):
        size, day = None, None
    # Quoted, since a file's name need not be UTF-8.
    url, target = (quote(os.fsencode(each)) for each in (path, _target(path)))
    return Log(
        name=path_text(path),
        url=url,
        target=target,
        signature=file_signature(path),
        size_bytes=size,
        written_on=day,
        is_stray=is_stray,
    )


def _path(log: Log) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(log.url)))


def _target(path: Path) -> Path:
    # `Path.resolve` raises on a loop of links, which reading the file reports better.
    return Path(os.path.realpath(path))


def _glob(pattern: Path) -> list[Path]:
    # The folders that exist are taken as they are spelt, brackets and all.
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in names]


def _rotated(path: Path) -> list[Path]:
    rotated = re.compile(re.escape(path.name) + _ROTATED)
    siblings = path.parent.iterdir() if path.parent.is_dir() else ()
    return [sibling for sibling in siblings if rotated.fullmatch(sibling.name)]


def _walk(folder: Path) -> list[Path]:
    files: list[Path] = []
    refused: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=refused.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        logs = (name for name in names if _LOG_NAME.search(name) and not name.startswith("."))
        # Opening a pipe would wait for a writer.
        files += [file for name in logs if not (file := Path(parent, name)).is_fifo()]
    # Reading a folder that cannot be listed reports why.
    return files + [Path(error.filename) for error in refused]

"""Where logs are kept: which ones a pattern stands for, and how to get their bytes."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Protocol
from urllib.parse import quote, unquote_to_bytes

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.files import file_signature, path_text, signature_of
from substrate_pipeline.base.records import Record
from substrate_pipeline.logs.storage import s3

_COMPRESSED = r"\.(?:gz|xz|bz2|zstd?)"
_ROTATED = rf"([.-]\d[\d_.-]*)?({_COMPRESSED})?"
_NO_KIND = re.compile(rf"{_COMPRESSED}|\.[\d_-]*")
_LOG_NAME = re.compile(rf"(?i)\.(jsonl|ndjson|json|log|csv|tsv|parquet)([.-].*)?$|{_COMPRESSED}$")
_RECORDINGS = (".har", ".eval")
_STRAYS = (".yaml", ".yml", ".txt", ".out")


class Log(Record):
    """One log, as it was when it was found."""

    name: str
    """What findings and tables call it."""
    url: str
    """What its storage opens it by. The scheme names the storage."""
    target: str
    """The same for all the names of one log, as with a link and its file."""
    signature: str
    """Text that changes whenever the content may have, and is known without reading it."""
    size_bytes: int | None
    written_on: date | None
    """The UTC day on which it was last changed."""
    is_stray: bool
    """Whether it was only found in a folder and may be no log, as a `.json` or `.txt` may not."""

    def open(self) -> BinaryIO:
        """Return its bytes as a stream. Raises OSError."""
        return storage_of(self.url).open(self)

    def is_local_file(self) -> bool:
        """Return whether it is cheap and harmless to open twice, unlike a pipe or a remote log."""
        return not is_url(self.url) and os.path.isfile(unquote_to_bytes(self.url))  # noqa: PTH113

    def is_pipe(self) -> bool:
        """Return whether it can be read only once."""
        return not is_url(self.url) and _is_pipe(Path(os.fsdecode(unquote_to_bytes(self.url))))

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
        # `Path.resolve` raises on a loop of links, which reading the file reports better.
        targets = {file: Path(os.path.realpath(file)) for file in files}
        files = [file for file in files if not (outside and targets[file].is_relative_to(outside))]
        if not files:
            problem = "holds no log file" if matched else "no such file, and no file matches it"
            raise InputError(problem, path_text(path))
        named = set(matched)
        return [_described(file, targets[file], is_named=file in named) for file in files]

    def open(self, log: Log) -> BinaryIO:
        """Return a file's bytes as a stream. Raises OSError."""
        return open(unquote_to_bytes(log.url), "rb")  # noqa: PTH123

    def signature(self, log: Log) -> str | None:
        """Return the signature that a file has now, or None if it is gone."""
        path = unquote_to_bytes(log.url)
        return file_signature(path) if os.path.lexists(path) else None


class S3Objects:
    """Logs on S3. A pattern is `s3://bucket/` and then a key, a folder or a glob."""

    def find(self, pattern: str, *, with_rotated: bool, outside: Path | None) -> list[Log]:
        """Return the objects that a pattern stands for. Raises InputError if there are none."""
        if re.match(r"s3://[^/]*:.*@", pattern):
            problem = "give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL"
            raise InputError(problem, f"s3://{pattern.rpartition('@')[2]}")
        bucket, key = _bucket_and_key(pattern)
        try:
            found = [*_objects(bucket, key, with_rotated)]
        except OSError as error:
            raise InputError(str(error), pattern) from None
        if not found:
            raise InputError("no such object, and no log lies under it or matches it", pattern)
        return [
            Log(
                name=(url := f"s3://{bucket}/{each.key}"),
                url=url,
                target=url,
                signature=each.signature,
                size_bytes=each.size_bytes,
                written_on=each.written_on,
                is_stray=not is_named and _is_stray(each.key),
            )
            for each, is_named in found
        ]

    def open(self, log: Log) -> BinaryIO:
        """Return an object's bytes as a stream. Raises OSError."""
        return s3.open_object(*_bucket_and_key(log.url), log.signature)

    def signature(self, log: Log) -> str | None:
        """Return the signature that an object was listed with.

        Asking again would cost a request for each. One that has changed shows in the next listing.
        """
        return log.signature


STORAGES: dict[str, Storage] = {"": LocalFiles(), "s3": S3Objects()}


def is_url(pattern: str) -> bool:
    """Return whether a pattern names logs that are not local files."""
    scheme, separator, _ = pattern.partition("://")
    return bool(scheme and separator) and scheme in STORAGES


def require_local(path: Path | None) -> Path | None:
    """Return a path that is not a log's. Raises InputError if it was written as a URL."""
    if path and len(path.parts) > 1 and is_url(scheme := f"{path.parts[0]}//"):
        raise InputError(
            "must be a local path; only logs can be remote", scheme + "/".join(path.parts[1:])
        )
    return path


def storage_of(pattern: str) -> Storage:
    """Return the storage that a pattern or a log's URL belongs to."""
    return STORAGES[pattern.partition("://")[0] if is_url(pattern) else ""]


@dataclass
class FoundLogs:
    """The logs of some patterns, each once, and why any pattern has none."""

    logs: list[Log]
    missing: list[InputError]


def find_logs(
    patterns: Iterable[str], *, with_rotated: bool = False, outside: Path | None = None
) -> FoundLogs:
    """Return the logs that the patterns stand for, in the order of their names."""
    by_target: dict[str, Log] = {}
    missing = []
    for pattern in patterns:
        try:
            found = storage_of(pattern).find(pattern, with_rotated=with_rotated, outside=outside)
            for log in found:
                by_target.setdefault(log.target, log)
        except InputError as error:
            missing.append(error)
    return FoundLogs(sorted(by_target.values(), key=lambda log: log.name.split("/")), missing)


def kind_suffix(name: str) -> str:
    """Return a lower-case suffix, without rotation and compression: `.csv` for `a.CSV.1.xz`."""
    for part in reversed(name.rpartition("/")[2].lower().split(".")[1:]):
        suffix = "." + re.sub(r"-\d[\d_-]*$", "", part)
        if not _NO_KIND.fullmatch(suffix):
            return suffix
    return ""


def source_name(pattern: str | Path) -> str:
    """Return a source's default name, which is its file's stem or its folder's name."""
    if is_url(str(pattern)):
        return _url_name(str(pattern))
    path = Path(pattern)
    if path.is_dir():
        return path.resolve().name
    if path.exists() or not glob.has_magic(str(path)):
        return _stem(path.name)
    return _glob_stem(path.name) or source_name(path.parent)


def _url_name(url: str) -> str:
    folder, _, name = url.rstrip("/").rpartition("/")
    if folder.endswith(":/"):
        return name.rpartition("@")[2]
    if glob.has_magic(name):
        return _glob_stem(name) or _url_name(f"{folder}/")
    return _stem(name) if _is_log_name(name) and not url.endswith("/") else name


def _stem(name: str) -> str:
    return PurePosixPath(re.sub(rf"(?i){_COMPRESSED}$", "", name)).stem


def _glob_stem(name: str) -> str:
    return re.split(r"[*?\[.]", name)[0].rstrip("-_")


def _is_log_name(name: str) -> bool:
    """Return whether a file of this name is taken from a folder."""
    if name.startswith("."):
        return False
    return bool(_LOG_NAME.search(name)) or kind_suffix(name) in _RECORDINGS + _STRAYS


def _is_stray(name: str) -> bool:
    # A `.json` that was rotated or compressed is a log for sure.
    return name.lower().endswith(".json") or kind_suffix(name) in _STRAYS


def _described(path: Path, target: Path, *, is_named: bool) -> Log:
    try:
        stat = path.stat()
        size, day = stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC).date()
        signature = signature_of(stat)
    except (OSError, ValueError, OverflowError):
        size, day, signature = None, None, file_signature(path)
    return Log(
        name=path_text(path),
        # Quoted, since a file's name need not be UTF-8.
        url=quote(os.fsencode(path)),
        target=quote(os.fsencode(target)),
        signature=signature,
        size_bytes=size,
        written_on=day,
        is_stray=not is_named and _is_stray(path.name),
    )


def _glob(pattern: Path) -> list[Path]:
    # The folders that exist are taken as they are spelt, brackets and all.
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in names]


def _rotated(path: Path) -> list[Path]:
    rotated = re.compile(re.escape(path.name) + _ROTATED)
    siblings = path.parent.iterdir() if path.parent.is_dir() else ()
    return [sibling for sibling in siblings if rotated.fullmatch(sibling.name)]


def _is_pipe(path: Path) -> bool:
    # `is_fifo` alone raises where access is denied.
    return os.path.exists(path) and path.is_fifo()  # noqa: PTH110


def _walk(folder: Path) -> list[Path]:
    """Return the logs below a folder, and any folder that cannot be listed: reading says why."""
    found, errors = list[Path](), list[OSError]()
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if _is_log_name(name))
        # Opening a pipe would wait for a writer.
        found += [it for it in files if not _is_pipe(it)]
    return found + [Path(error.filename) for error in errors]


def _bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


def _objects(bucket: str, key: str, with_rotated: bool) -> Iterator[tuple[s3.Listed, bool]]:
    """Yield a pattern's objects, and whether it names each or only a folder above it."""
    folder = key if not key or key.endswith("/") else f"{key}/"
    # As with files, a name that exists is taken as it is spelt, brackets and all.
    found = [
        (each, False)
        for each in s3.list_objects(bucket, folder)
        if _is_log_below(each.key.removeprefix(folder))
    ]
    if not found and key != folder:
        named = re.compile(re.escape(key) + (_ROTATED if with_rotated else ""))
        beside = s3.list_objects(bucket, key, recursive=False)
        found = [(each, True) for each in beside if named.fullmatch(each.key)]
    yield from found or (_globbed_objects(bucket, key) if glob.has_magic(key) else ())


def _globbed_objects(bucket: str, pattern: str) -> Iterator[tuple[s3.Listed, bool]]:
    steps = pattern.rstrip("/").split("/")
    for each in s3.list_objects(bucket, re.split(r"[*?\[]", pattern)[0]):
        rests = set(_left_over(steps, each.key.split("/")))
        if "" in rests and not pattern.endswith("/") and not each.key.endswith("/"):
            yield each, True
        elif any(map(_is_log_below, rests)):
            yield each, False


def _left_over(steps: list[str], parts: list[str]) -> Iterator[str]:
    """Yield the rest of a key after each start of it that a glob's steps match."""
    if not steps:
        yield "/".join(parts)
    elif steps[0] == "**":
        yield from _left_over(steps[1:], parts)
        if parts and not parts[0].startswith("."):
            yield from _left_over(steps, parts[1:])
    elif parts and fnmatchcase(parts[0], steps[0]):
        is_hidden = parts[0].startswith(".") and not steps[0].startswith(".")
        yield from () if is_hidden else _left_over(steps[1:], parts[1:])


def _is_log_below(relative_key: str) -> bool:
    return "/." not in f"/{relative_key}" and _is_log_name(relative_key.rpartition("/")[2])

"""Changing files so that a crash at any moment leaves either all the old ones or all the new."""

import os
import shutil
import uuid
from pathlib import Path

import orjson

_JOURNAL = "commit.json"


def replace_file(path: Path, data: bytes, scratch: Path | None = None) -> None:
    """Replace one file. `scratch` is a folder on the same file system, for the temporary file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _write_temporary(scratch or path.parent, data, path)
    try:
        _rename(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(path.parent)


class Transaction:
    """Changes to several files under `root`, of which none or all take effect.

    New content waits in `scratch`. A journal of the renames is written first, so that
    `finish_commit` can complete them after a crash.
    """

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root, self._scratch = root, scratch
        self._waiting: dict[Path, Path | None] = {}
        finish_commit(root, scratch)
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()

    def write(self, path: Path, data: bytes) -> None:
        """Arrange for `path` to hold `data`."""
        self.keep(path)
        self._waiting[path] = _write_temporary(self._scratch, data, path)

    def remove(self, path: Path) -> None:
        """Arrange for `path` to be deleted."""
        self.keep(path)
        self._waiting[path] = None

    def keep(self, path: Path) -> None:
        """Take back any change to `path`."""
        if temporary := self._waiting.pop(path, None):
            temporary.unlink()

    def current(self, path: Path) -> Path:
        """Return the file that holds what `path` will hold once this is committed."""
        return self._waiting.get(path) or path

    def commit(self) -> None:
        """Make the changes, in the order in which they were arranged."""
        if not self._waiting:
            return
        journal = [
            (temporary and temporary.name, str(path.relative_to(self._root)))
            for path, temporary in self._waiting.items()
        ]
        replace_file(self._scratch / _JOURNAL, orjson.dumps(journal))
        self._waiting.clear()
        finish_commit(self._root, self._scratch)

    def close(self) -> None:
        """Delete the temporary files, unless a commit that broke off still needs them."""
        if not is_committing(self._scratch):
            shutil.rmtree(self._scratch, ignore_errors=True)


def is_committing(scratch: Path) -> bool:
    """Return whether a commit has begun and not ended, so that only some of its files are new."""
    return (scratch / _JOURNAL).exists()


def finish_commit(root: Path, scratch: Path) -> None:
    """Carry out the journal in `scratch`, if there is one. Doing that twice changes nothing."""
    if not (journal := scratch / _JOURNAL).exists():
        return
    folders = set()
    for temporary, name in orjson.loads(journal.read_bytes()):
        path = root / name
        if path.parent not in folders:
            path.parent.mkdir(parents=True, exist_ok=True)
            folders.add(path.parent)
        if temporary is None:
            path.unlink(missing_ok=True)
        elif (scratch / temporary).exists():
            _rename(scratch / temporary, path)
    for folder in folders:
        _sync_folder(folder)
    journal.unlink()


def _write_temporary(folder: Path, data: bytes, destination: Path) -> Path:
    temporary = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, temporary)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(destination)) from None
    return temporary


def _rename(temporary: Path, path: Path) -> None:
    try:
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

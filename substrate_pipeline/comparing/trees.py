"""The files of one version, whether they lie in a folder or in a commit of git."""

import os
import re
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from substrate_pipeline.base.errors import InputError, describe_os_error
from substrate_pipeline.base.files import (
    MAX_FILE_BYTES,
    TOO_LARGE,
    as_text,
    file_signature,
    path_text,
    read_text,
)

# A colon in braces belongs to the revision, as in `main@{2026-03-01 10:00}:out`.
_REVISION_AND_PATH = re.compile(r"((?:[^:{]|\{[^}]*\})+):(.*)", re.DOTALL)
_LINK = "120000"


class Tree(ABC):
    """A folder of one version. Its files are named by their paths within it."""

    version: str
    folder_name: str
    unlisted: tuple[InputError, ...] = ()
    """Why some of its folders could not be looked into. It is known once `files` has been read."""

    @property
    @abstractmethod
    def files(self) -> Sequence[str]:
        """All its files, apart from those in hidden folders and `node_modules`."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Return whether it has a file of this name, readable or not."""

    @abstractmethod
    def path(self, name: str) -> str:
        """Return a file's path, as a finding gives it."""

    @abstractmethod
    def signature(self, name: str) -> str:
        """Return text that differs whenever a file's content may."""

    @abstractmethod
    def read(self, names: Sequence[str]) -> list[str | InputError]:
        """Return the text of each file, or why it has none."""

    @abstractmethod
    def on_disk(self, name: str) -> AbstractContextManager[Path]:
        """Return a path that has a file's bytes for a while, or raise `InputError`."""


class Folder(Tree):
    """A folder on disk."""

    def __init__(self, root: Path) -> None:
        self.root, self.version = root, path_text(Path(root.name))
        self.folder_name = path_text(Path(os.path.abspath(root)).name)  # noqa: PTH100 - Keep links.

    @cached_property
    def files(self) -> list[str]:
        return sorted(self._walk(self.root, "", ()))

    def has(self, name: str) -> bool:
        return os.path.lexists(self.root / name)

    def path(self, name: str) -> str:
        return os.fsencode(self.root / name).decode(errors="replace")

    def signature(self, name: str) -> str:
        return file_signature(self.root / name)

    def read(self, names: Sequence[str]) -> list[str | InputError]:
        return [self._text(name) for name in names]

    def on_disk(self, name: str) -> AbstractContextManager[Path]:
        try:
            (self.root / name).stat()
        except OSError as error:
            raise InputError(describe_os_error(error), self.path(name)) from None
        return nullcontext(self.root / name)

    def _text(self, name: str) -> str | InputError:
        try:
            return read_text(self.root / name)
        except InputError as error:
            return error

    def _walk(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
        if (real := folder.resolve()) in above:
            return
        try:
            with os.scandir(folder) as listing:
                # Reading a pipe or a device might never end. A broken link is worth a finding.
                kinds = [(e.name, e.is_dir(), e.is_file() or e.is_symlink()) for e in listing]
        except OSError as error:
            self.unlisted += (InputError(describe_os_error(error), path_text(folder)),)
            return
        for name, is_folder, is_file in kinds:
            if is_folder and not _is_skipped(name):
                yield from self._walk(folder / name, f"{prefix}{name}/", (*above, real))
            elif is_file and not is_folder:
                yield prefix + name


class _Blob(NamedTuple):
    mode: str
    id: str
    size: int


class ShallowCloneError(InputError):
    """A clone lacks the commits that are to be compared."""


class Revision(Tree):
    """A folder as one commit has it. Nothing is checked out."""

    def __init__(self, repository: Path, commit: str, folder: str, version: str) -> None:
        self._repository, self._commit, self._folder = repository, commit, folder
        self.version = version
        self.folder_name = PurePosixPath(folder).name or repository.name

    @property
    def files(self) -> list[str]:
        return [name for name in self._blobs if not any(map(_is_skipped, name.split("/")[:-1]))]

    def has(self, name: str) -> bool:
        return name in self._blobs

    def path(self, name: str) -> str:
        return os.fsencode(f"{self.version}:{self._from_top(name)}").decode(errors="replace")

    def signature(self, name: str) -> str:
        return self._blobs[name].id if self.has(name) else ""

    def read(self, names: Sequence[str]) -> list[str | InputError]:
        wanted = {name: asked for name in names if (asked := self._object_name(name))}
        request = os.fsencode("".join(f"{asked}\n" for asked in wanted.values()))
        output = _git(self._repository, "cat-file", "--batch", "--follow-symlinks", given=request)
        contents, start = {}, 0
        for name in wanted:
            end = output.index(b"\n", start)
            *kind, size = output[start:end].split(b" ")
            start = end + 1 + (int(size) + 1 if size.isdigit() else 0)
            if size.isdigit() and kind[-1] == b"blob":
                contents[name] = output[end + 1 : start - 1]
        return [self._text(name, contents.get(name)) for name in names]

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        if not self.has(name) or self._blobs[name].mode == _LINK:
            problem = "is a link; name its target" if self.has(name) else "no such file"
            raise InputError(f"{problem} in that revision", self.path(name))
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "blob")
            copy.write_bytes(_git(self._repository, "cat-file", "blob", self._blobs[name].id))
            yield copy

    def _object_name(self, name: str) -> str | None:
        blob = self._blobs.get(name)
        if blob is None or blob.size > MAX_FILE_BYTES:
            return None
        is_link = blob.mode == _LINK and "\n" not in self._from_top(name)
        return f"{self._commit}:{self._from_top(name)}" if is_link else blob.id

    def _text(self, name: str, content: bytes | None) -> str | InputError:
        if content is None:
            is_large = self.has(name) and self._blobs[name].size > MAX_FILE_BYTES
            problem = TOO_LARGE if is_large else "no such file in that revision"
            return InputError(problem, self.path(name))
        try:
            return as_text(content, self.path(name))
        except InputError as error:
            return error

    def _from_top(self, name: str) -> str:
        return f"{self._folder}/{name}".strip("/")

    @property
    def _blobs(self) -> dict[str, _Blob]:
        return _blobs_in(self._repository, self._commit, self._folder)


class Target(NamedTuple):
    """What a user named: a whole tree, or one file in it."""

    tree: Tree
    file: str | None = None


def open_target(argument: str) -> Target:
    """Return the file or folder at a path, or else at `REV:path` in git."""
    path = Path(argument)
    if os.path.lexists(path) or not (found := _REVISION_AND_PATH.fullmatch(argument)):
        if os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises where access is denied.
            return Target(Folder(path))
        try:
            path.stat()
        except OSError as error:
            raise InputError(describe_os_error(error), path_text(path)) from None
        return Target(Folder(path.parent), path.name)
    revision, inner = found.groups()
    try:
        repository, from_top = _located(Path(inner))
        commit = _commit(repository, revision)
    except InputError as error:
        raise InputError(f"no such file, and as REV:path, {error.problem}", argument) from None
    # Git itself reads a path from the top of the repository, so that is tried second.
    for candidate in dict.fromkeys((from_top, inner.strip("/"))):
        if target := _in_commit(repository, commit, candidate, revision):
            return target
    raise InputError("no such file or folder in that revision", argument)


def history(path: Path, most: int) -> list[Target]:
    """Return a file or a folder in the last commits that changed it, oldest first.

    A version's name is its number among all those commits and its short hash, as in `12-ab34cd5`.
    """
    repository, from_top = _located(path)
    head = _commit(repository, "HEAD")
    return list(_history(repository, head, from_top, most))


@lru_cache(maxsize=4)
def _history(repository: Path, head: str, path: str, most: int) -> tuple[Target, ...]:
    listed = _git(repository, "rev-list", "--first-parent", "--reverse", head, "--", path or ".")
    commits = listed.decode().split()
    if 0 < len(commits) < most and _is_cut_off(repository, commits[0]):
        raise ShallowCloneError(
            f"this shallow clone has {len(commits)} of the {most} versions that `git_versions` "
            "asks for. Fetch the history: `git fetch --unshallow`, or `fetch-depth: 0` in CI",
            repository,
        )
    found: list[Target] = []
    for number, commit in list(enumerate(commits, 1))[-most:]:
        version = f"{number}-{commit[:7]}"
        if target := _in_commit(repository, commit, path, version):
            found.append(target)
        elif found:
            # The commit deleted it, and is a version that lacks it.
            folder = path.rpartition("/")[0] if (file := found[-1].file) else path
            found.append(Target(Revision(repository, commit, folder, version), file))
    return tuple(found)


def _is_cut_off(repository: Path, commit: str) -> bool:
    """Return whether a commit has a parent that the clone lacks."""
    header = _git(repository, "cat-file", "commit", commit).partition(b"\n\n")[0]
    known = _git(repository, "rev-list", "--parents", "--max-count=1", commit).split()
    return b"\nparent " in header and len(known) == 1


def _in_commit(repository: Path, commit: str, path: str, version: str) -> Target | None:
    if ".." in PurePosixPath(path).parts or "\n" in path:
        return None
    asked = os.fsencode(f"{commit}:{path}\n")
    kind = _git(repository, "cat-file", "--batch-check=%(objecttype)", given=asked).strip()
    if kind == b"tree":
        return Target(Revision(repository, commit, path, version))
    folder, _, file = path.rpartition("/")
    return Target(Revision(repository, commit, folder, version), file) if kind == b"blob" else None


def _located(path: Path) -> tuple[Path, str]:
    """Return the repository that a path is in, and the path from its top. It need not exist."""
    real = path.resolve()
    nearest = next(it for it in (real, *real.parents) if it.is_dir())
    top = Path(os.fsdecode(_git(nearest, "rev-parse", "--show-toplevel").removesuffix(b"\n")))
    if not real.is_relative_to(top):
        raise InputError("it is outside the git repository", path)
    return top, "/".join(real.relative_to(top).parts)


def _commit(repository: Path, revision: str) -> str:
    """Return a commit's hash. The revision goes through standard input, so it is no option."""
    asked = os.fsencode(f"{revision}^{{commit}}\n")
    found = _git(repository, "cat-file", "--batch-check=%(objectname)", given=asked)
    if "\n" in revision or not re.fullmatch(rb"[\da-f]+\n", found):
        raise InputError(f"git has no commit `{revision}`", repository)
    return found.decode().strip()


@lru_cache(maxsize=256)
def _blobs_in(repository: Path, commit: str, folder: str) -> dict[str, _Blob]:
    listed = _git(repository, "ls-tree", "-r", "-z", "--long", commit, "--", f"{folder or '.'}/")
    blobs = {}
    for entry in os.fsdecode(listed).split("\0")[:-1]:
        head, _, name = entry.partition("\t")
        mode, kind, object_id, size = head.split()
        if kind == "blob":
            blobs[name.removeprefix(f"{folder}/")] = _Blob(mode, object_id, int(size))
    return blobs


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    command = ["git", "--literal-pathspecs", *arguments]
    try:
        ran = subprocess.run(command, cwd=folder, input=given, capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"git cannot be run: {describe_os_error(error)}", folder) from None
    if ran.returncode:
        said = ran.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(f"git says: {said.removeprefix('fatal: ')}", folder)
    return ran.stdout


def _is_skipped(folder_name: str) -> bool:
    return folder_name.startswith(".") or folder_name == "node_modules"

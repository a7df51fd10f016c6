"""Which files a path, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from substrate_pipeline.errors import InputError
from substrate_pipeline.files import path_text

_LOG_NAME = re.compile(r"(?i)\.(jsonl|ndjson|json|log|csv|tsv|parquet)([.-].*)?$|\.gz$")
_ROTATED = r"([.-]\d[\d_.-]*)?(\.gz)?"


@dataclass
class LogFiles:
    paths: list[Path] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """`.json` files that merely lie in a folder of logs, and may be anything."""
    missing: list[InputError] = field(default_factory=list)


def find_logs(
    patterns: Iterable[Path], *, with_rotated: bool = False, outside: Path | None = None
) -> LogFiles:
    """`with_rotated` is for a store: `app.log.1` may hold lines of `app.log` never read."""
    found = LogFiles()
    by_target: dict[Path, Path] = {}
    for pattern in patterns:
        matched = [pattern] if pattern.exists() else _glob(pattern)
        if with_rotated and not pattern.is_dir():
            matched += _rotated(pattern)
        files = [file for path in matched for file in (_walk(path) if path.is_dir() else [path])]
        if outside:
            files = [file for file in files if not target_of(file).is_relative_to(outside)]
        problem = "holds no log file" if matched else "no such file, and no file matches it"
        if with_rotated and pattern.is_fifo():
            files, problem = [], "a pipe can be read only once: save it to a file, or use `verify`"
        if not files:
            found.missing.append(InputError(problem, path_text(pattern)))
        named = set(matched)
        for file in files:
            by_target.setdefault(target_of(file), file)
            if file not in named and file.suffix.lower() == ".json":
                found.strays.append(path_text(file))
    found.paths = sorted(by_target.values())
    return found


def target_of(path: Path) -> Path:
    # `Path.resolve` raises on a loop of links, which reading the file reports better.
    return Path(os.path.realpath(path))


def source_name(pattern: Path) -> str:
    """A source's default name: its file's stem, or its folder."""
    if pattern.is_dir():
        return pattern.resolve().name
    if pattern.exists() or not glob.has_magic(str(pattern)):
        return Path(re.sub(r"(?i)\.gz$", "", pattern.name)).stem
    stem = re.split(r"[*?\[.]", pattern.name)[0].rstrip("-_")
    return stem or source_name(pattern.parent)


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

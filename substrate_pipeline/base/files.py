"""Reading the small files that people write: configuration, chains, waivers and plans."""

import io
import json
import os
import tomllib
from pathlib import Path
from typing import Any

from substrate_pipeline.base.errors import InputError, describe_os_error

MAX_FILE_BYTES = 64 * 2**20
TOO_LARGE = f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB"


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, without any byte order mark and with plain newlines."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(TOO_LARGE, path)
        return as_text(path.read_bytes(), path)
    except OSError as error:
        raise InputError(describe_os_error(error), path) from None


def as_text(content: bytes, file: object) -> str:
    """Return what `read_text` does, for the content of a file."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("not UTF-8 text; save it as UTF-8", file, line) from None


def path_text(path: Path | str) -> str:
    """Return a path as storable text, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def parse_json(text: str, file: object, **hooks: Any) -> Any:
    """Parse JSON with the hooks of `json.loads`, or raise an InputError with the file and line."""
    try:
        return json.loads(text, **hooks)
    except json.JSONDecodeError as error:
        # Python's own words end where it would give the place.
        problem = error.msg + " at" * (not error.msg.endswith(" at"))
        raise InputError(
            f"invalid JSON: {problem} column {error.colno}", file, error.lineno
        ) from None
    except (RecursionError, ValueError):
        raise InputError("invalid JSON: nested too deeply, or a number too long", file) from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, or raise an InputError that names it."""
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"invalid TOML: {error}", path) from None


def file_signature(path: Path | bytes) -> str:
    """Return text that differs whenever the file's content may, without reading it."""
    try:
        return signature_of(os.stat(path))  # noqa: PTH116 - Making a Path costs more than the call.
    except OSError as error:
        return f"error {error.errno}"


def signature_of(stat: os.stat_result) -> str:
    """Return the signature of the file that has this status."""
    return f"{stat.st_size} {stat.st_ino} {stat.st_mtime_ns} {stat.st_ctime_ns}"

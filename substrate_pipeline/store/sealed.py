"""Parquet files that carry notes and a digest of their own data, so that damage shows."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import polars as pl
import xxhash

from substrate_pipeline.errors import StoreError

Notes = dict[str, Any]
_KEY = "substrate"
_UNSEALED = "<the digest of this file's data>"


def seal(frame: pl.DataFrame, notes: Notes) -> bytes:
    """The file's bytes. Its notes gain `rows` and `digest`."""
    notes = {"digest": _UNSEALED, "rows": frame.height} | notes
    buffer = io.BytesIO()
    frame.rechunk().write_parquet(
        buffer, compression_level=1, metadata={_KEY: orjson.dumps(notes).decode()}
    )
    data = buffer.getvalue()
    # The notes are in the footer, which the digest leaves out, so it can be filled in last.
    end, digest = _footer_start(data), _digest(data)
    footer = data[end:].replace(_UNSEALED.encode(), digest.encode())
    return data[:end] + footer


def read_notes(path: Path) -> Notes:
    with _naming_damage(path), path.open("rb") as file:
        notes: Notes = orjson.loads(pl.read_parquet_metadata(file)[_KEY])
        return notes


def read_sealed(path: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    with _naming_damage(path):
        data = path.read_bytes()
        if _digest(data) != read_notes(path)["digest"]:
            raise ValueError("its data does not match its digest")
        return pl.read_parquet(data, columns=list(columns) if columns else None)


def _footer_start(data: bytes) -> int:
    return len(data) - 8 - int.from_bytes(data[-8:-4], "little")


def _digest(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(memoryview(data)[: _footer_start(data)])


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError, KeyError, ValueError) as error:
        raise StoreError(
            f"{path}: damaged ({str(error).splitlines()[0][:120]}). Restore it from a backup, "
            "or delete it to have it made again from the files that still exist"
        ) from None

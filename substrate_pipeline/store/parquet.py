"""Parquet files that carry a hash of their own data, so that damage shows when they are read."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson
import polars as pl
import xxhash

from substrate_pipeline.base.errors import StoreError

_KEY = "substrate"
_PLACEHOLDER = "<the digest of this file's data>"


class Part(NamedTuple):
    """What is known of one file of a table without opening it."""

    hash: str
    rows: int


def encode(frame: pl.DataFrame) -> tuple[bytes, Part]:
    """Return the file's bytes, with the hash and the row count that its footer holds."""
    notes = {"digest": _PLACEHOLDER, "rows": frame.height}
    buffer = io.BytesIO()
    frame.rechunk().write_parquet(
        buffer, compression_level=1, metadata={_KEY: orjson.dumps(notes).decode()}
    )
    data = buffer.getvalue()
    # The hash leaves the footer out, so it can be put there last.
    end, hash_ = _footer_start(data), _hash(data)
    footer = data[end:].replace(_PLACEHOLDER.encode(), hash_.encode())
    return data[:end] + footer, Part(hash_, frame.height)


def check(path: Path) -> Part:
    """Read a whole file and describe it. Raises StoreError if it is damaged."""
    with _naming_damage(path):
        return _checked(path.read_bytes())


def read(path: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Read those of `columns` that the file has. Raises StoreError if it is damaged."""
    with _naming_damage(path):
        _checked(data := path.read_bytes())
        stored = pl.read_parquet_schema(data)
        return pl.read_parquet(data, columns=[n for n in columns or stored if n in stored])


def column_names(path: Path) -> list[str]:
    """Return a file's columns, from its footer alone."""
    with _naming_damage(path), path.open("rb") as file:
        return list(pl.read_parquet_schema(file))


def _checked(data: bytes) -> Part:
    notes = orjson.loads(pl.read_parquet_metadata(data)[_KEY])
    if _hash(data) != notes["digest"]:
        raise ValueError("its data does not match its hash")
    return Part(notes["digest"], notes["rows"])


def _footer_start(data: bytes) -> int:
    return len(data) - 8 - int.from_bytes(data[-8:-4], "little")


def _hash(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(memoryview(data)[: _footer_start(data)])


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError, KeyError, ValueError) as error:
        raise StoreError(
            f"{path.resolve()}: damaged ({str(error).splitlines()[0][:120]}). Restore it from a "
            "backup, or delete it to have it made again from the files that still exist"
        ) from None

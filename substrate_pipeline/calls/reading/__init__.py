"""Log files to calls, with every line accounted for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl

from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.reading.assembly import as_calls, number_repeats
from substrate_pipeline.calls.reading.log_file import FileReading, LogReader
from substrate_pipeline.calls.reading.parts import PARTS


@dataclass(frozen=True)
class Reading:
    calls: pl.DataFrame
    files: list[FileReading]


def read_logs(
    paths: Iterable[Path],
    formats: Mapping[str, Format] | None = None,
    provider: str | None = None,
    request_key: str | None = None,
    today: date | None = None,
) -> Reading:
    """All the calls in these files, in memory.

    A call with no time is filed under the day its file was last written, `today` at the latest.
    """
    parts = [PARTS.to_frame()]
    reader = LogReader(parts.append, formats or {}, provider, request_key)
    today = today or datetime.now(UTC).date()
    files, days = [], {}
    for path in paths:
        files.append(reader.read(path))
        days[files[-1].file] = min(_day_written(path), today)
    reader.finish()
    calls = as_calls(number_repeats(pl.concat(parts)))
    if calls["day"].has_nulls():
        written = pl.col("file").replace_strict(days, return_dtype=pl.Date)
        calls = calls.with_columns(pl.col("day").fill_null(written))
    return Reading(calls, files)


def _day_written(path: Path) -> date:
    try:
        return datetime.fromtimestamp(path.stat().st_mtime, UTC).date()
    except (OSError, ValueError):
        return date.max

"""New parts, sorted by day onto disk, so that memory holds one day and not one log."""

from collections import defaultdict
from datetime import date
from pathlib import Path

import polars as pl

from substrate_pipeline.calls.reading.parts import PARTS
from substrate_pipeline.errors import StoreError

ROWS_IN_MEMORY = 400_000
_IDENTITY = ("call_key", "line_key", "day")


class Stage:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: list[pl.DataFrame] = []
        self._spilled: dict[date | None, list[Path]] = defaultdict(list)
        self._in_memory: dict[date | None, pl.DataFrame] = {}
        self._named = [PARTS.to_frame().select(_IDENTITY)]

    def add(self, parts: pl.DataFrame) -> None:
        self._held.append(parts)
        named = parts.select(_IDENTITY).filter(parts["call_id"].is_not_null())
        self._named.append(named.unique(["call_key", "day"], keep="first"))
        if sum(frame.height for frame in self._held) > ROWS_IN_MEMORY:
            for day, frame in self._by_day().items():
                self._spill(day, frame)

    def close(self) -> None:
        self._in_memory = self._by_day()

    def days(self) -> list[date]:
        return sorted(day for day in self._spilled.keys() | self._in_memory.keys() if day)

    def parts(self, day: date | None) -> pl.DataFrame:
        """Those of one day, or with None those that have no time."""
        spilled = [pl.read_ipc(path.read_bytes()) for path in self._spilled.get(day, ())]
        return pl.concat([*spilled, self._in_memory.get(day, PARTS.to_frame())])

    def named_calls(self) -> pl.DataFrame:
        """The keys and days of the parts that have a provider's id."""
        return pl.concat(self._named)

    def _by_day(self) -> dict[date | None, pl.DataFrame]:
        held, self._held = pl.concat([PARTS.to_frame(), *self._held]), []
        return {day: frame for (day,), frame in held.partition_by("day", as_dict=True).items()}

    def _spill(self, day: date | None, frame: pl.DataFrame) -> None:
        path = self._folder / f"{day}-{len(self._spilled[day])}.arrow"
        try:
            frame.write_ipc(path, compression="lz4")
        except (OSError, pl.exceptions.PolarsError) as error:
            # Left as it is, this would pass for a fault of the log that is being read.
            raise StoreError(f"{path}: {error}") from None
        self._spilled[day].append(path)

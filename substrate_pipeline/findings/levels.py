"""`[rules]`: the severity that the user gives a check, or `off`."""

from collections.abc import Mapping
from typing import Annotated, Literal

import polars as pl
import pydantic


def _lowered(table: object) -> object:
    if not isinstance(table, dict):
        return table
    return {name.strip().lower(): str(level).strip().lower() for name, level in table.items()}


Levels = Mapping[str, str]
WrittenLevels = Annotated[
    dict[str, Literal["error", "warning", "off"]], pydantic.BeforeValidator(_lowered)
]


def leveled(findings: pl.DataFrame, levels: Levels) -> pl.DataFrame:
    """Return the findings with the user's severities, and without those of checks that are off."""
    if not levels:
        return findings
    severity = pl.col("rule").replace_strict(levels, default="severity", return_dtype=pl.String)
    return findings.with_columns(severity=severity).filter(pl.col("severity") != "off")


def turned_off(levels: Levels) -> list[str]:
    """Return the names of the checks that are off."""
    return sorted(name for name, level in levels.items() if level == "off")

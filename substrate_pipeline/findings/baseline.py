"""A baseline: a waiver for each of today's findings, narrow enough to let tomorrow's through."""

import json
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from substrate_pipeline.findings.reading import NOTHING_CHECKED, UNREADABLE_INPUT

# Accepting these would keep an audit green while it checks nothing.
NEVER_IN_A_BASELINE = (NOTHING_CHECKED.name, UNREADABLE_INPUT.name)


def baseline(findings: pl.DataFrame, today: date, **scope: str) -> list[dict[str, Any]]:
    """`findings` have been through `waive`."""
    # A request's id may be used again by another call, and a signal may change a second time.
    call = pl.when(pl.col("request_id").is_not_null()).then(pl.col("call_key").cast(pl.String))
    unwaived = findings.filter(~pl.col("waived"), ~pl.col("rule").is_in(NEVER_IN_A_BASELINE))
    entries = []
    for row in (
        unwaived.select("rule", "subject", "after", call=call)
        .unique(maintain_order=True)
        .to_dicts()
    ):
        after = row["after"] and json.loads(row["after"])
        row |= {"after": after if isinstance(after, str | int | float) else None, **scope}
        given = {key: value for key, value in row.items() if value is not None}
        entries.append(given | {"reason": f"Baseline of {today}."})
    return entries


def append_waivers(path: Path, entries: Iterable[dict[str, Any]]) -> None:
    """Add to the file, leaving the entries and comments that people wrote as they are."""
    with path.open("a", encoding="utf-8") as file:
        file.writelines(f"\n[[waiver]]\n{tomli_w.dumps(entry)}" for entry in entries)

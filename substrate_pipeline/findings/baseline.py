"""A baseline: a waiver for each of today's findings, narrow enough to let tomorrow's through."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from substrate_pipeline.findings.levels import Levels
from substrate_pipeline.findings.unreadable import NOTHING_CHECKED, UNREADABLE_INPUT
from substrate_pipeline.findings.waivers import Policy, Waivers, read_waivers

# Accepting these would keep an audit green while it checks nothing.
NEVER_IN_A_BASELINE = (NOTHING_CHECKED.name, UNREADABLE_INPUT.name)


def baseline(findings: pl.DataFrame, today: date, **scope: str) -> list[dict[str, Any]]:
    """Return a waiver for each unwaived one of `findings`, which have been through a `Policy`."""
    # `call` and `after` narrow it, since ids are reused and a signal may change a second time.
    call = pl.when(pl.col("request_id").is_not_null()).then(pl.col("call_key").cast(pl.String))
    unwaived = findings.filter(~pl.col("waived"), ~pl.col("rule").is_in(NEVER_IN_A_BASELINE))
    entries = []
    for row in (
        unwaived.select("rule", "subject", "after", "gate", call=call)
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


@dataclass
class WaiverFiles:
    """The waivers of a command that needs no store, and the baseline that it is to write."""

    waivers: Path | None = None
    baseline: Path | None = None
    added: int = 0
    """How many waivers were written to `baseline`."""

    def policy(
        self, findings: Iterable[pl.DataFrame], scope: dict[str, str], levels: Levels, today: date
    ) -> Policy:
        """Return the policy for one source or plan, after adding any baseline of `findings`."""
        if self.baseline is None:
            return Policy(levels, read_waivers(self.waivers).within(scope), today)
        known = Policy(levels, self._in_both_files().within(scope), today)
        # A signal's name is unique only within its plan. A call needs no such limit, and the name
        # of its source varies with the files that are given.
        limit = {key: name for key, name in scope.items() if key == "plan"}
        waived = pl.concat(map(known.applied, findings))
        entries = baseline(
            waived if limit else waived.sort("file", "line", maintain_order=True), today, **limit
        )
        append_waivers(self.baseline, entries)
        self.added = len(entries)
        return Policy(levels, self._in_both_files().within(scope), today)

    def _in_both_files(self) -> Waivers:
        files = {path.resolve() for path in (self.waivers, self.baseline) if path and path.exists()}
        return Waivers(waiver for path in sorted(files) for waiver in read_waivers(path))

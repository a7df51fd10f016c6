"""The one rule by which a finding stops being open.

That an audit no longer raises a finding proves nothing, since its evidence may be gone. So it stays
open until its lane shows that it was repaired, or gives it one of the `ENDINGS`.
"""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from substrate_pipeline.base.tables import with_all_columns
from substrate_pipeline.findings.finding import Findings
from substrate_pipeline.findings.incidents import OPENED
from substrate_pipeline.findings.levels import Levels, leveled, turned_off
from substrate_pipeline.pipeline.history import HISTORY, NOT_CHECKED, SUPERSEDED
from substrate_pipeline.results.history import Lane
from substrate_pipeline.store.products import Readable, WorkTable

REPAIRED = "repaired"
KEPT_OPEN = " (kept open: nothing shows that it was repaired)"
IDENTITY = ["rule", "subject", "severity", "day", "after", "nth"]
"""The columns by which a finding is the same as one of the night before."""
RAISED = pl.Schema({**Findings.dtypes(), "basis": pl.String()})
"""A finding, with the key under which its lane keeps what it was judged against."""
SEEN_FINDINGS = WorkTable(
    "seen_findings",
    {("value" if name == "after" else name): dtype for name, dtype in RAISED.items()}
    | {"state": pl.String, "opened": OPENED},
)
"""The open findings of the last verdict. `value` is their `after`."""

Evidence = Callable[[pl.DataFrame], pl.Series]
"""Gives each finding that is no longer raised `REPAIRED`, one of the `ENDINGS`, or null."""


class Settled(NamedTuple):
    """Tonight's findings against the last verdict's."""

    open: pl.DataFrame
    """With the `state` that each had, which is null for a new one, and when it `opened`."""
    ended: pl.DataFrame
    """With the `state` that each had, and its `ending`, which is null if it was resolved."""


def settle(
    place: Readable, lane: Lane, raised: pl.DataFrame, evidence: Evidence, levels: Levels
) -> Settled:
    """Return what is open: all that was raised, and all that was open and has not ended."""
    before = _numbered(_last_open(place, lane))
    now = _numbered(leveled(with_all_columns(raised, RAISED), levels))
    now = now.join(
        before.select(*IDENTITY, "state", "opened"),
        on=IDENTITY,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    gone = before.join(now, on=IDENTITY, how="anti", nulls_equal=True, maintain_order="left")
    matter = pl.struct("rule", "subject", "day")
    raised_anew = now.filter(pl.col("state").is_null()).select(matter).to_series()
    ending = (
        pl.when(pl.col("rule").is_in(turned_off(levels)))
        .then(pl.lit(NOT_CHECKED))
        .when(matter.is_in(raised_anew.implode()))
        .then(pl.lit(SUPERSEDED))
        .otherwise(evidence(gone) if gone.height else pl.lit(None, pl.String))
    )
    gone = gone.with_columns(ending=ending)
    kept = gone.filter(pl.col("ending").is_null()).with_columns(
        pl.col("message", "brief").str.strip_suffix(KEPT_OPEN) + KEPT_OPEN
    )
    ended = gone.drop_nulls("ending").with_columns(pl.col("ending").replace(REPAIRED, None))
    return Settled(pl.concat([now, leveled(kept, levels).select(now.columns)]).drop("nth"), ended)


def seen(place: Readable) -> pl.DataFrame:
    """Return the open findings of the last verdict."""
    return place.read(SEEN_FINDINGS).rename({"value": "after"})


def _last_open(place: Readable, lane: Lane) -> pl.DataFrame:
    """If the last verdict's findings were deleted from the store, its history still has them."""
    if place.parts(SEEN_FINDINGS):
        return seen(place)
    rows = place.read(HISTORY[lane]).filter(level="finding")
    # Within one change, a finding that ends may be followed by its like.
    rows = rows.sort("change", pl.col("after").is_not_null(), maintain_order=True)
    rows = rows.unique(["rule", "subject", "day"], keep="last", maintain_order=True)
    rows = rows.drop_nulls("after").drop("before").rename({"after": "state", "at": "opened"})
    return with_all_columns(rows.with_columns(basis=pl.lit("unknown")), seen(place).schema)


def _numbered(findings: pl.DataFrame) -> pl.DataFrame:
    """Tell equal findings apart by a number. A `call_key` changes when its line is rewritten."""
    nth = pl.col("call_key").fill_null(0).rank("ordinal").over(IDENTITY[:-1])
    return findings.with_columns(nth=nth)

"""The history tables: every change of a verdict, with its causes and what it touched."""

from collections.abc import Iterator
from typing import Annotated, Any

import orjson
import pandera.polars as pa
import polars as pl

from substrate_pipeline.store.partition import Partition
from substrate_pipeline.store.store import Lane
from substrate_pipeline.tables import Table, Timestamp, holds

LEVELS = ("verdict", "finding", "call", "signal")
_CAUSE = pl.Struct({"ingredient": pl.String, "detail": pl.String})
_INGREDIENT = pl.Struct({"ingredient": pl.String, "digest": pl.String})
_ITEMS_LISTED = 100


class History(Table):
    change: int = pa.Field(ge=1, description="The change's number; its rows share it.")
    at: Timestamp = pa.Field(description="When it was recorded.")
    run_id: str = pa.Field(nullable=True, description="The Dagster run that recorded it.")
    level: str = pa.Field(
        isin=LEVELS,
        description="`verdict` once per change, then each `finding`, `call` or `signal`.",
    )
    subject: str = pa.Field(description="The partition, or the finding's, call's or signal's name.")
    rule: str = pa.Field(nullable=True, description="For a finding, its rule.")
    severity: str = pa.Field(nullable=True, isin=["error", "warning"], description="And severity.")
    message: str = pa.Field(nullable=True, description="And its message.")
    before: str = pa.Field(nullable=True, description="Null if it is new. For a verdict, JSON.")
    after: str = pa.Field(nullable=True, description="Null if it is gone. For a verdict, JSON.")
    request_id: str = pa.Field(nullable=True, description="A call's request.")
    version: str = pa.Field(nullable=True, description="A signal's plan version.")
    day: pl.Date = pa.Field(nullable=True, description="The day that a call is filed under.")
    file: str = pa.Field(nullable=True, description="The file that shows it.")
    line: int = pa.Field(nullable=True, ge=1, description="The line in that file.")
    causes: Annotated[pl.List, _CAUSE] = pa.Field(
        nullable=True, description="For a verdict, each ingredient that changed, and how."
    )
    ingredients: Annotated[pl.List, _INGREDIENT] = pa.Field(
        nullable=True, description="For a verdict, the digest of each ingredient."
    )

    @pa.dataframe_check
    @classmethod
    def a_verdict_has_a_cause(cls, data: pa.PolarsData) -> pl.LazyFrame:
        has_cause = (pl.col("causes").list.len() > 0).fill_null(False)
        return holds(data, (pl.col("level") == "verdict") == has_cause)

    @pa.dataframe_check
    @classmethod
    def an_item_differs(cls, data: pa.PolarsData) -> pl.LazyFrame:
        differs = pl.col("before").ne_missing(pl.col("after"))
        return holds(data, (pl.col("level") == "verdict") | differs)


class SourceHistory(History):
    """One row per change of a source's verdict, and per finding and call that changed in it."""


class PlanHistory(History):
    """One row per change of a plan's verdict, and per finding and signal that changed in it."""


HISTORY: dict[Lane, type[History]] = {"source": SourceHistory, "plan": PlanHistory}


def part_of(change: int) -> str:
    return f"{change:06}"


def as_rows(items: pl.DataFrame, level: str) -> pl.DataFrame:
    """`items` with the history's columns, null where it has none."""
    items = items.with_columns(level=pl.lit(level))
    return items.with_columns(
        pl.lit(None, dtype).alias(name)
        for name, dtype in History.dtypes().items()
        if name not in items
    ).select(History.dtypes().names())


def differences(old: pl.DataFrame, new: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The rows whose `state` differs, with `before` and `after`; other columns are the newer."""
    both = new.join(old, on=keys, how="full", coalesce=True, nulls_equal=True, suffix=" was")
    both = both.filter(pl.col("state").ne_missing(pl.col("state was")))
    others = [name for name in new.columns if name not in (*keys, "state")]
    return both.sort(keys).select(
        *keys,
        *(pl.coalesce(name, f"{name} was") for name in others),
        before="state was",
        after="state",
    )


def changes(partition: Partition) -> Iterator[pl.DataFrame]:
    """Each change's rows, newest first."""
    table = HISTORY[partition.lane]
    return (partition.read(table, part) for part in reversed(partition.parts(table)))


def describe(rows: pl.DataFrame, listed: int = _ITEMS_LISTED) -> dict[str, Any]:
    """One change as JSON: its verdicts and causes, with counts and the first items of each kind."""
    head = rows.row(0, named=True)
    is_finding, after = pl.col("level") == "finding", pl.col("after")
    groups = {
        "new": rows.filter(is_finding, after == "open").sort("severity", maintain_order=True),
        "resolved": rows.filter(is_finding, after.is_null()),
        "waived": rows.filter(is_finding, after == "waived"),
        "changed": rows.filter(pl.col("level").is_in(["call", "signal"])),
    }
    shown = rows.columns[rows.columns.index("subject") : rows.columns.index("causes")]
    return {
        "change": head["change"],
        "at": head["at"].isoformat(),
        "run_id": head["run_id"],
        "before": head["before"] and orjson.loads(head["before"]),
        "after": orjson.loads(head["after"]),
        "causes": head["causes"],
        "counts": {name: group.height for name, group in groups.items()}
        | {"new_errors": groups["new"].filter(pl.col("severity") == "error").height},
    } | {
        name: [
            {key: value for key, value in item.items() if value is not None}
            for item in group.head(listed).select(shown).cast({"day": pl.String}).to_dicts()
        ]
        for name, group in groups.items()
    }

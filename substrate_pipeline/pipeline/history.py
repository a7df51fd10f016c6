"""The history tables: every change of a verdict, with its causes and what it touched."""

from collections.abc import Iterator
from typing import Annotated

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, Timestamp, holds, with_all_columns
from substrate_pipeline.results.history import Change, ChangeCounts, ChangeItem, Headline, Lane
from substrate_pipeline.store.partition import Partition

LEVELS = ("verdict", "finding", "call", "signal")
CLOSED, SUPERSEDED, NOT_CHECKED = ENDINGS = ("closed", "superseded", "not checked")
_CAUSE = pl.Struct({"ingredient": pl.String, "detail": pl.String})
_INGREDIENT = pl.Struct({"ingredient": pl.String, "digest": pl.String})
_ITEMS_LISTED = 100


class History(Table):
    """The columns that both lanes' histories have."""

    change: int = pa.Field(ge=1, description="The number of the change, which its rows share.")
    at: Timestamp = pa.Field(description="When the change was recorded.")
    run_id: str = pa.Field(nullable=True, description="The Dagster run that recorded it.")
    level: str = pa.Field(
        isin=LEVELS,
        description="What the row is about: the `verdict`, once per change, or a `finding`, `call` "
        "or `signal` that changed with it.",
    )
    subject: str = pa.Field(
        description="The name of the source or plan, or of the finding, call or signal."
    )
    rule: str = pa.Field(nullable=True, description="For a finding, its rule.")
    severity: str = pa.Field(
        nullable=True, isin=["error", "warning"], description="For a finding, its severity."
    )
    message: str = pa.Field(nullable=True, description="For a finding, its message.")
    before: str = pa.Field(
        nullable=True, description="Its earlier state, or null if it is new. A verdict's is JSON."
    )
    after: str = pa.Field(
        nullable=True, description="Its later state, or null if it is gone. A verdict's is JSON."
    )
    ending: str = pa.Field(
        nullable=True,
        isin=ENDINGS,
        description="For a finding that is gone without being resolved: `closed` by its age, "
        "`superseded` by a later version, or `not checked` any more.",
    )
    request_id: str = pa.Field(nullable=True, description="For a call, its request.")
    version: str = pa.Field(nullable=True, description="For a signal, the version of the plan.")
    day: pl.Date = pa.Field(nullable=True, description="The day that a call is filed under.")
    file: str = pa.Field(nullable=True, description="The file that shows it.")
    line: int = pa.Field(nullable=True, ge=1, description="The line in that file.")
    file_id: str = pa.Field(nullable=True, description="That log's id, which a rotation keeps.")
    causes: Annotated[pl.List, _CAUSE] = pa.Field(
        nullable=True, description="For a verdict, each ingredient that changed, and how."
    )
    ingredients: Annotated[pl.List, _INGREDIENT] = pa.Field(
        nullable=True, description="For a verdict, the hash of each ingredient."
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


def as_rows(items: pl.DataFrame, level: str) -> pl.DataFrame:
    """Return changed findings, calls or signals with the history's columns."""
    return with_all_columns(items.with_columns(level=pl.lit(level)), History.dtypes())


def differences(old: pl.DataFrame, new: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return the rows whose `state` differs, as `before` and `after`.

    The other columns are those of `new`, or of `old` for a row that is gone.
    """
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
    """Yield the rows of each change, newest first."""
    table = HISTORY[partition.lane]
    return (partition.read(table, [part]) for part in reversed(partition.part_names(table)))


def describe(rows: pl.DataFrame, listed: int = _ITEMS_LISTED) -> Change:
    """Return the change that these rows record, with the first items of each kind."""
    head = rows.row(0, named=True)
    is_finding, after = pl.col("level") == "finding", pl.col("after")
    new = rows.filter(is_finding, after == "open").sort("severity", maintain_order=True)
    resolved = rows.filter(is_finding, after.is_null(), pl.col("ending").is_null())
    closed = rows.drop_nulls("ending")
    waived = rows.filter(is_finding, after == "waived")
    changed = rows.filter(pl.col("level").is_in(["call", "signal"]))

    def items(group: pl.DataFrame) -> list[ChangeItem]:
        return [
            ChangeItem(**{key: value for key, value in row.items() if value is not None})
            for row in group.head(listed).select(*ChangeItem.model_fields).to_dicts()
        ]

    return Change(
        change=head["change"],
        at=head["at"],
        run_id=head["run_id"],
        before=head["before"] and Headline.model_validate_json(head["before"]),
        after=Headline.model_validate_json(head["after"]),
        causes=head["causes"],
        counts=ChangeCounts(
            new=new.height,
            resolved=resolved.height,
            closed=closed.height,
            waived=waived.height,
            changed=changed.height,
            new_errors=new.filter(severity="error").height,
            closed_errors=closed.filter(severity="error", before="open").height,
        ),
        new=items(new),
        resolved=items(resolved),
        closed=items(closed),
        waived=items(waived),
        changed=items(changed),
    )

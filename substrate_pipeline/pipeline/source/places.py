"""Where a line is now. Logs are rotated, so the name that it was read under may be another's."""

import polars as pl

from substrate_pipeline.pipeline.source.ingest import Reading
from substrate_pipeline.results.history import Change, ChangeItem

_GONE = " (no longer in any log)"
# The history does not follow a line into a rewritten log, so it cannot say as much.
_REPLACED = " (that log has since been rewritten or deleted)"
_ITEM = pl.Schema({"file": pl.String, "line": pl.Int64, "file_id": pl.String, "message": pl.String})


def relocated(rows: pl.DataFrame, reading: Reading, remark: str = _GONE) -> pl.DataFrame:
    """Give each row its log's present name. One whose log is gone loses its line, and says so."""
    names = {log.file_id: log.name for log in reading.logs}
    name = pl.col("file_id").replace_strict(names, default=None, return_dtype=pl.String)
    is_gone = pl.col("file_id").is_not_null() & name.is_null()
    texts = [text for text in ("message", "brief") if text in rows.columns]
    return rows.with_columns(
        *(pl.when(is_gone).then(pl.col(text) + remark).otherwise(text) for text in texts),
        *(pl.when(~is_gone).then(column) for column in ("line", "file_id")),
        file=pl.coalesce(name, "file"),
    )


def relocated_change(change: Change, reading: Reading) -> Change:
    """Return a change whose listed items are `relocated`."""

    def moved(items: list[ChangeItem]) -> list[ChangeItem]:
        places = pl.DataFrame([{key: getattr(it, key) for key in _ITEM} for it in items], _ITEM)
        places = relocated(places, reading, _REPLACED)
        return [
            ChangeItem(**{k: v for k, v in (item.given() | place).items() if v is not None})
            for item, place in zip(items, places.to_dicts(), strict=True)
        ]

    groups = {kind: moved(items) for kind, (_, items) in change.groups.items() if items}
    return change.model_copy(update=groups)

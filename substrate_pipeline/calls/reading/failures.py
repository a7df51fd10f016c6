"""All that is kept of a failed call's error: its class, its wait, and its text once cleaned."""

import polars as pl

from substrate_pipeline.calls import values
from substrate_pipeline.calls.error_classes import with_error_class
from substrate_pipeline.calls.error_text import LONGEST_ERROR, cleaned

_AMOUNT = r"\d+(?:\.\d+)?"
_SECONDS_IN = {
    "ms|milliseconds?": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hours?": 3600,
}
_DURATION = rf"(?:{_AMOUNT} ?(?:{'|'.join(_SECONDS_IN)}) ?)+"
# "Retrying in 2 s" is a client's own choice, so it is not among these.
_WAITS_IN_TEXT = (
    rf"retry.?delay\W{{1,6}}(?:seconds\W{{1,4}})?({_AMOUNT})",
    rf"(?:retry|try again) (?:in|after) ({_DURATION})\b",
    rf"retry[-_]after\W{{1,6}}({_AMOUNT})",
)
_CODE = r"^([A-Za-z][A-Za-z_.]{0,63}|[0-9]{1,6})$"


def with_failures(rows: pl.DataFrame, own_words: tuple[str, ...]) -> pl.DataFrame:
    """Work out all that follows from each error's whole text, and then clean that text."""
    rows = _with_waits(rows)
    whole = rows["error"]
    rows = rows.with_columns(pl.col("error").str.head(LONGEST_ERROR))
    rows = with_error_class(rows, pl.col("error_type"))
    if not whole.count():
        return rows
    has_failed = pl.col("error").is_not_null()
    texts = {text: cleaned(text, own_words) for text in whole.drop_nulls().unique()}
    return rows.with_columns(
        error=whole.replace_strict(texts, default=None, return_dtype=pl.String),
        error_hash=values.HASH.parse(rows["error"])[0],
        error_code=pl.when(has_failed).then(pl.col("error_type").str.extract(_CODE)),
    )


def _with_waits(rows: pl.DataFrame) -> pl.DataFrame:
    """Read the wait that a server asked for: as a date, a duration, or in its error's words."""
    waits = [pl.col("retry_after_ms") / 1000]
    if (logged := rows.get_column("retry_after", default=None)) is not None:
        # The server's own date is on the same clock as the one that it asks to wait for.
        left = pl.lit(values.instants(logged)[0]) - pl.coalesce("answered_at", "started_at")
        waits += [
            (left.dt.total_milliseconds() / 1000).clip(lower_bound=0),
            pl.when(pl.col("retry_after_seconds") < values.FIRST_SECOND).then(
                "retry_after_seconds"
            ),
            _seconds(pl.lit(logged.cast(pl.String)).str.extract(f"^({_DURATION})$")),
        ]
    if rows["error"].count():
        text = pl.concat_str("error", "error_type", separator="\n", ignore_nulls=True)
        waits.append(pl.lit(_stated_waits(rows.select(text).to_series())))
    return rows.with_columns(retry_after_seconds=pl.coalesce(waits))


def _stated_waits(texts: pl.Series) -> pl.Series:
    """Most errors repeat, so each distinct one is searched once."""
    distinct, stated = texts.unique(), pl.col("stated")
    found = pl.coalesce(pl.first().str.extract(f"(?i){each}") for each in _WAITS_IN_TEXT)
    waits = distinct.to_frame().select(stated=found.str.to_lowercase())
    waits = waits.select(pl.coalesce(stated.cast(pl.Float64, strict=False), _seconds(stated)))
    return texts.replace_strict(distinct, waits.to_series(), return_dtype=pl.Float64)


def _seconds(duration: pl.Expr) -> pl.Expr:
    """Add up a duration such as `1m30s` or `20 seconds`."""
    parts = [
        duration.str.extract(rf"({_AMOUNT}) ?(?:{names})(?:[^a-z]|$)").cast(pl.Float64) * seconds
        for names, seconds in _SECONDS_IN.items()
    ]
    return pl.when(duration.is_not_null()).then(pl.sum_horizontal(parts))

"""All that is kept of a failed call's error: its class, its wait, and its text once cleaned."""

import polars as pl

from substrate_pipeline.calls import values
from substrate_pipeline.calls.error_classes import CODES_OF_NO_CREDIT, with_error_class
from substrate_pipeline.calls.error_text import GAP, LONGEST_ERROR, cleaned

_AMOUNT = r"\d+(?:\.\d+)?"
_SECONDS_IN = {
    "ms|milliseconds?": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hours?": 3600,
}
_DURATION = rf"(?:{_AMOUNT} ?(?:{'|'.join(_SECONDS_IN)}) ?)+"
# "Retrying in 2 s" is a client's own choice, so it is not among these.
_DATE = r"\w{3}, \d[\w :]{15,22}GMT|\d{4}-\d\d-\d\dT[\d:.]+Z"
_WAITS_IN_TEXT = (
    rf"retry.?(?:after|delay)\W{{1,6}}(?:seconds\W{{1,4}})?({_DATE}|{_DURATION}\b|{_AMOUNT}\b)",
    rf"(?:retry in|try again (?:in|after)|please wait(?: for)?) ({_DURATION})\b",
)
_CODE = r"^([A-Za-z][A-Za-z_.]{0,63}|[0-9]{1,5})$"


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
    # An SDK gives this code at the end of a long text, beside the class of any rate limit.
    code = whole.str.extract(f"({CODES_OF_NO_CREDIT})")
    code = code.fill_null(rows["error_type"].str.extract(_CODE))
    unknown = [
        it for it in code.drop_nulls().unique() if cleaned(it, own_words).strip(f"{GAP}_.") == ""
    ]
    return rows.with_columns(
        error=whole.replace_strict(texts, default=None, return_dtype=pl.String),
        error_hash=values.HASH.parse(rows["error"])[0],
        error_code=pl.when(has_failed, ~code.is_in(unknown)).then(code),
    )


def _with_waits(rows: pl.DataFrame) -> pl.DataFrame:
    """Read the wait that a server asked for: as a date, a duration, or in its error's words."""
    told = [rows["retry_after"].cast(pl.String)] if "retry_after" in rows.columns else []
    if rows["error"].count():
        text = pl.concat_str("error", "error_type", separator="\n", ignore_nulls=True)
        told.append(_stated_waits(rows.select(text).to_series()))
    waits = [pl.col("retry_after_ms") / 1000]
    for wait in (each for each in told if each.count()):
        # The server's own date is on the same clock as the one that it asks to wait for.
        left = pl.lit(values.instants(wait)[0]) - pl.coalesce("answered_at", "started_at")
        number = pl.lit(values.AMOUNT.parse(wait)[0])
        waits += [
            (left.dt.total_milliseconds() / 1000).clip(lower_bound=0),
            pl.when(number < values.FIRST_SECOND).then(number),
            _seconds(pl.lit(wait).str.to_lowercase().str.extract(f"^({_DURATION})$")),
        ]
    return rows.with_columns(retry_after_seconds=pl.coalesce(waits))


def _stated_waits(texts: pl.Series) -> pl.Series:
    """Most errors repeat, so each distinct one is searched once."""
    distinct = texts.unique()
    found = pl.coalesce(pl.first().str.extract(f"(?i){each}") for each in _WAITS_IN_TEXT)
    waits = distinct.to_frame().select(found).to_series()
    return texts.replace_strict(distinct, waits, return_dtype=pl.String)


def _seconds(duration: pl.Expr) -> pl.Expr:
    """Add up a duration such as `1m30s` or `20 seconds`."""
    parts = [
        duration.str.extract(rf"({_AMOUNT}) ?(?:{names})(?:[^a-z]|$)").cast(pl.Float64) * seconds
        for names, seconds in _SECONDS_IN.items()
    ]
    return pl.when(duration.is_not_null()).then(pl.sum_horizontal(parts))

"""Turns the text of a row's fields into a fragment: what that one row says of a call."""

import re
from collections.abc import Iterator

import polars as pl
import xxhash

from substrate_pipeline.calls.contracts import ANY, contract_named, contracts, meaning
from substrate_pipeline.calls.fields import FIELDS, LOGGED
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.reading.usage import COUNTS, with_usage, with_usage_problem

FRAGMENTS = pl.Schema([*CallFixtures.dtypes().items(), ("item", pl.Int64)])
"""The columns of a call, and the fragment's place among those that share its line."""
_MARKS = ("span", "whole_stream")
_NO_TEXT = pl.lit(None, pl.String)
_ENUM_MEMBER = re.compile(r"<?(?:\w+\.)*\w*Reason\.(\w+)(?:: (?:'(\w+)'|\d+)>)?")
_COMPUTED = {field.name: field.computed for field in FIELDS if field.computed is not None}
# A finding names only a row's first unreadable field, so those that matter most come first.
_PARSING_ORDER = tuple(dict.fromkeys((*COUNTS, "time", "max_tokens", *LOGGED)))


def as_fragments(
    rows: pl.DataFrame, name: str, format_: Format, provider: str | None
) -> Iterator[pl.DataFrame]:
    """Yield the rows of one format as fragments, in one frame for each way of counting tokens.

    They lack `file` and `file_id`, and keep the marks by which streams and spans are joined.
    """
    rows = _with_reasons(_with_contracts(_with_values(rows), format_, provider), format_)
    rows = rows.with_columns(**_COMPUTED, format=pl.lit(name))
    rows = rows.with_columns(call_key=_call_keys(rows))
    conventions = rows["counted_as"].unique()
    for counted_as in conventions:
        same = rows if len(conventions) == 1 else rows.filter(counted_as=counted_as)
        usage = with_usage(
            same.lazy(), contracts().api[counted_as], loosely=format_.contract == ANY
        )
        kept = [column for column in FRAGMENTS if column not in ("file", "file_id")]
        yield with_usage_problem(usage.select(*kept, *_MARKS, "done").collect(engine="in-memory"))


def _with_reasons(rows: pl.DataFrame, format_: Format) -> pl.DataFrame:
    logged = rows["finish_reason"]
    if rows["native_finish_reason"].count():
        logged = rows["native_finish_reason"].fill_null(logged)
    reasons = {text: _reason(text, format_) for text in logged.drop_nulls().unique()}
    meanings = {text: reason and meaning(reason) for text, reason in reasons.items()}
    respelt = {text: reason for text, reason in reasons.items() if text != reason}
    return rows.with_columns(
        finish_reason=logged.replace(respelt) if respelt else logged,
        finish=logged.replace_strict(meanings, default=None, return_dtype=pl.String),
    )


def _reason(text: str, format_: Format) -> str | None:
    """Return the API's own value, also where it was logged as a member of an SDK's enum."""
    text = text.strip()
    if member := _ENUM_MEMBER.fullmatch(text):
        text = member[2] or member[1]
    return format_.read_as.get(text, text) or None


def _call_keys(rows: pl.DataFrame) -> pl.Series:
    if rows["call_id"].null_count() == rows.height:
        return rows["line_key"]
    ids = rows["call_id"].fill_null("").cast(pl.Binary).to_list()
    keys = pl.Series(list(map(xxhash.xxh3_64_intdigest, ids)), dtype=pl.UInt64)
    return keys.zip_with(rows["call_id"].is_not_null(), rows["line_key"])


def _with_values(rows: pl.DataFrame) -> pl.DataFrame:
    """Parse every field that formats may map, and note the first that cannot be read."""
    parsed: dict[str, pl.Series | pl.Expr] = {}
    unread: dict[str, list[pl.Expr]] = {"usage_problem": [_NO_TEXT], "field_problem": [_NO_TEXT]}
    present = set(rows.columns)
    for key in _PARSING_ORDER:
        field = LOGGED[key]
        if key not in present:
            parsed[field.name] = pl.lit(None, field.kind.dtype)
            continue
        parsed[field.name], reasons = field.kind.parse(rows[key])
        if reasons is not None:
            unread["usage_problem" if key in COUNTS else "field_problem"].append(pl.lit(reasons))
    return rows.with_columns(
        *(_NO_TEXT.alias(mark) for mark in _MARKS if mark not in present),
        **parsed,
        **{column: pl.coalesce(reasons) for column, reasons in unread.items()},
    )


def _with_contracts(rows: pl.DataFrame, format_: Format, provider: str | None) -> pl.DataFrame:
    """Add `contract`, which judges the finish reason, and `counted_as`, for the token counts."""
    api = contracts().api
    names = {text: contract_named(text) for text in rows["provider"].drop_nulls().unique()}
    named = pl.col("provider").replace_strict(names, default=None, return_dtype=pl.String)
    shape = counted_as = pl.lit(format_.contract)
    if format_.contract == ANY:
        shape = named.fill_null(ANY)
        counted_as = pl.coalesce(named, pl.lit(provider or ANY))
    elif format_.contract == "openai":
        alike = [name for name in api if api[name].openai_shaped]
        by_model = [
            pl.when(pl.col("served_model").str.contains(pattern)).then(pl.lit(name))
            for name in alike
            if (pattern := api[name].models)
        ]
        other_server = pl.when(named.is_in(alike) & (named != "openai")).then(named)
        shape = pl.coalesce(other_server, *by_model, shape)
        counted_as = pl.lit(provider) if provider in alike else shape
    rewritten = pl.col("native_finish_reason").is_not_null()
    contract = pl.when(rewritten).then(named.fill_null(ANY)).otherwise(shape)
    return rows.with_columns(contract=contract, counted_as=counted_as)

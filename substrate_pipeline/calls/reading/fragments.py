"""A row's fields as text, to a part: a fixture's columns, as far as that one row tells them."""

import re
from collections.abc import Iterator

import polars as pl
import xxhash

from substrate_pipeline.calls.contracts import ANY, contract_named, contracts, meaning
from substrate_pipeline.calls.fields import FIELDS
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.formats import Format
from substrate_pipeline.calls.reading.usage import COUNTS, with_usage, with_usage_problem
from substrate_pipeline.calls.values import counts, instants

LONGEST_ERROR = 200
FRAGMENTS = pl.Schema([*CallFixtures.dtypes().items(), ("item", pl.Int64)])
_MARKS = ("span", "whole_stream")
_NO_TEXT = pl.lit(None, pl.String)
_FAILED_STATUS = r"(?i)^([45][0-9][0-9]|error|errored|failed|failure|timeout)$"
_ENUM_MEMBER = re.compile(r"<?(?:\w+\.)*\w*Reason\.(\w+)(?:: (?:'(\w+)'|\d+)>)?")
_NO_LIMIT = r"^(-[0-9]+|inf|Infinity)$"


def as_fragments(
    rows: pl.DataFrame, name: str, format_: Format, provider: str | None
) -> Iterator[pl.DataFrame]:
    """Parts, with the marks that joining streams and spans needs still on them."""
    logged = set(rows.columns)
    rows = rows.with_columns(_NO_TEXT.alias(n) for n in (*FIELDS, *_MARKS) if n not in logged)
    rows = _with_contracts(_with_values(rows, logged), format_, provider)
    rows = _with_reasons(rows, format_)
    failed = pl.col("status").str.contains(_FAILED_STATUS) & pl.col("finish_reason").is_null()
    rows = rows.with_columns(
        format=pl.lit(name),
        day=pl.col("started_at").dt.date(),
        has_answer=pl.col("answer") == "true",
        error=pl.coalesce("error", pl.when(failed).then("status")).str.head(LONGEST_ERROR),
        # Ollama's OpenAI-shaped endpoint draws its ids from a thousand.
        call_id=pl.when(pl.col("fingerprint").ne_missing("fp_ollama")).then("id"),
    )
    rows = rows.with_columns(call_key=_call_keys(rows))
    conventions = rows["counted_as"].unique()
    for counted_as in conventions:
        same = rows if len(conventions) == 1 else rows.filter(counted_as=counted_as)
        usage = with_usage(
            same.lazy(), contracts().api[counted_as], loosely=format_.contract == ANY
        )
        kept = [column for column in FRAGMENTS if column != "file"]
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
    """The API's value, which `str` or `repr` may have written as a member of an SDK's enum."""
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


def _with_values(rows: pl.DataFrame, logged: set[str]) -> pl.DataFrame:
    started_at, time_problem = instants(rows["time"])
    numbers: dict[str, pl.Series | pl.Expr] = {}
    problems: dict[bool, list[pl.Expr]] = {True: [_NO_TEXT], False: [pl.lit(time_problem)]}
    for name in (*COUNTS, "max_tokens", "attempt", "retries", "choices"):
        if name not in logged:
            numbers[name] = pl.lit(None, pl.Int64)
            continue
        numbers[name] = values = counts(rows[name])
        if values.null_count() > rows[name].null_count():
            unread = pl.lit(values).is_null()
            if name == "max_tokens":
                unread &= ~pl.col(name).str.contains(_NO_LIMIT)
            problem = pl.format(name + " is `{}`, which is no count", pl.col(name).str.head(40))
            problems[name in COUNTS].append(pl.when(unread).then(problem))
    return rows.with_columns(
        **numbers,
        started_at=started_at,
        usage_problem=pl.coalesce(problems[True]),
        field_problem=pl.coalesce(problems[False]),
    ).with_columns(pl.col("attempt").fill_null(pl.col("retries").clip(upper_bound=10**6) + 1))


def _with_contracts(rows: pl.DataFrame, format_: Format, provider: str | None) -> pl.DataFrame:
    """`contract` judges the finish reason; `counted_as` has the identities of the counts."""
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

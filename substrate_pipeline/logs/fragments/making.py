"""Turns the text of a row's fields into a fragment: what that one row says of a call."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl
import xxhash

from substrate_pipeline.base.tables import null_literals
from substrate_pipeline.calls import tags, values
from substrate_pipeline.calls.contracts import ANY, contract_named, contracts, meaning
from substrate_pipeline.calls.error_text import cleaned
from substrate_pipeline.calls.fields import FIELDS, LOGGED, PARSED
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.formats import Format
from substrate_pipeline.logs.fragments.columns import PackedRows, as_frame
from substrate_pipeline.logs.fragments.failures import with_failures
from substrate_pipeline.logs.fragments.listed_counts import with_listed_counts
from substrate_pipeline.logs.fragments.usage import (
    COUNTS,
    IS_CLAUDE,
    with_usage,
    with_usage_problem,
)

FRAGMENTS = pl.Schema([*CallFixtures.dtypes().items(), ("item", pl.Int64)])
"""The columns of a call, and its number among the calls that begin on its line."""
VALUES_AT_ONCE = 1_500_000
_MOST_LINES = 2**40
_NO_TEXT = pl.lit(None, pl.String)
_ENUM_MEMBER = re.compile(r"<?(?:\w+\.)*\w*Reason\.(\w+)(?:: (?:'(\w+)'|\d+)>)?")
_QUOTED = re.compile(r"""\[?\s*["']([\w-]+)["']""")
_COMPUTED = {field.name: field.computed for field in FIELDS if field.computed is not None}
# A finding names only a row's first unreadable field, so those that matter most come first.
_PARSING_ORDER = tuple(dict.fromkeys((*COUNTS, "time", "max_tokens", *PARSED)))


@dataclass(frozen=True)
class ReaderSettings:
    """All that decides how a line is read."""

    formats: list[tuple[str, Format]]
    provider: str | None
    request_key: str | None
    tags: tuple[str, ...] = ()
    error_words: tuple[str, ...] = ()
    """The words that the user's rules look for in an error, which must therefore be kept."""


class FragmentMaker:
    """Gathers rows from any number of logs, and hands them on as fragments in large frames.

    Polars works on one frame in another thread while the next one's lines are being parsed.
    """

    def __init__(
        self,
        keep: Callable[[pl.DataFrame], None],
        formats: Mapping[str, Format],
        settings: ReaderSettings,
    ) -> None:
        self._keep, self._formats, self._settings = keep, formats, settings
        self._pool = ThreadPoolExecutor(1)
        self._waiting: deque[Future[pl.DataFrame]] = deque()
        self._logs: dict[tuple[str, str], int] = {}
        self._held: dict[str, list[PackedRows]] = defaultdict(list)
        self._values = 0

    def add(self, parts: Iterable[PackedRows], file: str, file_id: str) -> None:
        """Take some of one log's rows."""
        log = self._logs.setdefault((file, file_id), len(self._logs))
        for part in parts:
            self._held[part.format].append(part.with_log(log))
            self._values += part.count * len(part.columns)
        if self._values >= VALUES_AT_ONCE:
            self._submit()
            while len(self._waiting) > 2 or (self._waiting and self._waiting[0].done()):
                self._keep(self._waiting.popleft().result())

    def flush(self) -> None:
        """Hand on all that was taken."""
        self._submit()
        while self._waiting:
            self._keep(self._waiting.popleft().result())

    def _submit(self) -> None:
        if self._held:
            self._waiting.append(self._pool.submit(self._made, self._held, list(self._logs)))
        self._logs, self._held, self._values = {}, defaultdict(list), 0

    def _made(
        self, held: Mapping[str, list[PackedRows]], logs: list[tuple[str, str]]
    ) -> pl.DataFrame:
        names, ids = (pl.lit(pl.Series(each)).gather("log") for each in zip(*logs, strict=True))
        made = [
            fragments
            for name, parts in held.items()
            for fragments in _as_fragments(
                as_frame(parts), name, self._formats[name], self._settings
            )
        ]
        fragments = pl.concat(made)
        places = fragments["log"].cast(pl.Int64) * _MOST_LINES + fragments["line"]
        if len(made) > 1 or not places.is_sorted():
            fragments = fragments.sort("log", "line", "item", "rank")
        # Most logs lack most fields.
        nulls = null_literals(fragments)
        return fragments.with_columns(**nulls, file=names, file_id=ids).select(*FRAGMENTS, "span")


def _as_fragments(
    rows: pl.DataFrame, name: str, format_: Format, settings: ReaderSettings
) -> Iterator[pl.DataFrame]:
    """Yield the rows of one format as fragments, in one frame for each way of counting tokens."""
    rows = with_listed_counts(_with_values(_respelt(rows, format_)))
    rows = _with_reasons(_with_contracts(rows, format_, settings.provider), format_)
    rows = rows.with_columns(
        **_COMPUTED,
        format=pl.lit(name),
        error_class=_NO_TEXT,
        error_code=_NO_TEXT,
        error_hash=pl.lit(None, pl.Int64),
        tags=tags.as_stored(rows, settings.tags),
    )
    rows = with_failures(rows, settings.error_words)
    rows = rows.with_columns(call_key=id_keys(rows["call_id"], rows["line_key"]))
    conventions = rows["counted_as"].unique()
    for counted_as in conventions:
        same = rows if len(conventions) == 1 else rows.filter(counted_as=counted_as)
        usage = with_usage(
            same.lazy(), contracts().api[counted_as], loosely=format_.contract == ANY
        )
        kept = [column for column in FRAGMENTS if column not in ("file", "file_id")]
        yield with_usage_problem(
            usage.select(*kept, "span", "log", "rank").collect(engine="in-memory")
        )


def _respelt(rows: pl.DataFrame, format_: Format) -> pl.DataFrame:
    """Spell ids, dates and failures as most logs do, where the format has a way of its own."""
    if {"id", "fingerprint"} <= {*rows.columns}:
        repeats = pl.col("fingerprint").is_in(format_.ids_repeat_on).fill_null(False)
        rows = rows.with_columns(pl.when(~repeats).then("id"))
    for name in LOGGED.keys() & rows.columns:
        if format_.dates and LOGGED[name].kind.dtype == values.INSTANT:
            rows = rows.with_columns(values.with_usual_dates(rows[name], format_.dates))
    if format_.failures and "status" in rows.columns:
        failures = list(map(str.lower, format_.failures))
        failure = pl.when(pl.col("status").str.to_lowercase().is_in(failures)).then(
            "failed, status " + pl.col("status")
        )
        rows = rows.with_columns(error=pl.coalesce("error" if "error" in rows else None, failure))
    return rows


def _with_reasons(rows: pl.DataFrame, format_: Format) -> pl.DataFrame:
    logged = rows["finish_reason"]
    if rows["native_finish_reason"].count():
        logged = rows["native_finish_reason"].fill_null(logged)
    reasons = {text: _reason(text, format_) for text in logged.drop_nulls().unique()}
    meanings = {text: reason and meaning(reason) for text, reason in reasons.items()}
    respelt = {text: reason for text, reason in reasons.items() if text != reason}
    rows = rows.with_columns(
        finish_reason=logged.replace(respelt) if respelt else logged,
        finish=logged
        if all(text == meant for text, meant in meanings.items())
        else logged.replace_strict(meanings, default=None, return_dtype=pl.String),
    )
    if rows["tool_call"].count():
        # Some APIs have no reason of their own for a tool call.
        stops_for_a_tool = (pl.col("finish") == "stop") & pl.col("tool_call").is_not_null()
        finish = pl.when(stops_for_a_tool).then(pl.lit("tool_call")).otherwise("finish")
        rows = rows.with_columns(finish=finish)
    if failures := [reason for reason in reasons.values() if reason in contracts().failures]:
        failure = pl.when(pl.col("finish_reason").is_in(failures)).then("finish_reason")
        rows = rows.with_columns(pl.col("error").fill_null(failure))
    return rows


def _reason(text: str, format_: Format) -> str | None:
    """Return the API's own value, also where it was logged in quotes or as an enum's member."""
    text = text.strip()
    if first := _QUOTED.match(text):
        text = first[1]
    if member := _ENUM_MEMBER.fullmatch(text):
        text = member[2] or member[1]
    # A sentence in this place is an error's text, and may quote the prompt.
    return format_.read_as.get(text, cleaned(text) if text.count(" ") > 3 else text) or None


def id_keys(ids: pl.Series, otherwise: pl.Series) -> pl.Series:
    """Return a hash of each provider's id, or the other key where there is no id."""
    if ids.null_count() == len(ids):
        return otherwise
    texts = ids.fill_null("").cast(pl.Binary).to_list()
    keys = pl.Series(list(map(xxhash.xxh3_64_intdigest, texts)), dtype=pl.UInt64)
    return keys.zip_with(ids.is_not_null(), otherwise)


def _with_values(rows: pl.DataFrame) -> pl.DataFrame:
    """Parse every field that formats may map, and note the first that cannot be read."""
    parsed: dict[str, pl.Series | pl.Expr] = {}
    unread: dict[str, list[pl.Expr]] = {"usage_problem": [_NO_TEXT], "field_problem": [_NO_TEXT]}
    present = set(rows.columns)
    for key in _PARSING_ORDER:
        field = PARSED[key]
        if key not in present:
            parsed[field.name] = pl.lit(None, field.kind.dtype)
            continue
        parsed[field.name], reasons = field.kind.parse(rows[key])
        if reasons is not None:
            unread["usage_problem" if key in COUNTS else "field_problem"].append(pl.lit(reasons))
    marks = {"span": _NO_TEXT, "rank": pl.lit(None, pl.Int64)}
    return rows.with_columns(
        *(null.alias(mark) for mark, null in marks.items() if mark not in present),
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
        counted_as = pl.coalesce(named, pl.lit(provider, pl.String), _counted_by_signs(rows))
    elif format_.contract == "openai":
        alike = [name for name in api if api[name].openai_shaped]
        by_name = [
            pl.when(pl.col(column).str.contains(pattern)).then(pl.lit(name))
            for name in alike
            for column, pattern in (("served_model", api[name].models), ("call_id", api[name].ids))
            if pattern
        ]
        other_server = pl.when(named.is_in(alike) & (named != "openai")).then(named)
        shape = pl.coalesce(other_server, *by_name, shape)
        counted_as = pl.lit(provider) if provider in alike else shape
    rewritten = pl.col("native_finish_reason").is_not_null()
    contract = pl.when(rewritten).then(named.fill_null(ANY)).otherwise(shape)
    free = {name: each.models for name, each in api.items() if each.reasoning_is_unbudgeted}
    model = pl.coalesce("served_model", "model")
    is_free = pl.any_horizontal(
        named.is_in(list(free)),
        provider in free,
        *(model.str.contains(p) for p in free.values() if p),
    )
    return rows.with_columns(
        contract=contract,
        counted_as=counted_as,
        cache_apart=pl.col("model").fill_null("").is_in(format_.cache_apart),
        reasoning_apart=pl.col("model").fill_null("").is_in(format_.reasoning_apart),
        reasoning_is_unbudgeted=is_free if rows["reasoning_tokens"].count() else False,
    )


def _counted_by_signs(rows: pl.DataFrame) -> pl.Expr:
    """Return whose counts a row that names no provider has.

    A logger has as a rule copied Anthropic's counts if it keeps Anthropic's name for Claude's
    input, and either Anthropic's finish reason or, with none, a count of cache writes.
    """
    if not rows["cached_tokens"].count() + rows["cache_write_tokens"].count():
        return pl.lit(ANY)
    is_own_reason = pl.col("finish_reason").is_in(list(contracts().api["anthropic"].reasons))
    is_copied = is_own_reason.fill_null(pl.col("cache_write_tokens").is_not_null())
    is_copied &= pl.col("anthropic_input").is_not_null()
    return pl.when(IS_CLAUDE, is_copied).then(pl.lit("anthropic")).otherwise(pl.lit(ANY))

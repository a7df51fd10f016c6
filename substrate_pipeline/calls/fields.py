"""Every field of a call, each declared once. A new field is one more entry in `FIELDS`.

From its entry come the name that formats map, the paths where it is usually logged, how its text
is parsed, how fragments merge, its column in `call_fixtures`, its use in a chain's rules, and its
row in the manual.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl

from substrate_pipeline.calls import values
from substrate_pipeline.calls.error_text import LONGEST_ERROR
from substrate_pipeline.calls.values import Kind

PROVISIONAL_REASONS = ("queued", "in_progress")
COUNTS_OF_A_STEP = (
    *("input_tokens", "output_tokens", "cached_tokens"),
    *("cache_write_tokens", "cache_write_1h_tokens"),
)
RUNNING = "running_"
ADDED_UP = (
    *("input_tokens", "output_tokens", "total_tokens", "reasoning_tokens"),
    *("cached_tokens", "cache_write_tokens", "cost_usd"),
)
"""The fields that a log may give as running totals. Each call then has the total's step."""
FAILED_HTTP_STATUS = r"[45][0-9][0-9](?:\.0)?"
"""A column of numbers with gaps in it is often exported as fractions."""
FAILED_STATUS = rf"(?i)^({FAILED_HTTP_STATUS}|error|errored|failed|failure|timeout)$"
WORDS_OF_FAILURE = (
    r"(?i:(?:^|[^a-z])(?:err|fail)|error|exception|timed?.?out|rate.?limit"
    r"|throttl|overload|unavailable)|HTTP [45][0-9][0-9]|^[45][0-9][0-9] [A-Z]"
)
_REASON, _STATUS = pl.col("finish_reason"), pl.col("status_text")
# A column named `error` may only say whether there was one.
_ERROR_SAYS_NO = pl.col("error").is_in(values.SPELLINGS["false"]) & (
    _REASON.is_not_null() | (pl.col("output_tokens") > 0)
)
_IS_UNANSWERED = _REASON.is_null() & (pl.col("output_tokens").fill_null(0) == 0)

_STARTED = pl.coalesce("started_at", "ended_at")
_ELAPSED = (pl.col("ended_at") - pl.col("started_at")).dt.total_microseconds()
_FEE, _UPSTREAM = pl.col("cost_usd").fill_null(0), pl.col("upstream_cost_usd")
_HAS_OWN_KEY = pl.col("own_key").fill_null(_UPSTREAM > _FEE)
_SPELT_AS = ("iso", "utc", "unix", "epoch", "ms")
_CACHE_READS = (
    *("cached_tokens", "cache_read_tokens", "cache_read_input_tokens", "cached_input_tokens"),
    *("cached_prompt_tokens", "cache_hit_tokens", "prompt_cache_hit_tokens", "tokens_cached"),
    *("cached_content_token_count", "cache_read", "cache_reads"),
)
_CACHE_WRITES = (
    *("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens"),
    *("cache_write_input_tokens", "cache_create_tokens", "cache_write", "cache_writes"),
    *("cache_creation", "cache_create"),
)
_HEADERS = tuple(
    f"{around}{headers}."
    for around in ("", "error.")
    for headers in (
        "headers",
        "response_headers",
        "response.headers",
        "response_metadata.http_headers",
    )
)
_ERRORS = ("error.", "error.error.", "body.error.", "response.error.", "response.body.error.")

REASON_RANK = (
    (_REASON.is_null().cast(pl.Int8) * 2 + _REASON.is_in(PROVISIONAL_REASONS))
    .fill_null(2)
    .alias("reason_rank")
)
"""0 for a final finish reason, 1 for a provisional one and 2 for none. Merging adds this column."""


def _in_usage(*names: str) -> Iterator[str]:
    """Yield the paths of a count in the objects that loggers keep their counts in."""
    return (f"{holder}.{name}" for holder in ("usage", "token_usage", "tokens") for name in names)


def _in_headers(*names: str) -> Iterator[str]:
    """Yield the paths of a response's header, whose value may be the first of a list."""
    return (f"{holder}{name}{end}" for name in names for holder in _HEADERS for end in ("", ".0"))


def first_given(column: pl.Expr) -> pl.Expr:
    """Merge to the earliest value that is not null."""
    return column.drop_nulls().first()


def from_first_fragment(column: pl.Expr) -> pl.Expr:
    """Merge to the first fragment's value, even if that is null."""
    return column.first()


def largest(column: pl.Expr) -> pl.Expr:
    """Merge to the largest value, which suits a count that grows along a stream."""
    return column.max()


def from_final_fragment(column: pl.Expr) -> pl.Expr:
    """Merge to the value in the earliest fragment whose finish reason is the most final."""
    return column.get(pl.col("reason_rank").arg_min())


def _largest_if_budgeted(column: pl.Expr) -> pl.Expr:
    # One chunk may be the only one to show that the budget does not apply.
    unbudgeted = (column.is_null() & pl.col("output_tokens").is_not_null()).any()
    return pl.when(~unbudgeted).then(column.max())


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """One thing that is known of a call. It is read from logs, or stored, or both."""

    name: str
    kind: Kind
    """Its type, how its text is parsed, and the values that it may have."""
    logged: str | None = None
    """What it means in a log. If this is given, formats may map the field."""
    stored: str | None = None
    """What its column means. If this is given, `call_fixtures` has that column."""
    mapped_as: str | None = None
    """What formats call it, if that is not `name`."""
    in_any_row: tuple[str, ...] = ()
    """Its usual paths in a row of any format, and in each wrapper around the response."""
    in_flat_rows: tuple[str, ...] = ()
    """Its paths in the `flat` format, which formats that name no contract fall back on."""
    beside_counts: tuple[str, ...] = ()
    """Its usual paths within the object, such as `usage`, that holds a format's input count."""
    is_itemised: bool = False
    """Whether its paths lead through a list, of which every item is kept as a JSON object."""
    is_listed: bool = False
    """Whether the texts at all its paths are kept, one on each line."""
    is_derived: bool = False
    """Whether the readers work it out from a call's prompt and answer."""
    computed: pl.Expr | None = None
    """Its final value, from the parsed fields of the same row."""
    merge: Callable[[pl.Expr], pl.Expr] = first_given
    """How the values in a call's fragments become one. Merging twice must change nothing."""
    nullable: bool = True
    unique: bool = False
    in_rules: Literal["request", "response"] | None = None
    """If given, a chain's rules may read its column; a `before` rule reads only the request."""
    may_be_unlogged: bool = True
    """Whether a rule takes null to mean "the log does not say" and not "there was none"."""

    @property
    def key(self) -> str:
        """The name under which formats map it."""
        return self.mapped_as or self.name


def _billed(
    name: str, meaning: str, *beside_counts: str, in_flat_rows: tuple[str, ...] = ()
) -> Field:
    """Declare a count that may have a price of its own."""
    return Field(
        name,
        values.LOOSE_COUNT,
        logged=meaning,
        stored=meaning,
        in_flat_rows=(name, *in_flat_rows),
        beside_counts=(name, *beside_counts),
        merge=largest,
    )


def _of_input(*paths: str) -> Iterator[str]:
    details = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
    return (f"{holder}.{path}" for holder in details for path in paths)


def _of_output(*paths: str) -> Iterator[str]:
    details = ("completion_tokens_details", "output_tokens_details", "output_token_details")
    return (f"{holder}.{path}" for holder in details for path in paths)


def _longest(column: pl.Expr) -> pl.Expr:
    return column.get(column.str.len_bytes().fill_null(0).arg_max())


# Columns are in this order, so a new stored field goes last.
FIELDS = (
    Field(
        "call_key",
        values.KEY,
        stored="Identifies the call. It is a hash of the provider's id, or else of its first line.",
        nullable=False,
        unique=True,
    ),
    Field(
        "line_key", values.KEY, stored="Identifies the call's first line, by a hash of its text."
    ),
    Field(
        "call_id",
        values.TEXT,
        logged="The provider's id for the call. Rows that share one, and agree, are one call.",
        stored="The provider's id for the call.",
        mapped_as="id",
        # A plain `id` is as often a row number or a request's key, so it identifies nothing here.
        in_flat_rows=("response_id", "completion_id"),
    ),
    Field(
        "day",
        values.DAY,
        stored="UTC day of the call. With no time, the day its log was last written when the "
        "call was first read.",
        computed=_STARTED.dt.date(),
        nullable=False,
    ),
    Field(
        "started_at",
        values.TIME,
        logged="When the call started.",
        stored="When the call started, or else when it ended. Null if the log has no time.",
        computed=_STARTED,
        mapped_as="time",
        in_any_row=(
            *("ts", "timestamp", "@timestamp", "started_at", "start_time", "request_time"),
            *("created_at", "created", "datetime", "logged_at", "asctime", "date", "time"),
            *("request.timestamp", "processed_time", "request_created_at", "ts_start", "start_ts"),
            *(f"{name}_{how}" for name in ("ts", "timestamp", "created_at") for how in _SPELT_AS),
        ),
    ),
    Field(
        "format",
        values.TEXT,
        stored="The log format that the call was read as.",
        merge=from_final_fragment,
        nullable=False,
    ),
    Field(
        "contract",
        values.TEXT,
        stored="The API whose contract applies, going by the log alone, or `any`.",
        merge=from_final_fragment,
        nullable=False,
    ),
    Field(
        "request_id",
        values.TEXT,
        logged="The key that a request's attempts share.",
        stored="The key that all attempts at the same request share.",
        in_any_row=("request_id", "req_id", "request_key", "correlation_id", "trace_id"),
    ),
    Field(
        "attempt",
        values.ATTEMPT,
        logged="The attempt's number.",
        stored="The call's attempt number, as logged.",
        in_any_row=("attempt", "attempt_number", "attempt_no", "attempt_num"),
        computed=pl.col("attempt").fill_null(pl.col("retries").clip(upper_bound=10**6) + 1),
        in_rules="request",
        may_be_unlogged=False,
    ),
    Field(
        "retries",
        values.COUNT,
        logged="How many attempts came before this one.",
        in_any_row=("retry_count", "retries"),
    ),
    Field(
        "requested_model",
        values.MODEL,
        logged="The model asked for, before aliasing.",
        stored="The model asked for, before any alias was replaced.",
        in_any_row=("requested_model", "model_requested", "model_alias"),
        in_rules="request",
    ),
    Field(
        "model",
        values.MODEL,
        logged="The model sent.",
        stored="The model sent.",
        in_any_row=(
            *("request.model", "request.body.model", "request.model_id", "model", "model_name"),
            *("model_id", "request_model", "request_body.model", "params.model", "kwargs.model"),
            "model_used",
        ),
        in_rules="request",
    ),
    Field(
        "max_tokens",
        values.BUDGET,
        logged="The output budget sent.",
        stored="The output budget sent.",
        # No `request.*.max_tokens`: under `reasoning`, that is another budget.
        in_any_row=(
            *("request.max_completion_tokens", "request.max_tokens", "request.max_output_tokens"),
            *("request.*.max_completion_tokens", "request.*.max_output_tokens"),
            *("request.body.max_tokens", "request.json.max_tokens", "request.params.max_tokens"),
            *("request.kwargs.max_tokens", "request.config.max_tokens"),
            *("request.options.max_tokens", "request.options.num_predict"),
            *("request.inference_config.max_tokens", "max_completion_tokens", "max_tokens"),
            *("max_output_tokens", "max_new_tokens", "num_predict"),
            *("request_body.max_completion_tokens", "request_body.max_tokens", "params.max_tokens"),
            *("kwargs.max_tokens", "model_parameters.max_tokens"),
            *("request.max_gen_len", "request.*.max_token_count"),
        ),
        in_rules="request",
    ),
    Field(
        "choices",
        values.COUNT,
        logged="How many answers were asked for.",
        in_any_row=(
            *("request.best_of", "request.*.best_of", "request.n", "request.*.n"),
            *("request.*.candidate_count", "params.n", "kwargs.n"),
        ),
    ),
    Field(
        "served_model",
        values.MODEL,
        logged="The model that the response names.",
        stored="The model that the response names.",
        in_flat_rows=("served_model", "response_model", "model_served", "model_returned"),
        in_rules="response",
    ),
    Field(
        "finish_reason",
        values.REASON,
        logged="Why the answer ended.",
        stored="Why the answer ended, in the provider's own word.",
        in_flat_rows=(
            *("finish_reason", "stop_reason", "done_reason", "finish_reasons.0"),
            "finish_reason.unified",
        ),
        merge=from_final_fragment,
        in_rules="response",
    ),
    Field(
        "native_finish_reason",
        values.REASON,
        logged="The provider's own reason, where a proxy rewrote it.",
        in_flat_rows=("native_finish_reason",),
    ),
    Field(
        "finish",
        values.FINISH,
        stored="What the finish reason means, in the same words for every provider.",
        merge=from_final_fragment,
        in_rules="response",
    ),
    Field(
        "input_tokens",
        values.TOKENS,
        logged="The number of input tokens.",
        stored="The number of input tokens, cached ones included.",
        in_flat_rows=(
            *("prompt_tokens", "input_tokens", "tokens_in", "tokens_prompt", "prompt_token_count"),
            *("input_token_count", "usage_prompt_tokens", "usage_input_tokens"),
            "prompt_eval_count",
            *_in_usage("prompt_tokens", "input_tokens", "prompt", "input"),
            "usage.input_tokens.total",
        ),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "output_tokens",
        values.TOKENS,
        logged="The number of output tokens.",
        stored="The number of output tokens, reasoning included.",
        in_flat_rows=(
            *("completion_tokens", "output_tokens", "tokens_out", "tokens_completion"),
            *("completion_token_count", "output_token_count", "usage_completion_tokens"),
            *("usage_output_tokens", "eval_count"),
            *_in_usage("completion_tokens", "output_tokens", "completion", "output"),
            "usage.output_tokens.total",
        ),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "reasoning_tokens",
        values.TOKENS,
        logged="The number of reasoning tokens.",
        stored="How many of the output tokens were reasoning.",
        in_flat_rows=(
            *("reasoning_tokens", "thinking_tokens"),
            *_in_usage("reasoning_tokens", "*.reasoning_tokens", "reasoning", "thoughts"),
            "usage.output_tokens.reasoning",
        ),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "cached_tokens",
        values.CACHE_TOKENS,
        logged="The input tokens read from a cache.",
        stored="How many of the input tokens were read from a cache.",
        in_flat_rows=(
            *_CACHE_READS,
            *_in_usage("*.cached_tokens", *_CACHE_READS, "cache.read", "cached"),
            "usage.input_tokens.cache_read",
        ),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "total_tokens",
        values.TOKENS,
        logged="The total number of tokens.",
        stored="The total number of tokens, as logged.",
        in_flat_rows=(
            *("total_tokens", "total_token_count", "usage_total_tokens"),
            *_in_usage("total_tokens", "total"),
        ),
        merge=largest,
    ),
    Field(
        "anthropic_input",
        values.LOOSE_COUNT,
        logged="The input count, if it has Anthropic's name. It only helps to place the cache.",
        in_flat_rows=("input_tokens", *_in_usage("input_tokens")),
    ),
    Field(
        "tool_input_tokens",
        values.TOKENS,
        logged="The input tokens that server-side tools added, on top of `input_tokens`.",
    ),
    Field(
        "unbudgeted",
        values.SWITCH,
        logged="Anything that lets the output pass the budget, such as a second answer.",
    ),
    Field(
        "budgeted_tokens",
        values.TOKENS,
        stored="The output tokens that count against `max_tokens`. Null if that is not known.",
        merge=_largest_if_budgeted,
    ),
    Field("usage_problem", values.TEXT, stored="Why the token counts cannot all be right."),
    Field(
        "field_problem",
        values.TEXT,
        stored="Why another logged value could not be read, and was left null.",
    ),
    Field(
        "has_answer",
        values.ANSWER,
        logged="The answer's text or tool call. Only whether it is empty is kept.",
        stored="Whether the answer held any text or tool call.",
        mapped_as="answer",
        merge=largest,
        in_rules="response",
    ),
    Field(
        "tool_call",
        values.SWITCH,
        logged="Anything that shows a tool call, where the finish reason would be a normal stop.",
    ),
    Field("opens", values.SWITCH, logged="Anything that only a stream's first row has."),
    Field("done", values.SWITCH, logged="True on a stream's last row."),
    Field("choice", values.TEXT, logged="Which of several answers a chunk is part of, from 0."),
    *(
        Field(RUNNING + name, values.AMOUNT, logged=f"A running total of `{name}`.")
        for name in ADDED_UP
    ),
    Field(
        "running_total",
        values.TEXT,
        logged="Any other count that each call raises. A row that raises no running count is no "
        "further call, unless it has an outcome and no count of its own.",
    ),
    Field(
        "counted_per",
        values.TEXT,
        logged="What has running totals of its own, such as a session. Without it, the log does.",
    ),
    Field(
        "forked_at",
        values.TEXT,
        logged="When a session was forked. The calls that follow at once are only copies.",
    ),
    Field(
        "error",
        values.ERROR,
        logged="The error, if the call failed.",
        stored="The logged error, without quotations, values, credentials or words that are not "
        f"usual in errors, cut to {LONGEST_ERROR} characters.",
        in_any_row=(
            *("error.message", "error.type", "error.*", "error", "error_message", "error_type"),
            *("exception", "response.error.message", "response.error"),
            *("response.body.error.message", "response_body.error.message"),
        ),
        computed=pl.coalesce(
            pl.when(~_ERROR_SAYS_NO.fill_null(False)).then("error"),
            pl.when(_STATUS.str.contains(FAILED_STATUS) & _REASON.is_null()).then(_STATUS),
            # With an answer, it is as often the task that failed.
            pl.when(_STATUS.str.contains(WORDS_OF_FAILURE), _IS_UNANSWERED).then(_STATUS),
            pl.when(~pl.col("succeeded"), _REASON.is_null(), pl.col("output_tokens") == 0).then(
                pl.lit("logged as no success, with no output")
            ),
        ),
        in_rules="response",
        may_be_unlogged=False,
    ),
    Field(
        "error_type",
        values.LONG_TEXT,
        logged="The error's type, code or longer message.",
        in_any_row=(
            *("error.code", "error.type", "error_code", "error_type", "error_class"),
            *("exception_type", "response.error.code", "response.error.type"),
            *("response.body.error.code", "response.body.error.type"),
        ),
    ),
    Field(
        "status_text",
        values.TEXT,
        mapped_as="status",
        logged="An HTTP status or a word such as `failed`.",
        in_any_row=(
            *("status_code", "http_status", "response.status_code", "response_status", "status"),
            *("response.status", "response.status.code"),
        ),
    ),
    Field(
        "succeeded",
        values.TRUTH,
        logged="Whether it succeeded. If not, and it has 0 output tokens, the call failed.",
        in_flat_rows=("success", "succeeded", "is_success", "ok"),
    ),
    Field(
        "event",
        values.TEXT,
        logged="The kind of event. It only helps to tell a call from other events.",
        in_flat_rows=("event", "event_type"),
    ),
    Field(
        "tool",
        values.TEXT,
        logged="The tool that an event is about. It only helps to tell a call from other events.",
        in_flat_rows=("tool", "tool_name"),
    ),
    Field(
        "ignored",
        values.SWITCH,
        logged="A column that is named like a field but is none, such as a test's `status`.",
    ),
    Field("fingerprint", values.TEXT, logged="The server's fingerprint."),
    Field("file", values.TEXT, stored="The name of its log when it was read.", nullable=False),
    Field(
        "line", values.LINE, stored="The call's first line in that file, from 1.", nullable=False
    ),
    Field(
        "file_id",
        values.TEXT,
        stored="Identifies the log that holds its first line, through renames and growth. "
        "Null if that is not known.",
        merge=from_first_fragment,
    ),
    Field(
        "model_group",
        values.MODEL,
        logged="The group from which a router picked this attempt's model.",
        stored="The group from which a router picked this attempt's model.",
        in_any_row=("model_group",),
        in_rules="response",
    ),
    Field(
        "status",
        values.STATUS,
        stored="The HTTP status, as logged or as the error's text gives it.",
        computed=pl.when(_STATUS.str.contains(r"^[1-5][0-9][0-9](\.0)?$")).then(
            _STATUS.str.head(3).cast(pl.Int64, strict=False)
        ),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "error_class",
        values.ERROR_CLASS,
        stored="The kind of failure, in the same words for every provider.",
        in_rules="response",
        may_be_unlogged=False,
    ),
    Field(
        "stream_began",
        values.TRUTH,
        logged="Whether the answer was asked for as a stream.",
        stored="Whether it was streamed, and part of its answer was sent. Null if not known.",
        mapped_as="stream",
        in_any_row=("request.stream",),
        computed=pl.col("stream_began") & ((pl.col("output_tokens") > 0) | _REASON.is_not_null()),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "provider",
        values.TEXT,
        logged="The API that served the call.",
        stored="The API that served the call, as logged.",
        in_any_row=(
            *("provider", "llm_provider", "provider_name", "custom_llm_provider", "server"),
            "backend",
        ),
    ),
    Field(
        "deployment",
        values.TEXT,
        logged="Which of a model's deployments or regions it was sent to.",
        stored="Which of a model's deployments or regions it was sent to.",
        in_any_row=("deployment", "deployment_id", "deployment_name", "region"),
    ),
    Field(
        "cache_write_tokens",
        values.CACHE_TOKENS,
        logged="The input tokens written to a cache.",
        stored="How many of the input tokens were written to a cache.",
        in_flat_rows=(
            *_CACHE_WRITES,
            *_in_usage(*_CACHE_WRITES, "cache.write"),
            "usage.input_tokens.cache_write",
        ),
        beside_counts=(
            *("cache_write_tokens", "cache_creation_input_tokens"),
            *_of_input("cache_write_tokens", "cache_creation_tokens", "cache_creation"),
        ),
        merge=largest,
    ),
    Field(
        "cost_usd",
        values.AMOUNT,
        logged="What the call cost, in US dollars.",
        stored="What the call cost in US dollars, as logged.",
        in_any_row=(
            *("cost_usd", "response_cost", "usd", "cost", "total_cost", "spend", "usd_cost"),
            "total_cost_usd",
        ),
        computed=pl.when(_HAS_OWN_KEY)
        .then(_FEE + pl.when(_UPSTREAM > 0).then(_UPSTREAM))
        .otherwise("cost_usd"),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "service_tier",
        values.WORD,
        logged="The tier that priced the call, such as `priority` or `batch`.",
        stored="The tier that priced the call, such as `priority` or `batch`.",
        in_any_row=("service_tier", "request.service_tier", "request.body.service_tier"),
        beside_counts=("service_tier", "traffic_type"),
        computed=pl.when(pl.col("batch_key").is_not_null() | pl.col("is_batch"))
        .then(pl.lit("batch"))
        .otherwise("service_tier"),
        # A stream opens with the tier that was asked for, and ends with the one that served it.
        merge=lambda column: pl.coalesce(from_final_fragment(column), first_given(column)),
    ),
    Field(
        "batch_key",
        values.TEXT,
        logged="Anything that only a batch's output has. It makes the tier `batch`.",
    ),
    Field(
        "is_batch",
        values.TRUTH,
        logged="Whether it was part of a batch.",
        in_flat_rows=("is_batch",),
    ),
    Field(
        "ended_at",
        values.LOOSE_TIME,
        logged="When the call ended.",
        mapped_as="end_time",
        in_any_row=("end_time", "ended_at", "finished_at"),
    ),
    Field(
        "seconds",
        values.AMOUNT,
        logged="How long the call took, in seconds.",
        in_any_row=(
            *("duration_s", "duration_seconds", "latency_s", "latency_seconds", "elapsed_s"),
            *("elapsed_seconds", "seconds", "duration_sec", "latency_sec", "elapsed_sec"),
        ),
    ),
    Field("nanoseconds", values.AMOUNT, logged="How long the call took, in nanoseconds."),
    Field(
        "duration_ms",
        values.AMOUNT,
        logged="How long the call took, in milliseconds.",
        stored="How long the call took, in milliseconds.",
        in_any_row=(
            *("duration_ms", "latency_ms", "elapsed_ms", "response_time_ms", "took_ms"),
            "metrics.latency_ms",
        ),
        computed=pl.coalesce(
            "duration_ms",
            pl.col("seconds") * 1000,
            pl.col("nanoseconds") / 10**6,
            pl.when(_ELAPSED >= 0).then(_ELAPSED / 1000),
        ),
        merge=largest,
        in_rules="response",
    ),
    Field(
        "retry_after_ms",
        values.AMOUNT,
        logged="How long the server asked the client to wait, in milliseconds.",
        in_any_row=(
            *("retry_after_ms", "error.retry_after_ms"),
            *_in_headers("retry_after_ms", "x_ms_retry_after_ms"),
        ),
    ),
    Field(
        "retry_after_seconds",
        values.AMOUNT,
        logged="How long the server asked the client to wait: seconds, a duration or a date.",
        stored="How long the server asked the client to wait, in seconds.",
        mapped_as="retry_after",
        in_any_row=(
            *("retry_after_s", "retry_after_seconds", "retry_after", "error.retry_after"),
            *("retry_delay", "error.error_details.*.retry_delay"),
            "error.metadata.retry_after_seconds",
            *_in_headers("retry_after"),
            *(
                f"{error}details.*.retry_delay{end}"
                for error in _ERRORS
                for end in ("", ".seconds")
            ),
        ),
        in_rules="response",
    ),
    Field(
        "answered_at",
        values.LOOSE_TIME,
        logged="The response's date by the server's clock, from which a date to wait for counts.",
        in_any_row=tuple(_in_headers("date")),
    ),
    Field(
        "session_id",
        values.TEXT,
        logged="The conversation or the agent's run that the call is part of.",
        stored="The conversation or the agent's run that the call is part of.",
        in_any_row=(
            *("session_id", "conversation_id", "thread_id", "session", "metadata.session_id"),
            *("gen_ai.conversation.id", "session.id"),
        ),
    ),
    Field(
        "tags",
        values.TEXT,
        logged="Tags, each as `name:value`.",
        stored="Its tags, as a JSON object.",
        in_any_row=("request_tags.*",),
        is_listed=True,
        in_rules="response",
        may_be_unlogged=False,
    ),
    Field(
        "prompt_size",
        values.LOOSE_COUNT,
        logged="The prompt's length, in any unit.",
        stored="The prompt's length, as logged, in the log's own unit.",
        in_any_row=("prompt_chars", "prompt_length", "prompt_bytes", "prompt_len", "input_chars"),
    ),
    Field(
        "request_hash",
        values.HASH,
        logged="A hash of the prompt, if the log has that in place of its text.",
        stored="A hash of the prompt and the settings, apart from the model and the budget.",
        in_any_row=("request_hash", "prompt_hash", "prompt_sha256", "body_hash"),
    ),
    Field(
        "temperature",
        values.AMOUNT,
        logged="The temperature sent, where it is not under that name.",
        stored="The temperature sent.",
        in_rules="response",
    ),
    Field("tool_name", values.TEXT, stored="The first tool that it called.", is_derived=True),
    Field(
        "tool_call_hash",
        values.HASH,
        stored="A hash of the names and arguments of its tool calls.",
        is_derived=True,
    ),
    Field(
        "tool_result_hash",
        values.HASH,
        stored="If it called a tool, a hash of its prompt's last message.",
        is_derived=True,
    ),
    Field(
        "tool_arguments",
        values.JSON_OUTCOME,
        stored="The worst of its tool calls' arguments: `valid`, `off_schema` or `not_json`.",
        is_derived=True,
        in_rules="response",
        may_be_unlogged=False,
    ),
    Field(
        "json_answer",
        values.JSON_OUTCOME,
        stored="If JSON was asked for, what the answer is: `valid`, `off_schema` or `not_json`.",
        is_derived=True,
        in_rules="response",
        may_be_unlogged=False,
    ),
    Field(
        "error_code",
        values.TEXT,
        stored="The error's code or type, such as `insufficient_quota`.",
        in_rules="response",
    ),
    Field(
        "error_hash",
        values.HASH,
        stored="A hash of the error as it was logged, which tells whether two are the same.",
    ),
    Field(
        "endpoint",
        values.HOST,
        logged="The address that the call was sent to. Only its host's name is kept.",
        stored="The name of the host that the call was sent to.",
        in_any_row=("api_base", "base_url", "request_url"),
    ),
    Field(
        "speed",
        values.WORD,
        logged="The speed that priced the call, such as `fast`.",
        stored="The speed that priced the call, such as `fast`.",
        in_any_row=("request.speed", "request.body.speed"),
        in_flat_rows=("speed",),
        beside_counts=("speed",),
    ),
    Field(
        "inference_geo",
        values.WORD,
        logged="The region that the call was confined to, for a surcharge.",
        stored="The region that the call was confined to, for a surcharge.",
        in_flat_rows=("inference_geo",),
        beside_counts=("inference_geo",),
    ),
    _billed(
        "cache_write_1h_tokens",
        "How many of the tokens written to a cache are kept there for an hour.",
        *("cache_creation.ephemeral_1h_input_tokens", "cache_write_1h"),
        *_of_input("cache_creation_token_details.ephemeral_1h_input_tokens"),
        *_of_input("ephemeral_1h_input_tokens"),
        in_flat_rows=("ephemeral_1h_input_tokens", "cache_creation_1h_input_tokens"),
    ),
    *(
        _billed(
            f"{side}_{kind}_tokens",
            f"How many of the {side} tokens were {kind}.",
            *details(f"{kind}_tokens", kind),
            in_flat_rows=(f"{alias}_{kind}_tokens", f"{kind}_{side}_tokens"),
        )
        for side, alias, details in (
            ("input", "prompt", _of_input),
            ("output", "completion", _of_output),
        )
        for kind in ("audio", "image", "video")
    ),
    *(
        _billed(
            f"cache_{kind}_read_tokens",
            f"How many of the tokens read from a cache were {kind}.",
            *_of_input(f"cached_tokens_details.{kind}_tokens"),
        )
        for kind in ("audio", "image")
    ),
    _billed(
        "web_searches",
        "How many web searches the server made.",
        *("server_tool_use.web_search_requests", "web_search_requests", "num_search_queries"),
        *("tool_calls_details.search_web.invocation", *_of_input("web_search_requests")),
        in_flat_rows=("web_search_requests", "web_search_calls"),
    ),
    _billed("storage_searches", "How many searches of stored files the server made."),
    Field(
        "has_other_charges",
        values.TRUTH,
        logged="Anything that is billed and that none of these fields counts, such as grounding.",
        stored="Whether it was also billed for something that no column counts.",
        beside_counts=("citation_tokens", "num_server_side_tools_used", "num_sources_used"),
        merge=largest,
    ),
    _billed("billed_input_tokens", "The input tokens billed, if not all that were used."),
    _billed("billed_output_tokens", "The output tokens billed, if not all that were used."),
    Field(
        "steps",
        values.ITEMS,
        logged="The steps that the server took, such as a compaction, with Anthropic's keys.",
        stored="If the server took several steps, each one's model and counts, as JSON.",
        beside_counts=("iterations.*.*", "iterations.*.cache_creation.*"),
        is_itemised=True,
        merge=_longest,
    ),
    *(
        Field(
            f"{side}_by_kind",
            values.ITEMS,
            logged=f"A list of the {side} tokens by their `modality` or their cache's `ttl`.",
            is_itemised=True,
        )
        for side in ("input", "output", "cached")
    ),
    Field(
        "output_items",
        values.ITEMS,
        logged="A list of what the answer holds, whose `type` may be a tool that is billed.",
        is_itemised=True,
    ),
    Field(
        "own_key",
        values.TRUTH,
        logged="Whether a gateway used your own key, so that `cost_usd` is only its fee.",
        in_flat_rows=("is_byok",),
        beside_counts=("is_byok",),
    ),
    Field(
        "upstream_cost_usd",
        values.AMOUNT,
        logged="What the provider behind that gateway charged, in US dollars.",
        in_flat_rows=("upstream_inference_cost",),
        beside_counts=("cost_details.upstream_inference_cost",),
    ),
    Field(
        "fee_usd",
        values.AMOUNT,
        stored="What a gateway charged for a call with your own key, on top of its price.",
        computed=pl.when(_HAS_OWN_KEY).then(_FEE),
        merge=largest,
    ),
    Field(
        "prefix_hash",
        values.HASH,
        stored="A hash of a long prompt's start: its tools, its system text and its first message.",
        is_derived=True,
    ),
    Field(
        "prefix_share",
        values.AMOUNT,
        stored="The share of the prompt's text that this start makes up.",
        is_derived=True,
    ),
)

LOGGED = {field.key: field for field in FIELDS if field.logged}
"""The fields that a format may map, under the names that it uses."""
PARSED = {field.key: field for field in FIELDS if field.logged or field.is_derived}
"""The fields that the readers hand over."""
TAG = "tag:"
"""What the readers put before the name of a field that the user has named as a tag."""
_A_TAG = Field("tag", values.TEXT)
STORED = {field.name: field for field in FIELDS if field.stored}
"""The columns of `call_fixtures`, in order."""


def logged_field(key: str) -> Field:
    """Return the field that a reader knows under this key."""
    return _A_TAG if key.startswith(TAG) else LOGGED[key]

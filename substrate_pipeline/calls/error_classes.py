"""The HTTP status and the class of a failed call, from whatever its log says of the error."""

import polars as pl

from substrate_pipeline.calls.distinct_rows import per_distinct_row

HAS_FAILED = pl.col("error").is_not_null() | pl.col("finish").eq_missing("error")
CODES_OF_NO_CREDIT = "insufficient_quota|billing_hard_limit_reached"
IS_OUT_OF_CREDIT = (
    (pl.col("status") == 402)
    | pl.col("error_code").str.contains(CODES_OF_NO_CREDIT)
    | pl.col("error").str.contains("(?i)credit balance is too low")
).fill_null(False)
"""It goes by the code, since Gemini words a passing rate limit like a spent quota."""
PERMANENT = ("bad_request", "auth", "not_found", "context_window", "content_policy")
"""The classes of error that the same request to the same model would meet again."""
PASSING = ("rate_limit", "timeout", "server", "connection")
"""The classes of error that may be gone by the next try."""
ERROR_CLASSES = (*PASSING, *PERMANENT, "other")

# LiteLLM has classed the error itself, and acts on that whatever the provider's words were.
# Some of its errors give their base class before their own.
_LITELLM = r"^(?:\w+: )?(?:litellm\.BadRequestError: )?litellm\.(?:exceptions\.)?(\w+)"
_LITELLM_CLASSES = {
    "ContextWindowExceededError": ("context_window", 400),
    "ContentPolicyViolationError": ("content_policy", 400),
    "BadRequestError": ("bad_request", 400),
    "UnsupportedParamsError": ("bad_request", 400),
    "UnprocessableEntityError": ("bad_request", 422),
    "AuthenticationError": ("auth", 401),
    "PermissionDeniedError": ("auth", 403),
    "NotFoundError": ("not_found", 404),
    "Timeout": ("timeout", 408),
    "RateLimitError": ("rate_limit", 429),
    "InternalServerError": ("server", 500),
    "BadGatewayError": ("server", 502),
    "ServiceUnavailableError": ("server", 503),
    "APIConnectionError": ("connection", None),
}
# A number in prose is a status only where it opens the text or is called one.
_STATUS_IN_TEXT = (
    r"(?i)(?:^\W{0,2}|\b(?:status|code|http(?:/[\d.]+)?|error)(?:[_ ]?code)?\W{1,4})([45]\d\d)"
    r"(?:$|[^\w.,]|[.,](?:$|\D))"
)
# Providers send these as a plain 400, or as a 413.
_BY_WORDS_FIRST = {
    "context_window": r"context.?(length|window)|prompt is too long|input is too long"
    r"|exceeds the maximum number of tokens|exceeds? (the available )?context",
    "content_policy": r"content.?(policy|filter|management)|safety system|prohibited.?content"
    # Gemini's reasons for blocking a prompt.
    r"|^((image.)?safety|blocklist|model.armor|jailbreak)$",
}
_BY_WORDS = {
    "rate_limit": r"rate.?limit|too.?many.?requests|throttl|resource.?exhausted|quota",
    "timeout": r"time.?out|timed.?out|deadline.?exceeded",
    "auth": r"authenticat|unauthori[sz]ed|permission.?(denied|error)|access.?denied|forbidden"
    r"|(invalid|incorrect).{0,3}api.?key",
    "server": r"internal.?(server|error)|server.?error|overloaded|unavailable|bad.?gateway",
    "connection": r"connect(ion)?.?(error|reset|refused|aborted|closed)|econn|disconnected",
    "not_found": r"not.?found.?(error|exception)|model.?not.?found",
    "bad_request": r"bad.?request|invalid.?(request|argument)|validation.?exception",
}
_BY_STATUS = {
    400: "bad_request",
    413: "bad_request",
    422: "bad_request",
    404: "not_found",
    401: "auth",
    403: "auth",
    408: "timeout",
    504: "timeout",
    429: "rate_limit",
}


def with_error_class(calls: pl.DataFrame, detail: pl.Expr) -> pl.DataFrame:
    """Fill in `status` and `error_class` for the calls that failed.

    `detail` is more text about the error, such as its type or code, or null.
    """
    rows = calls.select(pl.arg_where(HAS_FAILED & pl.col("error_class").is_null())).to_series()
    if rows.is_empty():
        return calls
    told = calls.select("error", "status", detail=detail.cast(pl.String))[rows]
    found = per_distinct_row(told, _classed)
    return calls.with_columns(
        calls[name].clone().scatter(rows, found[name]) for name in found.columns
    )


def _classed(errors: pl.DataFrame) -> pl.DataFrame:
    text = pl.concat_str("detail", "error", separator=" ", ignore_nulls=True)
    exception = pl.col("error").str.extract(_LITELLM)
    own_class, own_status = (
        exception.replace_strict(
            {name: pair[n] for name, pair in _LITELLM_CLASSES.items()},
            default=None,
            return_dtype=dtype,
        )
        for n, dtype in enumerate((pl.String, pl.Int64))
    )
    stated = (pl.col(name).str.extract(_STATUS_IN_TEXT) for name in ("error", "detail"))
    status = pl.coalesce("status", own_status, pl.coalesce(stated).cast(pl.Int64))
    # LiteLLM makes up a 500 where no response came.
    errors = errors.with_columns(status=pl.when(own_class.ne_missing("connection")).then(status))
    status = pl.col("status")
    is_refusal = status.is_null() | status.is_in([200, 400, 413, 422])
    # OpenAI's SDK raises its base error for an event within a stream. That code is no HTTP status,
    # and LiteLLM's policies for a status do not apply to it.
    is_in_a_stream = pl.col("detail").eq_missing("APIError") & exception.is_null()
    return errors.select(
        status=pl.when(~is_in_a_stream).then(status),
        error_class=pl.coalesce(
            own_class,
            pl.when(exception == "APIError", status < 500).then(pl.lit("other")),
            pl.when(is_refusal & exception.is_null()).then(_by_words(text, _BY_WORDS_FIRST)),
            status.replace_strict(_BY_STATUS, default=None, return_dtype=pl.String),
            pl.when(status >= 500).then(pl.lit("server")),
            pl.when(is_refusal).then(_by_words(text, _BY_WORDS)),
            pl.lit("other"),
        ),
    )


def _by_words(text: pl.Expr, patterns: dict[str, str]) -> pl.Expr:
    return pl.coalesce(
        pl.when(text.str.contains(f"(?i){pattern}")).then(pl.lit(name))
        for name, pattern in patterns.items()
    )

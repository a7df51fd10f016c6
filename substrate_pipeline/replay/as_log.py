"""The stand-in's record as rows of `call_fixtures`, so that the usual checks can read it."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import polars as pl

from substrate_pipeline.base.tables import with_all_columns
from substrate_pipeline.calls.error_classes import with_error_class
from substrate_pipeline.calls.fields import STORED
from substrate_pipeline.chain.linking import link
from substrate_pipeline.replay import api_errors
from substrate_pipeline.replay.runs import Run
from substrate_pipeline.replay.script import Call

_COLUMNS = pl.Schema({name: field.kind.dtype for name, field in STORED.items()})
# Errors are worded as OpenAI's SDK raises them, which is how most logs have them.
_MISHAPS = {
    "dropped": "APIConnectionError: Connection error.",
    "cut": "APIConnectionError: Connection closed before the response was complete.",
    "timeout": "APITimeoutError: Request timed out.",
}
_EXCEPTIONS = {
    400: "BadRequestError",
    401: "AuthenticationError",
    403: "PermissionDeniedError",
    404: "NotFoundError",
    409: "ConflictError",
    422: "UnprocessableEntityError",
    429: "RateLimitError",
}


def linked_calls(runs: Sequence[Run]) -> pl.DataFrame:
    """Return the runs' attempts, linked as one request for each scenario."""
    rows = [row for run in runs for row in _rows(run)]
    calls = pl.DataFrame(rows, {name: _COLUMNS[name] for name in rows[0]}).with_columns(
        call_key=pl.int_range(pl.len(), dtype=pl.UInt64),
        day=pl.col("started_at").dt.date(),
        file=pl.lit("stand-in"),
        line=pl.int_range(1, pl.len() + 1),
        format=pl.lit("flat"),
        contract=pl.lit("any"),
    )
    calls = with_error_class(with_all_columns(calls, _COLUMNS), pl.col("error_code"))
    calls = calls.with_columns(
        # An error inside a stream has a class, but no HTTP status.
        status=pl.when(~pl.col("stream_began")).then("status"),
        usd=pl.lit(None, pl.Float64),
    )
    return link(calls, link_by_order=False, from_zero=())


def _rows(run: Run) -> Iterator[dict[str, Any]]:
    attempt, before = 0, None
    for number, call in enumerate(run.attempts):
        served = call.outcome
        attempt, before = 1 if before and _starts_over(before, call) else attempt + 1, call
        error, code = _error(call)
        yield {
            # Linking needs each attempt to be later than the one before it.
            "started_at": call.at + timedelta(microseconds=number),
            "request_id": run.scenario.id,
            "attempt": attempt,
            "requested_model": run.scenario.asked_model,
            "model": call.model,
            "served_model": served.finish and call.model,
            "max_tokens": call.max_tokens,
            "deployment": call.deployment,
            "request_hash": call.prompt_hash,
            "finish": served.finish,
            "finish_reason": call.finish_reason,
            "input_tokens": call.input_tokens,
            "output_tokens": call.output_tokens,
            "has_answer": None if call.output_tokens is None else call.output_tokens > 0,
            "stream_began": call.is_streamed and _has_begun(call),
            "status": served.status,
            "error": error,
            "error_code": code,
            "retry_after_seconds": api_errors.WAIT_SECONDS if served.asks_to_wait else None,
        }


def _has_begun(call: Call) -> bool:
    return bool(call.outcome.finish) or call.outcome.in_a_stream or call.outcome.text == "cut"


def _starts_over(before: Call, call: Call) -> bool:
    """Return whether the code repeats a failed call that its SDK has already retried."""
    status = before.outcome.status
    is_the_sdks = not _has_begun(before) and (
        not status or status in (408, 409, 429) or status >= 500
    )
    return is_the_sdks and call.sdk_retries == 0 < before.sdk_retries


def _error(call: Call) -> tuple[str | None, str | None]:
    served = call.outcome
    if not served.status:
        return _MISHAPS.get(served.text), None
    body = api_errors.openai(served.status, served.cause, False)["error"]
    usual = "InternalServerError" if served.status >= 500 else "APIStatusError"
    name = _EXCEPTIONS.get(served.status, usual)
    return f"{name}: Error code: {served.status} - {body['message']}", body["code"]

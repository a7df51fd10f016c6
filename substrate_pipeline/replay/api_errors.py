"""Each provider's error bodies. Clients tell errors apart by these types, codes and words."""

from collections.abc import Mapping
from http.client import responses
from typing import Any, TypeVar

WAIT_SECONDS = 1
"""What every `Retry-After` is shortened to."""
_T = TypeVar("_T")
_INVALID = "invalid_request_error"
_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_NO_CREDIT = "Your credit balance is too low to access the Anthropic API."

# Each table is by cause, or else by status.
_OPENAI: dict[int | str, tuple[str, str | None, str]] = {
    "context_window": (
        _INVALID,
        "context_length_exceeded",
        "This model's maximum context length is 128000 tokens. However, your messages resulted in "
        "131072 tokens. Please reduce the length of the messages.",
    ),
    "content_policy": (
        _INVALID,
        "content_policy_violation",
        "Your request was rejected as a result of our safety system.",
    ),
    "quota": ("insufficient_quota", "insufficient_quota", _QUOTA),
    400: (_INVALID, "invalid_value", "Invalid value for 'temperature'."),
    401: (_INVALID, "invalid_api_key", "Incorrect API key provided."),
    404: (_INVALID, "model_not_found", "The model does not exist or you do not have access to it."),
    429: ("requests", "rate_limit_exceeded", "Rate limit reached for requests."),
    500: ("server_error", None, "The server had an error while processing your request."),
    503: ("server_error", None, "The engine is currently overloaded, please try again later."),
}
_ANTHROPIC: dict[int | str, tuple[str, str]] = {
    "context_window": (_INVALID, "prompt is too long: 204800 tokens > 200000 maximum"),
    "content_policy": (_INVALID, "Output blocked by content filtering policy"),
    "quota": ("billing_error", _NO_CREDIT),
    400: (_INVALID, "temperature: range: 0..1"),
    401: ("authentication_error", "invalid x-api-key"),
    402: ("billing_error", _NO_CREDIT),
    403: ("permission_error", "Your API key does not have permission to use the resource."),
    404: ("not_found_error", "The requested resource could not be found."),
    413: ("request_too_large", "Request exceeds the maximum allowed number of bytes."),
    429: ("rate_limit_error", "This request would exceed the rate limit for your organization."),
    504: ("timeout_error", "Request timed out."),
    529: ("overloaded_error", "Overloaded"),
}
_GEMINI: dict[int | str, tuple[str, str]] = {
    "context_window": (
        "INVALID_ARGUMENT",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    "content_policy": ("INVALID_ARGUMENT", "The response was blocked. PROHIBITED_CONTENT"),
    "quota": ("RESOURCE_EXHAUSTED", _QUOTA),
    400: ("INVALID_ARGUMENT", "Request contains an invalid argument."),
    401: ("UNAUTHENTICATED", "Request had invalid authentication credentials."),
    403: ("PERMISSION_DENIED", "The caller does not have permission."),
    404: ("NOT_FOUND", "Requested entity was not found."),
    409: ("ABORTED", "The operation was aborted."),
    429: ("RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    500: ("INTERNAL", "An internal error has occurred."),
    503: ("UNAVAILABLE", "The model is overloaded. Please try again later."),
    504: ("DEADLINE_EXCEEDED", "Deadline expired before operation could complete."),
}


def openai(status: int, cause: str | None, asks_to_wait: bool) -> dict[str, Any]:
    """Return the body of an error from OpenAI's chat or Responses API."""
    usual = "server_error" if status >= 500 else _INVALID, None, _phrase(status)
    kind, code, message = _entry(_OPENAI, status, cause, usual)
    message += f" Please try again in {WAIT_SECONDS}s." * asks_to_wait
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def anthropic(status: int, cause: str | None, _: bool) -> dict[str, Any]:
    """Return the body of an error from Anthropic's API."""
    usual = "api_error" if status >= 500 else _INVALID, _phrase(status)
    kind, message = _entry(_ANTHROPIC, status, cause, usual)
    return {"type": "error", "error": {"type": kind, "message": message}}


def gemini(status: int, cause: str | None, asks_to_wait: bool) -> dict[str, Any]:
    """Return the body of an error from Gemini's API, which holds any wait."""
    usual = "UNAVAILABLE" if status >= 500 else "INVALID_ARGUMENT", _phrase(status)
    kind, message = _entry(_GEMINI, status, cause, usual)
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{WAIT_SECONDS}s"}
    details = {"details": [wait]} if asks_to_wait else {}
    return {"error": {"code": status, "message": message, "status": kind, **details}}


def _entry(table: Mapping[int | str, _T], status: int, cause: str | None, usual: _T) -> _T:
    return table.get(cause or status, usual)


def _phrase(status: int) -> str:
    return responses.get(status, "Overloaded" if status >= 500 else "Bad Request")

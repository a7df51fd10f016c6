"""Signs that a failure is a language model's, for rows that have nothing of an answer."""

import re
from collections.abc import Mapping
from typing import Any

_FAMILIES = (
    r"claude|gemini|mixtral|[a-z]{2}stral|gpt|llama|qwen|deepseek|gemma|command-[ra]|minimax"
    r"|\b(grok|kimi|glm|phi-?\d|o[134](-mini|-pro|$))\b|\b(sonnet|opus|haiku)(-\d|$)"
)
_A_FAMILY = re.compile(f"(?i){_FAMILIES}")
_NAMES_A_MODEL = re.compile(
    rf"(?i){_FAMILIES}|openai|anthropic|generativelanguage|aiplatform|vertex|bedrock|openrouter"
    r"|groq|cohere\b|\bllm\b"
)
_ADDRESS_OF_A_MODEL = re.compile(
    r"(?i)/chat/completions|/v\d/completions|generateContent|rawPredict|/converse|:11434/"
    r"|^(\w+://[^/]+)?/v1/(messages|responses)"
)
_CODE_OF_A_MODEL = re.compile(
    r"(?i)insufficient_quota|resource_exhausted|context_length|content_filter"
)
_LIMIT_OF_A_MODEL = re.compile(
    r"(?i)rate.?limit|quota|overload|\btokens\b|context.?(length|window)"
)
# Google's other APIs have Gemini's codes, and name themselves.
_OTHER_GOOGLE_API = re.compile(r"(?<!generativelanguage)(?<!aiplatform)(?<!type)\.googleapis\.com")
# A name such as `ask_gemini` is a function's.
_ONE_NAME = re.compile(r"(?![a-z]+(?:_[a-z]+)+$)[\w./:@+-]{1,80}( [\w.()-]{1,12}){0,3}")
BUSY = ("429", "529")
"""The statuses with which a model's API says that it has too many requests."""
_SENT_TO_A_MODEL = ("max_tokens", "attempt", "retries", "requested_model", "model_group")
_KEYS_OF_OPENAIS_ERROR = {"message", "type", "param", "code"}
_OF_A_TOOL = re.compile(r"(?i)\b(tools?|mcp)\b")


def names_a_model(text: str) -> bool:
    """Return whether a text names a well-known model, its provider or its API's address."""
    return bool(_NAMES_A_MODEL.search(text) or _ADDRESS_OF_A_MODEL.search(text))


def is_a_models_name(text: str) -> bool:
    """Return whether a text is the name of a well-known model, and not just of its provider."""
    return bool(_ONE_NAME.fullmatch(text) and _A_FAMILY.search(text))


def is_a_models_error(text: str) -> bool:
    """Return whether an error is one that the other parts of a program seldom give."""
    is_a_limit = _LIMIT_OF_A_MODEL.search(text)
    return bool(is_a_limit) or _has_a_models_error_code(text) or names_a_model(text)


def is_of_a_model(failure: Mapping[str, str]) -> bool:
    """Cars, phones and tables have models too. An alias needs some other sign of a call."""
    if failure["status"].startswith(BUSY) or not failure.keys().isdisjoint(_SENT_TO_A_MODEL):
        return True
    return any(names_a_model(failure.get(name, "")) for name in ("model", "provider"))


def is_providers_error(row: Mapping[str, Any], line: str) -> bool:
    """Other APIs have an `error` too, so it must have just OpenAI's keys, or a telling word."""
    error = row.get("error")
    if type(error) is not dict or "message" not in error:
        return False
    prefix = line.partition("{")[0]
    if "embedding" in prefix.lower():
        return False
    if error.keys() == _KEYS_OF_OPENAIS_ERROR or _has_a_models_error_code(line):
        return True
    return names_a_model(line) and not _OF_A_TOOL.search(prefix)


def _has_a_models_error_code(text: str) -> bool:
    """Return whether an error has a code that models' APIs use, and names no other API."""
    return bool(_CODE_OF_A_MODEL.search(text)) and not _OTHER_GOOGLE_API.search(text)

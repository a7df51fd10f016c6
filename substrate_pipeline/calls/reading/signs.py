"""Signs that a failure is a language model's, for rows that have nothing of an answer."""

import re

_NAMES_A_MODEL = re.compile(
    r"(?i)openai|anthropic|claude|gemini|generativelanguage|aiplatform|vertex|bedrock|openrouter"
    r"|groq|mi[sx]tral|codestral|gpt|llama|qwen|deepseek|gemma|cohere\b|command-[ra]|minimax"
    r"|\b(llm|grok|kimi|glm|phi-?\d|o[134](-mini|-pro|$))\b|\b(sonnet|opus|haiku)(-\d|$)"
)
_ADDRESS_OF_A_MODEL = re.compile(
    r"(?i)/chat/completions|/v\d/completions|generateContent|rawPredict|/converse|:11434/"
    r"|^(\w+://[^/]+)?/v1/(messages|responses)"
)
_CODE_OF_A_MODEL = re.compile(
    r"(?i)insufficient_quota|resource_exhausted|context_length|content_filter"
)
# Google's other APIs have Gemini's codes, and name themselves.
_OTHER_GOOGLE_API = re.compile(r"(?<!generativelanguage)(?<!aiplatform)(?<!type)\.googleapis\.com")


def names_a_model(text: str) -> bool:
    """Return whether a text names a well-known model, its provider or its API's address."""
    return bool(_NAMES_A_MODEL.search(text) or _ADDRESS_OF_A_MODEL.search(text))


def has_a_models_error_code(text: str) -> bool:
    """Return whether an error has a code that models' APIs use, and names no other API."""
    return bool(_CODE_OF_A_MODEL.search(text)) and not _OTHER_GOOGLE_API.search(text)

"""Hides keys and tokens in text that is stored or shown, such as a provider's error."""

import re

MASK = "[masked]"
_LABEL = (
    r"api[-_ ]?key|secret(?:[-_ ]?access)?(?:[-_ ]?key)?|passw(?:or)?d|credential|signature"
    r"|(?:access|auth|session|security|refresh|id|api)[-_]?token|subscription-key|authorization"
)
# Each pattern's first group is kept, and the rest is the secret.
_SECRETS = (
    r"(?i)(\b(?:bearer|basic) +)[\w.~+/=-]*[\d._=-][\w.~+/=-]{5,}",
    rf"""(?i)((?:{_LABEL})(?: provided| is)?\\?["']? ?[:=] ?\\?["']?)[^\s"'&,;\\\[]{{8,}}""",
    r"""(?i)(\b(?:key|token|sig)(?:=|\\?["']: ?\\?["']))[\w.~+/%=-]{12,}""",
    r"""(?i)(\b(?:key|token):? ["'`]?)(?=[\w.-]*\d)[\w.-]{19,}\w""",
    r"(://[^/\s:@]*:)[^/\s@]+",
    r"(\b)(?:(?:sk|pk|rk|xai|gsk|csk|pplx|nvapi|hf|r8|fw|tgp|lsv2|gh[pousr]|github_pat|xox[a-z])"
    r"[-_][\w*.-]{10,}[\w*]|sk-[\w*]{4,}|AIza[\w-]{20,}|(?:AKIA|ASIA)[A-Z\d]{16}|ya29\.[\w.-]+"
    r"|ABSK[\w+/=]{20,}|eyJ[\w-]{8,}\.[\w.-]+)",
)


def masked(text: str) -> str:
    """Return the text with each key, token or password replaced by `MASK`."""
    for secret in _SECRETS:
        text = re.sub(secret, rf"\g<1>{MASK}", text)
    return text

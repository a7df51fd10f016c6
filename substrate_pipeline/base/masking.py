"""Recognises keys, tokens and passwords in text that is to be stored or shown."""

import re
from collections.abc import Callable
from string import ascii_letters, digits

MASK = "[masked]"
_LABEL = (
    r"api[-_ ]?key|secret(?:[-_ ]?access)?(?:[-_ ]?key)?|passw(?:or)?d|pwd|credential|signature"
    r"|(?:access|auth|session|security|refresh|id|api)[-_]?token|(?:subscription-|account)key"
    r"|authorization"
)
# Names such as `pk_customer_orders` have these prefixes too, but no long run of mixed characters.
_RANDOM = r"(?=[\w.-]{0,40}?(?:(?=[a-z]{0,9}[\dA-Z*])[A-Za-z\d*]{10}))[\w*.-]+[\w*]"
# Each pattern's first group is kept, and the rest is the secret.
_BY_THEIR_FORM = (
    r"(://[^/\s:@]*:)[^/\s]+(?=@)",
    r"(\b)(?:(?:sk|pk|rk|xai|gsk|csk|pplx|nvapi|hf|r8|fw|tgp|lsv2|gh[pousr]|github_pat|glpat|npm"
    rf"|whsec|xox[a-z])[-_]{_RANDOM}|sk-[\w*-]{{4,}}"
    r"|AIza[\w-]{20,}|(?:AKIA|ASIA)[A-Z\d]{16}|ya29\.[\w.-]+|ABSK[\w+/=]{20,}"
    r"|eyJ[\w-]{8,}\.[\w.-]+)",
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+(?:-(?!----)[^-]*)*",
    r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
)
_BY_THEIR_LABEL = (
    r"(?i)(\b(?:bearer|basic) +)(?=[\w.~+/=-]*(?:[\d_=]|\.\w))[\w.~+/=-]{6,}",
    rf"""(?i)((?:{_LABEL})(?: provided| is)?\\?["']?"""
    r"""(?: ?= ?\\?["']?|: ?\\?["']|:? (?=\S*[\d_-])))"""
    r"""(?!bearer |basic )[^\s"'&,;\\\[$<{‹]{4,}""",
    r"""(?i)((?:\b|_)(?:key|token|sig)(?:=|\\?["']: ?\\?["']))[\w.~+/%=-]{12,}""",
    r"""(?i)(\b(?:key|token):? ["'`]?)(?=[\w.-]*\d)[\w.-]{19,}\w""",
)
_FORMS = tuple(map(re.compile, _BY_THEIR_FORM))
_ALL = (*_FORMS, *map(re.compile, _BY_THEIR_LABEL))

# Every secret has one of these in it or in its name, or else a long run of letters and digits.
_HINTS = (
    ":// ----- aiza akia asia ya29. absk eyj sk- bearer basic "
    "key secret pass pw psk credential sig token auth cookie salt dsn jwt _pat hook"
)
# Looking for a run in a text's shape is many times as fast as a pattern.
_SHAPE = bytes.maketrans(f"{ascii_letters}{digits}*_".encode(), b"a" * 63 + b"-")


def may_hold_a_secret(text: str) -> bool:
    """Return False, quickly, for most texts that hold none."""
    lowered, shape = text.lower(), text.encode(errors="replace").translate(_SHAPE)
    has_a_run = b"a" * 20 in shape or b"-" + b"a" * 10 in shape
    return has_a_run or any(hint in lowered for hint in _HINTS.split())


def masked(text: str) -> str:
    """Return the text with each key, token or password replaced by `MASK`."""
    return with_secrets_replaced(text, lambda _: MASK)


def with_secrets_replaced(text: str, replace: Callable[[str], str], *, labels: bool = True) -> str:
    """Put each secret through `replace`. Without `labels`, only those of a well-known form."""
    for secret in (_ALL if labels else _FORMS) if may_hold_a_secret(text) else ():
        text = secret.sub(lambda found: found[1] + replace(found[0][len(found[1]) :]), text)
    return text

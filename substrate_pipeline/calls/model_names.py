"""Models' names: whether one fits a pattern, and whether two stand for different models."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

import polars as pl

MODEL = pl.coalesce("model", "served_model")
"""The model that a call was sent to, or else the one that its response names."""

_PREFIX = re.compile(r"^(.*/)?([a-z-]{2,6}\.(?=[a-z]+\.))?([a-z]{4,}\.(?=[a-z]))?")
_SNAPSHOT = re.compile(
    r"[-@_:](20\d\d-?\d\d-?\d\d|\d\d-20\d\d|[01]\d-[0-3]\d|\d{4}|0\d\d)(?![\w.])"
)
_DECORATION = re.compile(
    r"[-:@](latest|preview|exp|free|nitro|floor|online)(?![\w.])|-v\d+:\d+$|-v1$|\.gguf$|[-.]0$"
)
# Hugging Face sends `org/model:host` to that host, which answers under its own name for it.
_ROUTE = re.compile(r"/.*:[a-z-]+$")
_FAMILY = re.compile(
    r"(gpt|chatgpt|o\d|claude|gemini|gemma|(meta-|code)?llama|(open-)?mi[sx]tral|[a-z]+stral|qwen"
    r"|deepseek|grok|command|phi|nova|smollm|kimi|glm|minimax|sonar|jamba|granite)(?![a-z])"
)
_OF_A_DEPLOYMENT = re.compile(
    r"(?:^|-)(?:prod(?:uction)?|stag(?:e|ing)|dev|test|deploy(?:ment)?|my|global|ptu|main|default"
    r"|eu|us|uk|(?:east|west|north|south|central|sweden|france)[a-z]*\d?)(?=-|$)"
)
# On Azure, the name sent is a deployment's, which often starts like a model's.
_OF_OPENAI = re.compile(r"gpt|o\d")
_WORD = re.compile(r"[a-z]{3,}")
_OPENAI_WORDS = {
    *("gpt", "mini", "nano", "turbo", "pro", "max", "chat", "codex", "instruct", "vision", "oss"),
    *("audio", "realtime", "search", "deep", "research"),
}


def fits(name: str | None, pattern: str) -> bool:
    """Return whether a name fits a pattern, in which `*`, and nothing else, stands for any text."""
    return name is not None and fnmatchcase(name, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def fits_any(column: str, patterns: Iterable[str], *, any_case: bool = False) -> pl.Expr:
    """Return whether the name in a column fits one of the patterns, as in `fits`."""
    choices = "|".join(".*".join(map(pl.escape_regex, each.split("*"))) for each in patterns)
    flags = "(?si)" if any_case else "(?s)"
    return pl.col(column).str.contains(f"{flags}^(?:{choices})$").fill_null(False)


def is_substitute(sent: str | None, served: str | None) -> bool | None:
    """Return whether another model answered than the one that was sent.

    Return None if either is unknown, or if `sent` is an alias, a deployment, a profile or a route,
    which does not say what should answer.
    """
    if sent is None or served is None:
        return None
    (sent_family, pinned), (served_family, snapshot) = map(_family_and_snapshot, (sent, served))
    if sent.endswith("-latest") and sent_family == re.sub(r"-\d+(?![^-])", "", served_family):
        return False
    if _squashed(_OF_A_DEPLOYMENT.sub("", sent_family)) == _squashed(served_family) or (
        sent_family == served_family
    ):
        # A preview is a model of its own, but a model's name may stand for its preview.
        was_retired = sent.endswith("-preview") and "preview" not in served
        return was_retired or bool(pinned and snapshot and pinned != snapshot)
    is_routed = _ROUTE.search(_DECORATION.sub("", sent.lower()))
    if is_routed or "inference-profile/" in sent or _OF_A_DEPLOYMENT.search(sent_family):
        return None
    if _OF_OPENAI.match(sent_family) and _only_adds_own_words(sent_family, served_family):
        return None
    is_own_name = _FAMILY.match(served_family) and not _FAMILY.match(sent_family)
    return None if is_own_name or sent_family.isalpha() else True


def _only_adds_own_words(sent: str, served: str) -> bool:
    """Return whether, but for words that no model of OpenAI's has, a name may be the served one."""
    known = _WORD.sub(lambda word: word[0] if word[0] in _OPENAI_WORDS else "", sent)
    has_version = any(map(str.isdigit, known))
    return known != sent and (not has_version or _squashed(known) == _squashed(served))


def _family_and_snapshot(name: str) -> tuple[str, str]:
    """Return the model's family, and its snapshot if the name has one."""
    name = _PREFIX.sub("", name.strip().lower())
    snapshot = "".join(_SNAPSHOT.findall(name)).replace("-", "")
    family = _DECORATION.sub("", _SNAPSHOT.sub("", name))
    return re.sub(r"[._: ]", "-", family), snapshot


def _squashed(family: str) -> str:
    """Return a name without its separators, since Azure writes `gpt-3.5` as `gpt-35`."""
    return family.replace("-", "")

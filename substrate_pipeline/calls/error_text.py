"""What may be stored of an error's text, which can quote the prompt, the answer or a key.

No list could name all that is private, so a word is kept only if it is known to belong to the
language of errors. All else becomes `…`, and each digit `#`.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from http import HTTPStatus
from pathlib import Path

from substrate_pipeline.base.masking import MASK, masked

LONGEST_ERROR = 200
GAP = "…"
_STATUSES = {*(str(status.value) for status in HTTPStatus if status >= 400), "499", "529"}
_QUOTED = re.compile(
    r"""(?<![\w\\])(?: "(?:\\.|[^"\\])*+(?:"|\\?$) | '(?:\\.|[^'\\]|'(?=\w))*+(?:'|\\?$)
    | ```.*?(?:```|$) | `[^`]*+`? | “[^”]*+”? | ‘(?:[^’]|’(?=\w))*+’? | «[^»]*+»? )""",
    re.VERBOSE | re.DOTALL,
)
# What comes just before a quotation that is the error's own message.
_BEFORE_A_MESSAGE = re.compile(
    r"""(?i)(?:(?:message|msg|details?|errors?|reason|desc|description|raw|body)["']?\s*[:=]\s*\[?"""
    r"|\w\(|\b[45]\d\d:? |^)$"
)
# What comes just before an echo of the request that has no quotation marks.
_ECHO = re.compile(r"""(?i)(\b(?:prompt|input|content|text|query|flagged): +)([^"'{}\[\]]{2,})""")
_ADDRESS = re.compile(
    r"\b[a-z]{2,10}://\S+|(?<![\w.+-])[\w.+-]++@[\w.-]+|(?<![\w/])(?:/[\w.-]+){2,}"
)
_TERM = re.compile(r"[\w*+/#-]+(?:['’]\w+)?|[^\x00-\x7f]")
_NUMBER = re.compile(r"[-+]?[\d#][\d#/-]*(?:ms|[smhk])?")
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[A-Z]|[^\W_A-Za-z]+")
_CLASS = re.compile(r"[A-Z][A-Za-z]{0,60}(?:Error|Exception)")
_GAPS = re.compile(rf"{GAP}(?:(?:[\s,._/'’#-]|\b[a-z]{{1,3}}\b)*+{GAP})+")
_PREFIXES = ("", "un", "in", "non", "re", "pre", "mis")
_ENDINGS = ("s", "es", "d", "ed", "ing", "ly", "er", "r", "able", "n't", "'t", "'s", "'re", "'ve")
_LITERAL = re.compile(r"'([^']*)'")


def cleaned(error: str, own_words: tuple[str, ...] = ()) -> str:
    """Return an error without its quotations, values, credentials and unknown words.

    `own_words` are kept wherever they stand. Cleaning twice changes nothing.
    """
    text = _unquoted(masked(error).replace(MASK, GAP), own_words)
    text = _ECHO.sub(lambda echo: echo[1] + _emptied(echo[2], own_words), text)
    text = _ADDRESS.sub(lambda address: _emptied(address[0], own_words), text)
    text = _TERM.sub(lambda term: _kept(term[0], own_words), text)
    text = " ".join(_GAPS.sub(GAP, text).split())
    if len(text) > LONGEST_ERROR:
        text = text[: LONGEST_ERROR - 1].rpartition(" ")[0].rstrip(f" {GAP}") + f" {GAP}"
    return text or GAP


def words_tested(rules: Iterable[str]) -> tuple[str, ...]:
    """Return the words that these lines of SQL look for in `error`."""
    lines = (line.replace("'''", "") for line in rules if re.search(r"(?i)\berror\b", line))
    literals = (text for line in lines for text in _LITERAL.findall(line))
    words = {word for text in literals for word in re.findall(r"[^\W_]{2,}", text.lower())}
    return tuple(sorted(words))


def _emptied(text: str, own_words: tuple[str, ...]) -> str:
    """Return a gap, with any of `own_words` that the text has."""
    if not any(own in text.lower() for own in own_words):
        return GAP
    return re.sub(r"[^\W_]+|[^\w ]", lambda word: _wanted(word[0], own_words) or GAP, text)


def _wanted(word: str, own_words: tuple[str, ...]) -> str | None:
    """Return the part of a word that a rule looks for. A short one must be the whole word."""
    lowered = word.lower()
    own = next((it for it in own_words if it == lowered or (len(it) > 4 and it in lowered)), None)
    return own and word[lowered.index(own) :][: len(own)]


def _unquoted(text: str, own_words: tuple[str, ...]) -> str:
    """Empty each quotation of several words, unless it is the message inside an error's body."""

    def replace(quoted: re.Match[str]) -> str:
        whole, start = quoted[0], quoted.start()
        closing = whole[-1] if len(whole) > 1 and whole[-1] in "\"'`”’»" else ""
        inner = whole[1 : len(whole) - len(closing)]
        if _BEFORE_A_MESSAGE.search(text, max(start - 20, 0), start):
            inner = _unquoted(re.sub(r"\\([\"'\\])", r"\1", inner.replace(r"\n", " ")), own_words)
        elif not re.fullmatch(r"[\w.\[\]#…-]{0,60}", inner):
            inner = _emptied(inner, own_words)
        mark = whole[0] if whole[0].isascii() else '"'
        return f"{mark}{inner}{mark if closing else ''}"

    return _QUOTED.sub(replace, text)


@lru_cache(maxsize=2**14)
def _kept(term: str, own_words: tuple[str, ...]) -> str:
    """Return what stays of one run of letters and digits."""
    if term in _STATUSES or term.lower() in own_words or _CLASS.fullmatch(term):
        return term
    if _NUMBER.fullmatch(term):
        return re.sub(r"\d", "#", term)
    if _is_known(term.lower().replace("’", "'")):
        return term

    def is_kept(word: str) -> bool:
        return _is_known(word) or bool(_wanted(word, own_words))

    # An identifier keeps its known words, if those are most of it. A random one has few.
    kept = _WORD.sub(lambda word: word[0] if is_kept(word[0].lower()) else GAP, term)
    is_wanted = any(_wanted(word, own_words) for word in _WORD.findall(kept))
    is_a_name = 2 * sum(map(str.isalpha, kept)) >= len(term) > 1 and kept.count(GAP) < 2
    return kept if is_wanted or is_a_name or not _WORD.search(term) else GAP


def _is_known(word: str) -> bool:
    stems = {word}
    for ending in (each for each in _ENDINGS if word.endswith(each)):
        if len(stem := word.removesuffix(ending)) > 2 or "'" in ending:
            stems |= {stem, f"{stem}e", re.sub("i$", "y", stem), re.sub(r"(.)\1$", r"\1", stem)}
    return any(
        (bare := stem.removeprefix(prefix)) in _vocabulary() and (len(bare) > 2 or not prefix)
        for stem in stems
        for prefix in _PREFIXES
    )


@cache
def _vocabulary() -> frozenset[str]:
    lines = Path(__file__).with_name("error_words.txt").read_text(encoding="utf-8").splitlines()
    return frozenset(word for line in lines if line[:1] != "#" for word in line.split())

"""Text for a terminal, where what came from a log or a plan must stay text."""

import re
from collections.abc import Mapping

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line, with escape sequences, line breaks and direction overrides made visible."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(counts: Mapping[str, int], lead: str = "") -> str:
    """Such as "3 stop, 1 length", after `lead`; empty if every count is zero."""
    text = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return text and lead + text


def in_words(counts: Mapping[str, int]) -> str:
    """`listed`, for names of our own, such as `as_expected`."""
    return listed({name.replace("_", " "): count for name, count in counts.items()})

"""Counts, times, paths and untrusted text, as short strings that are safe to print.

Every command imports this module as it starts, so it imports only the standard library.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

LONGEST_TEXT = 600
LONGEST_NAME = 120
IN_BACKTICKS = re.compile("`([^`]+)`")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Return one line, with escape sequences, line breaks and direction overrides made visible."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def clipped(text: object, longest: int = LONGEST_TEXT) -> str:
    """Return one printable line of at most `longest` characters, ending in "…" if it was cut."""
    line = printable(str(text)[: longest + 1])
    return line if len(line) <= longest else line[: longest - 1] + "…"


def and_more(left_out: int, before: str = "", after: str = "") -> list[str]:
    """Return a line that says how many things were left out, or no line if none was."""
    return [f"{before}… and {left_out:,} more{after}"] if left_out > 0 else []


def first_few(lines: list[str], most: int) -> list[str]:
    """Return the first `most` lines, then one that counts the others, if there are any."""
    return [*lines[:most], *and_more(len(lines) - most)]


def within(room: int, lines: Iterable[str]) -> Iterator[str]:
    """Yield the first lines that fit in `room` characters, counting a line break after each."""
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            return
        yield line


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 call" or "1,200 calls"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(counts: Mapping[str, int], lead: str = "") -> str:
    """Return `lead` and a list such as "3 stop, 1 length", or nothing if every count is zero."""
    text = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return text and lead + text


def in_words(counts: Mapping[str, int]) -> str:
    """List counts under names of our own, writing `as_expected` as "as expected"."""
    return listed({name.replace("_", " "): count for name, count in counts.items()})


def percent(share: float | None) -> str:
    """Return a share as a percentage with four significant digits, or a dash if it is unknown."""
    return "–" if share is None else f"{share * 100:.4g}%"


def moment(at: datetime) -> str:
    """Return an instant in UTC, to the minute."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def relative(path: str, folder: str) -> str:
    """Return `path` relative to `folder` if it lies inside it, and unchanged otherwise."""
    if not folder:
        return path
    return "." if path == folder else path.removeprefix(folder.rstrip("/") + "/")


def dollars(amount: float) -> str:
    """Return an amount to the cent, or below a dollar to two significant digits."""
    if amount >= 1 or amount <= 0:
        return f"${amount:,.2f}"
    return f"${amount:.{min(1 - math.floor(math.log10(amount)), 9)}f}"


def duration(milliseconds: float) -> str:
    """Return a duration such as "450 ms" or "1.2 s"."""
    return (
        f"{milliseconds:g} ms" if milliseconds < 1000 else f"{round(milliseconds / 1000, 1):,g} s"
    )

"""Names and numbers as the messages of plan findings show them."""

import textwrap
from collections.abc import Sequence

_QUOTED = 140


def listed(names: Sequence[str], most: int = 3) -> str:
    """Return the first few names in backticks, followed by how many more there are."""
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def plain(number: float | None) -> float | None:
    """Return a whole number as an integer, so that JSON shows it as the plan wrote it."""
    return (
        int(number)
        if number is not None and number.is_integer() and abs(number) < 2**53
        else number
    )


def figure(number: float | None) -> str:
    """Return a number with commas between its thousands, or `none`."""
    return "none" if number is None else f"{plain(number):,}"


def percent(rate: float) -> str:
    """Return a rate as a percentage with two decimals, so that 49.96% never reads as 50%."""
    return f"{round(rate * 100, 2):g}%"


def with_unit(number: float | None, unit: str | None) -> str:
    """Return a number, without the noise that arithmetic leaves in it, and then its unit."""
    return f"{figure(number and float(f'{number:.12g}'))} {unit or ''}".strip()


def span(low: float, high: float, unit: str | None) -> str:
    """Return two computed ends to four digits, as in `1,200 to 1,800 EUR`."""
    ends = dict.fromkeys(figure(float(f"{end:.4g}")) for end in (low, high))
    return f"{' to '.join(ends)} {unit or ''}".strip()


def quoted(text: str) -> str:
    """Return a text in quotation marks, cut short if it is long."""
    return f"“{textwrap.shorten(text[: 2 * _QUOTED], _QUOTED, placeholder='…')}”"

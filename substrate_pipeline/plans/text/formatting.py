"""Names and numbers as the messages of plan findings show them."""

from collections.abc import Sequence

_LISTED = 3


def listed(names: Sequence[str]) -> str:
    """Return the first three names in backticks, followed by how many more there are."""
    shown = ", ".join(f"`{name}`" for name in names[:_LISTED])
    return shown + (f" and {len(names) - _LISTED} more" if len(names) > _LISTED else "")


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

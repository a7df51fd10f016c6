"""Dates as people spell them."""

import re
from datetime import UTC, datetime

# A part that the text lacks shows up as a difference between readings with these two defaults.
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
# dateutil reads `GMT+2` as two hours behind, and no zone's name that follows an offset.
_ZONE_NAMES = re.compile(
    r"(?:GMT|UTC)(?=[-+]\d)|(?<=[-+]\d{4}) (?:\(|[A-Z]{3}).*|(?<=[\dZ])\[[\w/+-]+\]$"
)


def parse_moment(text: str) -> datetime:
    """The one instant that `text` can mean, in UTC unless it has an offset; else ValueError."""
    month_first, day_first = readings(text)
    if month_first != day_first:
        raise ValueError(f"`{text[:60]}` can be more than one date; write it as YYYY-MM-DD")
    return month_first


def readings(text: str) -> tuple[datetime, datetime]:
    """Return `text` read month first and day first, or raise ValueError.

    The two also differ in any part of a date that the text lacks.
    """
    from dateutil import parser

    year_first = re.match(r"\s*\d{4}", text) is not None
    plain = re.sub(r"^(\d{8})[_-](?=\d{6})", r"\1T", _ZONE_NAMES.sub("", text[:100]))
    try:
        month_first, day_first = (
            parser.parse(plain, default=default, dayfirst=swap, tzinfos=_offset).astimezone(UTC)
            for default, swap in zip(_DEFAULTS, (False, not year_first), strict=True)
        )
    except (ValueError, ArithmeticError):
        raise ValueError(f"`{text[:60]}` is not a date; write it as YYYY-MM-DD") from None
    return month_first, day_first


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise ValueError("a zone's abbreviation can mean several offsets")
    return seconds or 0

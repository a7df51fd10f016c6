"""The geometry of the chart of finish reasons: one stacked bar a day, 1 wide and up to 100 high."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from substrate_pipeline.reports.wording import Record

# From the axis up. The troublesome endings lie on it, where a change in them is easiest to see.
_ENDINGS = ("error", "length", "filtered", "other", "none", "tool_call", "stop")
_FEWEST_DAYS = 14
_MOST_DAYS = 120


@dataclass(frozen=True, slots=True)
class Segment:
    ending: str
    top: float
    height: float


@dataclass(frozen=True, slots=True)
class Bar:
    day: str
    label: str
    segments: list[Segment]


@dataclass(frozen=True, slots=True)
class FinishChart:
    bars: list[Bar]
    peak_calls: int
    totals: dict[str, int]


def finish_chart(days: Sequence[Record]) -> FinishChart:
    finishes = {day["day"]: day["finishes"] for day in days}
    peak = max(sum(counts.values()) for counts in finishes.values())
    totals = sum(map(Counter[str], finishes.values()), Counter[str]())
    bars = [_bar(day, finishes.get(day, {}), peak) for day in _axis(list(finishes))]
    return FinishChart(bars, peak, dict(totals.most_common()))


def _axis(days: list[str]) -> list[str]:
    """Silent days show as gaps, unless there are so many that they would squeeze out the rest."""
    first, last = (date.fromisoformat(day).toordinal() for day in (days[0], days[-1]))
    if last - first >= _MOST_DAYS:
        return days
    start = max(1, min(first, last - _FEWEST_DAYS + 1))
    return [str(date.fromordinal(day)) for day in range(start, last + 1)]


def _bar(day: str, finishes: dict[str, int], peak: int) -> Bar:
    segments, top = [], 100.0
    for ending in sorted(finishes, key=_ENDINGS.index):
        height = 100 * finishes[ending] / peak
        top -= height
        segments.append(Segment(ending, round(top, 2), round(height, 2)))
    counts = ", ".join(f"{calls:,} {ending}" for ending, calls in finishes.items())
    return Bar(day, f"{day}: {counts or 'no calls'}", segments)

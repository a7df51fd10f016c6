"""The geometry of the report's charts: a source's calls, faults, cost and latency over time."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from substrate_pipeline.reports.formatting import dollars, duration, percent
from substrate_pipeline.results.calls import Timeline
from substrate_pipeline.results.verdicts import DayFinishes, DriftedDay

LEFT, RIGHT, TOP, BOTTOM = 52, 352, 16, 116
"""The edges of the plot, in a picture of 360 by 136."""
# From the axis up. The bad endings lie on the axis, where a change in them is easiest to see.
ENDINGS = ("error", "length", "filtered", "other", "none", "tool_call", "stop")
_FEWEST_DAYS = 14
_MOST_DAYS = 120
_DAYS_LABELLED = 5
_MOST_MARKS = 5
_Heights = Mapping[date, Mapping[str, float]]


@dataclass(frozen=True, slots=True)
class Chart:
    """One measure, as a bar for each day."""

    title: str
    levels: list[tuple[float, str]]
    """The height and the label of each line of the grid."""
    bars: dict[str, str]
    """For each kind of bar, an SVG path with an upright stroke for each day."""


@dataclass(frozen=True, slots=True)
class Mark:
    """A day on which a change began."""

    x: float
    causes: list[str]


@dataclass(frozen=True, slots=True)
class DayCharts:
    """The charts of one source, which share an axis of days."""

    charts: list[Chart]
    bar_width: float
    days: list[tuple[float, str]]
    """The place and the label of some of the days."""
    marks: list[Mark]


def day_charts(days: Sequence[DayFinishes], drifted: Sequence[DriftedDay] = ()) -> DayCharts:
    """Lay out the charts. `days` is sorted, and not empty. What no call records gets no chart."""
    axis = _axis([each.day for each in days])
    slot = (RIGHT - LEFT) / len(axis)
    places = {day: round(LEFT + slot * (n + 0.5), 1) for n, day in enumerate(axis)}

    def share(ending: str) -> _Heights:
        return {it.day: {ending: it.finishes.get(ending, 0) / it.calls} for it in days}

    calls = {it.day: {e: it.finishes.get(e, 0) for e in ENDINGS} for it in days}
    costs = {
        it.day: {"wasted": it.wasted_usd, "spent": max(it.cost_usd - it.wasted_usd, 0)}
        for it in days
        if it.cost_usd is not None
    }
    latencies = {it.day: {"latency": it.typical_latency_ms} for it in days if it.typical_latency_ms}
    measures: list[tuple[str, _Heights, Callable[[float], str], float]] = [
        ("Calls", calls, _compact, 2),
        ("Failed", share("error"), percent, 0.02),
        ("Truncated", share("length"), percent, 0.02),
        ("Cost", costs, _amount, 0.002),
        ("Typical latency", latencies, duration, 2),
    ]
    began: dict[date, dict[str, None]] = {}
    for drift in drifted:
        if drift.began in places and drift.cause:
            began.setdefault(drift.began, {})[drift.cause] = None
    labelled = axis[:: -math.ceil(len(axis) / _DAYS_LABELLED)]
    return DayCharts(
        charts=[_chart(places, *measure) for measure in measures if measure[1]],
        bar_width=round(slot * 0.8, 2),
        days=[(places[day], short_date(day)) for day in reversed(labelled)],
        marks=[Mark(places[day], list(began[day])) for day in sorted(began)[-_MOST_MARKS:]],
    )


def hour_charts(timeline: Timeline) -> DayCharts:
    """Lay out the charts of a source whose calls span only hours."""
    hours = [timeline.start + timedelta(hours=n) for n in range(len(timeline.calls))]
    slot = (RIGHT - LEFT) / len(hours)
    places: dict[date, float] = {
        it: round(LEFT + slot * (n + 0.5), 1) for n, it in enumerate(hours)
    }
    each = list(zip(hours, timeline.calls, timeline.failed, timeline.cost_usd, strict=True))
    calls: _Heights = {at: {"error": failed, "answered": n - failed} for at, n, failed, _ in each}
    charts = [_chart(places, "Calls", calls, _compact, 2)]
    if any(timeline.cost_usd):
        costs: _Heights = {at: {"spent": usd} for at, *_, usd in each}
        charts.append(_chart(places, "Cost", costs, _amount, 0.0002))
    labelled = hours[:: math.ceil(len(hours) / (_DAYS_LABELLED - 1))]
    layout = "%H:%M" if hours[0].date() == hours[-1].date() else "%a %H:%M"
    return DayCharts(
        charts, round(slot * 0.8, 2), [(places[it], f"{it:{layout}}") for it in labelled], []
    )


def short_date(day: date) -> str:
    """Return a day such as "4 Mar"."""
    return f"{day.day} {day:%b}"


def _axis(days: list[date]) -> list[date]:
    """Return the days to draw: also those with no calls, unless they would squeeze out the rest."""
    first, last = days[0].toordinal(), days[-1].toordinal()
    if last - first >= _MOST_DAYS:
        return days
    start = max(1, min(first, last - _FEWEST_DAYS + 1))
    return [date.fromordinal(day) for day in range(start, last + 1)]


def _chart(
    places: Mapping[date, float],
    title: str,
    heights: _Heights,
    label: Callable[[float], str],
    least_top: float,
) -> Chart:
    top = _round_up(max(least_top, *(sum(stack.values()) for stack in heights.values())))
    bars: dict[str, str] = {}
    for day, stack in heights.items():
        base = float(BOTTOM)
        for kind, value in stack.items():
            if height := (BOTTOM - TOP) * value / top:
                bars[kind] = bars.get(kind, "") + f"M{places[day]:g} {base:.1f}v-{height:.1f}"
                base -= height
    levels = [(BOTTOM - (BOTTOM - TOP) * part, label(top * part)) for part in (0, 0.5, 1)]
    return Chart(title, levels, bars)


def _round_up(value: float) -> float:
    """Return the next round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= value * 0.999999)


def _compact(count: float) -> str:
    size, suffix = (10**6, "M") if count >= 10**6 else (1000, "k") if count >= 1000 else (1, "")
    return f"{count / size:g}{suffix}"


def _amount(usd: float) -> str:
    if 0 < usd < 0.01:
        # In dollars, it would be too wide for the axis.
        return f"{usd * 100:.2g}¢"
    return f"${_compact(usd)}" if usd >= 1 or not usd else dollars(usd)

import re

import pytest

from substrate_pipeline.reports.charts import BOTTOM, day_charts
from substrate_pipeline.results.verdicts import DayFinishes, DriftedDay


def days_of(finishes, **more):
    return [DayFinishes(day=day, finishes=counts, **more) for day, counts in finishes.items()]


def strokes(path):
    """The place, the distance from the axis and the height of each bar."""
    found = re.findall(r"M([\d.]+) ([\d.]+)v-([\d.]+)", path)
    return [(float(x), BOTTOM - float(y), float(height)) for x, y, height in found]


def test_bars_share_a_scale_and_a_silent_day_is_a_gap():
    days = days_of({"2026-03-01": {"stop": 200}, "2026-03-03": {"stop": 80, "length": 20}})
    laid_out = day_charts(days)
    calls, failed, cut = laid_out.charts
    (first, *whole), (third, *on_top) = strokes(calls.bars["stop"])
    assert (whole, on_top, strokes(calls.bars["length"])) == ([0, 100], [10, 40], [(third, 0, 10)])
    assert third - first == pytest.approx(2 * laid_out.bar_width / 0.8, abs=0.2)
    assert [label for _, label in calls.levels] == ["0", "100", "200"]
    assert (failed.bars, cut.levels[-1][1]) == ({}, "20%")


def test_cost_and_latency_have_their_units_and_waste_is_part_of_the_cost():
    usage = {"cost_usd": 3000, "wasted_usd": 1000, "typical_latency_ms": 1500}
    *_, cost, latency = day_charts(days_of({"2026-03-01": {"stop": 1}}, **usage)).charts
    assert [label for _, label in cost.levels + latency.levels] == [
        *("$0", "$2k", "$4k", "0 ms", "1 s", "2 s")
    ]
    assert [strokes(path)[0][1:] for path in cost.bars.values()] == [(0, 25), (25, 50)]


def test_a_change_is_marked_on_its_day_once():
    days = days_of({"2026-03-01": {"stop": 1}, "2026-03-02": {"error": 1}})
    change = {"model": "m", "calls": 1, "before": 0, "after": 1, "began": "2026-03-02"}
    drifted = [DriftedDay(day="2026-03-02", measure=m, cause="why", **change) for m in "ab"]
    laid_out = day_charts(days, drifted)
    [mark] = laid_out.marks
    assert (mark.x, mark.causes) == (strokes(laid_out.charts[1].bars["error"])[0][0], ["why"])


def test_one_call_from_a_wrong_clock_does_not_stretch_the_axis():
    laid_out = day_charts(days_of({"1970-01-01": {"stop": 1}, "2026-03-01": {"stop": 9}}))
    assert [label for _, label in laid_out.days] == ["1 Jan", "1 Mar"]


def test_a_cost_under_a_cent_is_labelled_in_cents():
    charts = day_charts(days_of({"2026-03-01": {"stop": 1}}, cost_usd=0.0019)).charts
    assert [label for _, label in charts[-1].levels] == ["$0", "0.1¢", "0.2¢"]

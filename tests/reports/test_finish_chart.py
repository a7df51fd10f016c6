from substrate_pipeline.reports.finish_chart import Segment, finish_chart


def chart_of(days):
    return finish_chart([{"day": day, "finishes": finishes} for day, finishes in days.items()])


def test_bars_share_a_scale_and_a_silent_day_is_a_gap():
    chart = chart_of({"2026-03-01": {"stop": 200}, "2026-03-03": {"stop": 80, "length": 20}})
    assert [bar.segments for bar in chart.bars[-3:]] == [
        [Segment("stop", 0, 100)],
        [],
        [Segment("length", 90, 10), Segment("stop", 50, 40)],
    ]
    assert chart.totals == {"stop": 280, "length": 20}


def test_one_call_from_a_wrong_clock_does_not_stretch_the_axis():
    chart = chart_of({"1970-01-01": {"stop": 1}, "2026-03-01": {"stop": 9}})
    assert [bar.day for bar in chart.bars] == ["1970-01-01", "2026-03-01"]

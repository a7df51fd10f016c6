import pytest

from substrate_pipeline.reports import selection
from substrate_pipeline.results.findings import FindingTotals, ListedFinding, Unwaived
from tests.reports.overviews import named, varied, with_many_plans

DRIFT = ListedFinding(rule="drift", severity="warning", subject="s", message="m")
ERROR = varied(DRIFT, severity="error")


@pytest.mark.parametrize(("room", "share"), [(1000, 100), (50, 24), (3, 1), (0, 1)])
def test_small_groups_leave_their_room_to_large_ones(room, share):
    groups = [[ERROR] * size for size in (2, 100, 100)]
    assert selection.largest_share(groups, room).errors == share


@pytest.mark.parametrize(("room", "listed"), [(0, [1, 0, 1]), (8, [6, 0, 2]), (16, [10, 2, 4])])
def test_no_error_is_cut_while_a_warning_is_listed(room, listed):
    groups = [[ERROR] * 10, [DRIFT] * 10, [ERROR] * 2 + [DRIFT] * 10]
    by_count = selection.largest_share(groups, room)
    by_size = selection.largest_share(
        groups, 1000, lambda share: sum(len(share.of(group)) for group in groups) <= room
    )
    assert [len(by_count.of(group)) for group in groups] == listed
    assert by_size == by_count


def test_a_clean_plan_that_changed_is_shown_before_yet_another_bad_one(sample):
    plans = [*with_many_plans(sample, 9).plans, named(sample, "library_solar")]
    changes = [
        varied(sample.changes[0], lane="plan", name="library_solar"),
        varied(sample.changes[0], lane="source", name="plan_8"),
    ]
    shown = selection.worst_and_changed(plans, changes, 4)
    assert shown == {"library_solar", "plan_0", "plan_1", "plan_2"}


def test_waived_findings_are_counted_even_when_none_is_listed():
    totals = FindingTotals(
        findings=[DRIFT],
        finding_counts={"drift": 5000},
        waived_counts={"drift": 3000},
        unwaived=Unwaived(error=0, warning=2000),
    )
    groups = selection.finding_groups(totals)
    assert [(group.state, group.count) for group in groups] == [("warning", 2000), ("waived", 3000)]


def test_signals_are_ordered_by_their_newest_fate():
    fates = {"a": {"2": "kept", "3": "kept"}, "b": {"1": "lost"}, "c": {"2": "new", "3": "lost"}}
    assert selection.eventful_first(fates, ["2", "3"]) == ["c", "a"]

"""Long lists of like items that have no key."""

import random

import pytest

from substrate_pipeline import compare
from tests.support.repositories import write


def grid(size=900, **shifts):
    items = (
        {"t": n % 3, "x": n // 3 % 10, "y": n // 30 % 10, "z": n // 300, "v": n % 7, "w": n % 5}
        for n in range(size)
    )
    return [{key: it + shifts.get(key, 0) for key, it in item.items()} for item in items]


@pytest.fixture
def compared(tmp_path):
    def run(old, new):
        write(tmp_path, {"old.json": old, "new.json": new})
        return compare(tmp_path / "old.json", tmp_path / "new.json")

    return run


@pytest.mark.parametrize("shifts", [{"v": 1}, {"v": 10}, {"v": 10, "w": 1}])
def test_they_are_paired_by_the_fields_that_stayed(compared, shifts):
    result = compared(grid(), grid(**shifts)[:9:-1])
    assert result["finding_counts"] == {"value_changed": 890 * len(shifts), "signal_lost": 10}


def test_rare_values_that_changed_do_not_outweigh_those_fields(compared):
    chance = random.Random(0)
    old = [
        {"t": n // 10, "x": n % 10, "v": chance.random(), "u": chance.random()} for n in range(300)
    ]
    new = [item | {"v": item["v"] + 1, "u": item["u"] + 1} for item in old]
    assert compared(old, new)["finding_counts"] == {"value_changed": 600}


@pytest.mark.parametrize(("size", "rule"), [(900, "value_changed"), (800, "signal_lost")])
def test_a_matcher_that_gives_up_says_so(compared, size, rule):
    result = compared(grid(), grid(size, z=100, v=200))
    assert result["finding_counts"] == {rule: 1}
    assert "too alike to pair" in result["pairs"][0]["not_checked"][0]

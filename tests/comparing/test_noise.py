"""`--noise` for documents and plans."""

import json

import pytest

from substrate_pipeline import compare
from tests.support.logs import DATA


def subjects(tmp_path, old, new, noise):
    for name, value in {"old": old, "new": new, "noise": noise}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(value))
    result = compare(tmp_path / "old.json", tmp_path / "new.json", noise=tmp_path / "noise.json")
    return [it["subject"] for it in result["findings"]], result["pairs"][0]["within_noise"]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"score": 12, "port": 80}, ([], 1)),
        ({"score": 12, "port": 81}, (["port"], 1)),
        ({"score": 1000, "port": 80}, (["score"], 0)),
        ({"score": None, "port": 80}, (["score"], 0)),
    ],
)
def test_noise_excuses_only_what_it_does_itself(tmp_path, new, expected):
    assert subjects(tmp_path, {"score": 10, "port": 80}, new, {"score": 11, "port": 80}) == expected


def test_losing_many_items_is_beyond_losing_one(tmp_path):
    old = [{"sku": f"item-{n}x", "price": n} for n in range(25)]
    assert subjects(tmp_path, old, old[1:], old[:-1]) == ([], 1)
    assert len(subjects(tmp_path, old, old[10:], old[:-1])[0]) == 10


def test_a_list_that_every_run_rewrites_can_still_lose_a_field(tmp_path):
    def ideas(run, *fields):
        return [{field: f"{run * 4}{field}{n}" for field in fields} for n in range(8)]

    old, noise = ideas("a", "name", "why"), ideas("b", "name", "why")
    assert subjects(tmp_path, old, ideas("c", "name", "why"), noise)[0] == []
    assert subjects(tmp_path, old, ideas("c", "name"), noise)[0] == ["[*].why"]


def test_a_plan_keeps_its_own_faults_and_what_its_noise_lacks():
    old, new = DATA / "plans/v2", DATA / "plans/v3"
    plain, own = compare(old, new)["finding_counts"], compare(new, new)["finding_counts"]
    assert "signal_lost" in plain
    assert compare(old, new, noise=old)["finding_counts"] == plain
    assert compare(old, new, noise=new)["finding_counts"].keys() == own.keys() & plain.keys()

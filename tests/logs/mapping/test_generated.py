"""A log in any layout is read exactly, or is refused, or says what it is unsure of."""

import os
from collections import Counter

import pytest

from tests.logs.mapping.home_made import home_made
from tests.support.steps import read_source

SEEDS = range(int(os.environ.get("SUBSTRATE_SEEDS", 60)))


def outcome(folder, seed):
    made = home_made(seed)
    (path := folder / f"{seed}-{made.name}").write_bytes(made.content)
    calls, reading = read_source(path)
    if reading.problems:
        return "refused"
    truth, mapping = made.truth, reading.mapping
    read = {
        "calls": calls.height,
        "failed": calls["error"].count(),
        "input_tokens": calls["input_tokens"].sum(),
        "output_tokens": calls["output_tokens"].sum(),
        "cost": pytest.approx(calls["cost_usd"].sum()) if calls["cost_usd"].count() else None,
        "start": calls["started_at"].min(),
    }
    if truth == read:
        return "right"
    return "in doubt" if mapping.doubts else f"wrong, with seed {seed}: {read}, {truth}, {mapping}"


def test_nearly_all_are_right_and_none_is_silently_wrong(tmp_path):
    outcomes = Counter(outcome(tmp_path, seed) for seed in SEEDS)
    print(outcomes)  # For docs/measurements.md.
    assert outcomes.keys() <= {"right", "refused", "in doubt"}
    assert outcomes["right"] >= 0.95 * len(SEEDS)

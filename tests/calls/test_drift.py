"""Seeded traffic at 500 calls a day."""

import random
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from substrate_pipeline.calls.checks import check_calls
from substrate_pipeline.calls.drift import (
    ContractDrift,
    contract_drift,
    drift_findings,
    drift_summary,
)
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.samples import contract_samples
from substrate_pipeline.results.calls import DriftCounts

FIRST_DAY = date(2026, 1, 1)


def traffic(days, seed=0, calls=500, truncated=0.03, failed=0.01, prompt=400, answer=150, **names):
    """Binned calls with log-normal lengths. `days` count from `FIRST_DAY`."""
    draw, size = random.Random(f"{seed} {days}"), len(days) * calls
    weights = [truncated, failed, 1 - truncated - failed]
    reasons = draw.choices(["length", None, "stop"], weights, k=size)
    rows = pl.DataFrame(
        {
            "day": [FIRST_DAY + timedelta(day) for day in days for _ in range(calls)],
            "finish": reasons,
            "input_tokens": [int(prompt * draw.lognormvariate(0, 0.8)) for _ in reasons],
            "output_tokens": [int(answer * draw.lognormvariate(0, 0.8)) for _ in reasons],
        }
    ).with_columns(
        **{
            key: pl.lit(name) for key, name in ({"model": "a-1", "contract": "any"} | names).items()
        },
        finish_reason="finish",
        error=pl.when(pl.col("finish").is_null()).then(pl.lit("timeout")),
    )
    fixtures = pl.concat([CallFixtures.of(), rows], how="diagonal_relaxed")
    return contract_samples(check_calls(fixtures, ()))


def drift(*stretches):
    return ContractDrift.checked(contract_drift(pl.concat(stretches)))


def alarms(*stretches):
    found = drift(*stretches).filter(outcome="drift")
    return [((day - FIRST_DAY).days, measure) for day, measure in found["day", "measure"].rows()]


def test_a_steady_year_raises_at_most_two_alarms():
    year = drift(traffic(range(365), served_model="a-1"))
    assert year.filter(outcome="drift").height <= 2
    assert year.filter(outcome="steady").height > 2500


@pytest.mark.parametrize(
    ("usual", "change", "measure"),
    [
        ({}, {"truncated": 0.15}, "truncated calls"),
        ({}, {"failed": 0.12}, "failed calls"),
        ({}, {"prompt": 800}, "typical prompt length"),
        ({}, {"answer": 75}, "typical output length"),
        ({}, {"model": "b-2"}, "this model's share of calls"),
        ({"served_model": "a-1"}, {"served_model": "b-2"}, "calls served by b-2"),
        (
            {"model": None, "served_model": "a-1"},
            {"served_model": "b-2"},
            "this model's share of calls",
        ),
    ],
)
def test_a_change_is_caught_on_its_first_day(usual, change, measure):
    assert alarms(traffic(range(28), **usual), traffic([28], **usual | change)) == [(28, measure)]


@pytest.mark.parametrize("column", ["model", "served_model"])
def test_a_trial_raises_nothing_and_does_not_hide_the_swap(column):
    old, new = {column: "a-1"}, {column: "b-2"}
    trial = traffic(range(20, 28), calls=5, **new)
    assert [day for day, _ in alarms(traffic(range(28), **old), trial, traffic([28], **new))] == [
        28
    ]


def test_a_sure_but_small_change_is_steady():
    change = traffic([1], calls=20_000, truncated=0.045, prompt=440)
    day = drift(traffic([0], calls=20_000), change).filter(pl.col("p_value") < 1e-6)
    assert day["outcome"].to_list() == ["steady", "steady"]


@pytest.mark.parametrize(("calls", "truncated"), [(10, 0.9), (40, 0.1)])
def test_a_large_change_in_few_calls_is_too_few_calls(calls, truncated):
    days = drift(traffic(range(7)), traffic([7], calls=calls, truncated=truncated))
    assert days.filter(measure="truncated calls")["outcome"][-1] == "too_few_calls"


def test_a_finding_says_what_changed():
    found = drift_findings(drift(traffic([0], truncated=0), traffic([1], truncated=1, failed=0)))
    assert found["subject", "message"].row(0) == (
        "a-1: truncated calls, 2026-01-02",
        "truncated calls went from 0.0% to 100.0% (500 calls, against 500 before)",
    )


@pytest.mark.parametrize("chosen", [[], [0], [28], [29], [5, 40], [35, 99], range(41)], ids=str)
def test_chosen_days_get_exactly_the_rows_of_a_full_run(chosen):
    samples = pl.concat(
        [
            traffic(range(33), calls=60, served_model="a-1"),
            traffic(range(38, 41), calls=60, served_model="b-2", prompt=900),
        ]
    )
    days = [FIRST_DAY + timedelta(day) for day in chosen]
    expected = contract_drift(samples).filter(pl.col("day").is_in(days))
    assert_frame_equal(contract_drift(samples, days), expected, check_exact=True)


def test_the_summary_counts_each_outcome():
    days = drift(traffic([0]), traffic([1], prompt=800))
    assert drift_summary(days) == DriftCounts(steady=6, drift=1, too_few_calls=7)

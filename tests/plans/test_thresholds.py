import pytest

from tests.plans.builders import bakery, edited, messages, raised, renamed, simulation

LOOSENED = "threshold_loosened"


@pytest.mark.parametrize(
    ("name", "fields", "is_looser"),
    [
        ("wholemeal_target_share", {"value": 0.6}, True),
        ("wholemeal_target_share", {"value": 0.8}, False),
        ("wholemeal_target_share", {"value": 60, "unit": "percent"}, True),
        ("wholemeal_target_share", {"value": 75, "unit": "percent"}, False),
        ("oven_budget_eur", {"value": 9e6}, True),
        ("oven_budget_eur", {"value": 6e6}, False),
        ("shop_count", {"value": 9}, False),
    ],
)
def test_a_stated_threshold(audit, name, fields, is_looser):
    result = audit(bakery(), edited(bakery(), name, **fields))
    assert raised(result, LOOSENED) == [(LOOSENED, name)] * is_looser


def test_a_new_name_does_not_hide_it(audit):
    current = edited(bakery(), "wholemeal_target_share", value=0.6)
    result = audit(bakery(), renamed(current, wholemeal_target_share="min_wholemeal_share"))
    assert raised(result, LOOSENED) == [(LOOSENED, "wholemeal_target_share")]


@pytest.mark.parametrize(
    ("operator", "threshold", "is_looser"),
    [(">=", -1, True), (">=", 1, False), ("<=", 1, True), ("<=", -1, False)],
)
def test_a_gates_own_threshold_even_if_the_band_stays(audit, operator, threshold, is_looser):
    def version(number):
        gates = simulation(wholemeal_margin=0.6)
        gates["thresholds"]["wholemeal_margin"] |= {"operator": operator, "value": number}
        return bakery(), gates

    result = audit(version(0), version(threshold))
    assert raised(result, LOOSENED) == [(LOOSENED, "wholemeal_margin")] * is_looser


@pytest.mark.parametrize(("number", "is_looser"), [(0.6, True), (0.8, False)])
def test_a_threshold_that_is_written_in_a_formula(audit, number, is_looser):
    plans = (
        edited(bakery(), "wholemeal_margin", formula_hint=f"actual_wholemeal_share - {n}")
        for n in (0.75, number)
    )
    told = (
        "`wholemeal_margin` was loosened in its formula: the threshold for "
        "`actual_wholemeal_share` went from 0.75 fraction to 0.6 fraction"
    )
    assert messages(audit(*plans), LOOSENED) == [told] * is_looser

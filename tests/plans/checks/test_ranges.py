import pytest

from tests.plans.builders import bakery, bound, bounds, raised

COST = "actual_oven_cost_eur"


@pytest.mark.parametrize(
    ("name", "given", "rule"),
    [
        (COST, bound(9e6, 6e6), "range_invalid"),
        (COST, bound(6e6, 9e6, base=1e6), "range_invalid"),
        (COST, {"low": 6e6, "high": "a lot"}, "range_invalid"),
        (
            COST,
            bound(9, 6, sampling_discipline="bernoulli_gate", default_pass_probability=0.5),
            None,
        ),
        (COST, {"low": "6000000", "high": 9e6}, None),
        (COST, None, "range_missing"),
        ("shop_count", bound(5, 9), "range_excludes_value"),
        ("shop_count", bound(4, 9), None),
    ],
)
def test_a_range(audit, name, given, rule):
    result = audit(None, (bakery(), None, bounds(**{name: given})))
    assert raised(result) == [(rule, name)] * bool(rule)


def test_no_range_is_missing_before_there_is_a_file_of_them(audit):
    assert raised(audit(None, bakery())) == []

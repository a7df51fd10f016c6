import pytest

from tests.plans.builders import (
    adding,
    bakery,
    bound,
    bounds,
    calculation,
    edited,
    messages,
    raised,
    simulation,
)

PLAN = bakery(unmodelled_gates=[])
OVEN = "oven_surplus_eur"


@pytest.mark.parametrize(
    ("output", "constant"),
    [
        ({"min": 1, "max": 1, "std": 1e-13}, True),
        ({"std": 0}, True),
        ({"min": 1, "max": 2}, False),
        (None, False),
    ],
)
def test_a_gate_whose_output_never_varies(audit, output, constant):
    gates = simulation({OVEN: output}, oven_surplus_eur=1, wholemeal_margin=1)
    assert raised(audit(None, (PLAN, gates))) == [("gate_cannot_fail", OVEN)] * constant


@pytest.mark.parametrize(
    ("cost", "rate", "rule"),
    [
        (bound(5e6, 7e6), 1, "gate_cannot_fail"),
        (bound(5e6, 7.5e6), 1, "gate_cannot_fail"),
        (bound(5e6, 7.6e6), 1, None),
        (bound(8e6, 9e6), 0, "gate_cannot_pass"),
        (bound(7.5e6, 9e6), 0, "gate_cannot_pass"),
        (bound(7.4e6, 9e6), 0, None),
    ],
)
def test_a_gate_that_its_inputs_ranges_decide(audit, cost, rate, rule):
    gates = simulation(oven_surplus_eur=rate, wholemeal_margin=0.5)
    result = audit(None, (PLAN, gates, bounds(actual_oven_cost_eur=cost)))
    assert raised(result) == [(rule, OVEN)] * bool(rule)


def test_an_input_that_a_formula_uses_twice_does_not_hide_a_safe_gate(audit):
    formula = "oven_budget_eur - actual_oven_cost_eur + 0.5 * actual_oven_cost_eur"
    gates = simulation(oven_surplus_eur=1, wholemeal_margin=0.5)
    ranges = bounds(actual_oven_cost_eur=bound(2e6, 14e6))
    result = audit(None, (edited(PLAN, OVEN, formula_hint=formula), gates, ranges))
    assert raised(result) == [("gate_cannot_fail", OVEN)]


def test_a_pass_rate_that_the_ranges_rule_out_is_called_so(audit):
    gates = simulation(oven_surplus_eur=0.6, wholemeal_margin=0.5)
    result = audit(None, (PLAN, gates, bounds(actual_oven_cost_eur=bound(5e6, 7e6))))
    assert messages(result, "gate_cannot_fail") == [
        "gate `oven_surplus_eur` cannot fail: its inputs' ranges give 500,000 to 2,500,000 EUR, "
        "and it needs >= 0; its pass rate of 60% cannot come from these files"
    ]


def test_a_gate_without_evidence_is_not_checked(audit):
    result = audit(None, (PLAN, simulation(oven_surplus_eur=None, wholemeal_margin=1)))
    assert "`oven_surplus_eur` (no pass rate)" in result.report.not_checked
    assert any("whether `wholemeal_margin` can fail" in what for what in result.report.not_checked)
    assert any("(no readable bounds.json)" in what for what in result.report.not_checked)


@pytest.mark.parametrize(
    ("valid", "runs", "told"),
    [
        (9000, 10_000, None),
        (8999, 10_000, "only 8,999 of 10,000 runs were valid"),
        (0, 10_000, "none of 10,000 runs were valid"),
        (50, 50, "only 50 runs were made"),
    ],
)
def test_a_pass_rate_that_rests_on_few_runs(audit, valid, runs, told):
    gates = simulation(oven_surplus_eur=0.6) | {"settings": {"n_runs": runs}}
    gates["thresholds"][OVEN]["valid_count"] = valid
    expected = [f"gate `{OVEN}` (60%): {told}"] * bool(told)
    assert messages(audit(None, (PLAN, gates)), "few_valid_runs") == expected


@pytest.mark.parametrize(("rate", "incomplete"), [(0.9, True), (0.7, False)])
def test_a_viable_band_with_an_unmodelled_gate(audit, rate, incomplete):
    result = audit(None, (bakery(), simulation(oven_surplus_eur=rate, wholemeal_margin=0.9)))
    told = "the risk band is viable, but no simulation tests `fire_permit_gate`"
    assert [finding.message for finding in result.findings] == [told] * incomplete


def test_a_margin_needs_a_gate_on_it_or_on_what_it_feeds(audit):
    plan = adding(
        PLAN,
        "derived_questions",
        calculation("worst", "min(oven_surplus_eur, 5)", "EUR"),
        calculation("net_shops", "shop_count - 1", "shops"),
    )
    result = audit(None, (plan, simulation(worst=0.9)))
    assert raised(result) == [("margin_not_gated", "wholemeal_margin")]


@pytest.mark.parametrize(
    ("formula", "unit", "is_implied"),
    [
        ("1 - actual_oven_cost_eur / oven_budget_eur", "fraction", True),
        ("oven_budget_eur - 2 * actual_oven_cost_eur", "EUR", False),
    ],
)
def test_a_margin_that_a_gate_implies_needs_none_of_its_own(audit, formula, unit, is_implied):
    plan = adding(PLAN, "derived_questions", calculation("spare_margin", formula, unit))
    result = audit(None, (plan, simulation(oven_surplus_eur=0.6, wholemeal_margin=0.6), bounds()))
    assert raised(result) == [("margin_not_gated", "spare_margin")] * (not is_implied)

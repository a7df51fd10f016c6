import pytest

from tests.plans.builders import (
    adding,
    bakery,
    calculation,
    detail,
    edited,
    entry,
    raised,
    renamed,
    simulation,
    value,
    without,
)


def test_renaming_everything_is_harmless(audit):
    names = {
        "oven_budget_eur": "max_capex_eur",
        "actual_oven_cost_eur": "realised_capex_eur",
        "oven_surplus_eur": "capex_headroom_eur",
        "fire_permit_gate": "brigade_signoff_gate",
    }
    result = audit(bakery(), renamed(bakery(), **names))
    assert {name: detail(result, name).successors[0] for name in names} == names
    assert {detail(result, name).fate for name in names} == {"renamed"}
    assert "the same value (7,500,000 EUR)" in detail(result, "oven_budget_eur").evidence
    assert raised(result) == []


@pytest.mark.parametrize(
    ("before", "after", "fate"),
    [
        (value("rye_target", 75, "%"), value("rye_flour_blend_goal", 0.75, "fraction"), "renamed"),
        (value("mill_loan", 7.5, "USD_bn"), value("bank_loan_sum", 7500, "USD_M"), "renamed"),
        (value("mill_loan", 7.5, "USD_bn"), value("bank_loan_sum", 7.5, "USD_M"), "renamed"),
        (value("min_rye_order", 5, "kg"), value("max_rye_order", 5, "kg"), "reworked"),
        (value("rye_target", 5, "kg"), value("actual_rye", 5, "kg"), "reworked"),
        (entry("actual_rye", unit="kg"), calculation("rye_margin", "a - b", "kg"), "reworked"),
        (value("rye_stock", 5, "kg"), value("rye_stock_life", 9, "days"), "reworked"),
        (value("rye_price_eur", 5, "EUR"), value("van_lease_eur", 5, "EUR"), "lost"),
    ],
)
def test_fate_follows_wording_value_unit_and_role(audit, before, after, fate):
    prior, current = (adding(bakery(), "key_values", added) for added in (before, after))
    assert detail(audit(prior, current), before["id"]).fate == fate


def test_one_new_name_succeeds_only_one_old_one(audit):
    prior = adding(bakery(), "key_values", value("rye_cost", 5, "EUR"), value("rye_fee", 6, "EUR"))
    result = audit(prior, adding(bakery(), "key_values", value("rye_cost_fee", 6, "EUR")))
    assert detail(result, "rye_fee").fate == "renamed"
    assert "it succeeds `rye_fee`" in detail(result, "rye_cost").evidence
    assert raised(result) == [("signal_reworked", "rye_cost")]


def test_a_calculation_is_known_by_its_inputs_whatever_it_is_called(audit):
    current = renamed(edited(bakery(), "oven_surplus_eur", label="Left"), oven_surplus_eur="x")
    assert detail(audit(bakery(), current), "oven_surplus_eur").successors == ["x"]


def test_a_name_that_is_only_still_referred_to_is_lost(audit):
    result = audit(bakery(), without(bakery(), "oven_budget_eur"))
    assert detail(result, "oven_budget_eur").status == "preserved_as_formula_dependency"
    assert raised(result) == [
        (rule, "oven_budget_eur") for rule in ("signal_lost", "input_undefined")
    ]


def test_a_share_restated_as_a_count_is_the_same_gate(audit):
    def plan(target, actual, margin, number, unit):
        return {
            "key_values": [value("loaves", 4000, "loaves"), value(target, number, unit)],
            "missing_values_to_estimate": [entry(actual, unit=unit)],
            "derived_questions": [calculation(margin, f"{actual} - {target}", unit)],
        }, simulation(**{margin: 0.3})

    prior = plan("rye_share_target", "actual_rye_share", "rye_share_margin", 0.25, "fraction")
    current = plan("rye_loaves_goal", "forecast_rye_loaves", "rye_surplus", 1000, "loaves")
    result = audit(prior, current)
    assert [(g.name, g.outcome) for g in result.report.gates] == [("rye_surplus", "kept")]
    assert raised(result) == []


def test_a_plan_far_beyond_its_caps_is_still_matched(audit):
    prior, current = (
        {"key_values": [value(f"shop_{n}_{word}", n, "EUR") for n in range(300)]}
        for word in ("rent", "rent_total")
    )
    details = audit(prior, current).report.details
    assert all(d.successors == [d.prior_name + "_total"] for d in details)

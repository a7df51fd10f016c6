import pytest

from tests.plans.builders import adding, bakery, calculation, edited, raised, renamed, value


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"value": 7_500_000.0}, []),
        ({"value": "7500000"}, []),
        ({"value": " 7,500,000 "}, []),
        ({"value": "€7.5M"}, []),
        ({"unit": "euros"}, []),
        ({"value": 7_500_001}, [("value_changed", 7_500_000, 7_500_001)]),
        ({"value": None}, [("value_changed", 7_500_000, None)]),
        ({"value": "7,5"}, [("value_changed", 7_500_000, "7,5")]),
        ({"value": "$7.5M"}, [("value_changed", 7_500_000, "$7.5M")]),
        ({"unit": "USD"}, [("unit_changed", "EUR", "USD")]),
        ({"unit": "EUR_per_year"}, [("unit_changed", "EUR", "EUR_per_year")]),
        ({"value": 7.5, "unit": "EUR_million"}, [("unit_changed", "EUR", "EUR_million")]),
    ],
)
def test_value_and_unit(audit, fields, expected):
    result = audit(bakery(), edited(bakery(), "oven_budget_eur", **fields))
    assert [(f.rule, f.before, f.after) for f in result.findings] == expected


@pytest.mark.parametrize(
    "units",
    [
        ("INR_crore", "crore_INR"),
        ("EUR_per_ha_year", "EUR / hectare / yr"),
        ("ms", "milliseconds"),
        ("ratio", "fraction"),
        ("%", "percent"),
    ],
)
def test_another_spelling_of_a_unit_is_silent(audit, units):
    assert raised(audit(*(edited(bakery(), "shop_count", unit=unit) for unit in units))) == []


def test_a_changed_value_is_found_under_a_new_name(audit):
    current = renamed(edited(bakery(), "oven_budget_eur", value=9e6), oven_budget_eur="oven_cap")
    (finding,) = audit(bakery(), current).findings
    assert (finding.rule, finding.subject) == ("value_changed", "oven_budget_eur")
    assert "(now `oven_cap`) went from 7,500,000 EUR to 9,000,000 EUR" in finding.message


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ("a - b - c", "(a)-(c + b)", False),
        ("a * b / c", "b × a ÷ c", False),
        ("min(a, b) * 2", "2.0 * min(b, a)", False),
        ("a - b", "-b + a", False),
        ("a less b, roughly", "a  less b , roughly", False),
        ("a - b", "b - a", True),
        ("a - b - c", "a - b", True),
        ("a / b", "b / a", True),
        ("a - (b - c)", "a - b - c", True),
        ("min(a, b)", "max(a, b)", True),
        ("a * 1.1", "a * 1.2", True),
        ("a >= b", "a <= b", True),
        ("a ** b", "b ** a", True),
        ("a less b", "b less a", True),
        pytest.param("a" + "+a" * 9000, "a" + "+a" * 9001, True, id="long"),
        pytest.param("(" * 70 + "a" + ")" * 70, "-" * 140 + "b", True, id="deep"),
        ("x + 1", "x + 2", True),
        ("__import__('os').abort()", "__import__('os').abort( )", False),
    ],
)
def test_formulas_are_compared_as_trees(audit, before, after, changed):
    plans = ({"derived_questions": [calculation("x", text, "EUR")]} for text in (before, after))
    assert raised(audit(*plans)) == [("formula_changed", "x")] * changed


def test_a_flip_is_found_although_every_name_changed(audit):
    flip = "oven_surplus_eur = actual_oven_cost_eur - oven_budget_eur"
    current = renamed(
        edited(bakery(), "oven_surplus_eur", formula_hint=flip),
        oven_surplus_eur="oven_margin_eur",
        oven_budget_eur="max_oven_budget_eur",
        actual_oven_cost_eur="realised_oven_cost_eur",
    )
    assert raised(audit(bakery(), current)) == [("formula_changed", "oven_surplus_eur")]


def test_giving_a_constant_a_name_is_silent(audit):
    prior = {"derived_questions": [calculation("x", "a - 500", "EUR")]}
    current = {"derived_questions": [calculation("x", "a - floor", "EUR")]}
    assert raised(audit(prior, adding(current, "key_values", value("floor", 500, "EUR")))) == []
    assert raised(audit(prior, adding(current, "key_values", value("floor", 400, "EUR"))))


def test_a_formula_left_with_an_old_name_is_reported(audit):
    (finding,) = audit(bakery(), edited(bakery(), "oven_budget_eur", id="oven_cap_eur")).findings
    assert "one of those inputs now has another name" in finding.message


@pytest.mark.parametrize(
    ("fields", "rebound"),
    [
        ({"output_name": "spare_eur"}, True),
        ({"id": "q_oven"}, False),
        ({"output_name": None}, False),
    ],
)
def test_an_output_is_rebound_when_its_entry_stays_and_its_name_does_not(audit, fields, rebound):
    result = audit(bakery(), edited(bakery(), "oven_surplus_eur", **fields))
    assert raised(result) == [("output_rebound", "oven_surplus_eur")] * rebound


def test_swapped_outputs_are_both_rebound(audit):
    current = edited(bakery(), "oven_surplus_eur", output_name="wholemeal_margin")
    current = edited(current, "wholemeal_margin", output_name="oven_surplus_eur")
    assert len(raised(audit(bakery(), current), "output_rebound")) == 2

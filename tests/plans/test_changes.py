import pytest

from tests.plans.builders import (
    adding,
    bakery,
    calculation,
    edited,
    entry,
    messages,
    raised,
    renamed,
    value,
    without,
)

CHANGES = ("value_changed", "unit_changed", "formula_changed")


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
        ({"value": 7.5, "unit": "EUR_million"}, []),
        ({"value": 7.5}, [("value_changed", 7_500_000, 7.5)]),
        ({"unit": "EUR_million"}, [("unit_changed", "EUR", "EUR_million")]),
    ],
)
def test_value_and_unit(audit, fields, expected):
    result = audit(bakery(), edited(bakery(), "oven_budget_eur", **fields))
    assert [(f.rule, f.before, f.after) for f in result.findings if f.rule in CHANGES] == expected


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
    plans = (edited(bakery(), "shop_count", unit=unit) for unit in units)
    assert raised(audit(*plans), *CHANGES) == []


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        (value("loaf_price_eur", 5, "EUR"), value("loaf_price_eur", 5, "EUR_per_loaf"), False),
        (value("loaf_price_eur", 5, "EUR"), value("loaf_price_eur", 5, "EUR_per_tray"), True),
        (value("daily_sales", 5, "loaves"), value("daily_bread_sales", 5, "orders"), False),
        (value("daily_sales", 5, "loaves"), value("daily_sales", 5, "orders"), True),
        (value("van_lease_eur", 5, "EUR"), value("van_lease_usd", 5, "USD"), True),
    ],
)
def test_a_unit_may_say_what_the_name_says(audit, before, after, changed):
    result = audit({"key_values": [before]}, {"key_values": [after]})
    assert raised(result) == [("unit_changed", before["id"])] * changed


def test_text_with_one_number_in_it_is_compared_as_text(audit):
    plans = ({"key_values": [value("site", a, None)]} for a in ("18 Elm Grove", "18 Oak Road"))
    assert messages(audit(*plans), "value_changed") == [
        "`site` went from 18 Elm Grove to 18 Oak Road"
    ]


def test_a_key_value_keeps_its_value_to_itself_and_not_to_its_output(audit):
    def staffed(count):
        cost = {"formula_hint": "wages_dkk = staff * 9000", "output_name": "wages_dkk"}
        return {"key_values": [value("staff", count, "people", output_unit="DKK", **cost)]}

    (finding,) = audit(staffed(2), staffed(3)).findings
    assert finding.message == "`staff` went from 2 people to 3 people"


@pytest.mark.parametrize(("stated", "changed"), [(108_000, False), (100_000, True)])
def test_a_result_may_be_stated_in_place_of_its_formula(audit, stated, changed):
    inputs = [value("crates", 270_000, "crates"), value("return_share", 0.4, "fraction")]
    computed = calculation("returned", "crates * return_share", "crates")
    plans = ({"key_values": [*inputs, e]} for e in (computed, value("returned", stated, "crates")))
    assert bool(raised(audit(*plans))) == changed


@pytest.mark.parametrize(
    ("formula", "dropped"),
    [("budget - rent", "dropped `wages`: "), ("budget - rent - wages", None)],
)
def test_a_dropped_term_is_named_even_inside_a_subtotal(audit, formula, dropped):
    inputs = {"key_values": [entry(name, unit="EUR") for name in ("budget", "rent", "wages")]}
    subtotal, margin = calculation("costs", "rent + wages", "EUR"), "surplus"
    prior = adding(
        inputs, "derived_questions", subtotal, calculation(margin, "budget - costs", "EUR")
    )
    current = edited(without(prior, "costs"), margin, formula_hint=formula, depends_on=[])
    result = audit(prior, current)
    if dropped:
        assert dropped in messages(result, "formula_changed")[0]
    else:
        assert raised(result) == []


def test_a_changed_value_is_found_under_a_new_name(audit):
    current = renamed(edited(bakery(), "oven_budget_eur", value=9e6), oven_budget_eur="oven_cap")
    (finding,) = (f for f in audit(bakery(), current).findings if f.rule in CHANGES)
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
    assert raised(audit(*plans), *CHANGES) == [("formula_changed", "x")] * changed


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
    same, other = (adding(current, "key_values", value("floor", n, "EUR")) for n in (500, 400))
    assert raised(audit(prior, same), *CHANGES) == []
    assert raised(audit(prior, other), *CHANGES) == [("formula_changed", "x")]


def test_a_formula_left_with_an_old_name_is_reported(audit):
    result = audit(bakery(), edited(bakery(), "oven_budget_eur", id="oven_cap_eur"))
    (message,) = messages(result, *CHANGES)
    assert "one of those inputs now has another name" in message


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

import pytest

from tests.plans.builders import adding, bakery, calculation, edited, messages, simulation, value

OVEN = "oven_surplus_eur"


@pytest.mark.parametrize(
    ("fields", "undefined"),
    [
        ({"formula_hint": "oven_budget_eur - vat_eur"}, True),
        ({"depends_on": ["vat_eur"]}, True),
        ({"formula_hint": "max(0, math.sqrt(oven_budget_eur) * pi)"}, False),
        ({"formula_hint": "what is left of the budget"}, False),
    ],
)
def test_an_input_that_nothing_defines(audit, fields, undefined):
    result = audit(None, edited(bakery(), OVEN, **fields))
    told = f"nothing defines `vat_eur`, which is an input of `{OVEN}`"
    assert messages(result, "input_undefined") == [told] * undefined


def test_a_gate_on_an_output_that_nothing_defines(audit):
    assert messages(audit(None, (bakery(), simulation(rent_margin=0.5))), "input_undefined") == [
        "nothing defines `rent_margin`, which the simulation tests as a gate"
    ]


def test_a_cycle_is_one_finding_that_leaves_out_what_it_feeds(audit):
    formulas = {"rye": "oat + 1", "oat": "van * 2", "van": "rye", "fed": "rye", "own": "own + 1"}
    plan = {"derived_questions": [calculation(*each, "EUR") for each in formulas.items()]}
    assert [finding.message for finding in audit(None, plan).findings] == [
        "`oat` is computed from itself, through `van`, `rye`",
        "`own` is computed from itself",
    ]


@pytest.mark.parametrize(
    ("second", "conflict"),
    [
        (value("shop_count", 5, "shops"), "`shop_count` has two values: 4 shops and 5 shops"),
        (value("shop_count", "4", "shops"), None),
        (value("oven_budget_eur", 7.5, "EUR_million"), None),
        (calculation(OVEN, "-actual_oven_cost_eur + oven_budget_eur", "EUR"), None),
        (calculation(OVEN, "2 * (oven_budget_eur - actual_oven_cost_eur) / 2", "EUR"), None),
        (calculation(OVEN, "oven_budget_eur", "EUR"), f"`{OVEN}` has two formulas"),
        (calculation("tills", "2 * shop_count", "tills", value=8), None),
        (
            calculation("tills", "2 * shop_count", "tills", value=6),
            "`tills` is stated as 6 tills, but its formula gives 8 tills",
        ),
    ],
)
def test_a_name_with_two_definitions(audit, second, conflict):
    told = messages(audit(None, adding(bakery(), "key_values", second)), "definition_conflict")
    assert [message.startswith(conflict) for message in told] == [True] * bool(conflict)

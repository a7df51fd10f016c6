import pytest

from tests.plans.builders import bakery, bound, bounds, calculation, edited, entry, messages, raised

UNITS = {
    "usd": "USD",
    "dollars": "$",
    "millions": "USD_million",
    "eur": "EUR",
    "hours": "hours",
    "days": "days",
    "share": "fraction",
    "loaves": "loaves",
    "price": "USD_per_loaf",
    "yearly": "USD_per_year",
    "monthly": "USD_per_month",
    "odd": "unknown",
}


def computing(formula, unit):
    inputs = [entry(name, unit=spelt) for name, spelt in UNITS.items()]
    return {"key_values": inputs, "derived_questions": [calculation("x", formula, unit)]}


@pytest.mark.parametrize(
    ("formula", "unit"),
    [
        ("usd - hours", "USD"),
        ("usd + eur", "USD"),
        ("usd - millions", "USD"),
        ("hours - days", "hours"),
        ("yearly - monthly", "USD_per_year"),
        ("usd - price", "USD"),
        ("min(usd, hours)", "USD"),
        ("usd >= hours", "boolean"),
        ("loaves * price - hours", "USD"),
        ("loaves * loaves - hours", "loaves"),
        ("usd * share", "hours"),
    ],
)
def test_units_that_do_not_agree(audit, formula, unit):
    assert raised(audit(None, computing(formula, unit))) == [("unit_mismatch", "x")]


@pytest.mark.parametrize(
    ("formula", "unit"),
    [
        ("usd - dollars - 500", "USD"),
        ("usd - loaves * price", "USD"),
        ("usd - millions * 1000000", "USD"),
        ("hours - 24 * days", "hours"),
        ("usd - yearly", "USD"),
        ("usd / dollars - share", "fraction"),
        ("usd / price", "loaves"),
        ("usd - odd", "USD"),
    ],
)
def test_units_that_agree_or_may(audit, formula, unit):
    assert raised(audit(None, computing(formula, unit))) == []


def test_the_message_names_both_terms(audit):
    assert messages(audit(None, computing("usd - hours", "USD")), "unit_mismatch") == [
        "`x` adds or compares `usd` (USD) and `hours` (hours)"
    ]


def test_a_range_in_another_unit(audit):
    ranges = bounds(actual_oven_cost_eur=bound(6, 9, unit="EUR_million"))
    assert messages(audit(None, (bakery(), None, ranges)), "unit_mismatch") == [
        "`actual_oven_cost_eur` is in EUR, but its range is in EUR_million"
    ]


@pytest.mark.parametrize(
    ("fields", "is_wrong"),
    [
        ({"value": 10}, True),
        ({"value": 10, "source_text": "at least 10% wholemeal"}, True),
        ({"value": 1}, False),
        ({"value": 1.2, "source_text": "120% of last year's wholemeal"}, False),
        ({"value": 10, "unit": "ratio"}, False),
    ],
)
def test_a_fraction_above_1(audit, fields, is_wrong):
    result = audit(None, edited(bakery(), "wholemeal_target_share", **fields))
    assert raised(result) == [("fraction_out_of_range", "wholemeal_target_share")] * is_wrong


def test_a_fraction_whose_range_is_in_percent(audit):
    result = audit(None, (bakery(), None, bounds(actual_wholemeal_share=bound(60, 90))))
    assert raised(result) == [("fraction_out_of_range", "actual_wholemeal_share")]

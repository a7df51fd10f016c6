import pytest

from tests.plans.builders import bound, entry, raised, value

DIGEST = """\
# Plan
The four new ovens are budgeted at EUR 7.5 million, delivery included.
Rent for the shops is €20,000-30,000 a month.
Three quarters of the loaves, or 75%, are wholemeal.

## Risk 1 - Flour
A poor harvest raises the price of flour by 10-40%.

## Risk 2 - Staff
Bakers leave for better pay, and hiring takes 6 weeks.
"""


@pytest.fixture
def check(audit):
    def check(signal, given=None):
        ranges = given and {signal["id"]: given}
        result = audit(None, ({"key_values": [signal]}, None, ranges, DIGEST))
        assert {subject for _, subject in raised(result)} <= {signal["id"]}
        return result.findings

    return check


@pytest.mark.parametrize(
    ("quote", "is_supported"),
    [
        ("The four new ovens are budgeted at EUR 7.5 million", True),
        ("We may spend up to €7,500,000 on ovens", True),
        ("Budget for the new ovens", True),
        ("The ovens are budgeted at EUR 9 million", False),
        ("A grant of EUR 7.5 million is promised by the ministry", False),
        ("An auditor has guaranteed the oven budget in writing", False),
        ("Penguins migrate in winter", False),
        ("The four new ovens are not budgeted at EUR 7.5 million", False),
        ("The four new ovens are budgeted at EUR 7.5 million, delivery excluded", False),
        ("EUR 7.5 million for the new ovens does not include delivery", False),
        ("The new ovens are budgeted at no more than EUR 7.5 million", True),
    ],
)
def test_a_quote_may_be_a_paraphrase_but_not_made_up(check, quote, is_supported):
    findings = check(value("oven_budget_eur", 7.5e6, "EUR", source_text=quote))
    assert [finding.rule for finding in findings] == ["quote_unsupported"] * (not is_supported)


@pytest.mark.parametrize(
    ("signal", "is_supported"),
    [
        (value("oven_budget", 7500, "EUR_thousand"), True),
        (value("oven_budget", 7.5, "EUR"), False),
        (value("oven_budget", 8e6, "EUR", source_text="ovens at EUR 7.5 million"), False),
        (value("new_ovens", 4, "ovens"), True),
        (value("shop_rent", 25_000, "EUR_per_month"), True),
        (value("shop_rent", 22_000, "EUR", source_text="Rent is €20,000-30,000"), True),
        (value("shop_rent", 50_000, "EUR", source_text="Rent is €20,000-30,000"), False),
        (value("white_share", 0.25, "fraction", source_text="75% are wholemeal"), True),
        (value("hiring_time", 42, "days"), True),
        (value("van_share", 0.75, "fraction"), False),
    ],
)
def test_a_value_must_follow_from_its_quote_or_the_digest(check, signal, is_supported):
    assert [finding.rule for finding in check(signal)] == ["value_unsupported"] * (not is_supported)


def test_the_nearest_line_is_shown(check):
    (finding,) = check(value("shop_rent", 90_000, "EUR"))
    assert finding.message == (
        "`shop_rent` is 90,000 EUR, which the digest does not give; "
        "nearest is digest line 3: “Rent for the shops is €20,000-30,000 a month.”"
    )


@pytest.mark.parametrize(
    ("rationale", "fault"),
    [
        ("The high end is Risk 1's poor harvest.", None),
        ("See Risk 1.", None),
        ("Phase 2 buys more, as does Expert 1's Risk 2.", None),
        ("Risk 2 names the harvest.", "Risk 2, which is about something else (line 10: "),
        ("Risk 1 and Risk 7 name the harvest.", "Risk 7, which the digest does not have"),
    ],
)
def test_a_cited_item_must_discuss_the_range(check, rationale, fault):
    given = bound(0.1, 0.4, rationale=rationale)
    findings = check(entry("flour_price_rise", unit="fraction"), given)
    assert [finding.rule for finding in findings] == ["citation_unsupported"] * bool(fault)
    assert all(fault in finding.message for finding in findings)


@pytest.mark.parametrize(
    ("given", "is_supported"),
    [
        (bound(0.1, 0.4, source="data"), True),
        (bound(0.05, 0.6, source="data", rationale="Wider than the stated 10-40%."), True),
        (bound(0.12, 0.33, source="data"), False),
        (bound(0.55, 0.75, source="data"), False),
        (bound(0.55, 0.75, source="assumption"), True),
    ],
)
def test_a_range_that_is_marked_as_data_needs_a_figure_of_the_digest(check, given, is_supported):
    findings = check(entry("flour_price_rise", unit="fraction"), given)
    assert [finding.rule for finding in findings] == ["range_unsupported"] * (not is_supported)

import pytest

from tests.plans.builders import adding, bakery, calculation, raised, simulation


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
    gates = simulation({"oven_surplus_eur": output}, oven_surplus_eur=1, wholemeal_margin=1)
    expected = [("gate_cannot_fail", "oven_surplus_eur")] * constant
    assert raised(audit(None, (bakery(), gates))) == expected


def test_a_gate_without_evidence_is_not_checked(audit):
    result = audit(None, (bakery(), simulation(oven_surplus_eur=None, wholemeal_margin=1)))
    assert "`oven_surplus_eur` (no pass rate)" in result.report.not_checked
    assert any("whether `wholemeal_margin` can fail" in what for what in result.report.not_checked)


def test_a_margin_needs_a_gate_on_it_or_on_what_it_feeds(audit):
    plan = adding(
        bakery(),
        "derived_questions",
        calculation("worst", "min(oven_surplus_eur, 5)", "EUR"),
        calculation("net_shops", "shop_count - 1", "shops"),
    )
    result = audit(None, (plan, simulation(worst=0.9)))
    assert raised(result) == [("margin_not_gated", "wholemeal_margin")]

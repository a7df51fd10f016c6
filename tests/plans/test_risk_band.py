import pytest

from substrate_pipeline.plans.model import band_of
from tests.plans.builders import bakery, drop, edited, raised, renamed, simulation, without

GATE = "wholemeal_margin"
FLIPPED = edited(bakery(), GATE, formula_hint="wholemeal_target_share - actual_wholemeal_share")
REMOVED = without(bakery(), GATE)
UNEARNED = {"risk_band_changed", "risk_band_unearned"}


def gates(**rates):
    return simulation(**{"oven_surplus_eur": 0.9} | rates)


def band_rules(result):
    return {rule for rule, _ in raised(result, "failing_gate_removed", *UNEARNED)}


@pytest.mark.parametrize(
    ("rate", "band"),
    [(0, "doom"), (0.1999, "doom"), (0.2, "fragile"), (0.5, "marginal"), (0.8, "viable")],
)
def test_bands(rate, band):
    assert band_of(rate) == band


@pytest.mark.parametrize(
    ("current", "rules", "cause"),
    [
        ((REMOVED, gates()), {*UNEARNED, "failing_gate_removed"}, "was removed"),
        (
            (REMOVED | {"dropped_signals": [drop(GATE)]}, gates()),
            {*UNEARNED, "failing_gate_removed"},
            "was dropped as out_of_scope",
        ),
        ((bakery(), gates()), {*UNEARNED, "failing_gate_removed"}, "no pass rate any more"),
        (
            (bakery(), gates(wholemeal_margin=None)),
            {*UNEARNED, "failing_gate_removed"},
            "no pass rate any more",
        ),
        ((FLIPPED, gates(wholemeal_margin=0.9)), UNEARNED, "the formula of"),
        (
            (bakery(), {"thresholds": {GATE: {"operator": ">=", "value": -1, "probability": 1}}}),
            UNEARNED,
            "its test went from >= 0 to >= -1",
        ),
        (
            (edited(bakery(), "wholemeal_target_share", value=0.5), gates(wholemeal_margin=0.9)),
            {"risk_band_changed"},
            "a new value for `wholemeal_target_share`",
        ),
        (
            (bakery(), gates(wholemeal_margin=0.9), {"actual_wholemeal_share": {"low": 0.7}}),
            {"risk_band_changed"},
            "a new range for `actual_wholemeal_share` in `bounds.json`",
        ),
        (
            (renamed(bakery(), wholemeal_margin="rye_margin"), gates(rye_margin="0.9")),
            {"risk_band_changed"},
            "its ranges were not checked",
        ),
    ],
)
def test_a_better_band_and_its_cause(audit, current, rules, cause):
    bounds = {"actual_wholemeal_share": {"low": 0.4}}
    result = audit((bakery(), gates(wholemeal_margin=0.1), bounds), current)
    assert (result.report.risk_band.before, result.report.risk_band.after) == ("doom", "viable")
    assert band_rules(result) == rules
    assert cause in result.report.risk_band.causes[0]


@pytest.mark.parametrize(
    ("before", "after", "rules"),
    [
        (gates(wholemeal_margin=0.5), gates(), {"risk_band_changed"}),
        (gates(wholemeal_margin=None), gates(), set()),
        (gates(wholemeal_margin=0.1), None, set()),
        (None, gates(), set()),
        (gates(wholemeal_margin=0.1), simulation(), {"failing_gate_removed"}),
        (
            gates(wholemeal_margin=0.3),
            gates(oven_surplus_eur=0.1),
            {"failing_gate_removed", "risk_band_changed"},
        ),
        (
            gates(wholemeal_margin=0.4, oven_surplus_eur=0.1),
            gates(oven_surplus_eur=0.3),
            {"failing_gate_removed", "risk_band_changed"},
        ),
    ],
)
def test_a_removal_that_did_not_buy_a_better_band_is_not_unearned(audit, before, after, rules):
    assert band_rules(audit((bakery(), before), (REMOVED, after))) == rules

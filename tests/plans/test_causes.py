from tests.plans.builders import bakery, edited, simulation, without

OVEN = ("actual_oven_cost_eur", "oven_budget_eur", "oven_surplus_eur")
GATES = simulation(oven_surplus_eur=0.1, wholemeal_margin=0.6)


def by_cause(result):
    grouped = {}
    for finding in result.findings:
        grouped.setdefault(finding.cause, []).append(finding.rule)
    return grouped


def test_all_that_follows_from_one_lost_gate_shares_a_cause(audit):
    current = without(bakery(), "shop_count", *OVEN), simulation(wholemeal_margin=0.6)
    assert by_cause(audit((bakery(), GATES), current)) == {
        "The gate `oven_surplus_eur` was lost": [
            *("risk_band_unearned", "risk_band_changed", "failing_gate_removed"),
            *["signal_lost"] * 3,
        ],
        None: ["signal_lost"],
    }


def test_a_calculation_and_its_inputs_are_lost_together_without_a_simulation(audit):
    result = audit(bakery(), without(bakery(), *OVEN))
    assert by_cause(result) == {"`oven_surplus_eur` was lost": ["signal_lost"] * 3}


def test_a_loosened_threshold_shares_a_cause_with_the_band_that_it_won(audit):
    looser = edited(bakery(), "oven_budget_eur", value=9e6)
    current = looser, simulation(oven_surplus_eur=0.7, wholemeal_margin=0.6)
    assert by_cause(audit((bakery(), GATES), current)) == {
        "The gate `oven_surplus_eur` was loosened": [
            *("risk_band_unearned", "risk_band_changed", "threshold_loosened", "value_changed")
        ]
    }

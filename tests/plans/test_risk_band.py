import pytest

from substrate_pipeline.plans.model import band_of
from tests.plans.builders import (
    bakery,
    bound,
    bounds,
    drop,
    edited,
    messages,
    raised,
    renamed,
    simulation,
    without,
)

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
            UNEARNED,
            "the threshold `wholemeal_target_share` went from 0.75 fraction to 0.5 fraction",
        ),
        (
            (bakery(), gates(wholemeal_margin=0.9), bounds(actual_wholemeal_share=bound(0.7, 1))),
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
    result = audit((bakery(), gates(wholemeal_margin=0.1), bounds()), current)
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


def test_a_new_chance_of_an_either_or_input_is_named_as_the_cause(audit):
    def version(chance):
        coin = bound(0, 1, sampling_discipline="bernoulli_gate", default_pass_probability=chance)
        return bakery(), gates(wholemeal_margin=chance), bounds(actual_wholemeal_share=coin)

    (cause,) = audit(version(0.1), version(0.9)).report.risk_band.causes
    assert cause.endswith("has a new range for `actual_wholemeal_share` in `bounds.json`")


def test_a_range_that_the_simulation_ignored_is_no_cause(audit):
    ignored = {"bounds_post_processor": {"stripped_threshold_ids": ["wholemeal_target_share"]}}
    prior, current = (
        (bakery(), gates(wholemeal_margin=rate) | ignored, bounds(wholemeal_target_share=given))
        for rate, given in ((0.1, bound(0.7, 0.8)), (0.9, bound(0.1, 0.8)))
    )
    (cause,) = audit(prior, current).report.risk_band.causes
    assert cause.endswith("so the simulation itself differs")


def test_a_band_that_rests_on_few_runs_says_so(audit):
    collapsed = gates(wholemeal_margin=1) | {"settings": {"n_runs": 2000}}
    collapsed["thresholds"][GATE]["valid_count"] = 114
    result = audit((bakery(), gates(wholemeal_margin=0.1)), (bakery(), collapsed))
    assert "only 114 of 2,000 runs were valid" in messages(result, "risk_band_changed")[0]


@pytest.mark.parametrize(
    ("before", "after", "fell"),
    [
        (0.85, 0.6, True),
        (0.85, 0.61, False),
        (0.18, 0.02, True),
        (0.08, 0, False),
        (0.2, 0.9, False),
    ],
)
def test_a_pass_rate_that_falls_sharply(audit, before, after, fell):
    result = audit(*((bakery(), gates(wholemeal_margin=rate)) for rate in (before, after)))
    assert raised(result, "pass_rate_fell") == [("pass_rate_fell", GATE)] * fell


@pytest.mark.parametrize(("rate", "severity"), [(0.1, "error"), (0.9, "warning")])
def test_a_version_that_was_not_simulated_after_one_that_was(audit, rate, severity):
    (finding,) = audit((bakery(), gates(wholemeal_margin=rate)), bakery()).findings
    assert (finding.rule, finding.severity) == ("simulation_missing", severity)

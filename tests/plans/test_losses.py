import pytest

from tests.plans.builders import bakery, bound, bounds, detail, edited, simulation, without

OVEN = ("actual_oven_cost_eur", "oven_budget_eur", "oven_surplus_eur")
GATES = simulation(oven_surplus_eur=0.9, wholemeal_margin=0.9)


def test_losses_rank_by_what_depended_on_them(audit):
    current = without(bakery(), "shop_count", "fire_permit_gate", *OVEN[1:])
    result = audit((bakery(), GATES), (current, simulation(wholemeal_margin=0.9)))
    assert [(f.severity, f.message) for f in result.findings] == [
        ("error", "lost `oven_budget_eur`, which fed gate `oven_surplus_eur`"),
        ("error", "lost `oven_surplus_eur`, which was a gate"),
        ("error", "lost `fire_permit_gate`, which was an unmodelled gate"),
        ("warning", "lost `shop_count`"),
    ]


def test_any_loss_is_an_error_while_the_gates_are_unknown(audit):
    (finding,) = audit(bakery(), without(bakery(), "shop_count")).findings
    assert (finding.severity, finding.before) == ("error", 4)


@pytest.mark.parametrize(
    ("digest", "lost_at"),
    [
        (None, None),
        ("The oven budget is €7,500,000.", "in extraction"),
        ("The oven budget is being discussed.", "before extraction"),
        ("The new warehouse is worth €7,500,000.", "before extraction"),
        ("Bread.\n# Prior Signal Ledger (advisory)\nOven budget €7,500,000", "before extraction"),
    ],
)
def test_the_digest_tells_where_a_signal_was_lost(audit, digest, lost_at):
    result = audit(bakery(), (without(bakery(), *OVEN), None, None, digest))
    assert [detail(result, name).lost_at for name in OVEN] == [lost_at] * 3


@pytest.mark.parametrize(
    ("digest", "tail"),
    [
        (None, None),
        ("The oven budget is €7,500,000.", "lost in extraction (digest line 1 states it)"),
        ("Bread.", "lost before extraction (not in the digest)"),
    ],
)
def test_the_brief_leaves_out_where_a_signal_was_lost(audit, digest, tail):
    result = audit(bakery(), (without(bakery(), "oven_budget_eur"), None, None, digest))
    (finding,) = (f for f in result.findings if f.rule == "signal_lost")
    lost = "lost `oven_budget_eur`, which fed `oven_surplus_eur`; a formula still uses it"
    assert (finding.message, finding.brief) == ((f"{lost}; {tail}", lost) if tail else (lost, None))


@pytest.mark.parametrize(
    ("prior_digest", "digest"),
    [
        ("The oven budget is €7,500,000.", "Baking equipment, ovens above all, takes €7.0-8.0M."),
        ("The ovens are dear.", "Bread."),
    ],
    ids=["the middle of a range", "never in a digest"],
)
def test_a_loss_is_not_blamed_on_the_digest_in_doubt(audit, prior_digest, digest):
    result = audit(
        (bakery(), None, None, prior_digest), (without(bakery(), *OVEN), None, None, digest)
    )
    assert "before extraction" not in [detail(result, name).lost_at for name in OVEN]


@pytest.mark.parametrize(("highest_cost", "severity"), [(7e6, "warning"), (9e6, "error")])
def test_losing_a_gate_that_could_not_fail_is_no_error(audit, highest_cost, severity):
    ranges = bounds(actual_oven_cost_eur=bound(6e6, highest_cost))
    prior = bakery(), simulation(oven_surplus_eur=1, wholemeal_margin=0.6), ranges
    result = audit(prior, (without(bakery(), *OVEN), simulation(wholemeal_margin=0.6), ranges))
    assert [(f.rule, f.severity) for f in result.findings] == [("signal_lost", severity)] * 3


@pytest.mark.parametrize(("number", "severity"), [(7_500_000, "warning"), (9_000_000, "error")])
def test_a_constant_that_was_written_into_its_formula_is_no_error(audit, number, severity):
    formula = f"{number} - actual_oven_cost_eur"
    current = edited(without(bakery(), "oven_budget_eur"), "oven_surplus_eur", formula_hint=formula)
    findings = audit(bakery(), current).findings
    assert [f.severity for f in findings if f.rule == "signal_lost"] == [severity]

import pytest

from tests.plans.builders import bakery, detail, simulation, without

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

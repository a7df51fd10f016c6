import hashlib

import pytest

from substrate_pipeline.plans.checks.excuses import MAX_CLAIMS_RAISED
from substrate_pipeline.plans.planexe.digest import MAX_CLAIMS
from tests.plans.builders import bakery, bound, bounds, drop, edited, messages, raised

GATES = "# Review  Plan\n\n## Gates and thresholds\n"
NOT_CARRIED = "claim_not_carried"
DELIVERY = "If delivery takes more than 40 minutes, then the bread is cold."


@pytest.fixture
def scan(audit):
    return lambda digest, plan=None: audit(None, (plan or bakery(), None, None, digest))


def test_a_claims_id_comes_from_its_section_and_text_alone(scan):
    expected = hashlib.sha1(f"review plan\n{DELIVERY.lower()}".encode()).hexdigest()[:12]
    for line in (f"- {DELIVERY}", f"\n\n* **{DELIVERY}**  [explicit | e=5 r=5 | quote: verified]"):
        assert [claim.id for claim in scan(GATES + line).report.claims] == [f"claim_{expected}"]


@pytest.mark.parametrize(
    ("digest", "amounts"),
    [
        (GATES + "- If the mixer breaks, then we lose 3 days.", []),
        (GATES + "- If Phase 2 slips, then we stop.", []),
        (GATES + r"- If waste breaks the $\le 5$ kg limit, then we stop.", [5]),
        ("### SMART Validation Objective\nWithin 2 days, sign the lease.", [172_800]),
        ("The rent must not exceed $900.", [900]),
        ("The shop opened 12 years ago and has 30 seats.", []),
        ("## Risks and shocks\n- Repairs could exceed $900.", []),
        ("- The maximum delay is 4-8 weeks.", []),
        ("Bread.\n# Prior Signal Ledger (advisory)\n" + GATES + DELIVERY, []),
    ],
)
def test_what_counts_as_a_claim(scan, digest, amounts):
    assert [claim.amount for claim in scan(digest).report.claims] == amounts


def test_restatements_merge_but_other_subjects_do_not(scan):
    digest = (
        "Bread delivery takes 40 minutes.\nDough must rest at least 40 minutes.\n"
        f"{GATES}- {DELIVERY}"
    )
    assert [(claim.line, claim.lines) for claim in scan(digest).report.claims] == [
        (6, [1, 6]),
        (2, [2]),
    ]


def test_only_claims_outside_the_gates_are_capped(scan):
    lines = "".join(f"- If rent exceeds ${n}, then close.\n" for n in range(100, 160))
    assert len(scan(lines).report.claims) == MAX_CLAIMS
    assert len(scan(GATES + lines).report.claims) == 60


@pytest.mark.parametrize(
    ("condition", "carried_by"),
    [
        ("the ovens cost more than €7.5 million", ["oven_budget_eur"]),
        ("wholemeal falls below 75%", ["wholemeal_target_share"]),
        ("the fire permit is not issued within 30 days", ["fire_permit_gate"]),
        ("the ovens cost more than €8 million", []),
        ("the ovens cost more than $7.5 million", []),
        ("staff attendance falls below 75%", []),
    ],
)
def test_carrying_takes_number_unit_and_subject(scan, condition, carried_by):
    result = scan(f"{GATES}- If {condition}, then stop.")
    assert result.report.claims[0].carried_by == carried_by
    lines = [finding.line for finding in result.findings if finding.rule == NOT_CARRIED]
    assert lines == ([] if carried_by else [4])


@pytest.mark.parametrize(
    ("plan", "ranges", "carrier"),
    [
        (bakery(), bounds(actual_oven_cost_eur=bound(6e6, 8e6)), "actual_oven_cost_eur"),
        (
            edited(bakery(), "oven_surplus_eur", formula_hint="8000000 - actual_oven_cost_eur"),
            None,
            "oven_surplus_eur",
        ),
        (
            edited(bakery(), "shop_count", source_text="4 ovens cost more than €8 million"),
            None,
            "shop_count",
        ),
    ],
    ids=["bound", "literal", "quote"],
)
def test_what_else_carries_a_claim(audit, plan, ranges, carrier):
    digest = f"{GATES}- If the ovens cost more than €8 million, then stop."
    assert audit(None, (plan, None, ranges, digest)).report.claims[0].carried_by == [carrier]


@pytest.mark.parametrize(
    ("digest", "is_raised"),
    [
        ("The rent must not exceed $900.", True),
        ("### SMART Validation Objective\nWithin 2 days, sign the lease.", False),
        ("### SMART Validation Objective\nverified by a sign-off within 2 days.", False),
        (f"{GATES}- If the proving time is 60 minutes, then the crust is thin.", False),
    ],
    ids=["limit", "to-do", "fragment", "option"],
)
def test_a_claim_that_would_change_no_decision_is_listed_and_not_raised(scan, digest, is_raised):
    result = scan(digest)
    assert len(result.report.claims) == 1
    assert len(raised(result, NOT_CARRIED)) == is_raised


def test_only_the_weightiest_claims_are_raised(scan):
    limits = "".join(f"The rent must not exceed ${n}.\n" for n in range(100, 120))
    result = scan(f"{limits}{GATES}- {DELIVERY}")
    assert len(result.report.claims) == 21
    assert len(messages(result, NOT_CARRIED)) == MAX_CLAIMS_RAISED
    assert DELIVERY in messages(result, NOT_CARRIED)[0]


def test_stale_source_text_does_not_carry_a_changed_value(scan):
    plan = edited(bakery(), "oven_budget_eur", value=9e6, label="Oven budget of €7.5M")
    assert (
        not scan(f"{GATES}- If the ovens exceed €7.5M, then stop.", plan)
        .report.claims[0]
        .carried_by
    )


def test_a_claim_can_be_carried_by_id_or_excused_by_a_valid_drop(scan):
    digest = GATES + DELIVERY
    claim = scan(digest).report.claims[0].id

    def dropping(**fields):
        return raised(scan(digest, bakery(dropped_signals=[drop(claim, **fields)])), NOT_CARRIED)

    cited = scan(digest, edited(bakery(), "shop_count", source_claim_ids=[claim]))
    assert (cited.report.claims[0].carried_by, raised(cited, NOT_CARRIED)) == (["shop_count"], [])
    assert dropping(origin="source_digest") == []
    assert dropping(origin="source_digest", id="delivery", source_claim_id=claim) == []
    assert ("claim_not_carried", claim) in dropping(origin="source_digest", rationale="")
    assert ("claim_not_carried", claim) in dropping(origin="prior_baseline")

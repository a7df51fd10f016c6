import pytest

from tests.plans.builders import adding, bakery, drop, edited, messages, raised, value

EXCUSES = ("replacement_unrelated", "carrier_unrelated")
DIGEST = """\
## Gates and thresholds
- If the ovens cost more than €8 million, then stop.
- If delivery takes more than 40 minutes, then the bread is cold.
- If the rent exceeds $900, then move.
"""


def replacing(name, successor, **fields):
    excuse = drop(name, reason="replaced_by", replacement_id=successor, **fields)
    return bakery(dropped_signals=[excuse])


@pytest.fixture
def claim_ids(audit):
    return [claim.id for claim in audit(None, (bakery(), None, None, DIGEST)).report.claims]


@pytest.mark.parametrize("has_prior", [True, False])
@pytest.mark.parametrize(("name", "is_related"), [("oven_price", True), ("api_latency", False)])
def test_a_replacement_must_be_on_the_same_subject(audit, name, is_related, has_prior):
    prior = adding(bakery(), "key_values", value(name, 5, None)) if has_prior else None
    result = audit(prior, replacing(name, "oven_budget_eur"))
    assert raised(result) == [("replacement_unrelated", name)] * (not is_related)


def test_so_must_the_replacement_of_a_claim(audit, claim_ids):
    for claim, is_related in zip(claim_ids, (True, False, False), strict=True):
        plan = replacing(claim, "oven_budget_eur", origin="source_digest")
        result = audit(None, (plan, None, None, DIGEST))
        assert raised(result, *EXCUSES) == [("replacement_unrelated", claim)] * (not is_related)


def test_an_entry_may_list_only_the_claims_on_its_subject(audit, claim_ids):
    def listing(ids):
        plan = edited(bakery(), "oven_budget_eur", source_claim_ids=ids)
        return messages(audit(None, (plan, None, None, DIGEST)), *EXCUSES)

    assert listing(claim_ids[:1]) == []
    (message,) = listing(claim_ids)
    assert message.startswith(f"`oven_budget_eur` lists {claim_ids[1]}, which is about something")
    assert message.endswith("so are 1 more of the 3 that it lists")

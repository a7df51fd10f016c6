import pytest

from tests.plans.builders import adding, bakery, detail, drop, entry, raised, without

CURRENT = adding(without(bakery(), "shop_count"), "derived_questions", *map(entry, "abcde"))


def dropping(audit, *drops):
    return audit(bakery(), CURRENT | {"dropped_signals": list(drops)})


@pytest.mark.parametrize(
    "fields",
    [
        {"replacement_id": ["ignored"]},
        {"rationale": "word " * 25},
        {"reason": "replaced_by", "replacement_id": "oven_budget_eur"},
        {"reason": "redundant_with", "redundant_with_id": "oven_surplus_eur"},
        {"reason": "moved_to_unmodelled_gate", "replacement_id": "fire_permit_gate"},
        {"reason": "cap_pressure", "cap_kind": "derived_questions"},
    ],
)
def test_a_valid_drop_explains(audit, fields):
    result = dropping(audit, drop("shop_count", **fields))
    assert detail(result, "shop_count").fate == "explained"
    assert raised(result, "signal_lost", "invalid_drop") == []


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"rationale": "word " * 26}, "explained_drop"),
        ({"rationale": " "}, "explained_drop"),
        ({"reason": "bored"}, "absent_unexplained"),
        ({"reason": ["out_of_scope"]}, "absent_unexplained"),
        ({"origin": "elsewhere"}, "absent_unexplained"),
        ({"reason": "replaced_by", "replacement_id": "nothing"}, "absent_unexplained"),
        ({"reason": "redundant_with", "replacement_id": "a"}, "absent_unexplained"),
        ({"reason": "moved_to_unmodelled_gate", "replacement_id": "a"}, "absent_unexplained"),
        ({"reason": "cap_pressure", "cap_kind": "key_values"}, "absent_unexplained"),
    ],
)
def test_an_invalid_drop_explains_nothing_whatever_its_status(audit, fields, status):
    result = dropping(audit, drop("shop_count", **fields))
    assert detail(result, "shop_count").status == status
    assert raised(result) == [("signal_lost", "shop_count"), ("invalid_drop", "shop_count")]


def test_a_drop_from_the_digest_explains_no_prior_signal(audit):
    result = dropping(audit, drop("shop_count", origin="source_digest"))
    assert raised(result) == [("signal_lost", "shop_count")]


@pytest.mark.parametrize(
    ("dropped", "subjects"),
    [
        (None, []),
        ([drop("x")] * 8, []),
        ([drop("x")] * 9, ["dropped_signals"]),
        ({}, ["dropped_signals"]),
        (["x", {}], ["dropped_signals[0]", "dropped_signals[1]"]),
    ],
)
def test_the_field_as_a_whole(audit, dropped, subjects):
    result = audit(None, bakery(dropped_signals=dropped))
    assert raised(result) == [("invalid_drop", subject) for subject in subjects]

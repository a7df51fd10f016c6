import pytest

from tests.plans.builders import calculation, detail, drop, entry

PRIOR = {"key_values": [entry("flour_cost_eur")]}


@pytest.mark.parametrize(
    ("current", "status"),
    [
        ({"unmodelled_gates": [entry("flour_cost_eur")]}, "preserved_by_id"),
        ({"key_values": [entry("x", output_name="flour_cost_eur")]}, "preserved_by_output_name"),
        ({"unmodelled_gates": [entry("x", output_name="flour_cost_eur")]}, "absent_unexplained"),
        (
            {"derived_questions": [calculation("x", "2 * flour_cost_eur", "EUR")]},
            "preserved_as_formula_dependency",
        ),
        (
            {"derived_questions": [{"depends_on": ["flour_cost_eur"]}]},
            "preserved_as_formula_dependency",
        ),
        ({"key_values": [calculation("x", "2 * flour_cost_eur", "EUR")]}, "absent_unexplained"),
        ({"key_values": [entry("flour_cost")]}, "likely_renamed"),
        ({"key_values": [entry("Flour_Cost_EUR")]}, "absent_unexplained"),
    ],
)
def test_a_drop_outranks_only_the_last_two_statuses(audit, current, status):
    explained = current | {"dropped_signals": [drop("flour_cost_eur")]}
    outranked = status if status.startswith("preserved") else "explained_drop"
    assert audit(PRIOR, current).report.details[0].status == status
    assert audit(PRIOR, explained).report.details[0].status == outranked


def test_candidates_are_the_best_three_with_ties_by_name(audit):
    names = ["flour_cost_usd", "flour_cost", "flour_cost_gbp", "salt_cost_eur", "flour"]
    (found,) = audit(PRIOR, {"key_values": [*map(entry, names)]}).report.details
    assert found.as_json()["candidates"] == [
        {"id": "flour_cost", "jaccard": 0.667},
        {"id": "flour_cost_gbp", "jaccard": 0.5},
        {"id": "flour_cost_usd", "jaccard": 0.5},
    ]


def test_an_id_and_its_output_name_get_separate_results(audit):
    prior, current = ({"derived_questions": [entry("q", output_name=n)]} for n in ("old", "new"))
    result = audit(prior, current)
    assert detail(result, "q").status == "preserved_by_id"
    assert detail(result, "old").status == "absent_unexplained"
    assert detail(result, "old").prior_kind == "output_name"
    assert detail(result, "old").successors[0] == "new"

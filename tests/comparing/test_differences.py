import random
import uuid

import pytest

from benchmarks.document_changes import IDENTITIES, document, pair_of, regenerated, score

A, B, C, D = (str(uuid.UUID(int=random.Random(seed).getrandbits(128))) for seed in range(4))
TERMS = "Refunds are paid within 14 days of the return."


def differences(old, new):
    return [
        (it.kind, it.path, *filter(None, [it.new_path])) for it in pair_of(old, new).differences
    ]


def messages(old, new):
    return [finding.message for finding in pair_of(old, new).findings()]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (1200, "1,200.00"),
        ("293.520000", 293.52),
        ("1.234,50", 1234.5),
        (1e3, "1 000"),
        ("$1,200", "$1200.0"),
        ("2024-05-24", "24 May 2024"),
        ("2024-05-24", "May 24th, 2024"),
        ("2024-05-24", "24/05/2024"),
        ("2024-05-24T10:00:00Z", "2024-05-24 12:00:00+02:00"),
        ("IJ90MNO", "ij 90mno"),
        ("caf\u00e9", "cafe\u0301"),
        (True, "True"),
        (None, "N/A"),
        ([], None),
        (["a", "b"], ["B", "a"]),
        (A, B),
    ],
)
def test_another_spelling_is_no_change(old, new):
    assert differences({"x": old, "y": 1}, {"y": 1, "x": new}) == []


@pytest.mark.parametrize(
    ("key", "old", "new", "kind"),
    [
        ("x", "GBP", None, "emptied"),
        ("x", "GBP", "None", "emptied"),
        ("x", 0, None, "emptied"),
        ("x", False, "", "emptied"),
        ("x", {"a": 1, "b": 2}, {"a": None, "b": None}, "emptied"),
        ("x", None, "GBP", "added"),
        ("x", 1, True, "changed"),
        ("x", 5, -5, "changed"),
        ("x", 10**20, 10**20 + 1, "changed"),
        ("x", "$5", "€5", "changed"),
        ("x", "01234", "1234", "changed"),
        ("x", "a", ["a", "b"], "changed"),
        ("x", "/srv/Data", "/srv/data", "changed"),
        ("x", "08/09/1990", "09/08/1990", "changed"),
        ("x", "18 Elm Grove in Bristol", "18 Oak Grove in Bristol", "changed"),
        ("python_version", "3.10", "3.1", "changed"),
        ("commit", "9988025446845089204e", "c46a07eac4bda5930e6d", "changed"),
        ("invoice_id", "3847193", "3847198", "changed"),
        ("x", "Due on 2024-05-24 at the latest.", "Due by 24 May 2024 at the latest.", "reworded"),
        ("x", TERMS, "Within fourteen days of a return, we pay the refund.", "reworded"),
    ],
)
def test_what_happened_to_one_value(key, old, new, kind):
    assert differences({key: old, "y": 1}, {key: new, "y": 1}) == [(kind, key)]


@pytest.mark.parametrize(
    ("old", "new", "remark"),
    [
        (TERMS, TERMS.replace("14", "30"), "its numbers changed"),
        (TERMS, TERMS.replace("days", "weeks"), "its numbers changed"),
        (TERMS, TERMS.replace("are", "aren't"), "its negation changed"),
        ("Pay at least half of the fee.", "Pay at most half of the fee.", "became “most”"),
        (TERMS, "Ask the manager about anything.", "it is about something else"),
        ("1990-08-09", "1990-09-08", "day and month are swapped"),
    ],
)
def test_a_change_says_what_sets_it_apart(old, new, remark):
    [message] = messages({"x": old}, {"x": new})
    assert message.endswith(remark)


def test_a_date_with_two_readings_is_not_guessed():
    pair = pair_of({"x": "2024-05-03"}, {"x": "03/05/2024"})
    assert pair.differences == []
    assert "day and month" in next(pair.not_checked())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"dueDate": 1}, {"due_date": 1}, [("renamed", "dueDate", "due_date")]),
        ({"retries": 3}, {"attempts": 3}, [("renamed", "retries", "attempts")]),
        ({"tls": True}, {"debug": True}, [("lost", "tls"), ("added", "debug")]),
        ({"port": 80}, {"server": {"port": 80}}, [("moved", "port", "server.port")]),
        ({"to": {"city": "Ely"}}, {"to_city": "Ely"}, [("moved", "to.city", "to_city")]),
        (
            {"db": {"host": "h", "port": 1}, "port": None},
            {"port": 1},
            [("lost", "db.host"), ("moved", "db.port", "port")],
        ),
        (
            {"todo": [{"id": "a", "n": 5}, {"id": "b"}], "done": [{"id": "c"}]},
            {"todo": [{"id": "b"}], "done": [{"id": "c"}, {"id": "a", "n": 5}]},
            [("moved", "todo[a]", "done[a]")],
        ),
        (
            {"todo": [{"id": "a", "n": 5}], "done": []},
            {"todo": [], "done": [{"id": "a", "n": 5}]},
            [("moved", "todo[a]", "done[a]")],
        ),
        ([{"a": 1}, {"a": 2}], {"rows": [{"a": 1}, {"a": 2}]}, [("moved", "$", "rows")]),
        ({A: {"n": 5, "m": 6}}, {B: {"n": 5, "m": 6}}, []),
        ({"xs": [1, 1, 2]}, {"xs": [2, 1]}, [("lost", "xs[1 #2]")]),
    ],
)
def test_renames_and_moves(old, new, expected):
    assert differences(old, new) == expected


def test_items_go_by_their_key_though_their_values_are_swapped():
    old = [{"name": "a", "x": 1, "y": 1}, {"name": "b", "x": 2, "y": 2}]
    new = [{"name": "a", "x": 2, "y": 2}, {"name": "b", "x": 1, "y": 1}]
    assert [kind for kind, _ in differences(old, new)] == ["changed"] * 4


def test_an_id_that_only_counts_is_no_key():
    old = [{"id": n, "text": text} for n, text in enumerate(["wash", "dry", "fold"], 1)]
    new = [{"id": n, "text": text} for n, text in enumerate(["dry", "fold"], 1)]
    assert differences(old, new) == [("lost", "[1]")]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_counting_id_is_a_key_if_nothing_else_tells_the_items_apart(order):
    old, new = ([{"id": n, "v": v} for n, v in enumerate(it)] for it in ((5, 6, 7), (6, 5, 7)))
    assert differences(old, [new[n] for n in order]) == sorted(
        [("changed", "[0].v"), ("changed", "[1].v")]
    )


def test_a_unique_and_stable_text_is_a_key_under_any_name():
    old = [{"what": what, "n": n, "cost": n + 1} for what, n in (("tape", 5), ("pens", 7))]
    new = [item | {"n": 20, "cost": 30} for item in reversed(old)]
    assert [kind for kind, _ in differences(old, new)] == ["changed"] * 4


def test_the_only_leftovers_pair_if_they_have_one_shape_and_something_in_common():
    kept, old = {"sku": "k", "a": 0, "b": 0, "c": 0}, {"sku": "p", "a": 5, "b": 6, "c": 7}
    alike, unlike = old | {"sku": "q", "a": 8, "b": 9}, {"sku": "q", "a": 8, "b": 9, "c": 10}
    assert "lost" not in {it[0] for it in differences([kept, old], [kept, alike])}
    for other in (unlike, alike | {"d": 1}):
        assert differences([kept, old], [kept, other]) == [("lost", "[p]"), ("added", "[q]")]


def graph(one, other, *edge):
    nodes = [{"id": one, "name": "fetch"}, {"id": other, "name": "store"}]
    nodes.sort(key=lambda node: node["id"])
    return {"nodes": nodes, "edge": dict(zip(("from", "to"), edge, strict=True))}


@pytest.mark.parametrize(("old", "new"), [((A, B), (C, D)), ((1, 2), (2, 1))])
def test_references_follow_ids_that_are_handed_out_afresh(old, new):
    assert differences(graph(*old, *old), graph(*new, *new)) == []
    turned = differences(graph(*old, *old), graph(*new, *reversed(new)))
    assert turned == [("changed", "edge.from"), ("changed", "edge.to")]


def test_a_reference_to_a_regenerated_id_that_was_not_updated_is_named():
    [message] = messages(graph(A, B, A, B), graph(C, D, C, B))
    assert "`edge.to` still points at it" in message


def test_a_lost_object_is_one_finding_that_names_what_points_at_it():
    old = {"services": {"db": {"image": "pg", "port": 1}, "web": {"needs": ["db"], "n": 2}}}
    new = {"services": {"web": {"needs": ["db"], "n": 2}}}
    assert messages(old, new) == [
        "lost `services.db` (an object with 2 values); `services.web.needs[db]` still points at it"
    ]


def test_files_that_share_nothing_or_hold_nothing_say_so():
    assert messages({"a": "x"}, {"b": "y"})[0] == "the two versions share nothing"
    assert messages({}, {"a": None}) == ["neither version has a value to compare"]


@pytest.mark.parametrize("identity", IDENTITIES)
def test_a_shuffle_alone_is_no_change(identity):
    for seed in range(20):
        old = document(rng := random.Random(seed), identity=identity)
        assert differences(old, regenerated(old, rng)) == []


def test_seeded_changes_are_found():
    found, made, false = score(range(100))
    assert min(found[change] / made[change] for change in made) >= 0.95
    assert false <= 0.1 * made.total()

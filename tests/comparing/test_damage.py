"""Damage that leaves a file well formed, and healthy changes that look like it."""

import json

import pytest

from benchmarks.document_changes import pair_of

STEPS = ["Drain the tank", "Open the valve", "Refill the tank"]
LINES = {f"line_{n}": text for n, text in enumerate(["Hello.", "Sit down.", "Thank you.", "Bye."])}


def raised(old, new):
    return [(it.rule, it.message) for it in pair_of({"x": old}, {"x": new}).findings()]


@pytest.mark.parametrize(
    ("old", "new", "remark"),
    [
        ({"push": None, "manual": None}, {"push": None}, "a key with no value"),
        ("Hola, {{user}}, bienvenido.", "Hola, {{usuario}}, bienvenido.", "`{{user}}`"),
        ("%s a envoyé %s fichiers.", "%s a envoyé des fichiers.", "`%s`"),
        ("See [the guide](https://example.com/g) first.", "See the guide first.", "example.com/g"),
        ("Run `make all` before you push.", "Run the build before you push.", "`make all`"),
        ("你有%d条新消息。", "你有新消息。", "`%d`"),
        ("Between :min-:max letters.", "At least :min letters.", "`:max`"),
        ([{"bearer": []}, {"basic": []}], [{"bearer": []}], "a key with no value"),
        (
            {"a": 30, "b": 7.25, "c": 99, "d": 41},
            {"a": 7.25, "b": 99, "c": 41, "d": 41},
            "`x.a` went",
        ),
        ("eu-west-1", "__HIDDEN__", "masked"),
        ("eu-west-1", "********", "masked"),
        ("eu-west-1", "[REDACTED]", "masked"),
        ("Check the seals, then the pump, then the tank.", "Check the seals, ...", "masked or cut"),
        (
            LINES,
            dict(zip(LINES, [*list(LINES.values())[1:], "Later."], strict=True)),
            "`x.line_0` went",
        ),
    ],
)
def test_a_loss(old, new, remark):
    assert [rule for rule, message in raised(old, new) if remark in message][:1] == ["signal_lost"]


@pytest.mark.parametrize(
    ("old", "new", "remark"),
    [
        (STEPS, STEPS[::-1], "order"),
        ([3, 1, 2], [1, 2, 3], "order"),
        (["run", "--force", "app"], ["--force", "run", "app"], "order"),
        ([["a", "b"], ["b", "c"]], [["b", "a"], ["b", "c"]], "order"),
        ("Prix\u00a0", "Prix ", "U+00A0"),
        ("Keine Haustiere sind hier erlaubt.", "Alle Haustiere sind hier erlaubt.", "became"),
        ("Save the data, then drop the table.", "Drop the table, then save the data.", "places"),
        ("10\u202f000 km", "10 000 km", "U+202F"),
        (
            "The tenant pays the landlord each month.",
            "The landlord pays the tenant each month.",
            "changed places",
        ),
        (
            "Der Mieter zahlt die Kaution bei Einzug.",
            "Der Vermieter zahlt die Kaution bei Einzug.",
            "became",
        ),
        (
            "Le client peut annuler la commande.",
            "Le client ne peut pas annuler la commande.",
            "is new",
        ),
        ("退款将在三天内发给客户。", "退款将在三天内发给供应商。", "became"),
    ],
)
def test_a_change(old, new, remark):
    [(rule, message)] = raised(old, new)
    assert (rule, remark in message) == ("value_changed", True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["en", "no", "de"], ["de", "en", "no"]),
        ("Une erreur est survenue.", "Quelque chose s'est mal passé."),
        ("Bitte gib dein Passwort ein.", "Gib bitte dein Passwort ein."),
        (["urgent", "billing", "New York"], ["New York", "urgent", "billing"]),
        ([["a", "b"], ["b", "c"]], [["b", "c"], ["a", "b"]]),
        (
            [{"id": "a", "note": None}, {"id": "b", "note": "hi"}],
            [{"id": "a"}, {"id": "b", "note": "hi"}],
        ),
        ("Hello {name}, you have {count} new messages.", "You have {count} new messages, {name}."),
        (
            "Bitte prüfe deine Angaben und sende das Formular ab.",
            "Sende das Formular erst ab, wenn alle Angaben stimmen.",
        ),
    ],
)
def test_a_healthy_regeneration(old, new):
    assert raised(old, new) == []


def test_two_similar_texts_that_changed_places_were_not_reworded():
    one, other = "Refunds are paid after the return.", "After the return, we pay out refunds."
    assert raised({"a": one}, {"a": other}) == []
    found = raised({"a": one, "b": other}, {"a": other, "b": one})
    assert [(rule, message.rpartition(": ")[2]) for rule, message in found] == [
        ("value_changed", "that was the value of `x.b`"),
        ("value_changed", "that was the value of `x.a`"),
    ]


def test_reworded_text_is_counted_as_not_checked(substrate, tmp_path):
    texts = [
        "Refunds are paid within 14 days of the return.",
        "We pay a refund within 14 days once the return is here.",
    ]
    for name, text in zip(("a.json", "b.json"), texts, strict=True):
        (tmp_path / name).write_text(json.dumps({"terms": text}))
    assert (
        "1 text reworded, meaning not checked." in substrate("compare", "a.json", "b.json").stdout
    )
    [pair] = substrate("compare", "a.json", "b.json", "--json").json["pairs"]
    assert pair["not_checked"] == ["the meaning of text that was reworded"]


def test_a_profile_may_say_that_an_order_means_nothing(substrate, tmp_path):
    for name, steps in (("a.json", STEPS), ("b.json", STEPS[::-1])):
        (tmp_path / name).write_text(json.dumps({"risks": steps}))
    (tmp_path / "p.toml").write_text('unordered = ["risks"]')
    gate = ("compare", "a.json", "b.json", "--fail-on", "warning")
    assert [substrate(*gate, *more).returncode for more in ((), ("--profile", "p.toml"))] == [1, 0]


def test_the_corpus(substrate, corpus):
    folder = corpus / "artifacts/damage"
    for name, case in json.loads((folder / "manifest.json").read_text()).items():
        prior, current, healthy = (
            next((folder / name).glob(f"{it}.*")) for it in ("prior", "current", "healthy")
        )
        ran = substrate("compare", prior, current, "--json")
        grave = [f for f in ran.json["findings"] if f["severity"] in ("error", case["at_least"])]
        assert [it for it in case["names"] if not any(it in f["message"] for f in grave)] == []
        assert len(ran.json["incidents"]) == case.get("incidents", len(ran.json["incidents"]))
        assert [text for text in case.get("never_print", ()) if text in ran.stdout] == []
        assert substrate("compare", prior, healthy, "--json").json["findings"] == []

import json

import pytest

from substrate_pipeline.pipeline.ledger import ledger_markdown, with_ledger

SECRETS = dict.fromkeys(("label", "comment", "source_text"), "Secret")
PLAN = {
    "key_values": [{"id": "a", "value": 31337, "unit": "EUR", **SECRETS}],
    "derived_questions": [
        {
            "id": "Q",
            "output_name": "b",
            "formula_hint": " b = a - c ",
            "depends_on": ["c", "", 1, "a"],
        },
        {"id": "c", "output_name": "a", "formula_hint": " "},
    ],
}


@pytest.fixture
def ledger_of(substrate, tmp_path):
    def ledger_of(plan):
        (tmp_path / "parameters.json").write_text(json.dumps(plan))
        return substrate("ledger", "--prior", tmp_path).stdout

    return ledger_of


def test_the_layout_keeps_names_and_structure_only(ledger_of):
    text = ledger_of(PLAN)
    preamble, signals = text.split("\n\n## Signals\n\n")
    assert preamble.startswith("# Prior Signal Ledger (advisory)\n\n")
    assert preamble.count("\n\n") == 3
    assert signals == (
        "- `Q` [derived_questions/id]\n  - formula_hint: `b = a - c`\n  - depends_on: `c`, `a`\n"
        "- `a` [key_values/id]\n"
        "- `b` [derived_questions/output_name]\n"
        "  - formula_hint: `b = a - c`\n  - depends_on: `c`, `a`\n"
        "- `c` [derived_questions/id]\n"
    )


def test_an_empty_ledger_says_so():
    assert ledger_markdown([]).endswith("\n\n(no prior signals — first-iteration baseline)\n")


@pytest.mark.parametrize("digest", ["# Plan\n\nBread.", "# Plan\n\nBread.\n\n---\n"])
def test_a_new_ledger_replaces_the_last(ledger_of, digest):
    plan = {"key_values": [{"id": "a\n# Not a heading"}]}
    old, new = ledger_of(plan), ledger_markdown([])
    expected = f"# Plan\n\nBread.\n\n---\n\n{new}"
    assert with_ledger(digest, new) == expected
    assert with_ledger(with_ledger(digest, old), new) == expected


def test_a_section_added_after_the_ledger_survives():
    ledger = ledger_markdown([])
    assert "# Notes\nMine." in with_ledger(f"# Plan\n{ledger}# Notes\nMine.\n", ledger)


def test_it_lists_a_digests_claims_under_the_ids_that_the_audit_knows(substrate, tmp_path):
    (tmp_path / "parameters.json").write_text(json.dumps(PLAN))
    digest = tmp_path / "extract_parameters_input.md"
    digest.write_text("The rent must not exceed $900.\n")

    for _ in range(2):
        substrate("ledger", "--prior", tmp_path, "--digest", digest, "--append-to", digest)

    (claim,) = substrate("audit", "--current", tmp_path, "--json").json["claims"]
    assert digest.read_text().count("## Source claims") == 1
    assert digest.read_text().endswith(f"\n- `{claim['id']}`: The rent must not exceed $900.\n")

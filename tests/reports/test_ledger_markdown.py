import pytest

from substrate_pipeline.plans.api import ledger_records
from substrate_pipeline.reports.ledger_markdown import ledger_markdown, with_ledger
from tests.plans.builders import entry, value, write_version

PLAN = {
    "key_values": [
        value("a", 31337, "EUR", label="Secret", comment="Secret", source_text="Secret")
    ],
    "derived_questions": [
        entry("Q", output_name="b", formula_hint=" b = a - c ", depends_on=["c", "", 1, "a"]),
        entry("c", output_name="a", formula_hint=" "),
    ],
}


def test_the_layout_keeps_names_and_structure_only(tmp_path):
    text = ledger_markdown(ledger_records(write_version(tmp_path, PLAN)))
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
def test_a_new_ledger_replaces_the_last(tmp_path, digest):
    plan = {"key_values": [entry("a\n# Not a heading")]}
    old, new = ledger_markdown(ledger_records(write_version(tmp_path, plan))), ledger_markdown([])
    expected = f"# Plan\n\nBread.\n\n---\n\n{new}"
    assert with_ledger(digest, new) == expected
    assert with_ledger(with_ledger(digest, old), new) == expected


def test_a_section_added_after_the_ledger_survives():
    ledger = ledger_markdown([])
    assert "# Notes\nMine." in with_ledger(f"# Plan\n{ledger}# Notes\nMine.\n", ledger)

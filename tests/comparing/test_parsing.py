import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.document_changes import pair_of
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.comparing.parsing import MAX_CHARACTERS, parse_document
from substrate_pipeline.comparing.values import leaves
from substrate_pipeline.pipeline.plan.documents import value_fates

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
TEXT = st.sampled_from(["a", "b", "id", "name", "1", "", "None", "a.b", "$", "[", "to"]) | st.text()
TREES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=25,
).filter(lambda value: isinstance(value, dict | list))


@pytest.mark.parametrize(
    ("name", "text", "problem", "line"),
    [
        ("a.json", '{\n"a": 1,\n}', "invalid JSON", 3),
        ("a.json", "```json\n{}\n```", "Markdown fence", 1),
        ("a.json", " \n", "empty", None),
        ("a.json", "[" * 65 + "1" + "]" * 65, "limit of 64 levels", None),
        ("a.json", "[" * 10**5, "nested too deeply", None),
        ("a.json", " " * MAX_CHARACTERS + "[]", "limit of 16,000,000", None),
        ("a.yaml", "a: 1\n b: [\n", "invalid YAML", 2),
        ("a.yaml", "a: \0", "invalid YAML", None),
        ("a.yaml", "Sorry, I cannot help.", "no JSON or YAML object", None),
        ("a.yaml", "[" * 100, "limit of 64 levels", 1),
        ("a.yaml", "[" * 10**5, "depth|deep", 1),
        ("a.yaml", "a: &a [*a]", "no whole anchor", 1),
        ("a.yaml", LAUGHS, "aliases expand", 15),
        ("a.yaml", "a: 1\nb: !!python/name:os.getcwd", "asks to run Python", 2),
    ],
    ids=range(14),
)
def test_bad_input_is_refused_with_its_place(name, text, problem, line):
    with pytest.raises(InputError, match=problem) as raised:
        parse_document(text, name)
    assert (raised.value.file, raised.value.line) == (name, line)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", '{"x": [{"a": 1,\n"a": 2}, {"a": 3}]}'), ("a.yml", "x:\n- {a: 1, a: 2}\n- a: 3")],
)
def test_a_repeated_key_is_noted_and_the_last_counts(name, text):
    parsed = parse_document(text, name)
    assert (parsed.value, parsed.repeated()) == ({"x": [{"a": "2"}, {"a": "3"}]}, [("a", 2)])


def test_yaml_keeps_what_was_written_and_follows_merges():
    text = "base: &b {zip: 0123, land: NO, n: 1}\non:\n  <<: *b\n  n: !Ref x\n---\n- 12:30\n---\n"
    parsed = parse_document(text, "a.yaml")
    assert parsed.value[0]["on"] == {"zip": "0123", "land": "NO", "n": "!Ref x"}
    assert (parsed.value[1:], parsed.repeated()) == ([["12:30"]], [])
    assert [parsed.line(at) for at in ((0, "on", "n"), (0, "on", "zip"), (1, 0))] == [4, 1, 6]


def test_half_a_surrogate_pair_is_replaced():
    assert parse_document(r'["\ud83d", "\ud83d\ude00", "\\ud83d"]', "a.json").value == [
        *("\ufffd", "😀", r"\ud83d")
    ]


@given(TREES)
def test_every_value_has_a_line(tree):
    for name, text in (("a.json", json.dumps(tree, indent=1)), ("a.yaml", yaml.safe_dump(tree))):
        parsed = parse_document(text, name)
        assert all(0 < parsed.line(at) <= len(text.splitlines()) for at, _ in leaves(parsed.value))


@given(TREES, TREES)
def test_any_two_documents_compare_and_every_old_value_has_a_fate(old, new):
    pair = pair_of(old, new)
    assert all(finding.line for finding in pair.findings())
    assert len(list(value_fates(pair))) == pair.old.filled
    assert pair_of(old, old).differences == []

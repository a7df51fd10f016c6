"""Gemini's dialect of schemas, applied to tool arguments and JSON answers."""

import json

import pytest

from substrate_pipeline.logs.content.json_checks import outcome_of
from tests.symptoms.test_content import gemini, read

TEXT, WHOLE = {"type": "STRING"}, {"type": "INTEGER"}


@pytest.mark.parametrize(
    ("schema", "kept", "broken"),
    [
        (TEXT, ["a"], [1, None]),
        (TEXT | {"nullable": False}, ["a"], [None]),
        (TEXT | {"nullable": True, "enum": ["UP", "1"]}, ["UP", "1", None], ["up", 1]),
        ({"type": "string", "nullable": True}, ["a", None], [1]),
        (WHOLE | {"format": "enum", "enum": ["101", "201"]}, [101, 201.0], [102]),
        ({"type": "ARRAY", "items": WHOLE, "maxItems": "1"}, [[], [1]], [["a"], [1, 2]]),
        ({"type": "ARRAY", "min_items": 1, "max_items": None}, [[1, 2]], [[]]),
        (TEXT | {"maxLength": "0", "enum": [], "anyOf": []}, ["a"], [1]),
        ({"type": "TYPE_UNSPECIFIED", "any_of": [TEXT, WHOLE]}, ["a", 1], [1.5, None]),
        ({"type": "OBJECT", "anyOf": [TEXT, WHOLE]}, ["a", 1], [1.5, {}]),
        (WHOLE | {"minimum": 0.0, "maximum": 0.0, "maxItems": "0"}, [-1, 5], ["a"]),
        (WHOLE | {"minimum": 0}, [0], [-1]),
        ({"type": "array", "max_items": 1, "ref": "List"}, [[1, 2]], ["a"]),
        ({"oneOf": [{"const": None, "title": "None"}, {"type": "string"}]}, ["a", None], [1]),
        ({"ref": "#/defs/A", "defs": {"A": TEXT}, "nullable": True}, ["a", None], [1]),
        (
            {"type": "OBJECT", "properties": {"type": TEXT, "ref": WHOLE, "nullable": TEXT}},
            [{"type": "A", "ref": 1}],
            [{"type": 1}, {"ref": "a"}, None],
        ),
    ],
)
def test_each_keyword(schema, kept, broken):
    found = [outcome_of(json.dumps(value), schema) for value in kept + broken]
    assert found == ["valid"] * len(kept) + ["off_schema"] * len(broken)


@pytest.mark.parametrize("schema", [{"type": 6}, {"maxItems": "few"}, WHOLE | {"enum": 3}])
def test_a_schema_that_makes_no_sense_is_not_applied(schema):
    assert outcome_of("1", schema) is None


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
@pytest.mark.parametrize(("text", "outcome"), [('{"n": null}', "valid"), ("{}", "off_schema")])
def test_arguments_and_answers(tmp_path, text, outcome, count):
    schema = {"type": "OBJECT", "properties": {"n": WHOLE | {"nullable": True}}, "required": ["n"]}
    tools = [{"functionDeclarations": [{"name": "save", "parameters": schema}]}]
    config = {"responseMimeType": "application/json", "responseSchema": schema}
    answer = {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}]}
    rows = [
        {"request": {"tools": tools}, "response": gemini(text)},
        {"request": {"generationConfig": config}, "response": answer},
    ]
    calls = read(tmp_path, rows * count).sort("line")
    assert (
        calls["tool_arguments", "json_answer"].rows() == [(outcome, None), (None, outcome)] * count
    )

"""A cassette in YAML is read as the same recording in JSON is."""

import json

import pytest
import yaml

from tests.calls.helpers import completion

SCHEMA = {
    "type": "object",
    "properties": {
        "n": {"enum": [1, "2"]},
        "share": {"minimum": 1e-05, "maximum": 0.012345678901234567},
        "on": {"const": True},
    },
    "additionalProperties": False,
    "maxProperties": 2**63 - 1,
}
REQUEST = {
    "model": "gpt-4o",
    "max_tokens": 64,
    "messages": [{"role": "user", "content": "Pick one."}],
    "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
}


def cassette(answer, holder=lambda body: {"parsed_body": body}):
    request = {"method": "POST", "uri": "http://127.0.0.1/v1/chat/completions"} | holder(REQUEST)
    response = {"status": {"code": 200}, "headers": {}} | holder(completion(content=answer))
    return {"interactions": [{"request": request, "response": response}]}


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ('{"n": 1, "share": 0.01, "on": true}', "valid"),
        ('{"n": "2"}', "valid"),
        ('{"n": 2}', "off_schema"),
        ('{"share": 0.75}', "off_schema"),
        ('{"other": 1}', "off_schema"),
    ],
)
def test_a_schema_keeps_its_numbers_and_truths(log, answer, outcome):
    recorded = cassette(answer)
    as_yaml = log.calls(yaml.safe_dump(recorded, sort_keys=False).encode(), "a.yaml")
    as_json = log.calls(json.dumps(recorded).encode(), "a.json")
    assert as_yaml["json_answer"].to_list() == [outcome]
    assert as_yaml["request_hash"].equals(as_json["request_hash"])


def test_a_body_may_be_under_its_type(log):
    recorded = cassette("{}", lambda body: {"body": {"type": "json", "content": body}})
    calls = log.calls(yaml.safe_dump(recorded).encode(), "a.yaml")
    assert calls.select("max_tokens", "output_tokens", "json_answer").rows() == [(64, 20, "valid")]


ROW = '{model: 1.10, finish_reason: stop, n: [-1, 2.5, 1.0e-05, true, \'3\', "a \\" 4"], true: ~}'


@pytest.mark.parametrize(
    ("text", "key"), [(ROW, 4772099621690772212), (f"calls: [{ROW}]", 10794595587654748086)]
)
def test_a_row_keeps_its_spelling_and_the_key_that_stores_have(log, text, key):
    assert log.calls(text.encode(), "a.yaml").select("model", "call_key").rows() == [("1.10", key)]

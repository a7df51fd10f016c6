"""Prompts and answers in each API's shape, whole and streamed, reduced to hashes and outcomes."""

import json

import pytest

from substrate_pipeline.logs.content.json_checks import outcome_of
from tests.calls.nights import stored_after
from tests.support.logs import append, log_project
from tests.support.steps import read_logs, run_steps
from tests.symptoms.helpers import SCHEMA, TOOLS, exchange, lines

ANTHROPIC_TOOLS = [{"name": "save", "input_schema": SCHEMA}]


def chunks(text):
    start = {"index": 0, "id": "call_1", "function": {"name": "save", "arguments": ""}}
    other = {"index": 1, "id": "call_2", "function": {"name": "now", "arguments": "{}"}}
    pieces = [start, *({"index": 0, "function": {"arguments": c}} for c in text)]
    pieces.insert(2, other)
    deltas = [{"role": "assistant"}, *({"tool_calls": [piece]} for piece in pieces)]
    choices = [
        *({"delta": delta} for delta in deltas),
        {"delta": {}, "finish_reason": "tool_calls"},
    ]
    return [{"id": "chatcmpl-1", "choices": [{"index": 0} | choice]} for choice in choices]


def events(text):
    def block(index, kind, name, json_text):
        start = {"type": kind, "id": "t", "name": name, "input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for piece in json_text:
            delta = {"type": "input_json_delta", "partial_json": piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}

    return [
        {"type": "message_start", "message": {"id": "msg_1", "type": "message", "content": []}},
        *block(0, "tool_use", "save", text),
        *block(1, "server_tool_use", "search", "{}"),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]


def anthropic(text):
    content = [{"type": "tool_use", "name": "save", "input": json.loads(text)}]
    return {"type": "message", "stop_reason": "tool_use", "content": content}


def responses(text):
    output = [{"type": "function_call", "call_id": "c", "name": "save", "arguments": text}]
    return {"object": "response", "status": "completed", "output": output}


def gemini(text):
    parts = [{"functionCall": {"name": "save", "args": json.loads(text)}}]
    return {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}


def bedrock(text):
    content = [{"toolUse": {"name": "save", "input": json.loads(text)}}]
    return {"stopReason": "tool_use", "output": {"message": {"content": content}}}


SHAPES = {
    chunks: {"tools": TOOLS},
    events: {"tools": ANTHROPIC_TOOLS},
    anthropic: {"tools": ANTHROPIC_TOOLS},
    responses: {"tools": [{"type": "function", "name": "save", "parameters": SCHEMA}]},
    gemini: {"tools": [{"functionDeclarations": [{"name": "save", "parameters": SCHEMA}]}]},
    bedrock: {
        "toolConfig": {"tools": [{"toolSpec": {"name": "save", "inputSchema": {"json": SCHEMA}}}]}
    },
}


def read(tmp_path, rows):
    (tmp_path / "a.jsonl").write_text(lines(rows))
    return read_logs([tmp_path / "a.jsonl"]).calls


@pytest.mark.parametrize("shape", SHAPES)
def test_arguments_are_held_to_their_schema_in_any_shape(tmp_path, shape):
    for text, outcome in (('{"n": 1}', "valid"), ('{"n": 1.5}', "off_schema")):
        calls = read(tmp_path, [{"request": SHAPES[shape], "response": shape(text)}])
        assert calls["tool_name", "tool_arguments"].rows() == [("save", outcome)]


@pytest.mark.parametrize("stream", [chunks, events])
def test_a_stream_with_a_row_on_each_line_is_judged_whole_even_over_two_nights(tmp_path, stream):
    assert read(tmp_path, stream('{"n": 1}'))["tool_arguments"].to_list() == ["valid"]
    rows = stream('{"n": 1')
    append(tmp_path / "logs/a.jsonl", lines([*rows[:5], *[{"event": "tick"}] * 30]))
    assert stored_after(tmp_path, 0)["tool_arguments"].to_list() == [None]
    append(tmp_path / "logs/a.jsonl", lines(rows[5:]))
    assert stored_after(tmp_path, 1)["tool_arguments"].to_list() == ["not_json"]


def test_a_streamed_json_answer_is_judged_only_from_its_start(tmp_path):
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in '{"n": 1}'), {}]
    sent = {"response_format": {"type": "json_object"}}
    rows = [
        {
            "request": sent,
            "id": "c",
            "choices": [{"delta": d, "finish_reason": None if d else "stop"}],
        }
        for d in deltas
    ]
    parts = (rows, rows[:2] + rows[3:], rows[3:])
    assert [read(tmp_path, part)["json_answer"][0] for part in parts] == ["valid", "not_json", None]


def test_a_hash_is_the_same_in_bulk_alone_and_however_it_was_escaped(tmp_path):
    row = exchange(
        "r", 0, tool=("save", '{"n":1}'), prompt="Caf\u00e9 / \ud83d", sent={"top_p": 1e-7}
    )
    hashes = ["request_hash", "tool_call_hash", "tool_result_hash"]
    for prompt in ("Caf\u00e9 / 1", "Half an emoji \ud83d"):
        row["request"]["messages"][0]["content"] = prompt
        [alone] = read(tmp_path, [row])[hashes].rows()
        text = lines(row | {"response": row["response"] | {"id": str(n)}} for n in range(6))
        (tmp_path / "b.jsonl").write_text(
            text.replace("\\u00e9 /", "\u00e9 \\/").replace(", ", ",")
        )
        assert read_logs([tmp_path / "b.jsonl"]).calls[hashes].rows() == [alone] * 6
        assert None not in alone


def test_requests_of_any_structure_read_the_same_side_by_side_and_alone(tmp_path):
    first, second = ([{"role": "user", "content": text}] for text in ("Say one.", "Say two."))
    requests = [
        {"messages": first, "body": {"messages": second}},
        {"body": {"messages": second}, "messages": first},
        {"messages": first, "temperature": 0.5, "tools": TOOLS},
        {"messages": first, "temperature": 1, "tools": []},
        {"messages": first, "response_format": {"type": "json_object"}},
        {"messages": "redacted-by-litellm"},
        {"input": "Say three."},
        {"input": {"prompt": "Say four."}},
        {},
        None,
    ]
    rows = [
        exchange(f"r{n}", n, tool=("save", "{}") if n % 4 == 2 else None) | {"request": request}
        for n, request in enumerate(requests * 2)
    ]
    columns = ["request_hash", "temperature", "tool_arguments", "tool_result_hash", "json_answer"]
    alone = [read(tmp_path, [row])[columns].row(0) for row in rows]
    assert read(tmp_path, rows)[columns].rows() == alone
    assert len({row[0] for row in alone} - {None}) == 7


def test_hashes_are_those_that_stores_hold(tmp_path):
    row = exchange("r", 0, tool=("save", '{"n": 1}'), sent={"tools": TOOLS, "temperature": 0})
    hashes = read(tmp_path, [row])["request_hash", "tool_call_hash", "tool_result_hash"].row(0)
    assert hashes == (5984062128140248057, 7243942867588490708, 6557067686661167838)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        *((text, None) for text in ("[Hidden]", "REDACTED", '{"a": "b...', '{"a": "b…"}}\n')),
        *((text, "not_json") for text in ("hidden", "Well... no")),
    ],
)
def test_an_answer_that_the_logger_hid_or_cut_is_not_judged(text, outcome):
    assert outcome_of(text, None) == outcome


@pytest.mark.parametrize("count", [2, 9], ids=["alone", "in bulk"])
@pytest.mark.parametrize("key", ["response", "body", "data"])
def test_a_response_is_no_part_of_the_request_whatever_its_key(tmp_path, key, count):
    rows = [exchange(f"r{n}", n, text=f"Answer {n}") for n in range(count)]
    expected = read(tmp_path, rows[:1])["request_hash"].item()
    for row in rows:
        row[key] = row.pop("response")
    assert read(tmp_path, rows)["request_hash"].to_list() == [expected] * count


def test_no_text_reaches_the_store(tmp_path):
    rows = [
        exchange("r", 0, tool=("save", '{"secret": '), prompt="secret", sent={"user": "secret"})
    ]
    append(tmp_path / "logs/a.jsonl", lines(rows))
    assert run_steps(log_project(tmp_path)).finding_counts["invalid_tool_arguments"]
    assert "secret" not in read_logs([tmp_path / "logs/a.jsonl"]).calls.write_json()
    assert not any(b"secret" in f.read_bytes() for f in (tmp_path / "store").rglob("*.json"))


def test_a_schema_is_followed_only_within_itself_and_within_a_limit(tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "string"}')
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    cases = [
        ({"$ref": "#/$defs/a", "$defs": {"a": {"type": "string"}}}, "off_schema"),
        ({"$ref": (tmp_path / "schema.json").as_uri()}, None),
        ({"$ref": "#/$defs/d0", "$defs": doubling | {"d60": {"type": "string"}}}, None),
        ({"type": "text"}, None),
    ]
    assert [(schema, outcome_of("1", schema)) for schema, _ in cases] == cases
    assert outcome_of(f'"{"a" * 99}b"', {"pattern": "^(a+)+$"}) == "off_schema"


@pytest.mark.parametrize(
    ("given", "outcome"),
    [
        ({"town": "a", "days": None}, None),
        ('{"town": "a", "days": null}', "off_schema"),
        ({"town": None}, "off_schema"),
    ],
)
def test_a_null_that_an_export_may_have_added_is_no_fault(given, outcome):
    properties = {"town": {"type": "string"}, "days": {"type": "integer"}}
    assert outcome_of(given, {"properties": properties, "required": ["town"]}) == outcome

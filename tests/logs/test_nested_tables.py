"""A table of nested rows reads as the same rows do in JSON Lines."""

import csv
import io
import json

import polars as pl
import pytest

from tests.calls.helpers import FLAT, SAMPLES, completion, outcomes

OF_THE_FILE = ("call_key", "line_key", "file", "file_id", "line", "day")


def as_parquet(rows):
    pl.DataFrame(rows, infer_schema_length=None).write_parquet(file := io.BytesIO())
    return file.getvalue()


def flattened(row, above=""):
    for key, value in row.items():
        if type(value) is dict:
            yield from flattened(value, f"{above}{key}.")
        else:
            yield above + key, value


def as_csv(rows, spell_list=repr, cells=flattened):
    rows = [{k: spell_list(v) if type(v) is list else v for k, v in cells(row)} for row in rows]
    writer = csv.DictWriter(file := io.StringIO(), dict.fromkeys(k for row in rows for k in row))
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue().encode()


def tool_call(schema, arguments):
    row = completion("tool_calls", None)
    call = {"function": {"name": "save", "arguments": arguments}}
    row["choices"][0]["message"]["tool_calls"] = [call]
    tools = [{"function": {"name": "save", "parameters": schema}}]
    return {"request": {"model": "gpt-4o", "tools": tools}, "response": row}


@pytest.mark.parametrize("name", ["anthropic_events", "cohere_events"])
@pytest.mark.parametrize("wrapper", [None, "chunk"])
def test_padding_adds_no_call_to_a_stream(log, name, wrapper):
    rows = [{wrapper: row} if wrapper else row for row in SAMPLES[name]]
    expected = log.calls(rows).drop(OF_THE_FILE).rows()
    assert log.calls(as_parquet(rows), "a.parquet").drop(OF_THE_FILE).rows() == expected


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
def test_an_empty_reason_is_a_call_unless_it_is_in_a_streams_event(log, count):
    kinds = [("content_block_stop", None), ("answer", None), ("content_block_stop", "end_turn")]
    rows = [{"type": kind, "delta": {"stop_reason": reason}} for kind, reason in kinds]
    calls = log.calls(as_parquet(rows * count), "a.parquet")
    assert outcomes(calls) == [(None, None, None, False), ("end_turn", None, None, False)] * count


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
def test_padding_in_a_schema_changes_no_outcome(log, count):
    fixed = {"properties": {"a": {"const": "x"}, "b": {"type": "integer"}}, "required": ["b"]}
    free = {"properties": {"a": {"type": "string"}}, "additionalProperties": False}
    cases = [
        (fixed, '{"a": "x", "b": 1}', "valid"),
        (fixed, '{"a": "y", "b": 1}', "off_schema"),
        (free, '{"a": "y"}', "valid"),
        (free, '{"a": "y", "b": 1}', "off_schema"),
    ] * count
    rows = [tool_call(schema, arguments) for schema, arguments, _ in cases]
    calls = log.calls(as_parquet(rows), "a.parquet")
    assert calls["tool_arguments"].to_list() == [outcome for *_, outcome in cases]


@pytest.mark.parametrize(
    "row",
    [
        completion(),
        tool_call({"required": ["a"]}, "{}"),
        {"model": "m", "finish_reason": "stop", "usage": {"prompt_tokens": 5, "cached": None}},
    ],
)
@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
def test_cells_that_are_reprs_of_dicts_read_as_the_dicts(log, row, count):
    calls = log.calls(as_csv([row] * count, cells=dict.items), "a.csv")
    assert calls["input_tokens"].min()
    assert calls.drop(OF_THE_FILE).rows() == log.calls([row] * count).drop(OF_THE_FILE).rows()


@pytest.mark.parametrize("cell", ["{'prompt_tokens': exit(1)}", "{'prompt_tokens': " + "[" * 999])
def test_a_cell_that_is_no_literal_stays_text(log, cell):
    calls = log.calls(as_csv([{"model": "m", "finish_reason": "stop", "usage": cell}]), "a.csv")
    assert outcomes(calls) == [("stop", None, None, False)]


def test_a_null_that_a_schema_means_is_kept(log):
    schema = {"properties": {"a": {"const": None}, "b": {"enum": [None]}}}
    given = ('{"a": null, "b": null}', '{"a": 1}', '{"b": 1}')
    calls = log.calls([tool_call(schema, arguments) for arguments in given])
    assert calls["tool_arguments"].to_list() == ["valid", "off_schema", "off_schema"]


STEPS = [
    {"type": kind, "input_tokens": 50, "output_tokens": 5} for kind in ("compaction", "message")
]
COMPACTED = {"type": "message", "stop_reason": "end_turn", "content": [{"text": "It's 8."}]}
COMPACTED["usage"] = {"input_tokens": 50, "output_tokens": 5, "iterations": STEPS}
SCHEMA = {"properties": {"n": {"minimum": 1}}, "required": ["n"], "additionalProperties": False}
ASKED = {
    "messages": [{"role": "user", "content": "Pick one."}],
    "temperature": 0.5,
    "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
}
NESTED = SAMPLES | {
    "tools": [tool_call(SCHEMA, text) for text in ('{"n": 1}', '{"n": 0}', "{")],
    "answers": [
        {"request": ASKED, "response": completion(content=text)}
        for text in ('{"n": 1}', '{"n": 0}', '{"n": 1, "m": 1}')
    ],
    "compaction": [{"response": COMPACTED}],
    "a flat call that lost its reason": [{"call": FLAT}, {"call": FLAT | {"finish_reason": None}}],
    "an error as a text and as an object": [
        {"model": "m", "error": error} for error in ("Slow down", {"message": "No"}, None)
    ],
    "answers that look like values": [
        {"model": "1.10", "message": {"content": text}, "done": True, "done_reason": "stop"}
        for text in ("0", "False", "[1]", "[see")
    ],
}


@pytest.mark.parametrize("name", NESTED)
@pytest.mark.parametrize(("spell_list", "count"), [(repr, 1), (json.dumps, 5)])
def test_dotted_headings(log, name, spell_list, count):
    rows = NESTED[name] * count
    expected = log.calls(rows).drop(OF_THE_FILE).to_dicts()
    assert log.calls(as_csv(rows, spell_list), "a.csv").drop(OF_THE_FILE).to_dicts() == expected


def test_a_list_that_is_spread_over_columns(log):
    text = b"r.choices.0.finish_reason,r.choices.0.message.content,Cost (approx. USD)\nlength,,1\n"
    assert outcomes(log.calls(text, "a.csv")) == [("length", None, None, False)]


def test_a_table_of_spans_keeps_its_attributes(log):
    attributes = {"gen_ai.request.model": "m", "gen_ai.response.finish_reasons": ["length"]}
    span = {"context": {"span_id": "s", "trace_id": "t"}, "start_time": 1780000000}
    calls = log.calls(as_csv([span | {"attributes": attributes}]), "a.csv")
    assert calls["format", "model", "finish_reason"].rows() == [("otel", "m", "length")]


@pytest.mark.parametrize(
    "cell",
    [pytest.param("[" * 5000 + "]" * 5000, id="deep"), "[len('a')]", "[{(1, 2): ...}]", "['\\d']"],
)
def test_a_cell_that_is_no_list_costs_no_call(log, cell):
    calls = log.calls(as_csv([{"call": FLAT | {"notes": cell}}]), "a.csv")
    assert outcomes(calls) == [("stop", 1200, 20, False)]


@pytest.mark.parametrize("heading", ["finish_reason", "gen_ai.response.finish_reasons"])
def test_a_reason_in_a_list(log, heading):
    row = {"gen_ai.request.model": "m", "gen_ai.usage.output_tokens": 20, heading: ["length"]}
    assert outcomes(log.calls(as_csv([row]), "a.csv")) == [("length", None, 20, False)]


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
@pytest.mark.parametrize("match", [[{"llm.out": "*"}], [{"kind": "llm", "llm": "*"}], None])
def test_an_empty_cell_is_present_to_the_users_format(log, match, count):
    fields = {"output_tokens": "llm.out", "error": "llm.err"}
    mine = {"fields": fields} | ({"match": match} if match else {})
    text = b"kind,llm.out,llm.err\n" + b"llm,2,\nllm,,\nllm,,No\n" * count
    calls = log.calls(text, "a.csv", formats={"mine": mine})
    assert calls["output_tokens", "error"].rows() == [(2, None), (None, None), (None, "No")] * count


def test_a_request_key_keeps_its_spelling(log):
    calls = log.calls(as_csv([FLAT | {"job": {"key": "True"}}]), "a.csv", request_key="job.key")
    assert calls["request_id"].to_list() == ["True"]


def test_an_error_that_is_a_list_is_a_failure_unless_it_is_empty(log):
    errors = ([{"error": {"code": 429, "message": "Slow down"}}], [])
    rows = [{"model": "m", "app": {"version": 1}, "error": error} for error in errors]
    assert log.calls(as_csv(rows, json.dumps), "a.csv")["status"].to_list() == [429, None]


@pytest.mark.parametrize("response", [FLAT, COMPACTED])
def test_other_events_in_a_table_of_calls_are_no_calls(log, response):
    rows = [{"level": "info", "msg": "started"}, {"level": "info", "response": response}] * 5
    assert outcomes(log.calls(as_csv(rows), "a.csv")) == outcomes(log.calls(rows))

"""A table of nested rows reads as the same rows do in JSON Lines."""

import io

import polars as pl
import pytest

from tests.calls.helpers import SAMPLES, completion, outcomes

OF_THE_FILE = ("call_key", "line_key", "file", "file_id", "line", "day")


def as_parquet(rows):
    pl.DataFrame(rows, infer_schema_length=None).write_parquet(file := io.BytesIO())
    return file.getvalue()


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


def test_a_null_that_a_schema_means_is_kept(log):
    schema = {"properties": {"a": {"const": None}, "b": {"enum": [None]}}}
    given = ('{"a": null, "b": null}', '{"a": 1}', '{"b": 1}')
    calls = log.calls([tool_call(schema, arguments) for arguments in given])
    assert calls["tool_arguments"].to_list() == ["valid", "off_schema", "off_schema"]

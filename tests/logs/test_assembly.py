"""A row is not always a call."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from substrate_pipeline.calls.assembly import merge
from substrate_pipeline.logs.files.rows import key_of
from tests.calls.helpers import FLAT, SAMPLES, completion, outcomes
from tests.support.steps import read_logs

START, *_, DELTA, _ = SAMPLES["anthropic_events"]
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
CHUNKS = SAMPLES["openai_chunks"]
WHOLE = ("stop", 1000, 20, False)


def start(id_, **envelope):
    return START | {"message": START["message"] | {"id": id_}} | envelope


STREAMS = {
    "never finishes": (CHUNKS[:1], [(None, None, None, False)]),
    "interleaved by id": ([c | {"id": i} for c in CHUNKS for i in "ab"], [WHOLE] * 2),
    "no ids": ([c | {"id": None} for c in CHUNKS * 2], [WHOLE] * 2),
    "ids that repeat": ([c | {"system_fingerprint": "fp_ollama"} for c in CHUNKS * 2], [WHOLE] * 2),
    "cut, then another": (
        [start("a"), start("b"), DELTA],
        [(None, 1000, 1, False), ("max_tokens", 1000, 20, False)],
    ),
    "interleaved by request": (
        [start("a", request_id="a"), start("b", request_id="b"), DELTA | {"request_id": "a"}],
        [("max_tokens", 1000, 20, False), (None, 1000, 1, False)],
    ),
    "fails midway": ([start("a"), OVERLOADED], [(None, 1000, 1, True)]),
    "identical streams": (SAMPLES["ollama_chat"] * 2, [("length", 1000, 20, False)] * 2),
    "a repeated message": (SAMPLES["anthropic"][:1] * 3, [("end_turn", 1000, 20, False)]),
    "polled until done": (
        [SAMPLES["responses"][0] | {"status": s} for s in ("queued", "completed")],
        [("completed", 1000, 20, False)],
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_rows_merge_into_calls(log, name):
    rows, expected = STREAMS[name]
    assert outcomes(log.calls(rows)) == expected


def span(id_, parent, reason=None):
    attributes = {
        "gen_ai.request.model": {"stringValue": "gpt-4o"},
        "gen_ai.response.finish_reasons": {"arrayValue": {"values": [{"stringValue": reason}]}},
        "gen_ai.usage.input_tokens": {"intValue": "1000"},
        "gen_ai.usage.output_tokens": {"intValue": 20},
    }
    listed = [{"key": key, "value": value} for key, value in attributes.items() if reason]
    own = {"traceId": "t", "spanId": id_, "parentSpanId": parent, "attributes": listed}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [own]}]}]}


def test_only_the_innermost_span_is_a_call_whatever_line_it_is_on(log):
    spans = [span("c", "b", "tool_calls"), span("b", "a"), span("a", "", "stop")]
    calls = log.calls([*spans, span("loop", "loop", "length")])
    assert calls["finish_reason"].to_list() == ["tool_calls", "length"]


def test_a_spans_attributes_survive_the_nulls_that_parquet_adds(log):
    row = span("a", "", "stop")
    for each in row["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"]:
        each["value"] = {"boolValue": None} | each["value"]
    assert outcomes(log.calls([row])) == [("stop", 1000, 20, False)]


def test_identical_lines_are_two_calls_in_one_file_and_one_in_a_copy(log):
    paths = [log.write([FLAT, FLAT], name) for name in ("a.jsonl", "copy.jsonl")]
    assert read_logs(paths).calls.height == 2


def test_merging_again_changes_nothing(log):
    calls = log.calls([row for rows in SAMPLES.values() for row in rows]).sort("call_key")
    assert_frame_equal(merge(pl.concat([calls, calls])).sort("call_key"), calls)


def test_keys_never_change_because_stores_hold_them(log):
    calls = log.calls([FLAT, FLAT, completion(id="chatcmpl-1")])
    assert [key_of("{}"), *calls["call_key"]] == [
        15753941481085060538,
        5055552171312735825,
        16456266990635934310,
        10176580302260744976,
    ]

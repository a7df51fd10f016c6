"""Calls are found wherever a file keeps them, and nothing else is taken for one."""

import base64
import gzip
import json

import pytest
import yaml

from tests.calls.helpers import FLAT, SAMPLES, completion, outcomes

A, B = completion(id="a"), completion("length", id="b")
CHUNKS = SAMPLES["openai_chunks"]
MESSAGE = SAMPLES["anthropic"][0]
SPENT = {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12}
PLACES = {
    "under any key": {"transcripts": [A, B]},
    "in lists of lists": {"suites": [{"cases": [[{"got": A}], [{"got": B}]]}]},
    "deep in objects": {"a": {"b": {"c": {"d": {"e": {"f": {"g": [A, B]}}}}}}},
    "in two lists": {"first": [A], "second": [B]},
    "side by side": {"draft": A, "review": B},
    "by their ids": {"cache": {f"k{n}": {} for n in range(300)} | {"x": A, "y": B}},
    "in strings": {"events": [{"message": json.dumps(A)}, {"message": f"got {json.dumps(B)}"}]},
    "in a string's list": {"payload": json.dumps([A, B])},
    "beside their totals": {"summary": {"model": "gpt-4o", "input_tokens": 200}, "runs": [A, B]},
    "beside a list of totals": {"by_model": [{"model": "m", "input_tokens": 9}], "runs": [A, B]},
    "under counted totals": {"model": "gpt-4o", "calls": 2, "input_tokens": 200, "runs": [A, B]},
    "as flat rows by name": {
        "q1": FLAT,
        "q2": FLAT | {"finish_reason": "length", "completion_tokens": 5, "attempt": 2},
    },
    "with the last repeated": {"final": B, "steps": [A, B]},
    "in a saved conversation": {"messages": [{"role": "user"}, {"raw": A}, {"raw": B}]},
}


@pytest.mark.parametrize("name", PLACES)
def test_two_calls_are_found(log, name):
    assert sorted(log.calls([PLACES[name]])["finish_reason"]) == ["length", "stop"]


ONE_CALL = {
    "an earlier answer in the prompt": {"request": {"messages": [MESSAGE]}, "response": A},
    "raw and translated": {"raw": MESSAGE, "response": A},
    "logged twice": {"sent": A, "kept": A},
    "an embedding beside it": {"retrieval": {"model": "text-embedding-3-small"}, "response": A},
    "a chat model named for its job": completion(model="my-moderation-gpt"),
    "other models in a list": FLAT | {"rows_saved": [{"model": "Invoice", "error": None}]},
    "an answer that looks like a log": completion(content=json.dumps([B, FLAT])),
}


@pytest.mark.parametrize("name", ONE_CALL)
def test_one_call_is_not_several(log, name):
    assert log.calls([ONE_CALL[name]]).height == 1


@pytest.mark.parametrize(
    "row",
    [
        {"cars": [{"model": "Civic"}, {"model": "Golf", "error": None}]},
        {"model": "text-embedding-3-small", "input_tokens": 8, "output_tokens": 0},
        {"date": "2026-03-01", "model": "gpt-4o", "requests": 29, **SPENT},
        {"type": "user", "uuid": "u", "message": {"content": [{"content": json.dumps(A)}]}},
        {"type": "result", "num_turns": 3, "stop_reason": "end_turn", "usage": SPENT},
        {"call_type": "acompletion", "startTime": 1, "cache_hit": True, "response": A},
    ],
)
def test_no_call(log, row):
    assert log.read([row])[1].lines == {"not_a_call": 1}


def test_a_failed_call_is_not_taken_for_an_answer_in_its_prompt(log):
    row = {"request": {"model": "m", "messages": [MESSAGE]}, "error": "timeout"}
    assert outcomes(log.calls([row])) == [(None, None, None, True)]


def test_calls_with_no_reason_are_found_under_their_totals_and_beside_failures(log):
    one, failed = {"model": "m", "output_tokens": 5}, {"model": "m", "error": "timeout"}
    row = one | {"output_tokens": 10, "answered": [one, one], "failures": [failed]}
    assert log.calls([row])["output_tokens"].to_list() == [5, 5, None]


def test_calls_inherit_the_nearest_time_and_request_but_not_each_others_budget(log):
    steps = [{"response": completion()}, {"ts": "2026-05-07T00:00:00Z", "response": completion()}]
    job = {"request_id": "r", "max_tokens": 5, "steps": steps}
    calls = log.calls([{"ts": "2026-05-06T00:00:00Z", "request_id": "outer", "jobs": [job]}])
    assert calls.select("request_id", "max_tokens").rows() == [("r", None)] * 2
    assert calls["started_at"].dt.day().to_list() == [6, 7]


def test_a_users_format_is_tried_on_every_item(log):
    mine = {"mine": {"fields": {"finish_reason": "out.why"}}}
    row = {"batch": [{"out": {"why": "stop"}}, {"out": {"why": "length"}}]}
    assert log.calls([row], formats=mine)["finish_reason"].to_list() == ["stop", "length"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"note": '{"', "runs": [A, B]}, indent=1)),
        ("a.yaml", yaml.safe_dump({"runs": json.loads(json.dumps([A, B]))}, sort_keys=False)),
    ],
)
def test_a_call_in_a_document_has_its_own_line(log, name, text):
    lines = [n for n, line in enumerate(text.splitlines(), 1) if "chat.completion" in line]
    found = log.calls(text.encode(), name)["line"].to_list()
    assert found == [line - name.endswith("json") for line in lines]


def test_a_call_keeps_its_key_when_its_list_grows(log):
    other = FLAT | {"prompt_tokens": 1}
    before, after = (set(log.calls([{"runs": r}])["call_key"]) for r in ([FLAT], [other, FLAT]))
    assert before < after


def exchange(
    body, status=200, url="https://api.example/v1/chat/completions", headers=None, **request
):
    sent = {"uri": url, "method": "POST", "body": json.dumps({"model": "m-1", "max_tokens": 64})}
    response = {"status": {"code": status}, "headers": headers or {}, "body": {"string": body}}
    return {"request": sent | request, "response": response}


def as_har(recorded):
    request, response = recorded["request"], recorded["response"]
    body = response["body"]["string"]
    text = base64.b64encode(body if type(body) is bytes else body.encode()).decode()
    return {
        "request": {"url": request["uri"], "postData": {"text": request["body"]}},
        "response": {
            "status": response["status"]["code"],
            "headers": [{"name": n, "value": v[0]} for n, v in response["headers"].items()],
            "content": {"encoding": "base64", "text": text},
        },
    }


def events(rows):
    return "".join(f"event: x\ndata: {json.dumps(row)}\n\n" for row in rows) + "data: [DONE]\n"


def amazon_events(rows):
    def frame(name, payload):
        header = b":event-type\x07\0" + bytes([len(name)]) + name.encode()
        return b"\0\0\0\x90\0\0\0\x52abcd" + header + json.dumps(payload).encode() + b"\xff1\xfe2"

    return b"".join(frame(*next(iter(row.items()))) for row in rows)


EXCHANGES = {
    "whole": (exchange(json.dumps(A)), [("stop", 100, 20, False)]),
    "gzipped": (exchange(gzip.compress(json.dumps(A).encode())), [("stop", 100, 20, False)]),
    "a stream": (exchange(events(CHUNKS)), [("stop", 1000, 20, False)]),
    "typed events": (
        exchange(events(SAMPLES["anthropic_events"])),
        [("max_tokens", 1000, 20, False)],
    ),
    "binary events": (
        exchange(amazon_events(SAMPLES["bedrock_events"])),
        [("guardrail_intervened", 1000, 20, False)],
    ),
    "counts in headers": (
        exchange(
            '{"outputs": [{"text": "a", "stop_reason": "stop"}]}',
            url="https://api.example/invoke",
            headers={
                "X-Amzn-Bedrock-Input-Token-Count": ["100"],
                "X-Amzn-Bedrock-Output-Token-Count": ["20"],
            },
        ),
        [("stop", 100, 20, False)],
    ),
    "refused": (exchange('{"error": {"message": "Slow down"}}', 429), [(None, None, None, True)]),
    "a proxy's page": (exchange("<html>Bad gateway</html>", 502), [(None, None, None, True)]),
    "another service": (exchange('{"error": "no"}', 404, "https://api.example/users"), []),
    "an embedding": (exchange('{"error": "no"}', 429, "https://api.example/v1/embeddings"), []),
}


@pytest.mark.parametrize("kind", ["a.yaml", "a.har"])
@pytest.mark.parametrize("name", EXCHANGES)
def test_a_recorded_exchange(log, kind, name):
    recorded, expected = EXCHANGES[name]
    har = json.dumps({"log": {"entries": [as_har(recorded)]}}, indent=1)
    text = har if kind == "a.har" else yaml.safe_dump({"interactions": [recorded]})
    calls = log.calls(text.encode(), kind)
    assert outcomes(calls) == expected
    assert calls.select("model", "max_tokens").rows() == [("m-1", 64)] * len(expected)


ATTRIBUTES = {"gen_ai.request.model": "m-1", "gen_ai.response.finish_reasons": ["stop"]}
START = "2026-05-06T18:00:07Z"
SPANS = {
    "console": lambda name, parent: {
        "context": {"trace_id": "0xt", "span_id": f"0x{name}"},
        "parent_id": f"0x{parent}",
        "start_time": START,
        "attributes": ATTRIBUTES,
    },
    "Jaeger": lambda name, parent: {
        "traceID": "t",
        "spanID": name,
        "operationName": "chat",
        "references": [{"spanID": parent}],
        "startTime": 1778090407000000,
        "tags": [{"key": key, "value": str(value)} for key, value in ATTRIBUTES.items()],
    },
    "a table": lambda name, parent: {
        "context.trace_id": "t",
        "context.span_id": name,
        "parent_id": parent,
        "start_time": START,
        "attributes.openinference.span.kind": "LLM",
        "attributes.output.value": json.dumps(completion()),
    },
    "unknown names": lambda name, parent: {
        "trace_id": "t",
        "span_id": name,
        "parent_span_id": parent,
        "start_time": START,
        "attributes": {"tool.spanOutputs": json.dumps(completion())},
    },
    "Langfuse": lambda name, parent: {
        "id": name,
        "traceId": "t",
        "parentObservationId": parent,
        "type": "GENERATION",
        "startTime": START,
        "output": completion(),
    },
    "LangSmith": lambda name, parent: {
        "id": name,
        "trace_id": "t",
        "parent_run_id": parent,
        "run_type": "llm",
        "start_time": START,
        "outputs": completion(),
    },
}


@pytest.mark.parametrize("name", SPANS)
def test_the_innermost_spans_are_the_calls_and_the_trace_links_them(log, name):
    spans = [SPANS[name](*ids) for ids in (("1", "0"), ("2", "1"), ("3", "1"))]
    calls = log.calls([{"export": spans}], request_key="trace_id")
    assert calls.select("request_id", "finish_reason").rows() == [("t", "stop")] * 2
    assert set(calls["started_at"].dt.to_string("%FT%TZ")) == {START}


def test_a_failed_span_is_a_failed_call(log):
    failed = {"status": {"status_code": "ERROR", "description": "Timed out"}}
    span = SPANS["console"]("1", "0") | failed | {"attributes": {"gen_ai.request.model": "m"}}
    assert log.calls([span])["error"].to_list() == ["Timed out"]


def test_a_row_that_only_carries_a_spans_id_is_read_as_it_is(log):
    ids = {"trace_id": "t", "span_id": "s", "start_time": START, "attributes": {"feature": "a"}}
    assert log.calls([FLAT | ids, FLAT | ids]).height == 2


def count(total):
    usage = {"input_tokens": 10, "output_tokens": 2}
    info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": usage}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}


def session(parent):
    return {"type": "session_meta", "payload": {"id": "s", "forked_from_id": parent}}


@pytest.mark.parametrize(
    ("parent", "seconds", "lines"),
    [
        pytest.param("p-1", [30.001, 30.002, 30.002, 37, 37.5], [6, 7], id="copied with new times"),
        pytest.param("p-1", [30.6, 31.2, 31.8, 37, 45], [6, 7], id="copied slowly"),
        pytest.param("p-1", [2, 9, 20, 37, 45], [6, 7], id="copied with their own times"),
        pytest.param("p-1", [33, 33.5, 35, 37, 45], [3, 4, 5, 6, 7], id="nothing copied"),
        pytest.param(None, [30.001, 30.002, 30.002, 37, 45], [3, 4, 5, 6, 7], id="no fork"),
    ],
)
def test_the_counts_that_a_fork_copied_are_no_calls(log, parent, seconds, lines):
    rows = [(30, session(parent)), (1, session(parent))]
    rows += [(second, count(12 * number)) for number, second in enumerate(seconds, 1)]
    calls = log.calls([{"timestamp": f"2026-03-01T10:00:{s:06.3f}Z"} | row for s, row in rows])
    assert calls["line"].to_list() == lines


def test_a_rollouts_repeated_count_is_one_call_of_its_turns_model(log):
    first, second = ({"type": "turn_context", "payload": {"model": m}} for m in ("a-1", "b-1"))
    calls = log.calls([first, count(12), count(12), second, count(24)])
    assert calls.select("model", "input_tokens").rows() == [("a-1", 10), ("b-1", 10)]


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
@pytest.mark.parametrize(
    "counted",
    [
        lambda n: {"source": "a", "models_usage": {"prompt_tokens": n, "completion_tokens": 20}},
        lambda n: {"model": "gpt-4o", "tokens": {"input": n, "output": 20}},
    ],
    ids=["AutoGen", "flat"],
)
def test_a_responses_counts_in_another_item_are_no_further_call(log, counted, count):
    def inputs(row):
        return log.calls([row] * count)["input_tokens"].to_list()

    assert inputs({"events": [completion(), counted(100)]}) == [100] * count
    assert inputs({"events": [counted(100)], "raw": [completion()]}) == [100] * count
    assert inputs({"events": [completion(), counted(101)]}) == [100, 101] * count
    assert inputs({"events": [completion(), counted(100), counted(100)]}) == [100, 100] * count

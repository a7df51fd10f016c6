"""Gateways and frameworks that keep a call in a row of their own, with or without its response."""

import json

import pytest

from tests.calls.helpers import completion, outcomes


@pytest.fixture(params=[1, 9], ids=["alone", "in bulk"])
def count(request):
    return request.param


def test_an_ai_sdk_step_is_one_call_however_often_it_has_its_answer(log, count):
    usage = {"inputTokens": {"total": 100, "cacheRead": 60}, "outputTokens": {"total": 20}}
    end = {"finishReason": {"unified": "length", "raw": "length"}, "usage": usage}
    step = {"run_id": "r", "step_number": 1, "model_id": "gpt-4o", "raw_request": None}
    step |= dict.fromkeys(("output", "usage", "error", "raw_response", "raw_chunks"))
    answered = step | {"output": json.dumps(end), "usage": json.dumps(usage)}
    rows = [
        answered | {"raw_response": json.dumps([{"type": "finish"} | end])},
        answered | {"raw_response": json.dumps(completion("length"))},
        step | {"error": "Slow down"},
    ]
    calls = log.calls(rows * count)
    assert (
        outcomes(calls) == ([("length", 100, 20, False)] * 2 + [(None, None, None, True)]) * count
    )
    assert calls["cached_tokens"][0] == 60


def test_an_ai_sdk_span_with_only_its_own_attributes(log):
    said = {"ai.model.id": "m", "ai.response.finishReason": "length"}
    said |= {"ai.usage.promptTokens": 100, "ai.usage.outputTokens": 20}
    rows = [
        {"span_id": name, "start_time": 1780000000, "attributes": said | {"ai.operationId": name}}
        for name in ("ai.generateText", "ai.generateText.doGenerate")
    ]
    assert outcomes(log.calls(rows)) == [("length", 100, 20, False)]


def test_of_weaves_ops_only_those_of_a_model_are_calls(log, count):
    def op(name, **more):
        call = {"op_name": f"weave:///team/app/op/{name}:v1", "output": None, "exception": None}
        return call | {"inputs": {"model": "gpt-4o", "max_tokens": 50}} | more

    summary = {"usage": {"gpt-4o": {"requests": 1, "prompt_tokens": 100, "completion_tokens": 20}}}
    rows = [
        op("agent", output="Eight.", summary=summary),
        op("openai.chat.completions.create", output=completion(), summary=summary),
        op("look_up", exception="No such order"),
        op("anthropic.AsyncMessages.create", exception="Overloaded"),
    ]
    calls = log.calls(rows * count)
    assert outcomes(calls) == [("stop", 100, 20, False), (None, None, None, True)] * count
    assert calls["model", "max_tokens"].unique().rows() == [("gpt-4o", 50)]


def test_portkeys_export_with_and_without_bodies(log, count):
    row = {"ai_model": "gpt-4o", "req_units": 100, "res_units": 20, "cost": 50}
    of_gemini = {"candidates": [{"content": {"parts": [{"text": "8"}]}, "finishReason": "STOP"}]}
    rows = [
        row,
        row | {"response": completion()},
        row | {"response": of_gemini},
        row | {"ai_model": "text-embedding-3-small"},
        row | {"response_status_code": 429, "req_units": 0, "res_units": 0},
    ]
    calls = log.calls(rows * count)
    answered = [(reason, 100, 20, False) for reason in (None, "stop", "STOP")]
    assert outcomes(calls) == [*answered, (None, None, None, True)] * count
    assert calls["cost_usd"].unique().to_list() == [0.5]


@pytest.mark.parametrize("route", ["/chat", "/any"])
def test_kongs_log(log, route, count):
    def logged(model, **more):
        meta = {"request_model": model, "provider_name": "openai"}
        plugin = {"usage": {"prompt_token": 100, "completion_token": 20}, "meta": meta} | more
        response = {"status": 200, "headers": {}}
        return {"request": {"uri": route}, "response": response, "ai": {"proxy": plugin}}

    rows = [logged("gpt-4o"), logged("gpt-4o", payload={"response": json.dumps(completion())})]
    expected = [(None, 100, 20, False), ("stop", 100, 20, False)]
    assert outcomes(log.calls(rows * count)) == expected * count


def test_an_ai_sdk_result_in_a_flat_row(log, count):
    usage = {
        "inputTokens": {"total": 100, "cacheRead": 60, "cacheWrite": 10},
        "outputTokens": {"total": 20, "reasoning": 5},
    }
    row = {"model": "claude-sonnet-4-5", "finishReason": {"unified": "tool-calls"}, "usage": usage}
    rows = [row | {"duration_sec": 1.5}] * count
    calls = log.calls(rows)
    assert outcomes(calls) == [("tool-calls", 100, 20, False)] * count
    assert calls["cached_tokens", "reasoning_tokens", "duration_ms"].row(0) == (60, 5, 1500)
    assert not len(log.findings(rows))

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

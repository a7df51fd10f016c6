"""What tools write around a call, cut down to the keys that matter."""

import json

import pytest

from tests.calls.helpers import completion, outcomes

USAGE = {"input_tokens": 100, "output_tokens": 20}
ANSWERED, NO_REASON = ("stop", 100, 20, False), (None, 100, 20, False)
OUTPUT = {"choices": [{"message": {}, "stop_reason": "stop"}], "usage": USAGE}
SAMPLE = {"epoch": 1, "target": "8", "model_usage": {}, "output": OUTPUT, "error": "It failed"}
MODEL_EVENT = {"event": "model", "output": OUTPUT, "call": {"response": completion()}}
STATE_EVENT = {"event": "state", "changes": [{"value": OUTPUT["choices"][0]}]}
EVAL = {"eval": {"task_id": "t", "model_args": {"outputs": [completion()]}}, "plan": {}}
INVOCATION = {"schemaType": "ModelInvocationLog", "output": {"outputTokenCount": 20}}
API_ERROR = {"content": [{"text": "API Error: 529"}]}


def span(status="OK", **attributes):
    row = {"trace_id": "t", "span_id": "s", "start_time": 1780000000, "status": {"code": status}}
    return row | {"attributes": {key.replace("__", "."): v for key, v in attributes.items()}}


ROWS = {
    "Inspect's log": (
        [EVAL | {"samples": [SAMPLE | {"events": [MODEL_EVENT, STATE_EVENT]}]}],
        [ANSWERED],
    ),
    "Inspect's header, summary and cache": ([EVAL, SAMPLE, MODEL_EVENT | {"cache": "read"}], []),
    "LangChain around Responses": (
        [{"response_metadata": {"object": "response", "status": "stop"}, "usage_metadata": USAGE}],
        [ANSWERED],
    ),
    "LangChain's chunks": (
        [
            {"type": "AIMessageChunk", "id": "a", "response_metadata": {"finish_reason": "stop"}},
            {"type": "AIMessageChunk", "id": "a", "usage_metadata": USAGE},
        ],
        [ANSWERED],
    ),
    "pydantic-ai": (
        [[{"kind": "response", "parts": [], "model_name": "m", "usage": USAGE}]],
        [NO_REASON],
    ),
    "Gemini CLI": (
        [{"messages": [{"type": "gemini", "tokens": {"input": 100, "output": 5, "thoughts": 15}}]}],
        [NO_REASON],
    ),
    "Claude Code's own messages": (
        [
            {"type": "assistant", "uuid": "u", "message": {"model": "<synthetic>", "usage": USAGE}},
            {"type": "assistant", "isApiErrorMessage": True, "message": API_ERROR},
        ],
        [(None, None, None, True)],
    ),
    "Bedrock with a cache and no body": (
        [INVOCATION | {"input": {"inputTokenCount": 60, "cacheReadInputTokenCount": 40}}],
        [NO_REASON],
    ),
    "MLflow's failure": (
        [span("STATUS_CODE_ERROR", mlflow__spanType='"CHAT_MODEL"')],
        [(None, None, None, True)],
    ),
    "Langfuse's span": (
        [
            span(
                langfuse__observation__type="generation",
                langfuse__observation__usage_details=json.dumps(USAGE),
                langfuse__observation__metadata__finish_reason='"stop"',
            )
        ],
        [ANSWERED],
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_a_tools_rows(log, name):
    rows, expected = ROWS[name]
    assert outcomes(log.calls([{"level": "info"}, *rows])) == expected


def test_objects_with_nothing_between_them(log):
    text = json.dumps(completion()) + json.dumps(completion("length"))
    assert log.calls(text.encode(), "firehose")["finish_reason"].to_list() == ["stop", "length"]

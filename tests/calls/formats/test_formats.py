"""Each provider's own output, as loggers keep it."""

import json
from collections import Counter

import pytest

from substrate_pipeline.calls.checks import contract_findings
from tests.calls.helpers import FLAT, SAMPLES, completion, outcomes

FAILED = (None, None, None, True)


def answered(*reasons):
    return [(reason, 1000, 20, False) for reason in reasons]


EXPECTED = {
    "anthropic": ("anthropic", answered("end_turn", "tool_use")),
    "anthropic_batch": ("anthropic", [*answered("end_turn"), FAILED, FAILED, FAILED]),
    "anthropic_events": ("anthropic", answered("max_tokens")),
    "bedrock": ("bedrock", answered("end_turn")),
    "bedrock_events": ("bedrock", answered("guardrail_intervened")),
    "cohere_events": ("cohere", answered("MAX_TOKENS")),
    "cohere_v1": ("cohere", answered("ERROR_LIMIT")),
    "cohere_v2": ("cohere", answered("COMPLETE")),
    "gemini_camel": ("gemini", [*answered("STOP"), FAILED]),
    "gemini_snake": ("gemini", [*answered("STOP"), FAILED]),
    "litellm_native": ("gemini", answered("MALFORMED_FUNCTION_CALL")),
    "mistral": ("mistral", answered("model_length")),
    "mistral_events": ("mistral", answered("stop")),
    "ollama_chat": ("ollama", answered("length")),
    "ollama_generate": ("ollama", answered("stop")),
    "openai_batch": ("openai", [*answered("stop"), FAILED, FAILED]),
    "openai_chunks": ("openai", answered("stop")),
    "responses": (
        "openai_responses",
        [*answered("completed", "max_output_tokens"), ("failed", None, None, True)],
    ),
    "responses_events": ("openai_responses", [*answered("completed"), FAILED]),
    "vllm": ("vllm", answered("abort")),
}
OTHER_EVENTS = [
    {"level": "info", "msg": "model loaded", "model": "phi-4"},
    {"ts": 1780000000, "message": "health check", "error": None},
    {"event": "retry_scheduled", "model": "phi-4", "request_id": "r", "attempt": 2},
    {"levelname": "ERROR", "error": "the database is down"},
    {"type": "error", "error": {"type": "DatabaseError"}},
    {"model": "phi-4", "max_tokens": 512, "messages": [{"role": "user", "content": "Hi"}]},
    {"object": "list", "model": "embed-3", "data": [{"index": 0}], "usage": {"prompt_tokens": 5}},
    {"id": "", "object": "", "choices": [], "usage": None, "prompt_filter_results": [{}]},
    {"call_type": "aimage_generation", "startTime": 1780000000, "model": "dall-e-3"},
]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


HABITS = {
    "as dumped": lambda row: [row],
    "exclude_none": lambda row: [without_nulls(row)],
    "under response": lambda row: [{"ts": "2026-05-28T20:26:40Z", "response": row}],
    "under message": lambda row: [{"level": "info", "type": "assistant", "message": row}],
    "under two keys": lambda row: [{"model": "fast", "payload": {"result": row}}],
    "in a pair": lambda row: [{"request": {"model": "fast", "max_tokens": 64}, "response": row}],
    "as a string": lambda row: [{"model": "fast", "raw_response": json.dumps(row, indent=1)}],
    "among other events": lambda row: [*OTHER_EVENTS, row],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_is_held_to_its_own_contract(log, name):
    contract, expected = EXPECTED[name]
    calls = log.calls(SAMPLES[name])
    assert outcomes(calls) == expected
    assert set(calls["contract"]) == {contract}


@pytest.mark.parametrize("habit", HABITS)
def test_all_samples_in_one_file_raise_nothing(log, habit):
    rows = [kept for rows in SAMPLES.values() for row in rows for kept in HABITS[habit](row)]
    checked = log.checked(rows)
    assert outcomes(checked) == [call for name in SAMPLES for call in EXPECTED[name][1]]
    assert contract_findings(checked)["message"].to_list() == []


def test_a_stream_kept_as_a_list_is_one_call(log):
    names = ["anthropic_events", "bedrock_events", "cohere_events", "ollama_chat", "openai_chunks"]
    calls = log.calls([{"model": "fast", "chunks": SAMPLES[name]} for name in names])
    assert outcomes(calls) == [call for name in names for call in EXPECTED[name][1]]


@pytest.mark.parametrize("key", ["events", "responses", "data", "records"])
def test_a_list_of_whole_calls_is_several(log, key):
    assert log.calls([{key: [FLAT, FLAT, completion()]}]).height == 3


def test_other_events_are_counted_and_are_not_calls(log):
    assert log.read(OTHER_EVENTS)[1].lines == Counter(not_a_call=len(OTHER_EVENTS))


USAGE = {"prompt_tokens": 100, "completion_tokens": 20}
GEMINI_USAGE = {"prompt_token_count": 100, "candidates_token_count": 20}
ROWS = {
    "camel case": {"finishReason": "stop", "promptTokens": 100, "completionTokens": 20},
    "title case": {"Finish Reason": "stop", "Input Tokens": 100, "Output Tokens": 20},
    "upper case": {"STOP_REASON": "stop", "TOKENS_IN": "100", "TOKENS_OUT": 20.0},
    "dotted": {"finish_reason": "stop"} | {f"usage.{key}": n for key, n in USAGE.items()},
    "a blob too": {"finish_reason": "stop", **USAGE, "raw": completion()},
    "a blob with no reason": {
        "finish_reason": "stop",
        **USAGE,
        "raw": {"choices": [{"message": 1}]},
    },
    "the reason apart": {"model": "m", "usage": USAGE, "response": {"finish_reason": "stop"}},
    "the reason in a string": {"model": "m", **USAGE, "raw": json.dumps(completion())},
    "an answer in JSON": {"finish_reason": "stop", **USAGE, "response": '{"error": "none found"}'},
    "content blocks": {
        "finish_reason": "stop",
        **USAGE,
        "response": [{"text": "a"}, {"text": "b"}],
    },
    "a done column": {"model": "m", "done": True, "finish_reason": "stop", **USAGE},
    "a batches column": {"batches": [{"size": 2}], "finish_reason": "stop", **USAGE},
    "a results column": {"results": [{"rank": 1}, {"rank": 2}], "finish_reason": "stop", **USAGE},
    "no error, in words": {"error": "none", "finish_reason": " stop ", **USAGE},
    "short names": {"finish_reason": "stop", "tokenUsage": {"prompt": 100, "completion": 20}},
    "a cache apart": {
        "finish_reason": "stop",
        "tokens": {"input": 3, "output": 20, "cache": {"read": 90, "write": 7}},
    },
    "cache columns": {
        "finish_reason": "stop",
        "input_tokens": 3,
        "output_tokens": 20,
        "cache_read": 90,
        "cache_create": 7,
    },
    "counts in a string": {"finish_reason": "stop", "usage": json.dumps(USAGE)},
    "a task that failed": {"success": False, "finish_reason": "stop", **USAGE},
    "LangChain": {"response_metadata": {"finish_reason": "stop", "token_usage": USAGE}},
}


@pytest.mark.parametrize("name", ROWS)
def test_a_flat_row(log, name):
    assert outcomes(log.calls([ROWS[name]])) == [("stop", 100, 20, False)]


@pytest.mark.parametrize(
    "reason", ["FinishReason.STOP", "<FinishReason.STOP: 'STOP'>", "<FinishReason.STOP: 1>", 1]
)
def test_an_enum_is_read_as_its_value(log, reason):
    row = {"candidates": [{"finish_reason": reason}], "usage_metadata": GEMINI_USAGE}
    assert outcomes(log.calls([row])) == [("STOP", 100, 20, False)]


@pytest.mark.parametrize(
    "row",
    [
        {"model": "m", "error": "timeout", "prompt_tokens": 0, "completion_tokens": 0},
        {"request": {"model": "m", "messages": []}, "response": None, "error": {"message": "no"}},
        {"request": {"model": "m"}, "response": {"status_code": 429}},
        {"model": "m", "success": "False", "input_tokens": 0, "output_tokens": 0},
        {"level": "error", "call": {"model": "m", "error": "timeout"}},
        {"response": {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow"}}},
    ],
)
def test_a_failed_call_has_no_usage(log, row):
    assert outcomes(log.calls([row])) == [FAILED]


@pytest.mark.parametrize("row", [{"success": False}, {"success": False, **USAGE}])
def test_no_success_is_no_failed_call_unless_its_output_is_zero(log, row):
    assert log.calls([{"model": "gpt-4o"} | row])["error"].to_list() == [None]


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
@pytest.mark.parametrize(
    ("row", "adds_up"),
    [
        ({"cache_read": False, "cache_write": True, "total_tokens": 120}, True),
        ({"model": "claude-haiku-4-5", "cache_read": 5000, "total_tokens": 120}, True),
        ({"model": "claude-haiku-4-5", "cache_read": 5000, "total_tokens": 121}, False),
        ({"model": "gpt-4o", "cache_read": 5000, "total_tokens": 120}, False),
    ],
)
def test_a_loggers_own_way_with_the_cache(log, row, adds_up, count):
    calls = log.calls([{"finish_reason": "stop", **USAGE} | row] * count)
    assert calls["usage_problem"].is_null().to_list() == [adds_up] * count


@pytest.mark.parametrize(
    "row",
    [
        {"model": "gpt-4o", "total_cost_usd": 0.5, "timestamp_iso": "2026-05-28T20:26:40Z"},
        {"model": "gpt-4o", "cost_usd": 0.5, "total_cost_usd": 9, "ts_ms": 1780000000000},
        completion(created=1780000000, usage={"cost": {"total_cost": 0.5}}),
    ],
)
def test_a_cost_and_a_time_under_other_names(log, row):
    [(cost, at)] = log.calls([row])["cost_usd", "started_at"].rows()
    assert (cost, at.timestamp()) == (0.5, 1780000000)


@pytest.mark.parametrize(
    ("request_", "budget"),
    [
        ({"max_completion_tokens": 64, "max_tokens": 8}, 64),
        ({"body": {"max_tokens": 64}}, 64),
        ({"inferenceConfig": {"maxTokens": 64}}, 64),
        ({"generationConfig": {"maxOutputTokens": 64}}, 64),
        ({"config": {"max_output_tokens": 64}}, 64),
        ({"options": {"num_predict": 64}}, 64),
        ({"max_gen_len": 64}, 64),
        ({"textGenerationConfig": {"maxTokenCount": 64}}, 64),
        ({"options": {"num_predict": -1}}, None),
        ({"reasoning": {"max_tokens": 8}}, None),
    ],
)
def test_the_budget_of_a_request(log, request_, budget):
    calls = log.calls([{"request": request_, "response": completion()}])
    assert calls.select("max_tokens", "field_problem").row(0) == (budget, None)


def test_a_tools_row_is_opened_only_where_its_response_belongs(log):
    row = {"call_type": "completion", "startTime": 1780000000, "model": "m"}
    failed = row | {"error_str": json.dumps(completion()), "response": None}
    rows = [failed, row | {"response": json.dumps(completion())}]
    assert outcomes(log.calls(rows * 3)) == [FAILED, ("stop", 100, 20, False)] * 3


def test_litellm_around_a_responses_object(log):
    row = {"call_type": "responses", "startTime": 1780000000, "response": SAMPLES["responses"][0]}
    assert outcomes(log.calls([row])) == answered("completed")


@pytest.mark.parametrize(
    ("row", "input_tokens"),
    [
        ({"stop_reason": "end_turn"}, 160),
        ({"cache_write_tokens": 0}, 160),
        ({"stop_reason": "end_turn", "total_tokens": 120}, 100),
        ({"stop_reason": "stop", "cache_write_tokens": 0}, 100),
        ({"stop_reason": "end_turn", "model": "kimi-k2"}, 100),
        ({"stop_reason": "end_turn", "input_tokens": None, "prompt_tokens": 100}, 100),
        ({}, 100),
    ],
)
def test_claudes_cache_is_added_where_the_row_has_anthropics_own_words(log, row, input_tokens):
    counts = {"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 60}
    calls = log.calls([{"model": "claude-haiku-4-5"} | counts | row])
    assert calls["input_tokens"].to_list() == [input_tokens]

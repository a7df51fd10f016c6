"""Failures that are logged in other ways than a row with an error, and their look-alikes."""

import json

import polars as pl
import pytest

from tests.calls.helpers import completion, outcomes

OF_OPENAI = {"error": {"message": "Try again", "type": "server_error", "param": None, "code": None}}


@pytest.fixture(params=[1, 9], ids=["alone", "in bulk"])
def count(request):
    return request.param


@pytest.mark.parametrize("event", [{}, {"level": "warning"}, {"message": "gave up"}])
@pytest.mark.parametrize("failure", [{"status": 429}, {"status_code": "429"}, {"status": 429.0}])
def test_a_model_with_a_failed_status_is_a_failed_call(log, event, failure, count):
    calls = log.calls([event | {"model": "m"} | failure] * count)
    assert calls["model", "status", "error_class"].rows() == [("m", 429, "rate_limit")] * count


def test_other_events_with_a_status_are_no_calls(log, count):
    events = [
        {"model": "gpt-4o", "status": status} for status in (200, 4, 4290, "error", None, 503)
    ]
    rows = [{"level": "info"} | event for event in (*events, {"path": "/", "status": 404})]
    assert log.calls(rows * count)["status"].to_list() == [503] * count


@pytest.mark.parametrize(
    "line",
    [
        'ERROR gave up {"model": "o3", "status": 503}',
        '{"level": "error", "extra": {"model": "o3", "status": 503}}',
        '{"level": "error", "message": "gave up {\\"model\\": \\"o3\\", \\"status\\": 503}"}',
    ],
)
def test_a_failed_status_is_found_wherever_a_call_is(log, line, count):
    lines = f"{line}\n{line.replace('503', '200')}\n" * count
    assert log.calls(lines.encode())["error_class"].to_list() == ["server"] * count


@pytest.mark.parametrize(
    ("prefix", "body", "is_call"),
    [
        ("failed:", OF_OPENAI, True),
        ('{"user": 7}', OF_OPENAI, True),
        ('{"model": "m", "status": 500}', OF_OPENAI, True),
        ("failed:", [{"error": {"message": "Try again", "status": "RESOURCE_EXHAUSTED"}}], True),
        ("OpenRouter said", {"error": {"code": 502, "message": "Try again"}}, True),
        ("payment:", {"error": OF_OPENAI["error"] | {"doc_url": "/codes"}}, False),
        ("storage:", {"error": {"code": 404, "message": "No file", "status": "NOT_FOUND"}}, False),
        ("shop.models.order", {"error": {"code": 404, "message": "No such order"}}, False),
        ("OpenAI's tool said", {"jsonrpc": "2.0", "error": {"message": "No file"}}, False),
        ("sheets.googleapis.com", {"error": {"message": "RESOURCE_EXHAUSTED"}}, False),
        ("payment:", {"error": {"type": "rate_limit_error", "message": "Slow down"}}, False),
        ("app.llm tool result", {"error": {"message": "No file"}}, False),
        ("POST /v1/embeddings", OF_OPENAI, False),
        ("OpenAI is up", {"error": None}, False),
    ],
)
def test_a_providers_error_after_a_loggers_prefix(log, prefix, body, is_call, count):
    line = f"2026-03-02 09:00:01 ERROR {prefix} {json.dumps(body)}\n"
    calls = log.calls(line.encode() * count, "app.log")
    assert calls.height == calls["error"].count() == calls["started_at"].count() == is_call * count


@pytest.mark.parametrize("failure", [{"status": 429}, {"error": "Slow down"}])
def test_failed_attempts_in_a_list_beside_the_answer(log, failure, count):
    row = {"attempts": [{"model": "m"} | failure, {"model": "m", "status": 200}]}
    calls = log.calls([row | {"response": completion()}] * count)
    assert outcomes(calls) == [(None, None, None, True), ("stop", 100, 20, False)] * count


@pytest.mark.parametrize("kind", ["ndjson", "csv"])
def test_a_batch_whose_objects_are_strings(log, kind, count):
    results = [
        {"response": {"status_code": 500, "body": OF_OPENAI}},
        {"response": {"status_code": 500, "body": json.dumps(OF_OPENAI)}},
        {"error": {"code": "batch_expired", "message": "Too late"}},
        {"response": {"status_code": 200, "body": completion()}},
        {"response": {"error": "An answer in JSON"}},
    ]
    rows = [
        {"id": f"b{n}", "custom_id": f"r{n}"} | {key: json.dumps(v) for key, v in result.items()}
        for n, result in enumerate(results * count)
    ]
    calls = log.calls(getattr(pl.DataFrame(rows), f"write_{kind}")().encode(), f"batch.{kind}")
    assert calls["error"].is_not_null().to_list() == [True, True, True, False, False] * count
    assert calls["error", "status"][:2].rows() == [("Try again", 500)] * 2
    assert outcomes(calls)[3] == ("stop", 100, 20, False)


CHAT = "http://127.0.0.1/v1/chat/completions"
REQUESTS = [
    {"url": CHAT, "model": "m"},
    {"url": CHAT, "body": {"model": "m"}},
    {"url": CHAT, "body": '{"model": "m"}'},
    {"uri": CHAT, "body": {"string": '{"model": "m"}'}},
    {"url": "http://127.0.0.1/v1beta/models/m:generateContent"},
]


@pytest.mark.parametrize("request_", REQUESTS)
@pytest.mark.parametrize("status", [502, {"code": 502}])
def test_a_failed_exchange_with_no_headers(log, request_, status, count):
    responses = [{"status": status, "body": body} for body in (OF_OPENAI, "<html>", None)]
    responses.append({"status": 200, "body": completion()})
    rows = [{"time": 1780000000, "request": request_, "response": each} for each in responses]
    calls = log.calls(rows * count)
    assert calls["error_class"].to_list() == ["server", "server", "server", None] * count
    assert calls.drop_nulls("error")["model", "status"].unique().rows() == [("m", 502)]
    assert calls["started_at"].null_count() == 0


def test_an_access_log_has_only_the_failures_of_a_model(log, count):
    seen = [(CHAT, 200), ("/login", 500), (CHAT, 429), ("/v1/messages/count_tokens", 400)]
    seen += [(url, 500) for url in ("/api/chat", "/reports/generate", "/surveys/3/responses")]
    rows = [{"request": {"url": url}, "response": {"status": status}} for url, status in seen]
    assert log.calls(rows * count)["status"].to_list() == [429] * count


@pytest.mark.parametrize(
    ("event", "is_call"),
    [
        ({"model": "Corolla", "status": 404}, False),
        ({"device": {"model": "Pixel 8", "status": 500}}, False),
        ({"model": "gpt-4o", "method": "GET", "status": 404}, False),
        ({"model": "gpt-4o", "method": "POST", "status": 404}, True),
        ({"model": "fast", "provider": "openai", "status": 500}, True),
        ({"model": "fast", "attempt": 2, "status": 500}, True),
    ],
)
def test_a_failed_status_needs_a_sign_of_a_language_model(log, event, is_call, count):
    assert log.calls([{"level": "warning"} | event] * count).height == is_call * count

import json

import pytest

from substrate_pipeline.calls.error_text import cleaned
from tests.support.logs import append
from tests.support.steps import read_logs

LITELLM_POLICY = "litellm.BadRequestError: litellm.ContentPolicyViolationError: blocked"
FRAMES = "Traceback (most recent call last):\n" + '  File "timeout.py", line 9\n    retry()\n' * 30
CHAINED = "The above exception was the direct cause of the following exception:"


def test_each_failure_gets_its_status_and_class(tmp_path):
    cases = [
        ({"error": "Error code: 429 - slow down"}, 429, "rate_limit"),
        ({"error": "ThrottlingException"}, None, "rate_limit"),
        ({"error": "ReadTimeout: timed out after 500 ms"}, None, "timeout"),
        ({"error": "gone", "status_code": "504"}, 504, "timeout"),
        ({"error": "Overloaded", "status": 529}, 529, "server"),
        ({"error": "upstream timeout", "status": 500.0}, 500, "server"),
        ({"error": "Connection reset by peer"}, None, "connection"),
        ({"error": "HTTP 401: no"}, 401, "auth"),
        ({"error": "no such thing", "status": 404}, 404, "not_found"),
        ({"error": "timeout must be a number", "status": 400}, 400, "bad_request"),
        ({"error": "prompt is too long: 503 tokens", "status": 400}, 400, "context_window"),
        ({"error": {"message": "no", "code": "context_length_exceeded"}}, None, "context_window"),
        ({"error": "stopped by the content filter", "status": 400}, 400, "content_policy"),
        ({"error": "row 404 of 500 is odd"}, None, "other"),
        ({"error": LITELLM_POLICY}, 400, "content_policy"),
        ({"error": "litellm.BadRequestError: context length"}, 400, "bad_request"),
        ({"error": "litellm.APIConnectionError: x", "status": 500}, None, "connection"),
        ({"error": "litellm.APIError: too large", "status": 413}, 413, "other"),
        ({"error": "Oops", "error_class": "APIError", "status": 503}, None, "server"),
        ({"error": f"Try 2: {FRAMES}ResourceExhausted: slow down"}, None, "rate_limit"),
        ({"error": f"litellm.APIConnectionError: x\n{FRAMES}KeyError: 1"}, None, "connection"),
        ({"error": f"{FRAMES}Error code: 401\n\n{CHAINED}\n\n{FRAMES}KeyError: 1"}, 401, "auth"),
        ({"prompt_feedback": {"block_reason": "MODEL_ARMOR"}}, None, "content_policy"),
        ({"finish_reason": "stop", "status": 200}, 200, None),
    ]
    rows = (json.dumps({"model": "m", "finish_reason": None} | row) + "\n" for row, *_ in cases)
    append(tmp_path / "a.jsonl", *rows)
    calls = read_logs([tmp_path / "a.jsonl"]).calls.sort("line")
    found = zip(cases, calls["status", "error_class"].rows(), strict=True)
    assert [(row, *classed) for (row, *_), classed in found] == cases


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
@pytest.mark.parametrize(
    ("error", "kept"),
    [(f"{FRAMES}KeyError: id\n  in body", "KeyError: id in body"), (FRAMES, cleaned(FRAMES))],
)
def test_of_a_traceback_the_exception_is_kept(log, count, error, kept):
    calls = log.calls([{"model": "m", "error": error, "output_tokens": 0}] * count)
    assert calls["error"].to_list() == [kept] * count


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
def test_a_traceback_beside_the_error_helps_to_class_it(log, count):
    row = {"model": "m", "error": "It failed", "error_type": f"{FRAMES}RateLimitError: slow down"}
    assert log.calls([row] * count)["error_class"].to_list() == ["rate_limit"] * count

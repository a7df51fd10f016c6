"""Failures that are logged in other ways than a row with an error, and their look-alikes."""

import pytest


@pytest.fixture(params=[1, 9], ids=["alone", "in bulk"])
def count(request):
    return request.param


@pytest.mark.parametrize("event", [{}, {"level": "warning"}, {"message": "gave up"}])
@pytest.mark.parametrize("failure", [{"status": 429}, {"status_code": "429"}, {"status": 429.0}])
def test_a_model_with_a_failed_status_is_a_failed_call(log, event, failure, count):
    calls = log.calls([event | {"model": "m"} | failure] * count)
    assert calls["model", "status", "error_class"].rows() == [("m", 429, "rate_limit")] * count


def test_other_events_with_a_status_are_no_calls(log, count):
    events = [{"model": "m", "status": status} for status in (200, 4, 4290, "error", None, 503)]
    rows = [{"level": "info"} | event for event in (*events, {"path": "/", "status": 404})]
    assert log.calls(rows * count)["status"].to_list() == [503] * count


@pytest.mark.parametrize(
    "line",
    [
        'ERROR gave up {"model": "m", "status": 503}',
        '{"level": "error", "extra": {"model": "m", "status": 503}}',
        '{"level": "error", "message": "gave up {\\"model\\": \\"m\\", \\"status\\": 503}"}',
    ],
)
def test_a_failed_status_is_found_wherever_a_call_is(log, line, count):
    lines = f"{line}\n{line.replace('503', '200')}\n" * count
    assert log.calls(lines.encode())["error_class"].to_list() == ["server"] * count

"""An export of one table of events, in which every row has a call's columns."""

import polars as pl
import pytest

from tests.calls.helpers import outcomes

EMPTY = dict.fromkeys(["event_type", "model", "finish_reason", "tokens_in", "tokens_out", "error"])
EMPTY |= dict.fromkeys(["status", "success", "requested_model", "cached_tokens", "tool_name"])
CALL = {"event_type": "llm_call", "model": "m", "finish_reason": "stop"}
CALL |= {"tokens_in": 100, "tokens_out": 20}
OTHER_EVENTS = [
    {"event_type": "page_view", "status": "200"},
    {"event_type": "page_view", "status": "500"},
    {"event_type": "session_end"},
    {"event_type": "session_end", "error": "no"},
    {"event_type": "user_message", "tokens_in": 0, "tokens_out": 0},
    {"event_type": "tool_call", "model": "m"},
    {"event_type": "PostToolUse", "model": "m"},
    {"event_type": "tool.failed", "error": "No such file"},
    {"event_type": "tool_call", "model": "m", "tool_name": "Read", "error": "No such file"},
    {"event_type": "MCPToolCall", "tokens_in": 0.0, "tokens_out": 0.0},
    {"event_type": "run_started", "model": "m", "status": "200"},
]
CALLS = [
    {"event_type": "llm_call"},
    {"event_type": "tooltip", "model": "m"},
    {"event_type": "user_query", "error": "Timed out"},
    {"event_type": "user_query", "success": False},
    {"event_type": "tool_selection", "model": "m", "status": "429"},
    {"event_type": "tool_selection", "requested_model": "m", "error": "Timed out"},
    {"event_type": "tool_loop", "cached_tokens": 900},
    {"event_type": "tool_call", "model": "m", "error": "Timed out"},
    {"event_type": "tool_call", "tokens_out": 20},
    {"event_type": "tool_call", "tool_name": "Read", "tokens_out": 20},
    {"event_type": "llm_call", "model": "m", "tool_name": "Read", "error": "Timed out"},
    {"event_type": "tool_call", "finish_reason": "tool_calls"},
    {"event_type": "llm_tool_choice", "model": "m"},
    {},
]


def table(log, rows, kind):
    rows = [EMPTY | row | {"ts": 1780000000 + number} for number, row in enumerate(rows)]
    if kind == "jsonl":
        return log.read(rows)
    path = log.write(b"", f"app.{kind}")
    getattr(pl.DataFrame(rows, infer_schema_length=None), f"write_{kind}")(path)
    return log.read(path.read_bytes(), path.name)


@pytest.fixture(params=["jsonl", "csv", "parquet", "json"])
def kind(request):
    return request.param


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
def test_other_events_are_no_calls(log, kind, count):
    calls, _ = table(log, [CALL, *OTHER_EVENTS] * count, kind)
    assert outcomes(calls) == [("stop", 100, 20, False)] * count


@pytest.mark.parametrize("count", [1, 9], ids=["alone", "in bulk"])
def test_a_call_that_was_cut_or_failed_is_kept(log, kind, count):
    calls, _ = table(log, [CALL, *CALLS] * count, kind)
    assert len(calls) == (1 + len(CALLS)) * count


def test_a_table_that_names_the_model_used(log):
    row = {"event_type": "model_call", "model_used": "m", "input_tokens": 100}
    assert log.calls([row])["model"].to_list() == ["m"]


def test_calls_inside_another_event_are_kept(log):
    attempts = [{"model": "m", "error": "429"}, {"model": "n", "error": "503"}]
    calls = log.calls([EMPTY | {"event_type": "run_end", "attempts": attempts}])
    assert calls["model"].to_list() == ["m", "n"]


def test_a_logger_that_stops_filling_its_rows_is_found(log):
    rows = [EMPTY | CALL | {"event_type": "summarise"}, EMPTY | {"event_type": "summarise"}]
    assert log.findings(rows)["rule"].to_list() == ["missing_finish_reason"]


def test_other_events_at_the_end_are_no_changed_logger(log, substrate):
    path = log.write([EMPTY | row for row in [CALL] * 3 + OTHER_EVENTS * 10])
    assert "0 errors, 0 warnings" in substrate("verify", path).stdout


def test_a_log_of_only_other_events_is_refused(log, substrate):
    ran = substrate("verify", log.write([EMPTY | row for row in OTHER_EVENTS[2:]]))
    assert ran.returncode == 2
    assert "its events have no finish reason and no count" in " ".join(ran.stderr.split())

"""Rows with one id are one call only if nothing contradicts that."""

import zlib
from datetime import timedelta
from types import SimpleNamespace

import pytest

from substrate_pipeline.logs.files import json_lines
from substrate_pipeline.logs.fragments import making
from tests.calls.helpers import FLAT, SAMPLES, as_lines, completion, outcomes
from tests.calls.nights import stored_after
from tests.support.logs import NOON, after, append, call, log_project, table
from tests.support.steps import read_logs, run_steps

LONG = "chatcmpl-9f8e7d6c5b4a39281706"
FAILED = {"finish_reason": None, "error": "500"}
SOON = {"ts": after(seconds=1).isoformat()}


def test_two_rows_with_one_id(log):
    cases = [
        (LONG, {}, {}, 1),
        (LONG, {}, SOON, 1),
        ("chatcmpl-7", {}, {}, 1),
        ("chatcmpl-7", {}, SOON, 2),
        (LONG, {"finish_reason": "in_progress", "completion_tokens": 1}, SOON, 1),
        (LONG, {}, {"finish_reason": "length"}, 2),
        (LONG, {}, {"completion_tokens": 6}, 2),
        (LONG, {}, {"request_id": "other"}, 2),
        (LONG, {}, {"attempt": 2}, 2),
        (LONG, {}, {"ts": after(hours=2).isoformat()}, 2),
        (LONG, {}, {"ts": after(days=3).isoformat()}, 2),
        (LONG, FAILED, FAILED | SOON, 2),
        (LONG, FAILED, SOON, 2),
        (LONG, {"finish_reason": None}, {"finish_reason": None, "prompt_tokens": 11}, 2),
    ]
    lines = (
        call("r", response_id=f"{call_id}{number}", model=str(number), **fields)
        for number, (call_id, *rows, _) in enumerate(cases)
        for fields in rows
    )
    models = log.calls("".join(lines).encode())["model"].to_list()
    assert [(*case[:-1], models.count(str(n))) for n, case in enumerate(cases)] == cases


def test_thousands_of_calls_on_a_few_ids_over_several_nights(tmp_path):
    lines = [
        call(n, NOON + timedelta(minutes=n), response_id=f"chatcmpl-{n % 99}") for n in range(3000)
    ]
    log = tmp_path / "logs" / "app.jsonl"
    for night, piece in enumerate((lines[:1700], lines[1700:], [])):
        append(log, *piece)
        if not piece:
            log.with_name("copy.jsonl").write_text(log.read_text())
        stored = stored_after(tmp_path, night)
    assert stored["call_key"].n_unique() == stored["request_id"].n_unique() == stored.height == 3000


def test_a_call_of_two_rows_is_still_one_when_its_log_is_read_again(tmp_path):
    began = call("r", response_id="7", finish_reason="in_progress")
    text = began + call("r", response_id="7", **FAILED | SOON)
    for name in ("app.jsonl", "copy.jsonl"):
        append(tmp_path / "logs" / name, text)
        assert stored_after(tmp_path, 0).height == 1


TWIN, X, Y = call("twin"), call("x"), call("y")


@pytest.mark.parametrize(
    ("one", "other", "calls"),
    [
        (TWIN + X, TWIN + X, 2),
        (TWIN, TWIN + X, 2),
        (TWIN + X, TWIN + Y, 4),
        (X + TWIN, Y + TWIN, 4),
        (X + call("untimed", None), Y + call("untimed", None), 4),
    ],
    ids=["a copy", "its start", "the same first line", "replicas", "no time"],
)
def test_identical_lines_in_two_logs(tmp_path, one, other, calls):
    paths = [tmp_path / "logs" / name for name in ("a.jsonl", "b.jsonl")]
    for night, (path, text) in enumerate(zip(paths, (one, other), strict=True)):
        append(path, text)
        stored = stored_after(tmp_path, night).height
    assert (stored, read_logs(paths).calls.height) == (calls, calls)
    paths[0].unlink()
    paths[1].write_text("\n" + other)
    assert stored_after(tmp_path, 2).height == calls


CHUNKS, ERROR = SAMPLES["openai_chunks"], {"error": {"message": "Gone"}}
START = SAMPLES["bedrock_events"][0]
WHOLE, BROKEN = ("stop", 1000, 20, False), (None, None, None, True)
MORE = CHUNKS[-1] | {"usage": {"prompt_tokens": 1000, "completion_tokens": 30}}
SECOND_ANSWER = CHUNKS[0] | {"choices": [{"index": 1, "delta": {}, "finish_reason": "length"}]}
STREAMS = {
    "an error ends its stream": ([CHUNKS[0], ERROR], [BROKEN]),
    "but not a finished one": ([*CHUNKS, ERROR], [WHOLE, BROKEN]),
    "nor another request's": (
        [CHUNKS[0], ERROR | {"request_id": "r"}],
        [(None, None, None, False), BROKEN],
    ),
    "a restart under one id": ([*CHUNKS, *CHUNKS[:-1], MORE], [WHOLE, ("stop", 1000, 30, False)]),
    "a restart with no id": (
        [START, *SAMPLES["bedrock_events"]],
        [(None, None, None, False), ("guardrail_intervened", 1000, 20, False)],
    ),
    "a second answer ends first": ([CHUNKS[0], SECOND_ANSWER, *CHUNKS[1:]], [WHOLE]),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_streams_rows_belong_to_the_right_call(log, name):
    rows, expected = STREAMS[name]
    assert outcomes(log.calls(rows)) == expected


def test_a_streams_error_that_comes_the_next_night(tmp_path, log):
    (tmp_path / "logs").mkdir()
    for rows in ([FLAT, CHUNKS[0]], [FLAT, CHUNKS[0], ERROR]):
        log.write(rows).replace(tmp_path / "logs" / "app.jsonl")
        stored = stored_after(tmp_path, 100)
    assert (stored.height, stored["error"].count()) == (2, 1)


TOOL = {"name": "f", "call_id": "c", "type": "function_call"}


@pytest.mark.parametrize(
    "rows",
    [
        [completion("tool_calls")],
        [{"object": "response", "status": "completed", "output": [TOOL]}],
        [
            {"candidates": [{"content": {"parts": [{"functionCall": TOOL}]}}]},
            {"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}]},
        ],
        [
            {
                "model": "m",
                "done_reason": "stop",
                "done": True,
                "message": {"tool_calls": [{"function": TOOL}]},
            }
        ],
    ],
)
def test_a_tool_call_means_the_same_in_every_format(log, rows):
    assert log.calls(rows)["finish"].to_list() == ["tool_call"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_calls_whose_hashes_collide_stay_apart(tmp_path, monkeypatch, has_ids):
    weak = SimpleNamespace(xxh3_64_intdigest=lambda data: zlib.crc32(data) % 16)
    monkeypatch.setattr(json_lines, "xxhash", weak)
    monkeypatch.setattr(making, "xxhash", weak)
    project = log_project(tmp_path)
    for night in range(3):
        for name in "ab":
            rows = (
                FLAT
                | {"ts": f"2026-05-0{1 + n % 2}T12:{night}{'ab'.index(name)}:{n:02}.5Z"}
                | ({"response_id": f"{name}-{night}-{n}"} if has_ids else {})
                for n in range(10)
            )
            with (tmp_path / "logs" / f"{name}.jsonl").open("ab") as file:
                file.write(as_lines(rows))
        run_steps(project)
        assert table(tmp_path / "store", "call_fixtures").height == 20 * (night + 1)

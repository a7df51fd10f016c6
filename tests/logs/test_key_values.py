"""Text logs in which each call is a line of `key=value` pairs."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

from substrate_pipeline.logs.files.key_values import prefix_and_pairs
from tests.calls.helpers import FLAT, completion, outcomes
from tests.support.logs import after, append, log_project, table
from tests.support.steps import run_steps

ON = {"formats": {"mine": {"key_value": True}}}
AT = "2026-05-06 18:00:07"
CALL = f"{AT} INFO model=m finish_reason=length prompt_tokens=1200 completion_tokens=20"
SPELLINGS = {
    "after a prefix": CALL,
    "after a level": CALL.replace("INFO", "ERROR: cut"),
    "logfmt": 'time=2026-05-06T18:00:07Z msg="a \\"stop\\" model=x" model=m stop_reason=length '
    "error= input_tokens=1200 output_tokens=20",
    "commas": f"[{AT}] done (model=m, finishReason='length', tokensIn=1,200, tokensOut=20)",
    "padded": f"{AT} | model=m | finish_reason=length | tokens_in=  1200 tokens_out=   20 | OK",
    "labels": f"{AT} INFO Model: m | Finish reason: length | PromptTokens: 1200 | Tokens out: 20",
    "spaced labels": f"{AT} Model: m Stop reason: length Input tokens: 1200 Output tokens: 20",
    "colours": CALL.replace("=", "\x1b[0m=\x1b[35m"),
    "no error": f"{CALL} error=None took 3 s",
    "its own message": f"{CALL} message=done",
    "beside JSON": f'{CALL} extra={{"user": 1',
    "tight colons": f"{AT} app.py:12 model=m finish_reason=length tokens_in:1200 tokens_out:20",
    "a dict": f"{AT} got {{'model': 'm', 'message': {{'content': \"'model': 'x'\"}}, "
    "'done_reason': 'length', 'prompt_eval_count': 1200, 'eval_count': 20}",
    "an enum": CALL.replace("length", "<FinishReason.LENGTH: 'length'>"),
    "a full stop": f"{AT} Done: model=m tokens_in=1200 tokens_out=20 finish_reason=length.",
    "counts in JSON": f"{AT} model=m finish_reason=length "
    'usage={"prompt_tokens": 1200, "note": "a=1", "completion_tokens": 20}',
    "a repr": f"{AT} ChatCompletion(choices=[Choice(finish_reason='length', "
    "message=Message(content='it\\'s model=x'))], model='m', "
    "usage=Usage(completion_tokens=20, prompt_tokens=1200))",
}


def as_text(*lines):
    return "".join(f"{line}\n" for line in lines).encode()


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_line_of_pairs_is_a_call(log, name):
    calls = log.calls(as_text(SPELLINGS[name]), "app.log", **ON)
    assert outcomes(calls) == [("length", 1200, 20, False)]
    assert calls.select(pl.coalesce("model", "served_model"), "started_at").rows() == [
        ("m", datetime(2026, 5, 6, 18, 0, 7, tzinfo=UTC))
    ]


@pytest.mark.parametrize(
    "pairs",
    [
        "model=m error=Timed out, again attempt=2",
        'model=m err="Timed out, again" so giving up',
        "Model: m | Error: Timed out, again | Attempt: 2",
    ],
)
def test_an_error_may_be_a_sentence(log, pairs):
    calls = log.calls(as_text(f"{AT} WARN {pairs}"), "app.log", **ON)
    assert calls["error"].to_list() == ["Timed out, again"]


def test_other_lines_are_no_calls_and_no_warnings(log):
    others = [
        f"{AT} INFO sending model=m max_tokens=64",
        f"{AT} INFO so far input_tokens=900 output_tokens=90",
        f"{AT} INFO Note: the model stopped, reason: unknown",
        *[f"{AT} INFO GET path=/health status=200"] * 30,
    ]
    calls, reading = log.read(as_text(CALL, *others), "app.log", **ON)
    assert (calls.height, reading.rejects, reading.others.in_place_of_calls()) == (1, [], [])


def test_json_after_pairs_is_still_read(log):
    line = f"{AT} INFO user=7 try=1 response={json.dumps(completion())}"
    assert outcomes(log.calls(as_text(line), "app.log", **ON)) == [("stop", 100, 20, False)]


def test_pairs_are_not_read_unless_asked_for(log):
    assert log.calls(as_text(CALL, json.dumps(FLAT)), "app.log")["line"].to_list() == [2]


def test_a_format_maps_and_picks_its_own_lines(log):
    fields = {"input_tokens": "in", "output_tokens": "out"}
    mine = {"key_value": True, "fields": fields, "match": [{"message": "*answered"}]}
    text = as_text(f"{AT} answered in=9 out=2", f"{AT} totals in=90 out=20")
    assert outcomes(log.calls(text, "app.log", formats={"mine": mine})) == [(None, 9, 2, False)]


@pytest.mark.parametrize(
    "piece", ["a", "a ", "a=", 'a="', "a: ", "a: a ", "a=1,", "a=<", 'a={"', "\x1b[1"]
)
def test_a_long_line_does_not_make_the_pattern_backtrack(piece):
    assert prefix_and_pairs(f"model=m b=2 | {piece * 100_000}")[1]["model"] == "m"


def test_a_line_that_was_still_being_written_is_one_call_the_next_night(tmp_path):
    project = log_project(tmp_path, "formats.mine.key_value = true")
    for night, piece in enumerate([f"{CALL}\n{CALL[:-1]}", "9\n"]):
        append(tmp_path / "logs" / "app.log", piece)
        run_steps(project, after(days=60 + night))
    assert sorted(table(tmp_path / "store", "call_fixtures")["output_tokens"]) == [20, 29]

"""Runs that are easy to misjudge, played without a server."""

import json

import pytest

from substrate_pipeline.chain.chain_file import parse_chain
from substrate_pipeline.replay.asking import read_request
from substrate_pipeline.replay.judging import judge_runs
from substrate_pipeline.replay.runs import Run
from substrate_pipeline.replay.scenarios import Scenario
from substrate_pipeline.replay.script import Script

TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
RETRY = {"rule": "retry_by_error", "max_tries": 2, "on": ["server"]}


def met(*outcomes, requests=1):
    return Scenario(model="chat", outcomes=outcomes, requests=requests, linked_requests=requests)


def ask(script, path="/v1/chat/completions", **body):
    return script.reply(read_request(path, json.dumps({"model": "m"} | body).encode()), {})


def played(scenario, calls, exit_status=0, **body):
    script = Script(scenario)
    for _ in range(calls):
        ask(script, **body)
    return Run(scenario, tuple(script.calls), exit_status)


@pytest.fixture
def rules(tmp_path):
    def of(run, chain=None, others=()):
        chain = chain and parse_chain(chain, tmp_path / "chain.toml")
        return judge_runs([run], chain, [run.scenario, *others]).findings["rule"].to_list()

    return of


def test_where_production_did_both_the_commoner_decision_passes(rules):
    usual, cut_off = met("503", "stop", requests=50), met("503")
    assert rules(played(cut_off, 2), others=[usual]) == []
    assert rules(played(cut_off, 2)) == ["decision_changed"]
    assert rules(played(usual, 1, exit_status=1), others=[cut_off]) == ["decision_changed"]


def test_a_truncated_answer_is_swallowed_unless_the_chain_accepts_it(rules):
    assert rules(played(met("length"), 1)) == ["failure_swallowed"]
    assert rules(played(met("length"), 1), {"after": [RETRY]}) == []


@pytest.mark.parametrize("spent", ["402", "429 quota"])
def test_a_spent_quota_is_retried_in_vain(rules, spent):
    assert rules(played(met(spent, spent), 2, exit_status=1)) == ["retried_in_vain"]


def test_the_step_after_a_tool_call_is_no_retry(rules):
    assert rules(played(met("tool_call"), 2, tools=TOOLS), {"after": [RETRY]}) == []
    assert rules(played(met("stop"), 2, tools=TOOLS), {"after": [RETRY]}) == ["unexpected_retry"]


@pytest.mark.parametrize(
    ("calls", "found"), [(3, ["missed_retry"]), (4, []), (5, ["unexpected_retry"])]
)
def test_a_fallback_may_be_the_same_model_at_another_provider(rules, calls, found):
    chain = {
        "groups": {"chat": ["openai/m"], "backup": ["azure/m"]},
        "after": [RETRY, {"rule": "fallbacks", "lists": {"chat": ["backup"]}}],
    }
    assert rules(played(met(*["503"] * 5), calls, exit_status=1), chain) == found


def test_a_crash_after_a_demanded_tool_call_is_a_crash(rules):
    demand = {"tools": TOOLS, "tool_choice": "required"}
    assert rules(played(met("stop"), 1, exit_status=1, **demand)) == ["command_crashed"]


def test_an_answer_fits_the_schema_that_was_asked_for():
    line = {"properties": {"sum": {"anyOf": [{"type": "number"}, {"type": "null"}]}}}
    lines = {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/Line"}}
    schema = {"$defs": {"Line": line}, "properties": {"kind": {"enum": ["a"]}, "lines": lines}}
    [body] = ask(Script(met("stop")), response_format={"json_schema": {"schema": schema}}).chunks
    text = json.loads(body)["choices"][0]["message"]["content"]
    assert json.loads(text) == {"kind": "a", "lines": [{"sum": 1}]}


@pytest.mark.parametrize(
    ("due", "body", "served"),
    [
        ("tool_call", {}, "stop"),
        ("stop", {"tools": TOOLS, "tool_choice": "required"}, "tool_call"),
        ("timeout", {}, "504"),
        ("529 in a stream", {}, "529"),
        ("stop", {"tools": 3, "max_tokens": "many", "response_format": [], "model": 1}, "stop"),
    ],
)
def test_a_request_gets_the_nearest_outcome_that_it_could_meet(due, body, served):
    assert played(met(due), 1, **body).calls[0].outcome.text == served


@pytest.mark.parametrize(
    ("path", "reason"),
    [("/v1/messages", "refusal"), ("/v1beta/models/m:generateContent", "RECITATION")],
)
def test_another_apis_finish_reason_is_translated(path, reason):
    ask(script := Script(met("filtered (RECITATION)"), answer="42"), path)
    assert script.calls[0].finish_reason == reason
    assert b'"text": "42"' in ask(script, path).chunks[0]

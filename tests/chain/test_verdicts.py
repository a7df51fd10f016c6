import json

import polars as pl
import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.tables import InvalidTableError
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.verdict_table import ChainVerdicts
from tests.chain.helpers import (
    ESCALATION,
    LIVE,
    NOON,
    ROOT,
    call,
    calls,
    chain,
    judged,
    live_calls,
    totals,
)
from tests.support.steps import read_logs

RULE_OF_BUG = {
    "wrong_alias": "wrong_model",
    "length_not_retried": "missed_retry",
    "retry_same_budget": "wrong_budget",
    "retry_after_stop": "unexpected_retry",
    "attempt_past_limit": "unexpected_retry",
}


def test_the_buggy_log_gives_exactly_its_19_wrong_decisions():
    truth = json.loads((ROOT / "data/logs/solve_history_buggy.truth.json").read_text())
    findings = judged(live_calls("solve_history_buggy"), chain(LIVE)).findings
    expected = [(bug["request_id"], bug["attempt"], RULE_OF_BUG[bug["kind"]]) for bug in truth]
    assert len(expected) == 19
    assert sorted(findings["request_id", "attempt", "rule"].rows()) == sorted(expected)


def test_the_clean_log_gives_none():
    judgement = judged(live_calls(), chain(LIVE))
    summary = totals(judgement.verdicts)
    assert judgement.findings.is_empty()
    assert summary["chain"]["decisions"] == {"accept": 43, "retry": 42, "give_up": 17}
    assert summary["production"]["as_expected"] == summary["production"]["models_checked"] == 102


@pytest.mark.parametrize("name", ["solve_history", "solve_history_buggy"])
def test_production_is_not_held_to_the_default_chain(name):
    judgement = judged(live_calls(name), load_chain(None))
    assert judgement.findings.is_empty()
    assert set(judgement.verdicts["production"]) == {"not_judged"}


def test_one_evening(corpus):
    frame = read_logs([corpus / "logs/cases/one-evening.jsonl"]).calls
    verdicts = judged(frame, load_chain(None)).verdicts
    assert totals(verdicts)["chain"] == {
        "matched": 38,
        "mismatched": 0,
        "not_checked": 0,
        "decisions": {"accept": 37, "retry": 1},
    }
    assert verdicts["next_max_tokens"].drop_nulls().to_list() == [4096]


def test_a_finding_says_where_and_what():
    (found,) = judged(calls(call(1, "length"), call(2, "stop")), chain()).findings.to_dicts()
    assert (found["subject"], found["file"], found["line"]) == ("r#1", "log", 1)
    assert found["message"] == (
        "after `length` on attempt 1, the chain says retry with 400 tokens; "
        "the log shows retry with 100 tokens"
    )


def test_the_users_sql_without_a_function_is_not_checked():
    policy = chain(ESCALATION + 'when = "max_tokens < 500"')
    counts = totals(judged(calls(call(None, "length")), policy).verdicts)["chain"]
    assert (policy.witness, counts["matched"], counts["not_checked"]) == ("none", 0, 1)


@pytest.mark.parametrize("value", ["cast(model AS int)", "max_tokens - 101", "max_tokens / 0"])
def test_an_expression_that_fails_on_a_call_names_its_rule(value):
    rule = f'[[after]]\nname = "mine"\nset = {{ next_max_tokens = "{value}" }}\n'
    frame = calls(call(1, "stop"))
    with pytest.raises(InputError, match=r"^chain\.toml: rule `mine` failed on a call: .+$"):
        judged(frame, chain(rule))
    judged(frame, chain(rule + 'when = "attempt > 1"'))


@pytest.mark.parametrize(
    "wrong",
    [
        {"call_key": 1},
        {"line": 0},
        {"wasted_tokens": -1},
        {"next_max_tokens": 400},
        {"due_at": NOON},
        {"reference_decision": "retry"},
        {"production": "wrong"},
        {"production": "pending"},
        {"wrong_model": True},
        {"doubt": "unlinked"},
        {"retried": True},
        {"production": "wrong", "fault": "missed_retry"},
    ],
    ids=str,
)
def test_the_table_refuses_a_wrong_value(wrong):
    verdicts = judged(calls(call(1, "stop"), call(1, "stop", request_id="s")), chain()).verdicts
    changed = verdicts.with_columns(**{name: pl.lit(value) for name, value in wrong.items()})
    with pytest.raises(InvalidTableError):
        ChainVerdicts.checked(changed.cast(verdicts.schema))

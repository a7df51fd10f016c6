from datetime import timedelta

import pytest

from tests.chain.helpers import (
    ALIAS,
    ESCALATION,
    LIVE,
    MINUTE,
    NOON,
    call,
    calls,
    chain,
    judged,
    outcomes,
)

OK = "as_expected"
DAY = timedelta(days=1)
FAILED = {"error": "timeout"}
CLAMPED = '[[before]]\nrule = "budget_clamp"\nceiling = 300\n' + ESCALATION
FALLBACK = """
[[after]]
rule = "length_escalation"
factor = 4
max_attempts = 3
[[after]]
rule = "retry_on_error"
max_attempts = 3
[[after]]
rule = "fallback_model"
model = "spare"
"""


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([call(1, "length"), call(2, "length", 400)], [OK, OK]),
        ([call(2, "stop", 400), call(1, "max_tokens")], [OK, OK]),
        ([call(1, "length")], ["missed_retry"]),
        ([call(1, "stop"), call(2, "stop")], ["unexpected_retry", OK]),
        ([call(1, None, **FAILED), call(2, "stop")], ["unexpected_retry", OK]),
        ([call(1, "length"), call(2, "stop")], ["wrong_budget", OK]),
        ([call(1, "length"), call(2, "stop", 400, model="other")], [OK, "wrong_model"]),
        ([call(1, "length"), call(2, "stop", 400, started_at=NOON + DAY)], [OK, OK]),
        ([call(2, "length", 400)], [OK]),
        ([call(1, "length", None)], ["missed_retry"]),
        ([call(1, "length", None), call(2, "stop", None)], ["no_budget", OK]),
        ([call(1, None), call(2, "stop")], ["no_decision", OK]),
        ([call(1, "length"), call(3, "stop")], ["skipped_attempt", OK]),
        ([call(None, "stop"), call(None, "length")], ["unlinked"] * 2),
        ([call(1, "length", request_id=None), call(1, "stop")], ["unlinked", OK]),
        ([call(1, "length"), call(None, "stop", 400)], ["repeated_attempt", "unlinked"]),
        ([call(1, "length"), call(1, "stop"), call(2, "stop", 400)], ["repeated_attempt"] * 3),
        ([call(0, "length"), call(1, "length", 400)], [OK, OK]),
        ([call(0, "stop"), call(1, "length", 400, request_id="cut off")], [OK, OK]),
        ([call(1, "length"), call(1, "stop", started_at=NOON + DAY)], ["missed_retry", OK]),
        ([call(2, "stop", 400), call(1, "stop", started_at=NOON + DAY)], [OK, OK]),
        ([], []),
    ],
)
def test_attempts(rows, expected):
    assert outcomes(*rows) == expected


def test_a_named_key_links_by_time_then_line():
    late, early = call(None, "stop", started_at=NOON + MINUTE), call(None, "length")
    assert outcomes(late, early, link_by_order=True) == [OK, "wrong_budget"]
    untimed = [row | {"started_at": None} for row in (early, late)]
    assert outcomes(*untimed, link_by_order=True) == ["wrong_budget", OK]


@pytest.mark.parametrize(
    ("started_at", "due_at"), [(NOON, NOON + 10 * MINUTE), (None, NOON + DAY / 2 + 10 * MINUTE)]
)
def test_a_recent_call_is_pending_until_it_is_due(started_at, due_at):
    row = call(1, "length", started_at=started_at)
    waiting = judged(calls(row), chain(), as_of=due_at - MINUTE)
    assert waiting.verdicts["production", "due_at"].rows() == [("pending", due_at)]
    assert waiting.findings.is_empty()
    assert outcomes(row, as_of=due_at) == ["missed_retry"]


def test_a_wrong_model_does_not_hide_an_awaited_retry():
    frame = calls(call(1, "length", requested_model="fast"))
    verdicts = judged(frame, chain(LIVE), as_of=NOON).verdicts
    assert verdicts["production", "due_at"].rows() == [("wrong", NOON + 10 * MINUTE)]


@pytest.mark.parametrize(
    ("policy", "fields", "expected"),
    [
        (LIVE, {"requested_model": "fast"}, "wrong_model"),
        (LIVE, {"requested_model": "other"}, "wrong_model"),
        (LIVE, {"requested_model": "fast", "model": None, "served_model": "m-2026"}, OK),
        (LIVE, {"model": "fast"}, OK),
        (ESCALATION, {"requested_model": "fast"}, OK),
        (ALIAS + "since = 2026-05-02" + ESCALATION, {"requested_model": "fast"}, OK),
    ],
)
def test_a_model_is_judged_only_where_log_and_chain_both_name_it(policy, fields, expected):
    assert outcomes(call(1, "stop", **fields), policy=policy) == [expected]


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        (("spare", "spare"), [OK, OK, OK]),
        (("m", "spare"), [OK, "wrong_model", OK]),
        (("spare", "m"), [OK, OK, "wrong_model"]),
    ],
)
def test_a_fallback_holds_for_the_rest_of_the_request(models, expected):
    second, third = call(2, "length", model=models[0]), call(3, "stop", 400, model=models[1])
    assert outcomes(call(1, None, **FAILED), second, third, policy=FALLBACK) == expected


def test_a_fallback_that_the_log_lost_is_no_wrong_model():
    rows = [
        call(n, end, budget, requested_model="fast")
        for n, end, budget in ((2, "length", 1), (3, "stop", 4))
    ]
    assert outcomes(*rows, policy=ALIAS + FALLBACK) == [OK, OK]


def test_before_rules_bind_every_attempt():
    assert outcomes(call(1, "length"), call(2, "stop", 300), policy=CLAMPED) == [OK, OK]
    (found,) = judged(calls(call(1, "stop", 301)), chain(CLAMPED)).findings.to_dicts()
    assert (found["rule"], found["expected"]) == ("wrong_budget", "300 tokens")


def test_a_budget_that_was_already_scaled_is_not_scaled_again():
    doubling = '[[before]]\nset = { max_tokens = "max_tokens * 2" }\n'
    assert outcomes(call(1, "stop"), policy=doubling + ESCALATION) == [OK]


def test_a_change_of_policy_does_not_condemn_history():
    policy = f"{ESCALATION}since = 2026-05-01\nuntil = 2026-05-01T13:00:00Z"
    policy += ESCALATION.replace("4", "2") + "since = 2026-05-01T13:00:00Z"

    def first(at, budget):
        retry = call(2, "stop", budget, started_at=at)
        return outcomes(call(1, "length", started_at=at), retry, policy=policy)[0]

    change = NOON + 60 * MINUTE
    assert [first(change - MINUTE, 400), first(change, 200)] == [OK, OK]
    assert [first(change - MINUTE, 200), first(change, 400)] == ["wrong_budget"] * 2
    assert [first(NOON - DAY, 7), first(None, 7)] == ["before_the_chain", "no_decision"]


def test_a_condition_on_an_unlogged_field_cannot_tell():
    policy = '[[after]]\nwhen = "output_tokens = 0"\nset = { decision = "retry" }\nmax_attempts = 2'
    firsts = [call(1, "stop", output_tokens=tokens) for tokens in (0, 5, None)]
    found = [outcomes(first, call(2, "stop"), policy=policy)[0] for first in firsts]
    assert found == [OK, "unexpected_retry", "missing_field"]


@pytest.mark.parametrize(
    ("rows", "wasted"),
    [
        ([call(1, "length")], [30]),
        ([call(1, "stop"), call(2, "stop")], [0, 30]),
        ([call(1, "length"), call(2, "length")], [0, 30]),
        ([call(1, "length"), call(2, "stop")], [0, 0]),
        ([call(1, "length"), call(2, "length", 400)], [0, 0]),
    ],
)
def test_wasted_tokens(rows, wasted):
    frame = calls(*(row | {"input_tokens": 10, "output_tokens": 20} for row in rows))
    assert judged(frame, chain()).verdicts["wasted_tokens"].to_list() == wasted

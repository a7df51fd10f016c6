"""A dispatcher written apart from the rules, with bugs injected at known places."""

import os
import random
from datetime import timedelta

import polars as pl
import pytest

from tests.chain.helpers import NOON, call, calls, chain, judged

POLICY = """
before = [
  { rule = "model_alias", aliases = { fast = "small", safe = "large" } },
  { rule = "budget_clamp", ceiling = 4000 },
]
after = [
  { rule = "length_escalation", factor = 4, max_attempts = 3, until = 2026-05-02 },
  { rule = "length_escalation", factor = 2, max_attempts = 3, since = 2026-05-03 },
  { rule = "retry_on_error", max_attempts = 4 },
  { rule = "fallback_model", model = "safe", after_attempt = 2 },
  { rule = "give_up_on_filter" },
]
"""


def dispatch(request_id, chance, bugs):
    """The calls of one request. Adds each wrong decision to `bugs`."""
    at = NOON + timedelta(days=chance.uniform(0, 4))
    asked, budget = chance.choice(["fast", "large"]), chance.choice([50, 512, 3000])
    model, on_course = {"fast": "small"}.get(asked, asked), True

    def bug(rule, applies):
        if strikes := applies and chance.random() < 0.05:
            bugs.add((request_id, attempt, rule))
        return strikes

    for attempt in range(1, 99):
        end = chance.choice(["stop", "length", "length", "content_filter", None])
        sent = "tiny" if bug("wrong_model", on_course) else model
        error = None if end else "timeout"
        fields = {"requested_model": asked, "model": sent, "started_at": at, "error": error}
        yield call(attempt, end, budget, request_id=request_id, **fields)
        retries = attempt < {"length": 3, None: 4}.get(end, 0)
        if bug("unexpected_retry", not retries):
            on_course = False
        elif not retries or bug("missed_retry", True):
            return
        if end == "length":
            budget = min(budget * (4 if at.day <= 2 else 2), 4000)
        if error and attempt >= 2:
            model = "large"
        budget -= bug("wrong_budget", retries)
        at += timedelta(minutes=chance.choice([0, 1, 1, 200]))


def traffic(seed):
    chance, bugs = random.Random(seed), set()
    rows = [row for n in range(2000) for row in dispatch(f"r{n}", chance, bugs)]
    chance.shuffle(rows)
    return calls(*rows), bugs


@pytest.mark.parametrize("seed", range(int(os.environ.get("SUBSTRATE_SEEDS", 1))))
def test_no_miss_and_no_false_alarm(seed):
    frame, bugs = traffic(seed)
    judgement = judged(frame, chain(POLICY))
    assert len({rule for *_, rule in bugs}) == 4
    assert sorted(judgement.findings["request_id", "attempt", "rule"].rows()) == sorted(bugs)
    assert set(judgement.verdicts["production"]) == {"as_expected", "wrong"}
    assert set(judgement.verdicts["reference"]) == {"matched"}


def test_a_day_with_its_requests_is_judged_as_in_the_whole_log():
    frame, _ = traffic(0)
    whole = judged(frame, chain(POLICY)).verdicts
    for day in frame["day"].unique():
        on_day = pl.col("day") == day
        part = judged(frame.filter(on_day.any().over("request_id")), chain(POLICY)).verdicts
        assert part.filter(on_day).equals(whole.filter(on_day))

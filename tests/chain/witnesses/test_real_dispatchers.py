"""Groups, tries, fallback lists, an agent's steps and retries that the log does not show."""

import pytest

from substrate_pipeline import InputError
from tests.chain.helpers import call, chain, outcomes
from tests.support import logs

ROUTER = """
groups = { chat = ["a", "b"], spare = ["s"], big = ["l"] }

[[after]]
rule = "retry_by_error"
max_tries = 2
on = ["server"]

[[after]]
rule = "fallbacks"
lists.chat = ["spare"]
by_error.context_window.chat = ["big"]
"""
SKIPS = ROUTER + '[[after]]\nrule = "cannot_tell"\nname = "cooldowns"\nallows = "skips"\n'
RETRY = '[[after]]\nrule = "retry_on_error"\nmax_attempts = 6\n'
ERRORS = {"500": "HTTP 500", "400": "HTTP 400", "long": "context length exceeded"}
OK = "as_expected"


def request(text, **fields):
    """One attempt for each `model:outcome`."""
    attempts = (each.split(":") for each in text.split())
    return [
        call(n, None if end in ERRORS else end, model=model, error=ERRORS.get(end)) | fields
        for n, (model, end) in enumerate(attempts, 1)
    ]


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ("a:500 b:500 s:500 s:500", [OK] * 4),
        ("b:long l:stop", [OK] * 2),
        ("a:400 s:stop", [OK] * 2),
        ("a:400 b:stop", ["unexpected_retry", OK]),
        ("a:500 s:stop", ["missed_retry", OK]),
        ("a:500 a:500", [OK, "missed_retry"]),
        ("a:long s:stop", [OK, "wrong_model"]),
        ("a:500 a:500 a:500 l:stop", [OK, "unexpected_retry", OK, "wrong_model"]),
    ],
)
def test_a_router_is_judged_by_group_try_and_error(attempts, expected):
    assert outcomes(*request(attempts), policy=ROUTER) == expected


def test_a_model_outside_its_group_is_wrong():
    assert outcomes(*request("s:stop", model_group="chat"), policy=ROUTER) == ["wrong_model"]


@pytest.mark.parametrize(
    ("attempts", "first"),
    [("a:500 s:stop", "setting"), ("a:500", "setting"), ("a:400 b:stop", "unexpected_retry")],
)
def test_a_cooldown_excuses_a_try_too_few_and_never_one_too_many(attempts, first):
    assert outcomes(*request(attempts), policy=SKIPS)[0] == first


def test_a_lone_failed_span_may_hide_its_retries():
    rows = request("a:500", attempt=None)
    assert outcomes(*rows, policy=RETRY, link_by_order=True) == ["missed_retry"]
    traced = rows[0] | {"format": "otel"}
    assert outcomes(traced, policy=RETRY, link_by_order=True) == ["inside_span"]


def test_an_agents_next_step_is_no_retry_but_the_same_prompt_again_is():
    ends = (("tool_calls", 10), ("stop", 20), ("stop", 30), ("stop", 30))
    rows = [call(None, end, input_tokens=prompt) for end, prompt in ends]
    assert outcomes(*rows, link_by_order=True) == [OK, OK, "unexpected_retry", OK]


def test_a_counter_that_starts_over_after_failures_counts_on():
    rows = [call(n % 3 + 1, None, error="HTTP 500") for n in range(7)]
    assert outcomes(*rows, policy=RETRY) == [OK] * 5 + ["unexpected_retry", OK]


@pytest.mark.parametrize(
    "when",
    [
        " OR ".join(f"attempt = {n}" for n in range(1000)),
        " + ".join(["1"] * 10_000) + " > attempt",
        "(" * 100 + "attempt = 1" + ")" * 100,
        f"error = '{'x' * 60_000}'",
    ],
    ids=["ors", "terms", "depth", "length"],
)
def test_sql_past_a_limit_is_refused(when):
    with pytest.raises(InputError, match=r"limit|more than"):
        chain(f'{RETRY}when = "{when}"')


def test_a_long_list_of_values_is_within_the_limits():
    models = ", ".join(f"'m{n}'" for n in range(2000))
    policy = f'{RETRY}when = "model IN ({models})"'
    assert outcomes(*request("m7:500"), policy=policy) == ["missed_retry"]


@pytest.mark.parametrize(
    ("fields", "setting"), [({"request_id": None}, ""), ({}, "since = 2062-01-01")]
)
def test_a_chain_that_judges_no_call_is_no_pass(substrate, tmp_path, fields, setting):
    logs.append(tmp_path / "a.jsonl", logs.call("r", **fields))
    (tmp_path / "chain.toml").write_text(logs.CHAIN + setting)
    ran = substrate("verify", "a.jsonl", "--chain", "chain.toml", "--strict", "--json")
    assert (ran.returncode, ran.json["finding_counts"]) == (1, {"nothing_checked": 1})


def test_verify_uses_the_configured_chain_and_a_finished_log_waits_for_nothing(substrate, tmp_path):
    logs.log_project(tmp_path)
    logs.append(tmp_path / "logs/a.jsonl", logs.truncated("r"))
    verify = ("verify", "logs", "--as-of", logs.after(minutes=1).isoformat(), "--strict")
    waiting = substrate(*verify)
    assert waiting.returncode == 0
    assert "--finished" in waiting.stdout
    assert "chain.toml" in waiting.stdout
    assert substrate(*verify, "--finished", "--json").json["finding_counts"] == {"missed_retry": 1}

"""A correct dispatcher has no finding, and each mistake in it is caught under its own rule."""

import shlex
import sys

import pytest

from tests.replay.helpers import CHAIN, DISPATCHER, scenarios_file, write_production
from tests.support.logs import append


@pytest.fixture
def replay(substrate, tmp_path):
    write_production(tmp_path / "app.jsonl")
    (tmp_path / "chain.toml").write_text(CHAIN)

    def run(*options, mistake=None):
        command = (*DISPATCHER, *([mistake] if mistake else []))
        return substrate("replay", "app.jsonl", *options, "--", *command)

    return run


@pytest.mark.parametrize("policy", [("--chain", "chain.toml"), ()], ids=["chain", "production"])
def test_a_correct_dispatcher_has_no_finding(replay, policy):
    ran = replay(*policy, "--json", "--fail-on", "warning")
    totals = {"scenarios": 9, "passed": 9, "requests": 100, "requests_affected": 0}
    assert (ran.returncode, ran.json["findings"]) == (0, [])
    assert totals.items() <= ran.json["replay"].items()


@pytest.mark.parametrize(
    ("mistake", "rules", "summary"),
    [
        (
            "no retry of 503",
            {"missed_retry"},
            "not retry HTTP 503. Production met that in 7 requests (7%)",
        ),
        (
            "retry of 400",
            {"unexpected_retry", "retried_in_vain"},
            "retries HTTP 400, and the chain",
        ),
        ("one too many", {"unexpected_retry"}, "more attempts than the chain allows"),
        ("one too few", {"missed_retry"}, "falls back sooner"),
        ("wrong fallback", {"wrong_model"}, "`premium` instead of `backup`"),
        ("same budget", {"wrong_budget"}, "another budget"),
        (
            "cut answer accepted",
            {"missed_retry", "failure_swallowed"},
            "not retry a truncated answer",
        ),
        ("no wait", {"retried_too_early"}, "before `Retry-After` has passed"),
        ("failure swallowed", {"failure_swallowed"}, "takes a failed call for a success"),
    ],
)
def test_a_mistake_is_caught_under_its_rule(replay, mistake, rules, summary):
    result = replay("--chain", "chain.toml", "--json", mistake=mistake).json
    assert set(result["finding_counts"]) == rules
    assert summary in result["incidents"][0]["summary"]


@pytest.mark.parametrize(
    ("mistake", "summary"),
    [
        ("no retry of 503", "no longer retries HTTP 503"),
        ("retry of 400", "sends retries to `m-1`, and not to `backup`"),
        ("wrong fallback", "sends retries to `premium`"),
        ("same budget", "sends retries with another budget"),
    ],
)
def test_with_no_chain_a_mistake_is_a_changed_decision(replay, mistake, summary):
    result = replay("--json", mistake=mistake).json
    changed = [it["summary"] for it in result["incidents"] if it["rules"] == ["decision_changed"]]
    assert len(changed) == 1
    assert summary in changed[0]


def test_an_incident_shows_its_calls_and_the_command_that_repeats_it(replay, substrate):
    ran = replay("--chain", "chain.toml", "--strict", mistake="no retry of 503")
    assert ran.returncode == 1
    assert "Call 1    m-1 with 100 tokens: 503" in ran.stdout
    assert "as at app.jsonl:87" in ran.stdout
    [repeat] = [line for line in ran.stdout.splitlines() if line.startswith("   Repeat")]
    again = substrate(*shlex.split(repeat)[2:]).stdout
    assert again.splitlines()[0] == ran.stdout.splitlines()[0]
    assert "0 of 1 passed" in again


def test_a_waiver_names_a_scenario_and_verify_does_not_call_it_stale(replay, substrate, tmp_path):
    options = "--chain", "chain.toml", "--json", "--strict"
    [finding] = replay(*options, mistake="no retry of 503").json["findings"]
    waiver = (
        f'[[waiver]]\nrule = "missed_retry"\nsubject = "{finding["subject"]}"\nreason = "Known."'
    )
    append(tmp_path / "waivers.toml", waiver)
    options += ("--waivers", "waivers.toml")
    only = "--only", finding["subject"]
    ran = replay(*options, *only, mistake="no retry of 503")
    assert (ran.returncode, ran.json["replay"]["requests_affected"]) == (0, 0)
    assert len(replay(*options, *only).json["stale_waivers"]) == 1
    assert substrate("verify", "app.jsonl", *options).json["stale_waivers"] == []


def test_exploring_finds_what_production_has_not_met(substrate, tmp_path):
    scenarios_file(tmp_path / "met.json", ["stop"])
    (tmp_path / "chain.toml").write_text(CHAIN)
    given = "replay", "met.json", "--chain", "chain.toml", "--json"
    assert substrate(*given, "--", *DISPATCHER, "retry of 400").json["findings"] == []

    result = substrate(*given, "--explore", "--jobs", 8, "--", *DISPATCHER, "retry of 400").json
    sequences = [run["outcomes"] for run in result["runs"]]
    assert {len(it) for it in sequences} == {1, 2, 3, 4, 5, 6}
    assert len(sequences) == 6 * len([it for it in sequences if len(it) == 1]) == 156
    # In all the other scenarios, this dispatcher is correct.
    failed = [run["outcomes"] for run in result["runs"] if run["verdict"] != "passed"]
    assert {it[-1].split()[0] for it in failed} == {"400"}
    assert result["incidents"][0]["summary"].endswith("Production has not met that yet")

    only = "--only", result["incidents"][0]["example"]["subject"]
    assert substrate(*given, *only, "--", *DISPATCHER, "retry of 400").json["unwaived"]["error"]


SDK = """
import os, openai
client = openai.OpenAI()
for attempt in range({loops}):
    try:
        client.chat.completions.create(model="m-1", messages=[], max_tokens=100)
        raise SystemExit(0)
    except openai.InternalServerError:
        pass
raise SystemExit(1)
"""


@pytest.mark.parametrize(
    ("loops", "rules"), [(1, set()), (2, {"retries_multiplied", "unexpected_retry"})]
)
def test_an_sdks_own_retries_pass_until_a_loop_is_put_around_them(
    substrate, tmp_path, loops, rules
):
    scenarios_file(tmp_path / "met.json", ["503", "503", "503"])
    (tmp_path / "chain.toml").write_text('[[after]]\nrule = "retry_on_error"\nmax_attempts = 3')
    command = sys.executable, "-c", SDK.format(loops=loops)
    ran = substrate("replay", "met.json", "--chain", "chain.toml", "--json", "--", *command)
    assert set(ran.json["finding_counts"]) == rules

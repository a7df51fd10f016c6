import pytest

from substrate_pipeline.chain.dispatch_chain import chain_settings
from substrate_pipeline.chain.inference import infer_chain
from tests.chain.helpers import LIVE, ROOT, call, calls, chain, judged, live_calls
from tests.support.steps import read_logs


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("solve_history", "42 of 42 retries (100%)"),
        ("solve_history_buggy", "43 of 46 retries (93%)"),
    ],
)
def test_the_live_logs_give_their_policy(name, share):
    inferred = infer_chain(live_calls(name))
    assert chain(inferred.toml).content_hash == chain(LIVE).content_hash
    assert f"length_escalation: factor 4 fits the budget of {share}" in inferred.notes


def test_a_fractional_factor_a_ceiling_and_a_fallback():
    rows = [call(1, None, error="down"), call(2, "stop", model="spare")]
    for first, second in ((101, 151), (200, 300), (900, 1000), (999, 1000)):
        rows += [call(n, "length", b, request_id=str(first)) for n, b in ((1, first), (2, second))]
    policy = chain(infer_chain(calls(*rows)).toml)
    assert [rule.settings() for rule in policy.rules()] == [
        {"factor": 1.5, "ceiling": 1000, "max_attempts": 2},
        {"max_attempts": 2},
        {"model": "spare", "after_attempt": 1},
    ]
    assert judged(calls(*rows), policy).findings.is_empty()


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [call(None, "length")],
        [call(1, "stop")],
        [call(1, "length", None), call(2, "stop", None)],
        [call(1, "length", 0), call(2, "stop", 0)],
    ],
)
def test_a_log_that_shows_no_factor_gets_an_example_that_loads(rows):
    inferred = infer_chain(calls(*rows))
    assert chain_settings(chain(inferred.toml))["length_escalation:factor"] == 8
    assert any("an example to edit" in note for note in inferred.notes)


def test_a_name_from_the_log_stays_a_name():
    name = 'a"\nreference = "x.py:y"\n\n[aliases]\n\x1bb'
    policy = chain(infer_chain(calls(call(1, "stop", requested_model=name))).toml)
    assert (policy.function, policy.rules()[0].aliases) == (None, {name: "m"})


def failures(ends):
    """A request for each list of how its attempts ended."""
    return calls(
        *(
            call(n, None, request_id=str(r), error=end)
            if end
            else call(n, "stop", request_id=str(r))
            for r, each in enumerate(ends)
            for n, end in enumerate(each, 1)
        )
    )


def test_only_the_errors_that_are_retried_get_a_rule_and_a_rare_bug_is_still_found():
    frame = failures([["HTTP 500", None]] * 20 + [["HTTP 400"]] * 10 + [["HTTP 500"]])
    inferred = infer_chain(frame)
    assert judged(frame, chain(inferred.toml)).findings["rule"].to_list() == ["missed_retry"]
    assert "explains 50 of 51 calls (98%): 1 wrong" in inferred.notes[-1]


def test_a_name_that_is_balanced_over_two_models_is_a_group():
    rows = (call(1, "stop", request_id=str(n), model="ab"[n % 2]) for n in range(10))
    policy = chain(infer_chain(calls(*(row | {"requested_model": "chat"} for row in rows))).toml)
    assert (policy.groups.members, policy.rules("before")) == ({"chat": ("a", "b")}, [])


@pytest.mark.parametrize(
    ("ending", "budget"), [({"error": "HTTP 500"}, 100), ({"finish": "length"}, 200)]
)
def test_a_rule_that_would_condemn_the_log_is_left_out(ending, budget):
    rows = [call(1, None, request_id=str(n)) | ending for n in range(20)]
    rows += [call(2, "stop", budget, request_id=str(n)) for n in range(12)]
    inferred = infer_chain(calls(*rows))
    assert judged(calls(*rows), chain(inferred.toml)).findings.is_empty()
    assert any("left out" in note and "8 of 20" in note for note in inferred.notes)


def test_an_inferred_chain_raises_no_alarm_on_a_real_dispatcher(corpus):
    folder = corpus / "logs/dispatchers"
    for log in (*folder.glob("*/log.jsonl"), *folder.glob("*/otlp.jsonl")):
        is_traced = log.name == "otlp.jsonl"
        frame = read_logs([log], request_key="trace_id" if is_traced else None).calls
        policy = chain(infer_chain(frame, link_by_order=is_traced).toml)
        judgement = judged(frame, policy, link_by_order=is_traced)
        assert judgement.findings.is_empty(), log
        assert (judgement.verdicts["production"] == "as_expected").mean() >= 0.9, log


def test_init_then_verify_raises_no_alarm_on_a_traced_dispatcher(corpus, substrate):
    substrate("init", "--logs", log := corpus / "logs/dispatchers/openai_otel/otlp.jsonl")
    result = substrate("verify", log, "--finished", "--json").json
    assert result["unwaived"]["error"] == 0
    assert result["production"]["as_expected"] >= 0.9 * result["calls"]


def test_a_key_that_matches_nothing_is_answered_with_those_that_would(substrate):
    log = ROOT / "data/logs/litellm_router.jsonl"
    assert "try `trace_id`" in substrate("init", "--logs", log, "--request-key", "trace").stdout
    assert "try `trace_id`" in substrate("verify", log).stdout

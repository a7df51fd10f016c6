from tests.chain.helpers import ESCALATION, LIVE, call, calls, chain, changes, live_calls

TRUNCATED = calls(
    call(1, "length", 100, input_tokens=10, output_tokens=100),
    call(2, "length", 400, input_tokens=10, output_tokens=400),
)


def attempts(limit):
    return chain(ESCALATION.replace("max_attempts = 2", f"max_attempts = {limit}"))


def test_a_third_attempt_changes_12_decisions_on_the_clean_log():
    result = changes(live_calls(), chain(LIVE.replace("attempts = 2", "attempts = 3")), chain(LIVE))
    assert (result["changed"], result["transitions"]) == (12, {"give_up → retry": 12})
    assert result["examples"][0]["after"] == "retry with 384 tokens"


def test_the_same_chain_changes_nothing():
    assert not any(changes(live_calls(), chain(LIVE), chain(LIVE)).values())


def test_the_cost_runs_to_the_new_limit():
    assert changes(TRUNCATED, attempts(4), chain())["max_extra_tokens"] == 1610 + 6410


def test_the_cost_leaves_out_what_was_already_spent():
    result = changes(TRUNCATED, chain(ESCALATION.replace("4", "8")), chain())
    assert (result["changed"], result["max_extra_tokens"]) == (1, 810 - 410)


def test_a_retried_failure_may_then_be_truncated():
    new = chain(
        ESCALATION.replace("2", "3") + '[[after]]\nrule = "retry_on_error"\nmax_attempts = 2'
    )
    result = changes(calls(call(1, None, error="timeout")), new, chain())
    assert result["max_extra_tokens"] == 100 + 400


def test_fewer_attempts_save_tokens():
    result = changes(TRUNCATED, attempts(1), chain())
    assert (result["max_extra_tokens"], result["saved_tokens"]) == (0, 410)


def test_an_unlogged_budget_is_not_priced():
    assert changes(calls(call(2, "length", None)), attempts(3), chain())["unpriced"] == 1


def test_another_alias_reroutes_but_decides_the_same():
    result = changes(live_calls(), chain(LIVE.replace("135M", "360M")), chain(LIVE))
    assert (result["changed"], result["rerouted"]) == (0, 82)

import pytest

from substrate_pipeline.chain.dispatch_chain import chain_settings
from substrate_pipeline.chain.inference import infer_chain
from tests.chain.helpers import LIVE, call, calls, chain, judged, live_calls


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
    assert f"length_escalation: factor 4 explains the budget of {share}" in inferred.notes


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
        [call(1, "length")],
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

from substrate_pipeline.chain.linking import link
from substrate_pipeline.chain.trace import trace
from tests.chain.helpers import LIVE, call, calls, chain


def test_each_attempt_shows_what_each_rule_wrote():
    frame = calls(call(2, "stop", 400), call(1, "length", requested_model="fast"))
    by_key = trace(link(frame, link_by_order=False), chain(LIVE))
    assert [rule.wrote for rule in by_key[2]] == [
        {"model": "SmolLM2-135M-Instruct"},
        {"decision": "retry", "next_max_tokens": 400},
    ]
    assert [(rule.fired, rule.wrote) for rule in by_key[1]] == [(False, {})] * 2

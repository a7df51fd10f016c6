import json

from substrate_pipeline.chain.trace import trace
from tests.chain.helpers import LIVE, call, calls, chain


def test_each_attempt_shows_what_each_rule_wrote():
    frame = calls(call(2, "stop", 400), call(1, "length", requested_model="fast"))
    first, second = json.loads(json.dumps(trace(frame, chain(LIVE))))
    assert (first["call_key"], first["decision"], second["decision"]) == (2, "retry", "accept")
    assert [rule["wrote"] for rule in first["rules"]] == [
        {"model": "SmolLM2-135M-Instruct"},
        {"decision": "retry", "next_max_tokens": 400},
    ]
    assert [(rule["fired"], rule["wrote"]) for rule in second["rules"]] == [(False, {})] * 2

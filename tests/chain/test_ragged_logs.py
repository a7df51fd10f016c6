"""Whatever a log lacks or repeats, the verdicts are valid and do not depend on its order."""

import random
from datetime import timedelta

import pytest

from substrate_pipeline.chain.inference import infer_chain
from substrate_pipeline.chain.linking import link
from substrate_pipeline.chain.trace import trace
from tests.chain.helpers import LIVE, NOON, call, calls, chain, changes, judged
from tests.chain.witnesses.test_simulated_dispatcher import POLICY

OWN = """
before = [{ when = "requested_model = 'fast' AND attempt > 1", set = { model = "'large'" } }]
after = [{ when = "output_tokens < 5", set = { decision = "retry" }, max_attempts = 2 }]
"""


def ragged(chance):
    def maybe(*values):
        return chance.choice([*values, None])

    return call(
        maybe(0, 1, 1, 2, 2, 3, 10**12),
        maybe("stop", "length", "length", "error", "content_filter"),
        maybe(0, 50, 200, 10**12),
        request_id=maybe(*map(str, range(300))),
        started_at=maybe(*(NOON + timedelta(hours=hours) for hours in (0, 1, 60))),
        requested_model=maybe("fast", "large"),
        model=maybe("small", "large"),
        output_tokens=maybe(0, 9),
        error=maybe("timeout", None, None),
    )


@pytest.fixture(scope="module")
def frame():
    chance = random.Random(0)
    return calls(*(ragged(chance) for _ in range(600)))


@pytest.mark.parametrize("link_by_order", [False, True])
def test_a_chain_can_be_inferred_from_any_log(frame, link_by_order):
    assert chain(infer_chain(frame, link_by_order=link_by_order).toml).rules()


@pytest.mark.parametrize("policy", [LIVE, POLICY, OWN], ids=["live", "every built-in", "own"])
@pytest.mark.parametrize("link_by_order", [False, True])
def test_any_log_can_be_judged(frame, policy, link_by_order):
    options = {"link_by_order": link_by_order}
    forward, backward = (
        judged(f, chain(policy), NOON, **options) for f in (frame, frame.reverse())
    )
    assert forward.verdicts.equals(backward.verdicts.reverse())
    assert forward.findings.equals(backward.findings)
    assert "mismatched" not in forward.verdicts["reference"]
    assert changes(frame, chain(policy), chain(), **options)["max_extra_tokens"] >= 0
    assert len(trace(link(frame, **options), chain(policy))) == frame.height

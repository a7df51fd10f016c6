"""Tests that test_fields.py runs in a copy of the package that has one more field, `queue_ms`."""

import polars as pl
import pytest

from docs.generate import chains, log_formats
from substrate_pipeline.base.errors import InputError
from substrate_pipeline.base.tables import InvalidTableError
from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.chain.proof import prove
from tests.calls.helpers import FLAT, SAMPLES
from tests.chain.helpers import chain, judged, with_function

RETRY_IF_SLOW = """
[[after]]
name = "slow"
when = "queue_ms > 5000"
set = { decision = "retry" }
max_attempts = 2
"""
OFF_BY_ONE = """
def decide(call):
    if (call["queue_ms"] or 0) < 5000:
        return {"decision": "accept"}
    return {"decision": "retry" if call["attempt"] < 2 else "give_up"}
"""


@pytest.mark.parametrize("copies", [1, 500])
def test_it_is_read_from_flat_rows(log, copies):
    rows = [FLAT | {"queue_ms": 7}, FLAT | {"timing": {"queued": "1,200"}}, FLAT]
    assert log.calls(rows * copies)["queue_ms"].to_list() == [7, 1200, None] * copies


def test_a_value_that_cannot_be_read_is_a_finding(log):
    found = log.findings([FLAT | {"queue_ms": "long"}])["rule", "message"].rows()
    assert found == [("unreadable_field", "queue_ms is `long`, which is no count")]


def test_a_users_format_can_map_it(log):
    formats = {"mine": {"fields": {"finish_reason": "why", "queue_ms": "waited.0"}}}
    calls = log.calls([{"why": "stop", "waited": [40]}], formats=formats)
    assert calls["format", "queue_ms"].rows() == [("mine", 40)]


def test_it_is_merged_over_a_stream(log):
    waits = zip(SAMPLES["openai_chunks"], (3, 9, None), strict=True)
    formats = {"mine": {"extends": "openai_chunk", "fields": {"queue_ms": "waited"}}}
    calls = log.calls([chunk | {"waited": wait} for chunk, wait in waits], formats=formats)
    assert calls["finish_reason", "queue_ms"].rows() == [("stop", 9)]


def test_it_is_a_described_and_validated_column(log):
    assert list(CallFixtures.dtypes().items())[-1] == ("queue_ms", pl.Int64)
    assert CallFixtures.to_schema().columns["queue_ms"].description.endswith("in milliseconds.")
    with pytest.raises(InvalidTableError, match="queue_ms"):
        CallFixtures.checked(log.calls([FLAT]).with_columns(queue_ms=pl.lit(-1, pl.Int64)))


def test_a_custom_rule_can_read_it(log):
    waits = (5001, 5000, None)
    calls = log.calls([FLAT | {"request_id": f"r{n}", "attempt": 1, "queue_ms": n} for n in waits])
    verdicts = judged(calls, chain(RETRY_IF_SLOW)).verdicts
    assert verdicts["decision", "fault", "doubt"].rows() == [
        ("retry", "missed_retry", None),
        ("accept", None, None),
        ("accept", None, "missing_field"),
    ]


def test_a_before_rule_cannot_read_it():
    with pytest.raises(InputError, match="reads `queue_ms`, but there is no response yet"):
        chain('[[before]]\nwhen = "queue_ms > 1"\nset = { max_tokens = 1 }')


def test_prove_tries_its_boundaries(tmp_path):
    (pair,) = prove(with_function(tmp_path, OFF_BY_ONE, RETRY_IF_SLOW)).pairs
    assert pair.counterexample.input["queue_ms"] == 5000


def test_it_has_a_row_in_the_manual():
    row = "| `queue_ms` | How long the call waited in a queue"
    assert row in "\n".join(log_formats())
    assert row in "\n".join(chains())

import pytest

from substrate_pipeline.base.errors import InputError
from substrate_pipeline.config import Config
from tests.calls.helpers import FLAT, completion, outcomes

ROW = {"kind": 7, "ok": True, "out": [{"why": "length"}], "n_in": 100, "completion_tokens": 20}
FIELDS = {"finish_reason": "out.0.why", "input_tokens": ["missing", "n_in"]}


@pytest.mark.parametrize(
    "format_",
    [
        {"fields": FIELDS},
        {"fields": FIELDS | {"finish_reason": "$.out[0].why"}},
        {"fields": FIELDS | {"finish_reason": "out.*.why"}},
        {"fields": FIELDS, "match": [{"kind": [7, 8], "ok": True}]},
        {"fields": FIELDS, "extends": "flat"},
    ],
)
def test_a_mapped_layout_is_read_beside_the_built_in_ones(log, format_):
    calls = log.calls([ROW, {"wrapped": ROW}, completion("length")], formats={"mine": format_})
    assert outcomes(calls) == [("length", 100, 20, False)] * 3


def test_a_format_takes_only_the_rows_that_match(log):
    mine = {"fields": FIELDS, "match": [{"kind": "7"}], "read_as": {"length": "max_tokens"}}
    noise = {"is_call": False, "match": [{"model": "warm-up"}]}
    rows = [ROW, {"kind": 8, "out": ROW["out"]}, FLAT | {"model": "warm-up"}, FLAT]
    calls = log.calls(rows, formats={"mine": mine, "noise": noise})
    assert calls.select("format", "finish_reason").rows() == [
        ("mine", "max_tokens"),
        ("flat", "stop"),
    ]


def test_a_stream_whose_chunks_have_only_counts_is_one_call(log):
    mine = {"streamed": True, "fields": {"finish_reason": "why", "output_tokens": "so_far"}}
    rows = [{"so_far": 1}, {"so_far": 2}, {"so_far": 3, "why": "stop"}]
    assert log.calls(rows, formats={"mine": mine})["output_tokens"].to_list() == [3]


def test_the_request_key_may_be_any_path(log):
    calls = log.calls([FLAT | {"request_id": "a", "job": {"key": "b"}}], request_key="job.key")
    assert calls["request_id"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("format_", "message"),
    [
        ({"fields": {"finish_reson": "why"}}, "did you mean `finish_reason`"),
        ({"match": [{"$modle": "*"}]}, "did you mean `model`"),
        ({"match": [{"out": {"why": "*"}}]}, "put a dotted path in quotes"),
        ({"extends": "olama"}, "did you mean `ollama`"),
        ({"contract": "antropic"}, "did you mean `anthropic`"),
    ],
)
def test_a_mistake_is_named(format_, message):
    with pytest.raises(InputError, match=message):
        Config.parse({"formats": {"mine": format_}}, "substrate.toml")

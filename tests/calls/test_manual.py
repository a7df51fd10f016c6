"""docs/audit-a-log.md, against the code."""

import re
import tomllib

from tests.calls.helpers import FLAT, ROOT, completion, outcomes

MANUAL = (ROOT / "docs" / "audit-a-log.md").read_text(encoding="utf-8")
MAPPING, EXTENSION, *_ = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL))


def test_the_mapping_example(log):
    row = {"kind": "llm", "out": {"why": "end_turn", "used": {"prompt": 9, "out": 2}}}
    calls = log.calls([row, FLAT | {"model": "warm-up"}], **MAPPING)
    assert outcomes(calls) == [("end_turn", 9, 2, False)]


def test_the_extension_example(log):
    routed = {"request": {"model": "gpt-4-turbo"}, "response": completion("abort")}
    assert log.findings([completion("eos", model="meta-llama/L3"), routed], **EXTENSION).is_empty()

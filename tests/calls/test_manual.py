"""docs/log-formats.md, against the code."""

import re
import tomllib

import pytest

from substrate_pipeline.calls.checks import CHECKS
from substrate_pipeline.calls.contracts import ModelContract
from substrate_pipeline.calls.fields import LOGGED
from substrate_pipeline.calls.formats import Format, all_formats
from tests.calls.helpers import FLAT, ROOT, completion, outcomes

MANUAL = (ROOT / "docs" / "log-formats.md").read_text(encoding="utf-8")
MAPPING, EXTENSION = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL))
TABLES = {
    "SETTINGS": [(name, field.description) for name, field in Format.model_fields.items()],
    "FIELDS": [(key, field.logged) for key, field in LOGGED.items()],
    "RULES": [(check.name, check.severity, check.meaning) for check in CHECKS],
    "CONTRACTS": [(name, field.description) for name, field in ModelContract.model_fields.items()],
}


def test_the_mapping_example(log):
    row = {"kind": "llm", "out": {"why": "end_turn", "used": {"prompt": 9, "out": 2}}}
    calls = log.calls([row, FLAT | {"model": "warm-up"}], **MAPPING)
    assert outcomes(calls) == [("end_turn", 9, 2, False)]


def test_the_extension_example(log):
    routed = {"request": {"model": "gpt-4-turbo"}, "response": completion("abort")}
    assert log.findings([completion("eos", model="meta-llama/L3"), routed], **EXTENSION).is_empty()


@pytest.mark.parametrize("table", TABLES)
def test_a_table_says_what_the_code_does(table):
    for name, *cells in TABLES[table]:
        assert f"| `{name}` | {' | '.join(cells)} |" in MANUAL


def test_every_format_is_listed():
    assert [name for name in all_formats({}) if f"`{name}`" not in MANUAL] == []

"""docs/chains.md, against the code."""

import re

import pytest

from docs.generate import MARK
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.fields import FIELDS, WRITABLE
from substrate_pipeline.chain.proof import prove
from substrate_pipeline.chain.rules import built_ins
from substrate_pipeline.chain.rules.base import ChainRule
from substrate_pipeline.chain.rules.sql import FUNCTIONS
from substrate_pipeline.chain.verdict_table import DOUBTS, OUTCOMES
from tests.chain.helpers import ROOT, calls, chain, changes

MANUAL = (ROOT / "docs" / "chains.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def rule_row(rule):
    side = "before" if rule(name="x", **rule.example).writes <= {*WRITABLE["before"]} else "after"
    settings = [
        f"`{name}`: {field.description}"
        if field.is_required()
        else f"(`{name}`): {field.description}"
        for name, field in rule.model_fields.items()
        if name not in ChainRule.model_fields
    ]
    return f"| `{rule.kind}` | {side} | {rule.__doc__} | {'<br>'.join(settings) or 'None.'} |"


@pytest.mark.parametrize("example", examples("toml"), ids=lambda text: text.split('"')[1])
def test_an_example_loads_and_each_of_its_rules_can_fire(tmp_path, example):
    (tmp_path / "dispatch.py").write_text(*examples("python"))
    (tmp_path / "chain.toml").write_text(example)
    proof = prove(load_chain(tmp_path / "chain.toml"))
    assert (proof.mismatches, proof.never_fire) == (0, [])


def test_every_rule_and_setting_has_its_row():
    rows = [rule_row(rule) for rule in built_ins().values()]
    rows += [
        f"| `{name}` | {field.description} |" for name, field in ChainRule.model_fields.items()
    ]
    missing = [row for row in rows if row not in MANUAL]
    assert not missing, "\n".join(missing)


def test_every_word_is_explained():
    keys = changes(calls(), chain(), chain()).keys() - {"transitions", "examples"}
    words = (*FUNCTIONS, *OUTCOMES, *DOUBTS, *keys)
    assert [word for word in words if f"`{word}`" not in MANUAL] == []


def test_every_field_is_explained_here_or_among_the_logged_fields():
    logged = (ROOT / "docs" / "log-formats.md").read_text(encoding="utf-8").partition(MARK)[2]
    assert [name for name in FIELDS if f"`{name}`" not in MANUAL + logged] == []

"""docs/check-your-retries.md, against the code."""

import re

import pytest

from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.proof import prove
from tests.chain.helpers import ROOT

MANUAL = (ROOT / "docs" / "check-your-retries.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize("example", examples("toml"), ids=lambda text: text.split('"')[1])
def test_an_example_loads_and_each_of_its_rules_can_fire(tmp_path, example):
    (tmp_path / "dispatch.py").write_text(*examples("python"))
    (tmp_path / "chain.toml").write_text(example)
    proof = prove(load_chain(tmp_path / "chain.toml"))
    assert ({pair.mismatches for pair in proof.pairs}, proof.never_fire) == ({0}, [])

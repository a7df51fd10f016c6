import json

import polars as pl
import pytest

from substrate_pipeline.base.tables import InvalidTableError
from substrate_pipeline.chain.chain_file import load_chain
from substrate_pipeline.chain.dispatch_chain import (
    DispatchChain,
    chain_settings,
    chain_table,
    describe_change,
)
from tests.chain.helpers import ALIAS, DECIDE, ESCALATION, LIVE, chain, with_function

RETRY = '[[after]]\nrule = "retry_on_error"\nmax_attempts = 5\n'


def change(old, new):
    return describe_change(json.loads(json.dumps(chain_settings(old))), chain_settings(new))


def test_one_row_per_rule():
    assert DispatchChain.checked(chain_table(chain(LIVE)))["name", "side", "writes"].rows() == [
        ("model_alias", "before", ["model"]),
        ("length_escalation", "after", ["decision", "next_max_tokens"]),
    ]


@pytest.mark.parametrize(
    "wrong",
    [{"name": "x"}, {"rule": "x"}, {"side": "before"}, {"writes": ["finish"]}, {"settings": "4"}],
    ids=str,
)
def test_the_table_refuses_a_wrong_value(wrong):
    table = chain_table(chain(LIVE)).with_columns(**{k: pl.lit(v) for k, v in wrong.items()})
    with pytest.raises(InvalidTableError):
        DispatchChain.checked(table)


@pytest.mark.parametrize(
    ("old", "new", "described"),
    [
        (LIVE, LIVE, ""),
        (LIVE, LIVE.replace("4", "2"), "factor 4 → 2"),
        (LIVE, LIVE + "since = 2026-05-01", "since none → 2026-05-01"),
        (
            ALIAS,
            ALIAS.replace("SmolLM2-135M-Instruct", "b"),
            "aliases.fast SmolLM2-135M-Instruct → b",
        ),
        (LIVE, ESCALATION + RETRY, "added retry_on_error; removed model_alias"),
        (ESCALATION + RETRY, RETRY + ESCALATION, "the order of the rules changed"),
        (LIVE + RETRY, LIVE + RETRY.replace("5", "6"), "retry_on_error max_attempts 5 → 6"),
    ],
)
def test_a_change_in_words(old, new, described):
    assert change(chain(old), chain(new)) == described


def test_a_change_outside_the_rules(tmp_path):
    first, edited = with_function(tmp_path, DECIDE), with_function(tmp_path, DECIDE + "X = 1")
    assert change(load_chain(None), chain()) == "a chain file was given; factor 8 → 4"
    assert change(chain(), first) == "reference none → dispatch.py:decide"
    assert change(first, edited) == "the source of dispatch.py:decide changed"

"""One request followed through the chain, rule by rule."""

from typing import Any

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.compiled import fired, run_chain, wrote
from substrate_pipeline.chain.linking import link
from substrate_pipeline.chain.replay import chain_inputs


def trace(
    calls: pl.DataFrame, chain: Chain, *, link_by_order: bool = False
) -> list[dict[str, Any]]:
    """For each attempt, in order: whether each rule fired, what it wrote, and the decision."""
    linked = link(calls, link_by_order=link_by_order)
    began = pl.col("started_at").min().over("first")
    linked = linked.sort(began, "ordinal", "started_at", "file", "line", nulls_last=True)
    states = run_chain(chain, chain_inputs(chain, linked))
    return [
        {
            **{key: call[key] for key in ("call_key", "file", "line", "attempt")},
            "rules": _rules(chain, state),
            **{key: state[key] for key in ("decision", "next_max_tokens", "next_model")},
        }
        for call, state in zip(linked.to_dicts(), states.to_dicts(), strict=True)
    ]


def _rules(chain: Chain, state: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "side": side,
            "name": rule.name,
            "fired": state[fired(rule.name)],
            "wrote": {
                field: state[wrote(rule.name, field)]
                for field in sorted(rule.writes)
                if state[fired(rule.name)]
            },
        }
        for side, _, rule in chain.placed()
    ]

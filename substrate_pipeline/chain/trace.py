"""One request followed through the chain, rule by rule."""

from typing import Any

import polars as pl

from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.earlier_attempts import with_earlier_attempts
from substrate_pipeline.chain.witnesses.replay import chain_inputs, fired, run_chain, wrote
from substrate_pipeline.results.history import RuleTrace


def trace(linked: pl.DataFrame, chain: Chain) -> dict[int, list[RuleTrace]]:
    """Return what each rule did with each own call among `linked`, by the call's key."""
    own = with_earlier_attempts(chain, linked).filter("is_own")
    states = run_chain(chain, chain_inputs(chain, own)).to_dicts()
    return {key: _rules(chain, state) for key, state in zip(own["call_key"], states, strict=True)}


def _rules(chain: Chain, state: dict[str, Any]) -> list[RuleTrace]:
    return [
        RuleTrace(
            side=side,
            name=rule.name,
            fired=state[fired(rule.name)],
            wrote={
                field: state[wrote(rule.name, field)]
                for field in sorted(rule.writes)
                if state[fired(rule.name)]
            },
        )
        for side, _, rule in chain.placed()
    ]

"""Infers which names are aliases for one model, and which are groups of several."""

import polars as pl

from substrate_pipeline.chain.inference.guess import Guess, is_name, share

# A name whose commonest model serves less of its traffic than this is balanced over several.
_ALIAS_SHARE = 0.8


def aliases_and_groups(calls: pl.DataFrame) -> tuple[list[Guess], dict[str, list[str]]]:
    """Return the rule for the aliases, if there are any, and the models of each group."""
    routed = calls.filter(is_name("model_group"), is_name("model"))
    groups = _models_by(routed, "model_group")
    # A later attempt may have fallen back.
    first = calls.filter(
        pl.col("model_group").is_null(),
        pl.col("ordinal").fill_null(1) == 1,
        is_name("requested_model"),
        is_name("model"),
    )
    majorities = (
        first.group_by("requested_model", "model")
        .len()
        .with_columns(total=pl.col("len").sum().over("requested_model"))
        .sort("requested_model", "len", "model")
        .unique("requested_model", keep="last", maintain_order=True)
    )
    aliases, evidence, served_by = {}, [], _models_by(first, "requested_model")
    for name, model, count, total in majorities.rows():
        if count < total * _ALIAS_SHARE:
            groups[name] = sorted({*groups.get(name, ()), *served_by[name]})
        elif name != model:
            aliases[name] = model
            evidence.append(f"{name} → {model} fits {share(count, total, 'requests for it')}")
    rule = Guess({"rule": "model_alias", "aliases": aliases}, evidence, "before")
    return [rule] if aliases else [], dict(sorted(groups.items()))


def _models_by(calls: pl.DataFrame, name: str) -> dict[str, list[str]]:
    return dict(calls.group_by(name).agg(pl.col("model").unique().sort()).rows())

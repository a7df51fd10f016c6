"""Real traffic replayed under two chains: which decisions change, and what that can cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import isnan, nan
from typing import Any

import polars as pl

from substrate_pipeline.calls.distinct_rows import per_distinct_row
from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.price_list import Route
from substrate_pipeline.calls.prices import Price, with_costs
from substrate_pipeline.chain.chain import Chain
from substrate_pipeline.chain.earlier_attempts import as_retries, ended, with_earlier_attempts
from substrate_pipeline.chain.linking import at
from substrate_pipeline.chain.witnesses.disagreements import decision_text
from substrate_pipeline.chain.witnesses.replay import chain_inputs, run_before, run_chain
from substrate_pipeline.findings.totals import commonest_first, counts
from substrate_pipeline.results.calls import ChangedDecision, WhatIf

EXAMPLES = 5

_OUTCOME = ("decision", "next_max_tokens", "next_model")
_PLAN = ("planned_model", "planned_max_tokens")
_RETRIES = pl.col("decision") == "retry"
_EXTRA = (pl.col("worst") - pl.col("spent")).clip(lower_bound=0)
_IS_DROPPED = ~_RETRIES.fill_null(False)
_TOKENS = {
    "max_extra_tokens": _EXTRA.cast(pl.Int128).sum(),
    "unpriced": pl.col("worst").null_count(),
    "saved_tokens": pl.col("spent").filter(_IS_DROPPED).sum(),
}
_RATE = pl.max_horizontal("input_rate", "output_rate")
_DOLLARS = {
    "max_extra_usd": (pl.col("worst") * pl.col("worst_rate") - pl.col("spent") * _RATE)
    .clip(lower_bound=0)
    .filter(pl.col("worst") > 0),
    "saved_usd": pl.col("spent_usd").filter(_IS_DROPPED),
}
_NEW_BUDGET = pl.min_horizontal("planned_max_tokens", at("previous", "next_max_tokens"))
_OLD_BUDGET = pl.min_horizontal("old_planned_max_tokens", at("previous", "old_next_max_tokens"))
_WOULD_BE_CUT = (
    (pl.col("finish") != "length")
    & (pl.coalesce("budgeted_tokens", "output_tokens") > _NEW_BUDGET)
    & (_NEW_BUDGET < _OLD_BUDGET).fill_null(True)
)
_ENDINGS: tuple[dict[str, Any], ...] = (
    {},
    {"finish": "length", "error": None, "error_class": None, "status": None},
    {"finish": None, "error": "error", "error_class": "server", "status": 500},
    {"finish": None, "error": "error", "error_class": "rate_limit", "status": 429},
)


def what_if(
    batches: Iterable[pl.DataFrame], new: Chain, old: Chain, prices: Sequence[Price] = ()
) -> WhatIf:
    """Compare two chains on the own calls of each batch, which has been through `link`.

    A decision includes its retry's budget and model. A call is `rerouted` if the `before` rules
    would send it differently.
    """
    totals, transitions, examples = Counter[str](), Counter[str](), list[ChangedDecision]()
    dollars: dict[str, float] = defaultdict(float)
    for linked in batches:
        was = _replay(old, with_earlier_attempts(old, linked)).select(pl.all().name.prefix("old_"))
        calls = with_earlier_attempts(new, linked)
        both = calls.hstack(_replay(new, calls)).hstack(was)
        both = both.with_columns(
            changed=_differ(_OUTCOME),
            request=pl.coalesce("first", pl.int_range(pl.len(), dtype=pl.UInt32)),
        )
        changed = both.filter("changed", "is_own")
        rerouted = both.select((_differ(_PLAN) & pl.col("is_own")).sum()).item()
        forks = _forks(new, with_costs(both, prices), prices)
        totals.update(forks.select(**_TOKENS).row(0, named=True), rerouted=rerouted)
        totals.update(would_cut=both.filter("is_own", _WOULD_BE_CUT).height)
        for name, amounts in _DOLLARS.items():
            dollars[name] += forks.select(_whole_sum(amounts).fill_null(nan)).item()
        decisions = (pl.col(name).fill_null("none") for name in ("old_decision", "decision"))
        transitions.update(counts(changed.select(pl.format("{} → {}", *decisions)).to_series()))
        first = changed.bottom_k(EXAMPLES, by=["file", "line"]).select(
            "file",
            "line",
            subject=call_subject(),
            before=decision_text("old_"),
            after=decision_text(),
        )
        examples += map(ChangedDecision.model_validate, first.to_dicts())
    return WhatIf(
        changed=transitions.total(),
        transitions=commonest_first(transitions),
        **{name: totals[name] for name in ("rerouted", "would_cut", *_TOKENS)},
        **{name: None if isnan(dollars[name]) else round(dollars[name], 9) for name in _DOLLARS},
        examples=sorted(examples, key=lambda example: (example.file, example.line))[:EXAMPLES],
    )


def _replay(chain: Chain, linked: pl.DataFrame) -> pl.DataFrame:
    inputs = chain_inputs(chain, linked)
    return per_distinct_row(inputs, lambda rows: run_chain(chain, rows).select(*_OUTCOME, *_PLAN))


def _differ(names: tuple[str, ...]) -> pl.Expr:
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"old_{name}")) for name in names)


def _whole_sum(amounts: pl.Expr) -> pl.Expr:
    """A sum that leaves an unpriced call out would be too low, so it is null."""
    return pl.when(~amounts.has_nulls()).then(amounts.sum())


def _forks(chain: Chain, both: pl.DataFrame, prices: Sequence[Price]) -> pl.DataFrame:
    """Return each request's fork, which is its first call whose decision changes.

    It has the tokens that were really `spent` after it, and the `worst` that the new chain allows.
    """
    tokens = pl.sum_horizontal("input_tokens", "output_tokens")
    ordinal = pl.col("ordinal").fill_null(1)
    forks = (
        both.filter(pl.col("changed").any().over("request"))
        .with_columns(fork=ordinal.filter("changed").min().over("request"))
        .with_columns(
            spent=tokens.filter(ordinal > pl.col("fork")).sum().over("request"),
            spent_usd=_whole_sum(pl.col("usd").filter(ordinal > pl.col("fork"))).over("request"),
        )
        .filter(ordinal == pl.col("fork"), "is_own")
    )
    worst, models = _worst_case(chain, forks)
    return forks.with_columns(worst=worst, worst_rate=_dearest_rates(forks, models, prices))


def _dearest_rates(forks: pl.DataFrame, models: pl.DataFrame, prices: Sequence[Price]) -> pl.Series:
    """Return the dearest rate of the `models` that each fork's later attempts go to."""
    calls = forks[models["fork"]].with_columns(next=models["model"])
    stays = pl.col("next").is_null() | (pl.col("next") == pl.col("model"))
    route = {name: pl.when(stays).then(name) for name in Route._fields} | {
        "model": pl.coalesce("next", "model")
    }
    calls = calls.with_columns(**route)
    rates = with_costs(calls, prices).select(models["fork"], rate=_RATE)
    known = pl.when(~pl.col("rate").has_nulls()).then(pl.col("rate").max())
    dearest = rates.group_by("fork").agg(rate=known)
    rows = forks.with_row_index("row").select(fork="row")
    return rows.join(dearest, on="fork", how="left", maintain_order="left")["rate"]


def _worst_case(chain: Chain, forks: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
    """Return the most tokens that each fork's later attempts can take, and the models they ask.

    Each uses its whole budget, and ends in the way that earns the largest next one. The tokens are
    null where a budget is unknown.
    """
    total = pl.zeros(forks.height, dtype=pl.Int64, eager=True)
    history = forks["model_group", "error_class", "status", "tries", "first_error", "route"]
    inputs = chain_inputs(chain, forks).with_columns(history).with_row_index("fork")
    columns, prompt = inputs.columns, forks["input_tokens"].fill_null(0)
    retries = run_chain(chain, inputs).filter(_RETRIES)
    models = inputs.select("fork", "model").clear()
    while retries.height:
        asked = as_retries(retries).select(columns)
        sent = run_before(chain, asked)
        rows, budgets = asked["fork"], sent["max_tokens"]
        models = models.vstack(pl.DataFrame([rows, sent["model"]]))
        total = total.scatter(rows, total.gather(rows) + prompt.gather(rows) + budgets)
        endings = pl.concat(ended(asked, ending) for ending in _ENDINGS)
        retries = run_chain(chain, endings).filter(_RETRIES)
        # Of equal budgets, staying on the group is worse, since its fallbacks are still to come.
        retries = retries.sort(
            "next_max_tokens", pl.col("next_model").is_null(), maintain_order=True
        )
        retries = retries.unique("fork", keep="last")
    return total, models.unique()

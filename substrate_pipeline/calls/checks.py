"""Each call against its contract, with what the user has added to it."""

from collections.abc import Sequence

import polars as pl

from substrate_pipeline.calls.contract_rules import CHECKS
from substrate_pipeline.calls.contracts import (
    ANY,
    ModelContract,
    contracts,
    documented_reasons,
    matches,
)
from substrate_pipeline.calls.fixtures import call_subject
from substrate_pipeline.calls.model_names import is_substitute
from substrate_pipeline.findings.finding import Findings

_REASON = pl.col("finish_reason")


def check_calls(calls: pl.DataFrame, extensions: Sequence[ModelContract]) -> pl.DataFrame:
    """Add, for each check, a column of that name that is true where the call fails it.

    `calls` have been through `with_extensions`.
    """
    allowed = [e.applies() & _REASON.is_in(list(e.finish_reasons)) for e in extensions]
    documented = [_documents(name) for name in calls["contract"].unique()]
    return (
        _with_substituted(calls, extensions)
        .with_columns(
            documented=pl.when(_REASON.is_not_null()).then(
                pl.any_horizontal(False, *documented, *allowed)
            )
        )
        .with_columns(check.fails.alias(check.name) for check in CHECKS)
        .collect()
    )


def contract_findings(checked: pl.DataFrame) -> pl.DataFrame:
    found = [
        check.rows(checked.filter(check.name), subject=call_subject(), message=check.message)
        for check in CHECKS
        if checked[check.name].any()
    ]
    return pl.concat([Findings.of(), *found])


def with_extensions(calls: pl.DataFrame, extensions: Sequence[ModelContract]) -> pl.DataFrame:
    """Calls with the contracts and meanings that the user gave. A later entry wins."""
    contract, finish = pl.col("contract"), pl.col("finish")
    for extension in extensions:
        if provider := extension.provider:
            open_to = [ANY, *(["openai"] if contracts().api[provider].openai_shaped else [])]
            is_open = extension.applies() & pl.col("contract").is_in(open_to)
            contract = pl.when(is_open).then(pl.lit(provider)).otherwise(contract)
        for reason, meant in extension.finish_reasons.items():
            is_meant = extension.applies() & (reason == _REASON)
            finish = pl.when(is_meant).then(pl.lit(meant)).otherwise(finish)
    return calls.with_columns(contract=contract, finish=finish)


def _documents(name: str) -> pl.Expr:
    contract, reasons = contracts().api[name], documented_reasons(name)
    if contract.ignores_case:
        known = _REASON.str.to_lowercase().is_in([reason.lower() for reason in reasons])
    else:
        known = _REASON.is_in(reasons)
    for other in contract.flat_rows_include:
        known |= (pl.col("format") == "flat") & _REASON.is_in(documented_reasons(other))
    return (pl.col("contract") == name) & known


def _with_substituted(calls: pl.DataFrame, extensions: Sequence[ModelContract]) -> pl.LazyFrame:
    names = ["model", "served_model"]
    pairs = calls.select(names).drop_nulls().unique()
    if pairs.is_empty():
        return calls.lazy().with_columns(substituted=pl.lit(None, pl.Boolean))
    verdicts = pl.Series([is_substitute(*pair) for pair in pairs.rows()], dtype=pl.Boolean)
    intended = [
        e.applies() & matches("served_model", e.served_as) for e in extensions if e.served_as
    ]
    pairs = pairs.with_columns(substituted=~pl.any_horizontal(False, *intended) & pl.lit(verdicts))
    return calls.lazy().join(pairs.lazy(), on=names, how="left", maintain_order="left")

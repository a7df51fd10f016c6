"""Which column is a call's cost, going by its name and by the list price of the call's tokens."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache
from itertools import islice
from math import inf, log
from statistics import median
from typing import TypeVar

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.prices import with_costs
from substrate_pipeline.logs.mapping.columns import MONEY, Column, Numbers, Table, Texts, vocabulary
from substrate_pipeline.logs.mapping.running_totals import (
    SO_FAR,
    Rise,
    fits_the_counts,
    read_by_steps,
    rise_of,
    steps_of,
    was_running,
)

ESTIMATED = vocabulary("estimated estimate est approx expected")
_OF_THE_CALL = (
    ESTIMATED
    | SO_FAR
    | vocabulary(
        "total call request generation llm api model amount actual last this so in "
        "micro micros milli nano nanos"
    )
)
_OF_SOMETHING_ELSE = vocabulary(
    "input output prompt completion cache cached tool search embedding per rate budget limit max "
    "saved savings remaining gas"
)
_DEAREST_CALL = 10
"""A typical call costs fewer dollars than this."""
_ROWS_PRICED, _FEWEST_ROWS = 100, 4
_MOST_MISFIT, _AS_LISTED, _MOST_SPREAD = 0.1, 0.002, 0.3
_T = TypeVar("_T")
_LATEST_PRICES = date(2100, 1, 1)


def find_cost(table: Table, known: Mapping[str, Sequence[str]]) -> None:
    """Find the cost, and tell a running total of it from a call's own."""
    calls = table.calls
    amounts = [it for it in table.free if it.numbers and (it.says(MONEY) or not it.is_whole)]
    amounts = [it for it in amounts if not calls.isdisjoint(it.values)]
    if not amounts and "cost_usd" not in table.fields:
        return
    inputs, outputs = table.numbers("input_tokens"), table.numbers("output_tokens")
    prices = _list_prices(table.texts("model"), inputs, outputs)
    weights = prices or {row: count + 4 * outputs.get(row, 0) for row, count in inputs.items()}
    totals = {
        column: rise
        for column in (*table.columns_of("cost_usd"), *(it for it in amounts if it.says(MONEY)))
        if (rise := rise_of(table, column)) and _is_running_total(rise, weights)
    }
    for column in (*table.columns_of("cost_usd"), *amounts):
        if column in totals or was_running(table, column, "cost_usd", known):
            table.overrule("cost_usd", column)
    if "cost_usd" not in table.fields:
        _choose(table, [it for it in amounts if it not in table.overruled], prices)
    for column, rise in totals.items():
        # The list price also holds for a log that begins in the middle of the total.
        is_as_listed = _misfit(rise.steps, prices) < _AS_LISTED and _are_all_priced(table, prices)
        is_usable = _is_named_so(column) and fits_the_counts(table, rise)
        if "cost_usd" not in table.fields and is_usable and not is_as_listed:
            read_by_steps(table, "cost_usd", column, rise.per)
    # A discount or a cache explains a factor of a few, and another unit a larger one.
    for column in table.inferred.get("cost_usd", []):
        if "usd" not in column.words and abs(_fit(column.numbers, prices)[0]) > log(20):
            told = f"`{column.name}` is far from the list price, and may not be in US dollars"
            table.doubt("cost_usd", told, fields={"ignored": column.name})


def _choose(table: Table, amounts: list[Column], prices: Numbers) -> None:
    amounts = [it for it in amounts if median(it.numbers.values()) < _DEAREST_CALL]
    named = list(filter(_is_named_so, amounts))
    priced = [it for it in amounts if _misfit(it.numbers, prices) < _MOST_MISFIT]
    # `custo_usd` is in step with the tokens at whatever price, and `refund_usd` is not.
    in_dollars = (it for it in amounts if "usd" in it.words and _ratios(it.numbers, prices))
    in_step = [it for it in in_dollars if _fit(it.numbers, prices)[1] < _MOST_SPREAD]
    likely = named or priced or [it for it in in_step if not it.says(_OF_SOMETHING_ELSE)]
    table.choose("cost_usd", [it for it in likely if not it.says(ESTIMATED | SO_FAR)] or likely)
    # A logger may rename its cost, or change its unit.
    for column in named:
        if column.values.keys().isdisjoint(table.texts("cost_usd")):
            table.assign("cost_usd", column)


def _is_named_so(column: Column) -> bool:
    words = column.own_words
    if words >= {"cost", "usd"}:
        return not column.says(_OF_SOMETHING_ELSE)
    return bool(words & MONEY) and words <= MONEY | _OF_THE_CALL


def _are_all_priced(table: Table, prices: Numbers) -> bool:
    models = table.texts("model")
    return {models[row] for row in prices} == set(models.values())


def _is_running_total(rise: Rise, weights: Numbers) -> bool:
    """Its steps must follow the tokens better than its values do. Far better, unless it is long."""
    if rise.column.says(SO_FAR) or not weights:
        return rise.column.says(SO_FAR) or rise.is_long
    misfit = _fit(rise.column.numbers, weights)[1]
    return _fit(rise.steps, weights)[1] < (misfit if rise.is_long else misfit / 2)


def best_priced(table: Table, readings: Mapping[_T, tuple[Texts, Numbers, Numbers]]) -> list[_T]:
    """Return the readings of model, input and output whose list price some column has best.

    That column may also add the prices up.
    """
    columns = [it for it in table.columns if it.numbers and not it.is_whole]
    amounts = [each for it in columns for each in (it.numbers, steps_of(it.numbers))]
    misfits = {}
    for reading, calls in readings.items() if amounts else ():
        prices = _list_prices(*calls)
        misfits[reading] = min(_misfit(each, prices) for each in amounts)
    least = min(misfits.values(), default=0)
    return [it for it, misfit in misfits.items() if misfit < min(_MOST_MISFIT, 2 * least + 1e-6)]


def _misfit(amounts: Numbers, prices: Numbers) -> float:
    """Return how far the amounts are from the prices, as a share."""
    shift, spread = _fit(amounts, prices)
    return abs(shift) + spread if len(_ratios(amounts, prices)) >= _FEWEST_ROWS else inf


def _ratios(amounts: Numbers, prices: Numbers) -> list[float]:
    return [log(amounts[row] / it) for row, it in prices.items() if amounts.get(row, 0) > 0 < it]


def _fit(amounts: Numbers, prices: Numbers) -> tuple[float, float]:
    """Return the typical logarithm of amount over price, and how much that varies."""
    if not (ratios := _ratios(amounts, prices)):
        return 0, 0
    shift = median(ratios)
    return shift, median(abs(ratio - shift) for ratio in ratios)


def _list_prices(models: Texts, inputs: Numbers, outputs: Numbers) -> Numbers:
    rows = list(islice((row for row in outputs if row in models), _ROWS_PRICED))
    rates = _rates(tuple(sorted({models[row] for row in rows}))) if rows else {}
    return {
        row: inputs.get(row, 0) * rate[0] + outputs[row] * rate[1]
        for row in rows
        if (rate := rates.get(models[row]))
    }


@lru_cache(maxsize=2**6)
def _rates(models: tuple[str, ...]) -> dict[str, tuple[float, float]]:
    """Return what a token of input and of output costs, for each model that has a list price."""
    call = {"day": _LATEST_PRICES, "format": "flat", "input_tokens": 1, "output_tokens": 1}
    priced = with_costs(CallFixtures.of(call | {"model": model} for model in models), ())
    rates = priced.select("model", "input_rate", "output_rate").drop_nulls()
    return {model: (sent, received) for model, sent, received in rates.rows() if sent or received}

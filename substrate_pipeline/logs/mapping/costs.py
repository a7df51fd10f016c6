"""Which column is a call's cost, and which only adds costs up."""

from collections.abc import Mapping
from datetime import date
from itertools import islice, pairwise
from math import inf, log
from statistics import median
from typing import TypeVar

from substrate_pipeline.calls.fixtures import CallFixtures
from substrate_pipeline.calls.prices import with_costs
from substrate_pipeline.calls.values import MAX_COUNT
from substrate_pipeline.logs.mapping.columns import Column, Numbers, Table, Texts, vocabulary

MONEY = vocabulary("cost costs price usd dollars cents spend spent charge charged billed")
_OF_THE_CALL = vocabulary("total call request llm api model estimated estimate est approx amount")
DEAREST_CALL = 10
"""A typical call costs fewer dollars than this."""
_ROWS_PRICED = 100
_FEWEST_ROWS = 4
_MOST_MISFIT = 0.1
_T = TypeVar("_T")
_LATEST_PRICES = date(2100, 1, 1)


def find_cost(table: Table) -> None:
    """Find the cost by its name or by its agreeing with the list price, but no running total."""
    inputs, outputs = table.numbers("input_tokens"), table.numbers("output_tokens")
    amounts = [it for it in table.free if it.numbers and (it.says(MONEY) or not it.is_whole)]
    for column in (*table.fields.get("cost_usd", ()), *(it for it in amounts if it.says(MONEY))):
        if _rises(column) and _is_running_total(column, _weights(table, inputs, outputs)):
            table.overrule("cost_usd", column)
    amounts = [it for it in amounts if it not in table.overruled and table.calls & it.values.keys()]
    if table.fields.keys() & {"cost_usd", "cost_cents"} or not amounts:
        return
    prices = _list_prices(table.texts("model"), inputs, outputs)
    plain = [it for it in amounts if it.own_words & MONEY and it.own_words <= MONEY | _OF_THE_CALL]
    table.choose("cost_cents", [it for it in plain if "cents" in it.words])
    plain = [it for it in plain if median(it.numbers.values()) < DEAREST_CALL]
    if "cost_cents" not in table.fields:
        priced = [it for it in amounts if _misfit(it.numbers, prices) < _MOST_MISFIT]
        # `custo_usd` is in step with the tokens at whatever price, and `refund_usd` is not.
        in_dollars = (it for it in amounts if "usd" in it.words and _ratios(it.numbers, prices))
        in_step = [it for it in in_dollars if _fit(it.numbers, prices)[1] < _MOST_MISFIT]
        table.choose(
            "cost_usd", plain or priced or [it for it in in_step if len(it.own_words) == 2]
        )
    # A discount or a cache explains a factor of a few, and another unit a larger one.
    for column in table.inferred.get("cost_usd", []):
        if "usd" not in column.words and abs(_fit(column.numbers, prices)[0]) > log(20):
            told = f"`{column.name}` is far from the list price, and may not be in US dollars"
            table.doubt("cost_usd", told, fields={"ignored": column.name})


def best_priced(table: Table, readings: Mapping[_T, tuple[Texts, Numbers, Numbers]]) -> list[_T]:
    """Return the readings of model, input and output whose list price some column has best.

    That column may also add the prices up.
    """
    columns = [it for it in table.columns if it.numbers and not it.is_whole]
    amounts = [each for it in columns for each in (it.numbers, _steps(it))]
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


def _rises(column: Column) -> bool:
    steps = _steps(column)
    rising = sum(step > 0 for step in steps.values())
    return len(steps) >= _FEWEST_ROWS - 1 and rising >= 0.75 * sum(map(bool, steps.values())) > 0


def _is_running_total(column: Column, weights: Numbers) -> bool:
    """Rising alone proves nothing, since a conversation's calls grow dearer too."""
    return _fit(_steps(column), weights)[1] < _fit(column.numbers, weights)[1] / 2


def _steps(column: Column) -> Numbers:
    return {row: now - before for (_, before), (row, now) in pairwise(column.numbers.items())}


def _weights(table: Table, inputs: Numbers, outputs: Numbers) -> Numbers:
    """Return what each call's cost should be in proportion to."""
    rough = {row: number + 4 * outputs.get(row, 0) for row, number in inputs.items()}
    return _list_prices(table.texts("model"), inputs, outputs) or rough


def _ratios(amounts: Numbers, prices: Numbers) -> list[float]:
    return [
        log(amounts[row] / price)
        for row, price in prices.items()
        if amounts.get(row, 0) > 0 < price
    ]


def _fit(amounts: Numbers, prices: Numbers) -> tuple[float, float]:
    """Return the typical logarithm of amount over price, and how much that varies."""
    if not (ratios := _ratios(amounts, prices)):
        return 0, 0
    shift = median(ratios)
    return shift, median(abs(ratio - shift) for ratio in ratios)


def _list_prices(models: Texts, inputs: Numbers, outputs: Numbers) -> Numbers:
    rows = list(
        islice(
            (
                row
                for row in outputs
                if row in models and 0 < inputs.get(row, 0) + outputs[row] < MAX_COUNT
            ),
            _ROWS_PRICED,
        )
    )
    if not rows:
        return {}
    calls = CallFixtures.of(
        {"model": models[row], "day": _LATEST_PRICES, "format": "flat"}
        | {"input_tokens": int(inputs.get(row, 0)), "output_tokens": int(outputs[row])}
        for row in rows
    )
    prices = with_costs(calls, ())["list_usd"]
    return {row: price for row, price in zip(rows, prices, strict=True) if price}

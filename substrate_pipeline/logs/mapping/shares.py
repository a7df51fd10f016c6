"""What the two main counts include. Cached tokens and reasoning may be in them, or on top."""

import re
from itertools import combinations, islice

from substrate_pipeline.logs.mapping.columns import MAIN_COUNTS, TOKENS, Column, Table
from substrate_pipeline.logs.mapping.costs import best_priced

SHARES = ("cached_tokens", "cache_write_tokens", "reasoning_tokens")
_EITHER = ("reasoning_tokens", "cached_tokens")
_FEWEST_ROWS, _ROWS_ADDED, _MOST_TRIED = 3, 200, 8
_LEAVES_OUT_THE_CACHE = re.compile(
    r"(?i)(un|non).?cached|fresh|(w/o|without|excl\w*).?cache(?!.?w)"
)


def explain_the_total(table: Table, spare: list[Column], named: dict[Column, str]) -> None:
    """Find the column that adds up the counts, and any further counts that it shows.

    `spare` are the columns that could be either, and `named` has what some of them are named as.
    """
    main = [table.fields[name][0] for name in MAIN_COUNTS]
    spare = [it for it in spare if it in table.free][:_MOST_TRIED]
    parts = [*table.columns_of(*SHARES), *spare]
    sums = (
        (total, extras)
        for count in range(len(SHARES) + 1)
        for total in table.columns_of("total_tokens")[:1] or spare
        for extras in combinations((it for it in parts if it is not total), count)
        if _adds_up(total, *main, *extras)
    )
    for total, extras in islice(sums, 1):
        table.choose("total_tokens", [total])
        for column in (it for it in extras if it in spare):
            _place(table, column, named.get(column))


def _adds_up(total: Column, *parts: Column) -> bool:
    rows = list(islice(filter(total.numbers.get, total.numbers), _ROWS_ADDED))
    is_exact = all(total.numbers[n] == sum(it.numbers.get(n, 0) for it in parts) for n in rows)
    return is_exact and len(rows) >= (1 if total.says(TOKENS) else _FEWEST_ROWS)


def _place(table: Table, column: Column, name: str | None) -> None:
    """Tokens beyond the two counts are reasoning if they cost what output does."""
    if name not in SHARES:
        models, outputs = table.texts("model"), table.numbers("output_tokens")
        longer = {row: count + column.numbers.get(row, 0) for row, count in outputs.items()}
        inputs = table.numbers("input_tokens")
        readings = {True: (models, inputs, longer), False: (models, inputs, outputs)}
        is_priced_so = best_priced(table, readings) == [True]
        is_output = is_priced_so or "cached_tokens" in table.fields
        name, other = _EITHER if is_output else reversed(_EITHER)
        if not is_priced_so:
            told = f"`{column.name}` is part of the total, and is read as {name} but may be {other}"
            table.doubt(name, told, fields={other: column.name})
    table.assign(name, column)


def settle_shares(table: Table) -> None:
    """One call with a share larger than its whole shows that its model's wholes leave it out."""
    models = table.texts("model")
    for setting, share, whole in (
        ("cache_apart", "cached_tokens", "input_tokens"),
        ("reasoning_apart", "reasoning_tokens", "output_tokens"),
    ):
        wholes, shares = table.numbers(whole), table.numbers(share)
        is_named_so = any(_LEAVES_OUT_THE_CACHE.search(it.name) for it in table.columns_of(whole))
        rows = (n for n, it in shares.items() if is_named_so or it > wholes.get(n, it) > 0)
        if apart := {models.get(row, "") for row in rows}:
            table.settings[setting] = sorted(apart)

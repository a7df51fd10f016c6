"""Which rows only accompany a call, such as its validation or a second record of its usage."""

from collections.abc import Iterator
from itertools import pairwise

from substrate_pipeline.logs.mapping.columns import Table

_FEWEST_ROWS, _MOST_VALUES = 5, 12
_NEARLY_ALL = 0.95


def find_companions(table: Table) -> None:
    """Find a key or a value that marks such rows.

    Each call has one beside it, with the same model and with no counts or the same ones.
    """
    models = table.texts("model")
    inputs, outputs = table.numbers("input_tokens"), table.numbers("output_tokens")
    ended = table.texts("finish_reason").keys() | table.texts("error").keys()
    # A program that sends one request again and again gets the same counts without any repeat.
    if len(set(outputs.values())) < _FEWEST_ROWS - 1:
        return
    order = sorted(table.calls)

    def goes_with(row: int, call: int) -> bool:
        counts = inputs.get(row), outputs.get(row)
        is_alike = counts in ((None, None), (inputs.get(call), outputs.get(call)))
        return call in outputs and is_alike and models.get(row) in (None, models.get(call))

    fitting = {}
    for (name, value), rows in _marks(table):
        answered = outputs.keys() - rows
        if len(rows) < _FEWEST_ROWS or not rows.isdisjoint(ended):
            continue
        for pairs in (pairwise(reversed(order)), pairwise(order)):
            count = sum(a in rows and b in answered and goes_with(a, b) for a, b in pairs)
            if count >= _NEARLY_ALL * max(len(rows), len(answered)):
                fitting[name, value] = rows
    if fitting:
        # Of two records of one call, the one that says less is left out.
        name, value = min(fitting, key=lambda mark: _fields_given(table, fitting[mark]))
        table.companions[name] = value


def _marks(table: Table) -> Iterator[tuple[tuple[str, str], set[int]]]:
    """Yield each column, and each of its few values, with those of its rows that seem calls."""
    calls = table.calls
    for column in (*table.fields.get("event", ()), *table.free):
        texts = {row: text for row, text in column.texts.items() if row in calls}
        if not column.numbers and len(values := sorted(set(texts.values()))) <= _MOST_VALUES:
            for value in filter(str.isidentifier, (it for it in values if len(values) > 1)):
                yield (column.name, value), {row for row, text in texts.items() if text == value}
        yield (column.name, "*"), set(texts)


def _fields_given(table: Table, rows: set[int]) -> int:
    columns = (column for columns in table.fields.values() for column in columns)
    return sum(len(rows & column.values.keys()) for column in columns)

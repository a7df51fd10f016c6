"""Working out what the columns of one kind of log mean, from their names and their values."""

import re
from collections.abc import Mapping, Sequence

from substrate_pipeline.calls.formats import built_in
from substrate_pipeline.logs.mapping.columns import (
    FAILURE,
    MAIN_COUNTS,
    MONEY,
    TOKENS,
    Column,
    Table,
    vocabulary,
)
from substrate_pipeline.logs.mapping.costs import best_priced, find_cost
from substrate_pipeline.logs.mapping.counts import check_counts, find_counts
from substrate_pipeline.logs.mapping.evidence import (
    are_calls_with_no_counts,
    doubt_rows_left_out,
    names_llms,
)
from substrate_pipeline.logs.mapping.kinds import counts_calls, sort_rows
from substrate_pipeline.logs.mapping.outcomes import (
    STATUS,
    find_outcomes,
)
from substrate_pipeline.logs.mapping.sorting import HomeMade
from substrate_pipeline.logs.mapping.times import find_times
from substrate_pipeline.logs.paths import spelling
from substrate_pipeline.logs.shapes.signs import is_a_models_name

_MODEL = vocabulary("model engine llm deployment")
_OF_A_NAME = vocabulary("name id used slug version ai main chat")
_ANOTHER_MODEL = vocabulary("embedding embed judge grader fallback weak")
_RELEVANT = TOKENS | MONEY | FAILURE | STATUS | vocabulary("model")
_MOST_MODELS = 30
_AN_ALIAS = re.compile(r"[\w./:@+-]{1,80}")


def inferred(rows: HomeMade, known: Mapping[str, Sequence[str]]) -> Table:
    """Return the rows' columns, with each field that their names and values show.

    `known` has the paths that the source's other logs showed. A log of failures alone needs them.
    """
    table = Table(rows.rows, rows.usual, rows.first_rows)
    _find_calls(table)
    if table.not_calls:
        # The rows that were left out may have hidden the calls' own columns.
        for name in ("model", *MAIN_COUNTS):
            for column in (it for it in table.columns_of(name) if not it.rows and table.calls):
                table.withdraw(name, column)
        _find_calls(table)
    calls = table.calls
    of_calls = (it for it in table.free if not calls.isdisjoint(it.values))
    if sums := next(filter(counts_calls, of_calls), None):
        if not rows.usual:
            return Table([], {})
        told = f"`{sums.name}` suggests that a row sums calls, but each counts as one"
        table.doubts["calls"] = told
    is_known = any(it.name in known.get("model", ()) for it in table.fields.get("model", ()))
    is_plain = rows.usual or is_known or table.columns_of(*MAIN_COUNTS)
    if not (is_plain or names_llms(table) or table.columns_of("total_tokens")):
        return Table([], {})
    check_counts(table, known)
    _find_usual_names(table)
    find_outcomes(table)
    find_times(table)
    find_cost(table, known)
    doubt_rows_left_out(table, rows.unfound)
    return table if is_plain or are_calls_with_no_counts(table) else Table([], {})


def _find_calls(table: Table) -> None:
    """Find the model and the counts, and by those the rows that are calls."""
    models = [] if "model" in table.fields else _models(table)
    table.choose("model", models[:1])
    find_counts(table)
    if len(models) > 1:
        table.withdraw("model", models[0])
        counts = table.numbers("input_tokens"), table.numbers("output_tokens")
        priced = best_priced(table, {it: (it.texts, *counts) for it in models})
        table.choose("model", priced or models)
    sort_rows(table)


def unused(table: Table) -> list[Column]:
    """Return the columns of calls that hold no field, though their names suggest one.

    A copy of a column that is read is not among them.
    """
    calls = table.calls
    read = [table.texts(name).items() for name in table.fields]
    relevant = (it for it in table.free if it.own_words & _RELEVANT)
    relevant = (it for it in relevant if not any(it.texts.items() <= texts for texts in read))
    return [
        *(it for it in table.overruled if not it.is_running),
        *(it for it in relevant if not calls.isdisjoint(it.values)),
    ]


def _models(table: Table) -> list[Column]:
    """Return the columns that may name the model, the likeliest first."""

    def evidence(column: Column) -> tuple[bool, bool, bool]:
        is_plain = column.says(_MODEL) and column.own_words <= _MODEL | _OF_A_NAME
        is_named = is_plain or "model" in column.own_words
        is_few = len(set(column.texts.values())) <= _MOST_MODELS
        is_an_alias = is_named and is_few and column.mostly(_AN_ALIAS.fullmatch)
        return column.mostly(is_a_models_name, share=0.5), is_an_alias, is_an_alias and is_plain

    # Where the counts are known already, the model must be beside them.
    calls = table.calls
    free = (*table.free, *table.columns_of("deployment"))
    texts = (it for it in free if it.values and not (it.numbers or it.says(_ANOTHER_MODEL)))
    weighed = {it: evidence(it) for it in texts if not calls or calls & it.values.keys()}
    best = max(weighed.values(), default=())
    return [column for column, found in weighed.items() if found == best and any(best)]


def _find_usual_names(table: Table) -> None:
    """In an object that holds an inferred count, keys with the usual names count too."""
    count = next((it for name in MAIN_COUNTS for it in table.inferred.get(name, ())), None)
    if not count:
        return
    holders = {count.path[:end] for end in range(len(count.path))}
    of_calls = (it for it in table.free if not count.values.keys().isdisjoint(it.values))
    beside = [it for it in of_calls if it.path[:-1] in holders]
    for name, paths in (built_in("flat").fields | built_in("envelope").fields).items():
        keys = set(map(spelling, paths))
        named = [it for it in beside if spelling(it.path[-1]) in keys and it in table.free]
        # At the top of a row, the reader finds them by itself.
        if named and len(named[0].path) == 1:
            table.fields.setdefault(name, named)
        else:
            table.choose(name, named[:1])

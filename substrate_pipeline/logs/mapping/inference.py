"""Working out what the columns of one kind of log mean, from their names and their values."""

import re
from collections.abc import Mapping, Sequence
from statistics import median

from substrate_pipeline.calls.formats import built_in
from substrate_pipeline.calls.values import ERROR
from substrate_pipeline.logs.mapping.columns import (
    FAILURE,
    MONEY,
    TOKENS,
    Column,
    Condition,
    Table,
    vocabulary,
)
from substrate_pipeline.logs.mapping.costs import best_priced, find_cost
from substrate_pipeline.logs.mapping.counts import MAIN_COUNTS, check_counts, find_counts
from substrate_pipeline.logs.mapping.kinds import sort_rows
from substrate_pipeline.logs.mapping.outcomes import (
    OF_AN_API,
    SHOW_FAILURES,
    STATUS,
    find_outcomes,
    known_to_fail,
    says_how_calls_ended,
)
from substrate_pipeline.logs.mapping.sorting import HomeMade
from substrate_pipeline.logs.mapping.times import find_times
from substrate_pipeline.logs.paths import spelling
from substrate_pipeline.logs.signs import is_a_models_name, names_a_model

_MODEL = vocabulary("model engine llm deployment")
_OF_A_NAME = vocabulary("name id used slug version ai main chat")
_ANOTHER_MODEL = vocabulary("embedding embed judge grader fallback weak")
_MANY_CALLS = vocabulary("requests calls")
_OF_MODELS = vocabulary("llm api model n num number of total")
_RELEVANT = TOKENS | MONEY | FAILURE | STATUS | vocabulary("model")
_SIGNS_OF_A_CALL = ("max_tokens", "attempt", "requested_model", "served_model")
_OF_A_CALL = ("total_tokens", "duration_ms", "seconds", *SHOW_FAILURES)
_OF_AN_EVENT = (*_OF_A_CALL, "time", "request_id", "id", "cost_usd")
_OF_LLMS = vocabulary("llm prompt completion temperature thinking reasoning")
_SAID = vocabulary("prompt question"), vocabulary("reply response answer completion")
_OF_AN_ANSWER: tuple[str, ...] = ("output_tokens", "finish_reason")
_OF_TRAINING = vocabulary("loss epoch lr perplexity")
_SPENT = vocabulary("total used usage")
_OF_COINS = vocabulary("wallet swap slippage gas")
_MOST_MODELS = 30
_AN_ALIAS = re.compile(r"[\w./:@+-]{1,80}")


def inferred(rows: HomeMade, known: Mapping[str, Sequence[str]]) -> Table:
    """Return the rows' columns, with each field that their names and values show.

    `known` has the paths that the source's other logs showed. A log of failures alone needs them.
    """
    table = Table(rows.rows, rows.usual, rows.first_rows)
    if sums := next(filter(_counts_calls, table.free), None):
        if not rows.usual:
            return table
        table.doubts["calls"] = (
            f"`{sums.name}` suggests that a row sums calls, but each counts as one"
        )
    models = _models(table)
    if models and "model" not in table.fields:
        table.assign("model", models[0])
    find_counts(table)
    if "model" in table.inferred and len(models) > 1:
        del table.fields["model"], table.inferred["model"]
        counts = table.numbers("input_tokens"), table.numbers("output_tokens")
        priced = best_priced(table, {it: (it.texts, *counts) for it in models})
        table.choose("model", priced or models)
    is_known = any(it.name in known.get("model", ()) for it in table.fields.get("model", ()))
    is_plain = rows.usual or is_known or table.columns_of(*MAIN_COUNTS)
    if not (is_plain or _names_llms(table) or table.columns_of("total_tokens")):
        return Table([], {})
    sort_rows(table)
    check_counts(table, known)
    _find_usual_names(table)
    find_outcomes(table)
    find_times(table)
    find_cost(table, known)
    _doubt_rows_left_out(table)
    is_telling = table.columns_of(*_OF_A_CALL) or _has_prompts_and_answers(table)
    has_more = _has_only_totals(table) or (is_telling and _names_llms(table))
    return table if is_plain or has_more else Table([], {})


def has_answers(table: Table) -> bool:
    """Return whether the rows record answers, and not only errors or a call's start."""
    return bool(table.columns_of(*_OF_AN_ANSWER)) or _has_only_totals(table)


def _has_only_totals(table: Table) -> bool:
    """A model and one count may also be a training run's, or only a text's length."""
    if _is_training(table) or table.columns_of(*MAIN_COUNTS):
        return False
    is_spent = any(it.says(_SPENT) for it in table.columns_of("total_tokens"))
    has_both = table.rows_with("model") & table.rows_with("total_tokens")
    return bool(has_both and (is_spent or table.columns_of(*_OF_A_CALL, "cost_usd")))


def _is_training(table: Table) -> bool:
    return any(it.numbers and it.own_words & _OF_TRAINING for it in table.free)


def shows_a_language_model(table: Table) -> bool:
    """Cars, routers and training runs have models too, and a price list names language models."""
    usual = table.fields.keys() - table.inferred.keys()
    words = {word for column in table.columns for word in column.own_words}
    names_one = _names_llms(table) or any(map(names_a_model, set(table.texts("provider").values())))
    if has_answers(table):
        # Coins are counted in tokens too.
        has_tokens = (words & TOKENS or usual & {*MAIN_COUNTS}) and not words & _OF_COINS
        return bool(names_one or has_tokens or words & _OF_LLMS or "finish_reason" in table.fields)
    if _is_training(table) or _is_a_list_of_models(table):
        return False
    is_busy = any(it.startswith(("429", "529")) for it in table.texts("status").values())
    if is_busy or not usual.isdisjoint(_SIGNS_OF_A_CALL) or _may_be_failed_calls(table):
        return True
    if "model" in table.fields and "input_tokens" in table.fields:
        return True
    is_an_event = table.columns_of(*_OF_AN_EVENT) or _has_prompts_and_answers(table)
    has_its_words = "model" in table.fields and words & (_OF_LLMS | TOKENS)
    return bool(is_an_event and (names_one or has_its_words))


def _is_a_list_of_models(table: Table) -> bool:
    """Return whether each row is about another model, and has no time and no outcome."""
    models = list(table.texts("model").values())
    has_events = not table.fields.keys().isdisjoint(("time", "input_tokens", *SHOW_FAILURES))
    return len(set(models)) == len(models) > 2 and not has_events


def _has_prompts_and_answers(table: Table) -> bool:
    texts = [it for it in table.free if it.values and not it.numbers]
    return _names_llms(table) and all(any(it.own_words & w for it in texts) for w in _SAID)


def signs_of_a_call(table: Table) -> list[Condition]:
    """Return the conditions that make a row a call, by the paths that were inferred.

    A model alone does not, since a call's start and an agent's other steps name it too.
    """
    signs = [
        {f"${table.key_of(name)}": ["*"] for name in names} for names in _fields_of_calls(table)
    ]
    return [*signs, *table.signs]


def _fields_of_calls(table: Table) -> list[tuple[str, ...]]:
    answer = [name for name in _OF_AN_ANSWER if name in table.fields]
    counts = tuple(name for name in MAIN_COUNTS if name in table.fields)
    inferred = table.inferred.keys() | ({"status"} if says_how_calls_ended(table) else set())
    signs: list[tuple[str, ...]] = [
        ("model", name) for name in (*(answer or ["input_tokens"]), "error", "status")
    ]
    if "model" not in table.fields:
        signs = [counts]
    elif _has_calls_without_a_model(table):
        signs.append(counts)
    elif _has_only_totals(table):
        return [*signs, ("model", "total_tokens")]
    elif not (answer or counts) and _names_llms(table):
        is_unusual = "model" in table.inferred or len(table.fields["model"][0].path) > 1
        if is_unusual:
            return [("model",)]
    return [sign for sign in signs if not inferred.isdisjoint(sign)]


def _doubt_rows_left_out(table: Table) -> None:
    """A row with only a call's keys, but with no count and no failure, may be a failed call."""
    answered = table.rows_with(*_OF_AN_ANSWER)
    counted = (it.rows for it in table.columns_of(*_OF_AN_ANSWER, "error"))
    left = table.rows_with("model").difference(known_to_fail(table), *counted)
    left.difference_update(*(it.rows for it in table.columns if it.rows.isdisjoint(answered)))
    if left and answered and "model" in table.inferred:
        told = "rows that have a model, but no count or error, are left out and may be calls"
        table.doubt("model", told, match=[{"$model": "*"}])


def _has_calls_without_a_model(table: Table) -> bool:
    """Rows with counts and no model are calls too, unless they are so large that they are sums."""
    models, outputs = table.texts("model"), table.numbers("output_tokens")
    named, unnamed = ([n for row, n in outputs.items() if (row in models) == it] for it in (1, 0))
    return bool(unnamed) and (not named or median(unnamed) <= max(named))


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


def _may_be_failed_calls(table: Table) -> bool:
    """Return whether a table's errors may be those of calls. Beside other rows they must say so."""
    errors = [it for it in table.texts("error").values() if it not in ERROR.blanks]
    if not errors or len(errors) >= len(table.calls):
        return table.has_a_place_for_errors
    return any(OF_AN_API.search(it) or names_a_model(it) for it in errors)


def _names_llms(table: Table) -> bool:
    return any(it.mostly(is_a_models_name, share=0.5) for it in table.columns_of("model"))


def _counts_calls(column: Column) -> bool:
    is_named_so = column.own_words & _MANY_CALLS and column.own_words <= _MANY_CALLS | _OF_MODELS
    return bool(is_named_so) and column.is_whole and max(column.numbers.values()) > 1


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

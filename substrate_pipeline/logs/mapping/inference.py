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
    SHOW_FAILURES,
    STATUS,
    find_outcomes,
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
_SIGNS_OF_A_CALL = ("total_tokens", "max_tokens", "attempt", "requested_model", "served_model")
_OF_AN_EVENT = ("time", "duration_ms", "seconds", "request_id", "id", "cost_usd", *SHOW_FAILURES)
_OF_LLMS = vocabulary("llm prompt completion temperature")
_SAID = vocabulary("prompt question"), vocabulary("reply response answer completion")
_OF_AN_ANSWER: tuple[str, ...] = ("output_tokens", "finish_reason")
_OF_TRAINING = vocabulary("loss epoch lr perplexity")
_OF_AN_API = re.compile(
    r"(?i)time.{0,3}out|rate.?limit|quota|overload|connect|token|context|http|api|\b[45]\d\d\b"
)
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
    is_counted = not table.fields.keys().isdisjoint(MAIN_COUNTS)
    if not (rows.usual or is_known or is_counted or _has_prompts_and_answers(table)):
        return Table([], {})
    sort_rows(table)
    check_counts(table, known)
    _find_usual_names(table)
    find_outcomes(table)
    find_times(table)
    find_cost(table, known)
    return table


def has_answers(table: Table) -> bool:
    """Return whether the rows record answers, and not only errors or a call's start."""
    return not table.fields.keys().isdisjoint(_OF_AN_ANSWER)


def shows_a_language_model(table: Table) -> bool:
    """Cars, routers and training runs have models too, and a price list names language models."""
    usual = table.fields.keys() - table.inferred.keys()
    names_one = _names_llms(table) or any(map(names_a_model, set(table.texts("provider").values())))
    has_its_words = any(it.own_words & (_OF_LLMS | TOKENS) for it in table.columns)
    if has_answers(table):
        return (
            names_one
            or has_its_words
            or not usual.isdisjoint(_OF_AN_ANSWER)
            or "finish_reason" in table.fields
        )
    if any(it.numbers and it.own_words & _OF_TRAINING for it in table.free):
        return False
    if _is_a_list_of_models(table):
        return False
    if not usual.isdisjoint(_SIGNS_OF_A_CALL) or _may_be_failed_calls(table):
        return True
    if any(it.startswith(("429", "529")) for it in table.texts("status").values()):
        return True
    if "model" in table.fields and "input_tokens" in table.fields:
        return True
    is_an_event = not table.fields.keys().isdisjoint(_OF_AN_EVENT) or _has_prompts_and_answers(
        table
    )
    return is_an_event and (names_one or ("model" in table.fields and has_its_words))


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
    elif not (answer or counts or "status" in table.fields) and _names_llms(table):
        is_unusual = "model" in table.inferred or len(table.fields["model"][0].path) > 1
        if is_unusual:
            return [("model",)]
    return [sign for sign in signs if not inferred.isdisjoint(sign)]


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
    return any(_OF_AN_API.search(it) or names_a_model(it) for it in errors)


def _names_llms(table: Table) -> bool:
    return any(it.mostly(is_a_models_name, share=0.5) for it in table.columns_of("model"))


def _counts_calls(column: Column) -> bool:
    is_named_so = column.own_words & _MANY_CALLS and column.own_words <= _MANY_CALLS | _OF_MODELS
    return bool(is_named_so) and column.is_whole and max(column.numbers.values()) > 1


def _models(table: Table) -> list[Column]:
    """Return the columns that may name the model, the likeliest first."""

    def evidence(column: Column) -> tuple[bool, bool]:
        is_named = column.says(_MODEL) and column.own_words <= _MODEL | _OF_A_NAME
        is_few = len(set(column.texts.values())) <= _MOST_MODELS
        is_an_alias = is_named and is_few and column.mostly(_AN_ALIAS.fullmatch)
        return column.mostly(is_a_models_name, share=0.5), is_an_alias

    # Where the counts are known already, the model must be beside them.
    calls = table.calls
    texts = (it for it in table.free if it.values and not (it.numbers or it.says(_ANOTHER_MODEL)))
    weighed = {it: evidence(it) for it in texts if not calls or calls & it.values.keys()}
    best = max(weighed.values(), default=(False, False))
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

"""Working out what the columns of one kind of log mean, from their names and their values."""

import re
from collections.abc import Mapping, Sequence
from statistics import median

from substrate_pipeline.calls.formats import built_in
from substrate_pipeline.calls.values import ERROR
from substrate_pipeline.logs.mapping.columns import TOKENS, Column, Table, vocabulary
from substrate_pipeline.logs.mapping.companions import find_companions
from substrate_pipeline.logs.mapping.costs import DEAREST_CALL, MONEY, best_priced, find_cost
from substrate_pipeline.logs.mapping.counts import MAIN_COUNTS, find_counts
from substrate_pipeline.logs.mapping.outcomes import (
    FAILURE,
    STATUS,
    find_outcomes,
    says_how_calls_ended,
)
from substrate_pipeline.logs.mapping.sorting import HomeMade
from substrate_pipeline.logs.mapping.times import find_times
from substrate_pipeline.logs.paths import spelling
from substrate_pipeline.logs.recognition import is_failed_http_status
from substrate_pipeline.logs.signs import is_a_models_name, names_a_model

_MODEL = vocabulary("model engine llm deployment")
_OF_A_NAME = vocabulary("name id used slug version ai main chat")
_ANOTHER_MODEL = vocabulary("embedding embed judge grader fallback weak")
_MANY_CALLS = vocabulary("requests calls")
_OF_MODELS = vocabulary("llm api model n num number of total")
_RELEVANT = TOKENS | MONEY | FAILURE | STATUS | vocabulary("model")
_SIGNS_OF_A_CALL = (
    *("total_tokens", "max_tokens", "attempt", "id"),
    *("requested_model", "served_model", "provider", "request_id", "duration_ms", "succeeded"),
)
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
    table = Table(rows.rows, rows.usual)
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
    if not (rows.usual or is_known) and table.fields.keys().isdisjoint(MAIN_COUNTS):
        return Table([], {})
    _find_usual_names(table)
    find_outcomes(table)
    find_times(table)
    find_cost(table)
    find_companions(table)
    return table


def has_answers(table: Table) -> bool:
    """Return whether the rows record answers, and not only errors or a call's start."""
    return not table.fields.keys().isdisjoint(_OF_AN_ANSWER)


def shows_a_language_model(table: Table) -> bool:
    """Cars and training runs have models too, and an endpoint that counts tokens has a count."""
    usual = table.fields.keys() - table.inferred.keys()
    if has_answers(table):
        return True
    if any(it.numbers and it.own_words & _OF_TRAINING for it in table.free):
        return False
    if not usual.isdisjoint(_SIGNS_OF_A_CALL) or _may_be_failed_calls(table):
        return True
    if any(map(is_failed_http_status, table.texts("status").values())):
        return True
    if "model" not in table.fields:
        return False
    costs = table.numbers("cost_usd").values()
    if "input_tokens" in table.fields or (costs and median(costs) < DEAREST_CALL):
        return True
    # A price list or a leaderboard names language models too, but has no times and no errors.
    return not table.fields.keys().isdisjoint(("time", "error")) and _names_llms(table)


def signs_of_a_call(table: Table) -> list[tuple[str, ...]]:
    """Return the sets of fields that make a row a call, by the paths that were inferred.

    A model alone does not, since a call's start and an agent's other steps name it too.
    """
    answer = [name for name in _OF_AN_ANSWER if name in table.fields]
    if "model" not in table.fields:
        counts = tuple(name for name in MAIN_COUNTS if name in table.fields)
        return [counts] if counts and not table.inferred.keys().isdisjoint(counts) else []
    is_nested = len(table.fields["model"][0].path) > 1
    if (
        not answer
        and table.fields.keys().isdisjoint((*MAIN_COUNTS, "status"))
        and is_nested
        and _names_llms(table)
    ):
        return [("model",)]
    signs = [("model", name) for name in (*(answer or ["input_tokens"]), "error", "status")]
    inferred = table.inferred.keys() | ({"status"} if says_how_calls_ended(table) else set())
    return [sign for sign in signs if not inferred.isdisjoint(sign)]


def unused(table: Table) -> list[Column]:
    """Return the columns of calls that hold no field, though their names suggest one.

    A copy of a column that is read is not among them.
    """
    calls = table.calls
    read = [table.texts(name).items() for name in table.fields]
    relevant = (it for it in table.free if it.own_words & _RELEVANT)
    relevant = (it for it in relevant if not any(it.texts.items() <= texts for texts in read))
    return [*table.overruled, *(it for it in relevant if not calls.isdisjoint(it.values))]


def _may_be_failed_calls(table: Table) -> bool:
    """Return whether a table's errors may be those of calls. Beside other rows they must say so."""
    errors = [it for it in table.texts("error").values() if it not in ERROR.blanks]
    if not errors or len(errors) >= len(table.calls):
        return table.has_a_place_for_errors
    return any(_OF_AN_API.search(it) or names_a_model(it) for it in errors)


def _names_llms(table: Table) -> bool:
    return any(it.mostly(is_a_models_name, share=0.5) for it in table.fields["model"])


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

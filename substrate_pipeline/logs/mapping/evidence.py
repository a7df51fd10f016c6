"""Whether some rows record calls to a language model at all, and what marks a row as one."""

from statistics import median

from substrate_pipeline.calls.values import ERROR
from substrate_pipeline.logs.mapping.columns import (
    MAIN_COUNTS,
    TOKENS,
    Mark,
    Table,
    vocabulary,
)
from substrate_pipeline.logs.mapping.kinds import counts_calls
from substrate_pipeline.logs.mapping.outcomes import (
    OF_AN_API,
    SHOW_FAILURES,
    known_to_fail,
    says_how_calls_ended,
)
from substrate_pipeline.logs.shapes.signs import BUSY, is_a_models_name, names_a_model

_SIGNS_OF_A_CALL = ("total_tokens", "max_tokens", "attempt", "requested_model", "served_model")
_OF_A_CALL = ("duration_ms", "seconds", *SHOW_FAILURES)
_OF_AN_EVENT = (*_OF_A_CALL, "time", "request_id", "id", "cost_usd")
_OF_LLMS = vocabulary("llm prompt completion temperature thinking reasoning")
_SAID = vocabulary("prompt question"), vocabulary("reply response answer completion")
_OF_AN_ANSWER: tuple[str, ...] = ("output_tokens", "finish_reason")
_OF_TRAINING = vocabulary("loss epoch lr perplexity")
_SPENT = vocabulary("total used usage")
_OF_COINS = vocabulary("wallet swap slippage gas")


def has_answers(table: Table) -> bool:
    """Return whether the rows record answers, and not only errors or a call's start."""
    return bool(table.columns_of(*_OF_AN_ANSWER)) or _has_only_totals(table)


def are_calls_with_no_counts(table: Table) -> bool:
    """Return whether rows that the usual names do not find are calls, though they lack counts."""
    return _has_only_totals(table) or (_took_time_to_answer(table) and names_llms(table))


def _took_time_to_answer(table: Table) -> bool:
    return bool(table.columns_of("duration_ms", "seconds")) or _has_prompts_and_answers(table)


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
    names_one = names_llms(table) or any(map(names_a_model, set(table.texts("provider").values())))
    if has_answers(table):
        # Coins are counted in tokens too.
        has_tokens = (words & TOKENS or usual & {*MAIN_COUNTS}) and not words & _OF_COINS
        return bool(names_one or has_tokens or words & _OF_LLMS or "finish_reason" in table.fields)
    if _is_training(table) or _is_a_list_of_models(table):
        return False
    is_busy = any(it.startswith(BUSY) for it in table.texts("status").values())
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
    return names_llms(table) and all(any(it.own_words & w for it in texts) for w in _SAID)


def signs_of_a_call(table: Table) -> list[Mark]:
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
    lack_models = table.rows_with("model").isdisjoint(table.rows_with(*counts))
    if counts == MAIN_COUNTS and lack_models and not any(map(counts_calls, table.columns)):
        return [counts, *(it for it in signs if "model" in table.fields and inferred & {*it})]
    if "model" not in table.fields:
        signs = [counts]
    elif _has_calls_without_a_model(table):
        signs.append(counts)
    elif _has_only_totals(table):
        return [*signs, *((it, "total_tokens") for it in ("model", "provider"))]
    elif not (answer or counts) and names_llms(table):
        # An application's other lines name the model too, often beside a status.
        is_nested = len(table.fields["model"][0].path) > 1 and "status" not in table.fields
        if is_nested or ("model" in table.inferred and _took_time_to_answer(table)):
            return [("model",)]
    return [sign for sign in signs if not inferred.isdisjoint(sign)]


def doubt_rows_left_out(table: Table, unfound: set[int]) -> None:
    """A row with only a call's keys may be a call, though it lacks the ones that mark a call."""

    def having(name: str) -> set[int]:
        rows = table.rows_with_a_key(name)
        return rows & known_to_fail(table) if name == "status" else rows

    signs = filter(None, _fields_of_calls(table))
    counted = table.calls.difference(unfound).union(
        *(set.intersection(*map(having, it)) for it in signs)
    )
    others = (column.rows for column in table.columns if column.rows.isdisjoint(counted))
    left = unfound.difference(counted, table.failed_calls, *others)
    columns = table.columns_of("model", "input_tokens", "cost_usd") if counted else []
    column = next((it for it in columns if not left.isdisjoint(it.values)), None)
    if column and "id" not in table.inferred:
        told = f"some rows with `{column.name}` have no output or error, and are left out"
        table.doubt("left_out", f"{told}, which may be wrong", match_weakly=[{column.name: "*"}])


def _has_calls_without_a_model(table: Table) -> bool:
    """Rows with counts and no model are calls too, unless they are so large that they are sums."""
    models, outputs = table.texts("model"), table.numbers("output_tokens")
    named, unnamed = ([n for row, n in outputs.items() if (row in models) == it] for it in (1, 0))
    return bool(unnamed) and (not named or median(unnamed) <= max(named))


def _may_be_failed_calls(table: Table) -> bool:
    """Return whether a table's errors may be those of calls. Beside other rows they must say so."""
    errors = [it for it in table.texts("error").values() if it not in ERROR.blanks]
    if not errors or len(errors) >= len(table.calls):
        return table.has_a_place_for_errors
    return any(OF_AN_API.search(it) or names_a_model(it) for it in errors)


def names_llms(table: Table) -> bool:
    """Return whether most of the models have the names of well-known language models."""
    return any(it.mostly(is_a_models_name, share=0.5) for it in table.columns_of("model"))

"""Infers how a dispatcher retries a failure and where it falls back."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import polars as pl

from substrate_pipeline.calls.error_classes import PASSING
from substrate_pipeline.chain.inference.guess import (
    MOST_ATTEMPTS,
    Guess,
    attempt_limit,
    commonest,
    is_name,
    share,
)
from substrate_pipeline.chain.rules.fallbacks import ROUTE_SO_FAR, Fallbacks, Stop, stops_of
from substrate_pipeline.chain.rules.retries import RetryByError

Table = dict[str, Any]
_Move = tuple[list[Stop], str | None, int]
"""A route, the group that was tried after it, if any, and how often the log shows that."""

# These bound the search on a large log. Rarer cases are still replayed afterwards.
_MOST_CASES, _MOST_GROUPS, _MOST_CHANGES, _MOST_LIMITS = 300, 20, 40, 8
_GROUP = pl.col("model_group")
_STAYS = pl.col("retried") & pl.col("retry_group").eq_missing(_GROUP)


def by_attempt(failed: pl.DataFrame) -> list[Guess]:
    """Return rules that retry any failure up to one limit, perhaps on one other model."""
    limit, evidence = attempt_limit(failed, "failed calls")
    if limit == 1:
        return []
    guesses = [Guess({"rule": "retry_on_error", "max_attempts": limit}, evidence)]
    retried = failed.filter(pl.col("ordinal") == 1, is_name("retry_group"))
    for model, _ in commonest(retried.filter(~_STAYS), "retry_group", most=1).rows():
        if (count := int((retried["retry_group"] == model).sum())) * 2 > retried.height:
            fit = f"{model} fits {share(count, retried.height, 'retries after a failure')}"
            guesses.append(Guess({"rule": "fallback_model", "model": model}, [fit]))
    return guesses


def by_error(failed: pl.DataFrame, least_gain: int) -> list[Guess]:
    """Return rules that go by the error's class, the tries on each group and fallback lists.

    A setting is added only if it explains `least_gain` more calls.
    """
    if not failed["retried"].any():
        return []
    return [*_retries(failed, least_gain), *_fallbacks(failed.filter(~_STAYS), least_gain)]


def _climb(
    table: Table,
    changes: Callable[[Table], Iterable[Table]],
    fit: Callable[[Table], int],
    least_gain: int,
) -> Table:
    """Keep making the change that fits most calls. The first of equals is the simplest."""
    for _ in range(_MOST_CHANGES):
        best = max(changes(table), key=fit, default=table)
        if fit(best) < fit(table) + least_gain:
            break
        table = best
    return table


def _retries(failed: pl.DataFrame, least_gain: int) -> Iterator[Guess]:
    """Yield the rule for all groups, and one for each group that it fits badly."""

    def cases_of(calls: pl.DataFrame) -> list[Table]:
        columns = ("tries", "first_error", "error_class", "status")
        return commonest(calls, *columns, _STAYS.alias("stays"), most=_MOST_CASES).to_dicts()

    def fitted(cases: list[Table]) -> Table:
        start = {"max_tries": 1, "on": list(PASSING), "by_first_error": {}}
        return _climb(start, partial(_retry_changes, cases), partial(_retry_fit, cases), least_gain)

    def guess(table: Table, cases: list[Table], **where: list[str]) -> Guess:
        total, what = sum(case["len"] for case in cases), "failed calls"
        what += "".join(f" on {name}" for name in where.get("groups", ()))
        written = {key: value for key, value in table.items() if value != {}}
        fit = f"fits {share(_retry_fit(cases, table), total, what)}"
        return Guess({"rule": "retry_by_error", **written, **where}, [fit])

    usual, named = fitted(cases_of(failed)), failed.filter(is_name("model_group"))
    own: dict[str, tuple[Table, list[Table]]] = {}
    for group, _ in commonest(named, "model_group", most=_MOST_GROUPS).rows():
        cases = cases_of(named.filter(model_group=group))
        if _retry_fit(cases, table := fitted(cases)) >= _retry_fit(cases, usual) + least_gain:
            own[group] = table, cases
    yield guess(usual, cases_of(failed.filter(~_GROUP.is_in(list(own)).fill_null(False))))
    yield from (guess(*own[group], groups=[group]) for group in sorted(own))


def _retry_fit(cases: list[Table], table: Table) -> int:
    rule = RetryByError.model_construct(**table)
    return sum(c["len"] for c in cases if (c["tries"] < rule.tries_allowed(c)) == c["stays"])


def _retry_changes(cases: list[Table], table: Table) -> Iterator[Table]:
    seen = {min(case["tries"] + case["stays"], MOST_ATTEMPTS) for case in cases}
    limits = sorted(seen | {1})[:_MOST_LIMITS]
    yield from (table | {"max_tries": limit} for limit in limits)
    classes = sorted({case["error_class"] for case in cases})
    statuses = sorted({str(case["status"]) for case in cases if case["status"]})
    for name in (*classes, *statuses):
        on = table["on"]
        yield table | {"on": [n for n in on if n != name] if name in on else [*on, name]}
    for name in (*classes, *statuses):
        for limit in limits:
            yield table | {"by_first_error": table["by_first_error"] | {name: limit}}


def _fallbacks(leaving: pl.DataFrame, least_gain: int) -> Iterator[Guess]:
    named = leaving.filter(is_name("model_group"), is_name("retry_group") | ~pl.col("retried"))
    cases = commonest(named, "retry_group", ROUTE_SO_FAR, most=_MOST_CASES)
    moves = [(stops_of(route), upcoming, count) for upcoming, route, count in cases.rows()]
    start: Table = {"lists": {}, "by_error": {}}
    table = _climb(start, partial(_list_changes, moves), partial(_list_fit, moves), least_gain)
    if table != start:
        fit = share(_list_fit(moves, table), int(cases["len"].sum()), "last tries on a group")
        written = {key: value for key, value in table.items() if value != {}}
        yield Guess({"rule": "fallbacks", **written}, [f"fits {fit}"])


def _list_fit(moves: list[_Move], table: Table) -> int:
    rule = Fallbacks.model_construct(**table)
    return sum(count for stops, upcoming, count in moves if rule.next_after(stops) == upcoming)


def _list_changes(moves: list[_Move], table: Table) -> Iterator[Table]:
    """Yield the changes that might explain one of the commonest moves that are unexplained."""
    rule = Fallbacks.model_construct(**table)
    missed = [move for move in moves if rule.next_after(move[0]) != move[1]][:_MOST_LIMITS]
    for is_by_error in (False, True):
        for stops, upcoming, _ in missed:
            for group, error in stops[:_MOST_LIMITS]:
                lists = table["by_error"].get(error, {}) if is_by_error else table["lists"]
                others = [name for name in lists.get(group, ()) if name != upcoming]
                for listed in ([*others, upcoming], [upcoming, *others]) if upcoming else ([],):
                    changed = lists | {group: listed}
                    by_error = {"by_error": table["by_error"] | {error: changed}}
                    yield table | (by_error if is_by_error else {"lists": changed})
    yield from (table | {"max_depth": depth} for depth in range(1, _MOST_LIMITS))

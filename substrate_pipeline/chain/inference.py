"""Infers a starting chain from what most of a log's traffic does."""

from dataclasses import dataclass
from typing import Any

import polars as pl
import tomli_w

from substrate_pipeline.chain.chain_file import DEFAULT_RULE
from substrate_pipeline.chain.fields import Side
from substrate_pipeline.chain.linking import at, link

_HEADER = """\
# The policy that your dispatcher should follow, as far as its log shows it.
# Review it: a bug that most of the traffic shares is inferred as policy.
"""
_BUDGET, _NEXT_BUDGET = pl.col("max_tokens"), pl.col("retry_max_tokens")
# What a chain file accepts.
_MAX_FACTOR, _MAX_CEILING, _MAX_ATTEMPTS = 1000.0, 10**9, 1000


@dataclass(frozen=True)
class Inferred:
    """An inferred chain as the text of its file, with the evidence for each rule."""

    toml: str
    notes: list[str]


@dataclass(frozen=True)
class _Guess:
    side: Side
    table: dict[str, Any]
    evidence: list[str]


def infer_chain(calls: pl.DataFrame, *, link_by_order: bool = False) -> Inferred:
    """Infer the aliases, escalation, retries and fallback that most of these calls follow."""
    linked = link(calls, link_by_order=link_by_order)
    clear = linked.with_columns(
        retried=pl.col("following").is_not_null(),
        retry_max_tokens=at("following", "max_tokens"),
        retry_model=at("following", "model"),
    ).filter(pl.col("linked") & ~pl.col("repeated") & ~pl.col("skipped"))
    failed = clear.filter(pl.col("error").is_not_null() | (pl.col("finish") == "error"))
    found = (_aliases(linked), _escalation(clear), _retries(failed), _fallback(failed))
    guesses = [guess for guess in found if guess]
    notes = [f"{guess.table['rule']}: {line}" for guess in guesses for line in guess.evidence]
    return Inferred("\n".join([_HEADER, *map(_as_toml, guesses)]), notes)


def _aliases(calls: pl.DataFrame) -> _Guess | None:
    """Infer aliases from first attempts only, since a later one may have fallen back."""
    names = [pl.col(name) for name in ("requested_model", "model")]
    usable = [(name != "") & (name == name.str.strip_chars()) for name in names]
    pairs = calls.filter(pl.col("ordinal").fill_null(1) == 1, *usable).group_by(names).len()
    majority = (
        pairs.with_columns(total=pl.col("len").sum().over("requested_model"))
        .sort("requested_model", "len", "model")
        .unique("requested_model", keep="last", maintain_order=True)
        .filter(names[0] != names[1])
        .rows()
    )
    if not majority:
        return None
    evidence = [
        f"{alias} → {model} explains {_share(count, total, 'requests for it')}"
        for alias, model, count, total in majority
    ]
    aliases = {alias: model for alias, model, *_ in majority}
    return _Guess("before", {"rule": "model_alias", "aliases": aliases}, evidence)


def _escalation(calls: pl.DataFrame) -> _Guess:
    truncated = calls.filter(pl.col("finish") == "length")
    if truncated.is_empty():
        why = "no linked call was truncated" if calls.height else "the log does not link attempts"
        return _Guess("after", DEFAULT_RULE, [f"an example to edit, since {why}"])
    limit, evidence = _attempt_limit(truncated, "truncated calls")
    grown = truncated.filter(
        pl.col("ordinal") < limit, pl.all_horizontal(pl.col("max_tokens", "retry_max_tokens") > 0)
    )
    if grown.is_empty():
        evidence.append("the factor is an example to edit, since no retry shows both budgets")
        return _Guess("after", DEFAULT_RULE | {"max_attempts": limit}, evidence)
    growth, explained = best_growth(grown)
    settings = " with ".join(f"{key} {value}" for key, value in growth.items())
    evidence.insert(
        0, f"{settings} explains the budget of {_share(explained, grown.height, 'retries')}"
    )
    return _Guess("after", {"rule": "length_escalation", **growth, "max_attempts": limit}, evidence)


def _retries(failed: pl.DataFrame) -> _Guess | None:
    limit, evidence = _attempt_limit(failed, "failed calls")
    if limit == 1:
        return None
    return _Guess("after", {"rule": "retry_on_error", "max_attempts": limit}, evidence)


def _fallback(failed: pl.DataFrame) -> _Guess | None:
    retried = failed.filter(pl.col("ordinal") == 1, pl.col("retry_model").str.strip_chars() != "")
    switched = (
        retried.filter(pl.col("retry_model") != pl.col("model")).group_by("retry_model").len()
    )
    for model in commonest(switched, pl.col("retry_model"))[:1]:
        count = int((retried["retry_model"] == model).sum())
        if count * 2 > retried.height and _retries(failed):
            evidence = (
                f"{model} explains {_share(count, retried.height, 'retries after a failure')}"
            )
            return _Guess("after", {"rule": "fallback_model", "model": model}, [evidence])
    return None


def _attempt_limit(calls: pl.DataFrame, what: str) -> tuple[int, list[str]]:
    limit, explained = best_attempt_limit(calls)
    evidence = [f"max_attempts {limit} explains {_share(explained, calls.height, what)}"]
    if (calls["ordinal"] < limit).all():
        evidence.append("no request ran out of attempts, so the real limit may be higher")
    return limit, evidence


def _share(count: int, total: int, what: str) -> str:
    return f"{count:,} of {total:,} {what} ({count * 100 // max(total, 1)}%)"


def _as_toml(guess: _Guess) -> str:
    # A line break in a model's name must not end its comment.
    lines = (line if line.isprintable() else ascii(line) for line in guess.evidence)
    table = tomli_w.dumps(guess.table).replace("\n\n[aliases]\n", "\n\n[before.aliases]\n")
    return "".join(f"# {line}\n" for line in lines) + f"[[{guess.side}]]\n{table}"


def best_growth(retried: pl.DataFrame) -> tuple[dict[str, float], int]:
    """Return the factor, and any ceiling, that explain most retries' budgets, and how many."""
    steps = retried.group_by(_BUDGET, _NEXT_BUDGET).len()
    ratio = (_NEXT_BUDGET / _BUDGET).clip(1.0, _MAX_FACTOR)
    # The simplest come first, and so win a tie: round factors, and no ceiling.
    factors = [
        {"factor": int(factor) if factor.is_integer() else factor}
        for digits in (0, 1, 2)
        for factor in commonest(steps, ratio.round(digits))
    ]
    ceilings = [{"ceiling": n} for n in commonest(steps, _NEXT_BUDGET) if n <= _MAX_CEILING]

    def explained(growth: dict[str, float]) -> int:
        predicted = (_BUDGET * growth["factor"]).floor().clip(upper_bound=growth.get("ceiling"))
        return int(steps.filter(predicted == _NEXT_BUDGET)["len"].sum())

    best = max((factor | limit for limit in ({}, *ceilings) for factor in factors), key=explained)
    return best, explained(best)


def best_attempt_limit(calls: pl.DataFrame) -> tuple[int, int]:
    """Return the lowest limit that best predicts which calls were retried, and for how many."""
    seen = calls.group_by("ordinal", "retried").len().rows()

    def explained(limit: int) -> int:
        return sum(count for ordinal, retried, count in seen if retried == (ordinal < limit))

    limits = {1, *(min(ordinal + 1, _MAX_ATTEMPTS) for ordinal, *_ in seen)}
    best = max(sorted(limits), key=explained)
    return best, explained(best)


def commonest(counted: pl.DataFrame, value: pl.Expr) -> list[Any]:
    """Return the eight values that have the largest totals of the column `len`."""
    totals = counted.group_by(value=value).agg(pl.col("len").sum())
    return totals.sort("len", "value", descending=True)["value"].head(8).to_list()

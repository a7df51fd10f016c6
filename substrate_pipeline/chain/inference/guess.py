"""One inferred rule with its evidence, and the counting that all guesses share."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from substrate_pipeline.chain.fields import Side

MOST_ATTEMPTS = 1000
"""The highest limit that a chain file accepts."""


@dataclass(frozen=True)
class Guess:
    """A rule as a chain file holds it, with a line for each thing in the log that supports it."""

    table: dict[str, Any]
    evidence: list[str]
    side: Side = "after"


def share(count: int, total: int, what: str) -> str:
    """Return a count as a share of a total, in words."""
    return f"{count:,} of {total:,} {what} ({count * 100 // max(total, 1)}%)"


def attempt_limit(calls: pl.DataFrame, what: str) -> tuple[int, list[str]]:
    """Return the lowest limit that best predicts which calls were retried, with its evidence."""
    seen = calls.group_by("ordinal", "retried").len().rows()

    def explained(limit: int) -> int:
        return sum(count for ordinal, retried, count in seen if retried == (ordinal < limit))

    limits = {1, *(min(ordinal + 1, MOST_ATTEMPTS) for ordinal, *_ in seen)}
    limit = max(sorted(limits), key=explained)
    evidence = [f"max_attempts {limit} fits {share(explained(limit), calls.height, what)}"]
    if (calls["ordinal"] < limit).all():
        evidence.append("no request ran out of attempts, so the real limit may be higher")
    return limit, evidence


def commonest(calls: pl.DataFrame, *keys: str | pl.Expr, most: int) -> pl.DataFrame:
    """Return the commonest values of some keys, each with its count as `len`."""
    return calls.group_by(keys).len().sort("len", pl.exclude("len"), descending=True).head(most)


def is_name(column: str) -> pl.Expr:
    """Return whether a column holds a name that a chain file can spell."""
    return (pl.col(column) != "") & (pl.col(column) == pl.col(column).str.strip_chars())
